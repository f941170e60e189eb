"""Calls of a kernel's exports, made from their rows. Bytes in, bytes out."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roundsmith.backends.artifact import Artifact
from roundsmith.compiler.ir.exports import ROLES
from roundsmith.errors import KernelFault
from roundsmith.run.engines.layout import describe_offset
from roundsmith.run.engines.script import (
    U64,
    Argument,
    Buffer,
    Call,
    Contents,
    Outcome,
    Read,
    Return,
    Script,
    Size,
)
from roundsmith.run.kernel import Kernel, load


class Message(NamedTuple):
    """A kernel takes what it has arguments for."""

    pieces: Sequence[bytes]
    key: bytes = b""
    iv: bytes = b""
    """Or the tweaks of the one piece."""
    aad: bytes = b""
    offset: int = 0
    ending_bytes: int | None = None
    """For a hash whose output has any length."""


class Answer(NamedTuple):
    output: bytes
    ending: bytes
    """The tag or the digest, or nothing."""


def call_of(artifact: Artifact, function: str, **roles: Argument) -> Call:
    """Lengths that are not given are those of the buffers. What it may not write is read-only."""
    row = artifact.exports[function]
    sizes = {role: value.size for role, value in roles.items() if isinstance(value, Buffer)}
    lengths: dict[str, Argument] = {f"{role}_bits": 8 * size for role, size in sizes.items()}
    lengths |= {f"{role}_size": size for role, size in sizes.items()}
    size = roles.pop("size", sizes.get("input" if row.argument("input") else "output", 0))
    assert isinstance(size, int)
    values = zip(artifact.exports.given(function, size, **lengths | roles), row.arguments, strict=True)
    given = [
        Size(value) if argument.is_size and isinstance(value, int) else value for value, argument in values
    ]
    written = [value for value, argument in zip(given, row.arguments, strict=True) if argument.is_written]
    read_only = tuple(value for value in given if isinstance(value, Buffer) and value not in written)
    status = 0 if row.result == "status" else None
    return Call(artifact.prefix + function, tuple(given), read_only, status=status)


def answers(kernel: Artifact | Kernel, function: str, messages: Iterable[Message]) -> list[Answer]:
    """Passes each whole message through `function`, all in one child process."""
    kernel = kernel if isinstance(kernel, Kernel) else load(kernel)
    garbage = random.Random(0).randbytes(kernel.artifact.ekey_bytes)
    scripts = [_script(kernel.artifact, function, message, garbage) for message in messages]
    reads = (_reads(kernel.artifact, *pair) for pair in zip(scripts, kernel.run(scripts), strict=False))
    return [Answer(b"".join(outputs), ending) for *outputs, ending in reads]


def _script(artifact: Artifact, function: str, message: Message, garbage: bytes) -> Script:
    script, exports, signature = Script(), artifact.exports, artifact.signature
    state = script.buffer("eKey", garbage, "end", align=artifact.ekey_align)

    def call(name: str, **contents: bytes) -> dict[str, Buffer]:
        given = {role: script.buffer(ROLES[role], data, "end") for role, data in contents.items()}
        script.steps.append(call_of(artifact, name, state=state, offset=U64(message.offset), **given))
        return given

    for name in exports.before(function):
        call(name, key=message.key, iv=message.iv)
    if message.aad:
        call("AAD", input=message.aad)
    if message.offset:
        call("Seek")
    for piece in message.pieces:
        if exports[function].argument("blocks") and len(piece) % signature.block_bytes:
            raise ValueError(f"{len(piece)} bytes are not whole blocks of {signature.block_bytes}")
        size = len(piece) if exports[function].argument("output") else 0
        given = call(function, input=piece, output=bytes(size), tweaks=message.iv)
        script.read(given[exports[function].result_role or "output"])
    asked = message.ending_bytes if signature.squeeze_bytes else None
    ending = script.buffer("ending", bytes(signature.ending_bytes if asked is None else asked), "end")
    for name in exports.at("ending")[:1]:
        script.steps.append(call_of(artifact, name, state=state, tag=ending, digest=ending, output=ending))
    script.read(ending)
    return script


def _reads(artifact: Artifact, script: Script, outcome: Outcome) -> list[bytes]:
    def fault(cause: str) -> KernelFault:
        return KernelFault(f"{artifact.emit}: {cause}")

    reads = []
    for step, result in zip(script.steps, outcome.results, strict=False):
        if isinstance(step, Read) and isinstance(result, Contents):
            if result.stray is not None:
                raise fault(f"{describe_offset(step.buffer, result.stray)} was written")
            reads.append(result.data)
        elif isinstance(step, Call) and isinstance(result, Return):
            if result.clobbered:
                raise fault(f"{step.symbol} does not keep {', '.join(result.clobbered)}")
            if step.status not in (None, result.value):
                raise fault(f"{step.symbol} returns {result.value}")
    if outcome.crash and isinstance(call := script.steps[outcome.crash.step], Call):
        raise fault(f"{call.symbol} {outcome.crash.cause}")
    return reads
