"""The calls that key a kernel and pass a text through it, on random bytes."""

from __future__ import annotations

import random
from collections.abc import Sequence

from roundsmith.backends.artifact import Artifact
from roundsmith.run.engines.script import Argument, Call, Script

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
        blocks = -(-size // signature.block_bytes)
        length = blocks if signature.kind == "block" else size
        sizes = {
            "key": self.key_bits // 8,
            "iv": iv_bits // 8,
            "eKey": artifact.ekey_bytes,
            "in": blocks * signature.block_bytes,
            "out": blocks * signature.block_bytes,
            "result": signature.tag_bytes + signature.digest_bytes,
            "chain": signature.block_bytes,
        }
        key, iv, state, text, out, result, chain = (
            self.buffers.buffer(n, rng.randbytes(s)) for n, s in sizes.items()
        )
        self._arguments: dict[str, tuple[Argument, ...]] = {
            "KS": (key, self.key_bits, state),
            "KSEnc": (key, self.key_bits, state),
            "IV": (iv, iv_bits, state),
            "Enc": (text, length, state, out),
            "Dec": (text, length, state, out),
            "CTR": (text, size, state, out, chain),
            "CBCEnc": (text, length, state, out, chain),
            "CBCDec": (text, length, state, out, chain),
            "Tag": (state, result),
            "Init": (state,),
            "Update": (text, length, state),
            "Final": (state, result),
        }

    def calls(self, *functions: str) -> list[Call]:
        return [Call(self.artifact.prefix + name, self._arguments[name]) for name in functions]

    def after(self, *functions: str) -> Script:
        """The buffers, once these functions have been called."""
        return Script([*self.buffers.steps, *self.calls(*functions)])
