"""Bytes in, bytes out. Each function takes an artifact, or a loaded kernel to save building it again."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence

from roundsmith.backends.artifact import Artifact
from roundsmith.errors import KernelFault
from roundsmith.run.engines.layout import describe_offset
from roundsmith.run.engines.script import U64, Argument, Buffer, Call, Contents, Read, Return, Script
from roundsmith.run.kernel import Kernel, load

_RETURNS_STATUS = {"block": ("KS",), "stream": ("KS", "IV", "Seek", "AAD", "Enc", "Dec", "Tag"), "hash": ()}


def encrypt(kernel: Artifact | Kernel, key: bytes, blocks: bytes) -> bytes:
    return encrypt_many(kernel, [(key, blocks)])[0]


def decrypt(kernel: Artifact | Kernel, key: bytes, blocks: bytes) -> bytes:
    return decrypt_many(kernel, [(key, blocks)])[0]


def encrypt_many(kernel: Artifact | Kernel, jobs: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    """Encrypts each pair of a key and blocks, all in one child process."""
    return _ecb(_Session(kernel, "block"), "Enc", jobs)


def decrypt_many(kernel: Artifact | Kernel, jobs: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    return _ecb(_Session(kernel, "block"), "Dec", jobs)


def round_trips(kernel: Artifact | Kernel, jobs: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    """What decryption makes of the encryption of each."""
    session = _Session(kernel, "block")
    for key, blocks in jobs:
        ekey, count = session.keyed(key), len(blocks) // session.signature.block_bytes
        text, out = session.buffer("in", blocks), session.buffer("out", bytes(len(blocks)))
        back = session.buffer("back", bytes(len(blocks)))
        session.call("Enc", text, count, ekey, out)
        session.call("Dec", out, count, ekey, back)
        session.read(back)
    return session.finish()


def stream(
    kernel: Artifact | Kernel,
    key: bytes,
    iv: bytes,
    message: bytes | Sequence[bytes],
    aad: bytes = b"",
    offset: int = 0,
    *,
    decrypting: bool = False,
) -> tuple[bytes, bytes]:
    """The output and the tag (empty without one). A message in pieces takes one call for each."""
    session = _Session(kernel, "stream")
    ekey = session.keyed(key)
    session.call("IV", session.buffer("iv", iv), 8 * len(iv), ekey)
    if aad:
        session.call("AAD", session.buffer("in", aad), len(aad), ekey)
    if offset:
        session.call("Seek", U64(offset), ekey)
    for piece in _pieces(message):
        out = session.buffer("out", bytes(len(piece)))
        session.call("Dec" if decrypting else "Enc", session.buffer("in", piece), len(piece), ekey, out)
        session.read(out)
    tag = session.buffer("tag", bytes(session.signature.tag_bytes))
    if tag.size:
        session.call("Tag", ekey, tag)
    session.read(tag)
    *output, tag_value = session.finish()
    return b"".join(output), tag_value


def digest(kernel: Artifact | Kernel, message: bytes | Sequence[bytes]) -> bytes:
    session = _Session(kernel, "hash")
    context = session.fresh("ctx")
    session.call("Init", context)
    for piece in _pieces(message):
        session.call("Update", session.buffer("in", piece), len(piece), context)
    out = session.buffer("digest", bytes(session.signature.digest_bytes))
    session.call("Final", context, out)
    session.read(out)
    return session.finish()[0]


def _pieces(message: bytes | Sequence[bytes]) -> Sequence[bytes]:
    return [message] if isinstance(message, bytes) else message


def _ecb(session: _Session, function: str, jobs: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    for key, blocks in jobs:
        count, excess = divmod(len(blocks), session.signature.block_bytes)
        if excess:
            raise ValueError(f"{len(blocks)} bytes are not whole blocks of {session.signature.block_bytes}")
        ekey = session.keyed(key)
        out = session.buffer("out", bytes(len(blocks)))
        session.call(function, session.buffer("in", blocks), count, ekey, out)
        session.read(out)
    return session.finish()


class _Session:
    def __init__(self, kernel: Artifact | Kernel, kind: str) -> None:
        self.artifact = kernel.artifact if isinstance(kernel, Kernel) else kernel
        self.signature = self.artifact.signature
        if self.signature.kind != kind:
            raise ValueError(f"{self.signature.name} is a {self.signature.kind} kernel, not a {kind} kernel")
        self.kernel = kernel if isinstance(kernel, Kernel) else load(kernel)
        self.scripts: list[Script] = []
        self.garbage = random.Random(0).randbytes(self.artifact.ekey_bytes)

    def fresh(self, name: str) -> Buffer:
        self.scripts.append(Script())
        return self.scripts[-1].buffer(name, self.garbage, "end", align=self.artifact.ekey_align)

    def keyed(self, key: bytes) -> Buffer:
        ekey = self.fresh("eKey")
        self.call("KS", self.buffer("key", key), 8 * len(key), ekey)
        return ekey

    def buffer(self, name: str, data: bytes) -> Buffer:
        return self.scripts[-1].buffer(name, data, "end")

    def call(self, function: str, *arguments: Argument) -> None:
        self.scripts[-1].call(self.artifact.prefix + function, *arguments)

    def read(self, buffer: Buffer) -> None:
        self.scripts[-1].read(buffer)

    def finish(self) -> list[bytes]:
        """Runs everything, and returns what was read."""
        with_status = {self.artifact.prefix + name for name in _RETURNS_STATUS[self.signature.kind]}
        outputs = []
        for script, outcome in zip(self.scripts, self.kernel.run(self.scripts), strict=False):
            for step, result in zip(script.steps, outcome.results, strict=False):
                if isinstance(step, Read) and isinstance(result, Contents):
                    if result.stray is not None:
                        raise self._fault(f"{describe_offset(step.buffer, result.stray)} was written")
                    outputs.append(result.data)
                elif isinstance(step, Call) and isinstance(result, Return):
                    if result.clobbered:
                        raise self._fault(f"{step.symbol} does not keep {', '.join(result.clobbered)}")
                    if step.symbol in with_status and result.value:
                        raise self._fault(f"{step.symbol} returns {result.value}")
            if outcome.crash and isinstance(call := script.steps[outcome.crash.step], Call):
                raise self._fault(f"{call.symbol} {outcome.crash.cause}")
        return outputs

    def _fault(self, cause: str) -> KernelFault:
        return KernelFault(f"{self.artifact.emit}: {cause}")
