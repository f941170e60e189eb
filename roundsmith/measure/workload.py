"""The calls that key a kernel and pass a text through it, on random bytes."""

import random
from collections.abc import Sequence
from dataclasses import replace

from roundsmith.backends.artifact import Artifact
from roundsmith.run.calls import call_of
from roundsmith.run.engines.script import Call, Script

_USUAL_BITS = 128


def usual_bits(lengths: Sequence[int]) -> int:
    """128, or else the next longer length, or else the longest; 0 of none."""
    return next((bits for bits in lengths if bits >= _USUAL_BITS), max(lengths, default=0))


class Workload:
    def __init__(self, artifact: Artifact, size: int, key_bits: int | None = None) -> None:
        """`size` is the text's bytes; a block cipher pads them to whole blocks."""
        signature, rng = artifact.signature, random.Random(0)
        self.artifact, self.buffers = artifact, Script()
        self.key_bits = usual_bits(signature.key_bits) if key_bits is None else key_bits
        iv_bits = usual_bits(signature.iv_bits.get(self.key_bits, ()))
        padded = size + -size % signature.block_bytes
        sizes = {"key": self.key_bits // 8, "iv": iv_bits // 8, "state": artifact.ekey_bytes, "input": padded}
        sizes |= {"output": padded, "tag": signature.tag_bytes, "digest": signature.digest_bytes}
        sizes |= {"chain": signature.block_bytes}
        self._size = size
        self._roles = {role: self.buffers.buffer(role, rng.randbytes(n)) for role, n in sizes.items()}

    def calls(self, *functions: str) -> list[Call]:
        calls = (call_of(self.artifact, name, size=self._size, **self._roles) for name in functions)
        return [replace(call, read_only=()) for call in calls]

    def after(self, *functions: str) -> Script:
        """The buffers, once these functions have been called."""
        return Script([*self.buffers.steps, *self.calls(*functions)])
