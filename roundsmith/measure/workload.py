"""The calls that key a kernel and pass a text through it, on random bytes."""

import random
from dataclasses import replace

from roundsmith.backends.artifact import Artifact
from roundsmith.dsl.signature import usual_bits
from roundsmith.run.calls import call_of
from roundsmith.run.engines.script import Call, Script


class Workload:
    def __init__(self, artifact: Artifact, size: int, key_bits: int | None = None) -> None:
        """`size` is the text's bytes; a block cipher pads them to whole blocks."""
        signature, rng = artifact.signature, random.Random(0)
        self.artifact, self.buffers = artifact, Script()
        self.key_bits = usual_bits(signature.key_bits) if key_bits is None else key_bits
        iv_bits = usual_bits(signature.iv_bits.get(self.key_bits, ()))
        padded = size + -size % signature.block_bytes
        sizes = {"key": self.key_bits // 8, "iv": iv_bits // 8, "state": artifact.ekey_bytes, "input": padded}
        sizes |= {"output": max(padded, signature.ending_bytes), "chain": signature.block_bytes, "aad": 0}
        sizes |= dict.fromkeys(("tag", "digest"), signature.ending_bytes)
        sizes |= {"tweaks": padded // signature.block_bytes * signature.tweak_bytes}
        self._size = size
        self._roles = {role: self.buffers.buffer(role, rng.randbytes(n)) for role, n in sizes.items()}
        self._roles["used"] = self.buffers.buffer("used", bytes(4))

    def call(self, function: str, size: int | None = None) -> Call:
        """Open does all its work on a random tag too, so its status is not asked for."""
        call = call_of(self.artifact, function, size=self._size if size is None else size, **self._roles)
        return replace(call, read_only=(), status=None if function == "Open" else call.status)

    def calls(self, *functions: str) -> list[Call]:
        """Those that end a message give the usual length."""
        endings, size = self.artifact.exports.at("ending"), self.artifact.signature.ending_bytes
        return [self.call(name, size if name in endings else None) for name in functions]

    def after(self, *functions: str) -> Script:
        """The buffers, once these functions have been called."""
        return Script([*self.buffers.steps, *self.calls(*functions)])
