"""A kernel that is built, linked and ready to be called in a child process."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from roundsmith.backends.artifact import Artifact
from roundsmith.errors import CannotRun, KernelFault
from roundsmith.run.engines import bochs, emulated, hosted, native
from roundsmith.run.engines.choice import Engine, choose_engine, obstacle, qemu_launcher
from roundsmith.run.engines.conventions import Convention, convention_of
from roundsmith.run.engines.script import Call, Outcome, Script
from roundsmith.run.linking.linker import DEFAULT_BASE, Image, link, undefined_symbols
from roundsmith.run.tools.programs import run_tool
from roundsmith.run.tools.toolchain import DEFAULT_CFLAGS, NoX86Compiler, c_runtime_object, to_object

DEFAULT_SECONDS = 5.0
_QEMU_SLOWDOWN = 10


@dataclass(frozen=True)
class Kernel:
    artifact: Artifact
    engine: Engine
    code: Image | bytes
    """The linked image, or for the hosted engine a shared library."""
    convention: Convention
    denied: str = ""
    """A feature that qemu's CPU is to lack, as qemu spells it."""

    def run(
        self, scripts: Sequence[Script], seconds: float = DEFAULT_SECONDS, trapped_steps: int = 0
    ) -> list[Outcome]:
        """Runs all the scripts in one child, allowing each `seconds` of CPU time.

        A crash ends the child, so the list stops with the outcome that has one. Except under Unicorn, the
        memory below the stack is overwritten after each of the first `trapped_steps` steps of a call.
        """
        if not scripts:
            return []
        if isinstance(self.code, bytes):
            return hosted.run(self.code, scripts, seconds)
        called = {step.symbol for script in scripts for step in script.steps if isinstance(step, Call)}
        if absent := sorted(called - self.code.exports):
            raise KernelFault(f"the kernel does not export {', '.join(absent)}")
        if self.engine == "emulated":
            jobs = [(script, emulated.Emulation()) for script in scripts]
            return emulated.run(self.code, self.convention, jobs, seconds)
        if self.engine == "bochs":
            return native.run(
                self.code, self.convention, scripts, seconds, (), trapped_steps, bochs.BareProgram
            )
        launcher = qemu_launcher(self.code.bits) if self.engine == "qemu" else ()
        if launcher and self.denied:
            launcher = (*launcher[:-1], f"{launcher[-1]},-{self.denied}")
        seconds *= _QEMU_SLOWDOWN if launcher else 1
        return native.run(self.code, self.convention, scripts, seconds, launcher, trapped_steps)


class NoEngine(CannotRun):
    """The kernel is linked and can be read, but nothing here runs it."""

    def __init__(self, reason: str, image: Image) -> None:
        super().__init__(reason)
        self.image = image


def linked(artifact: Artifact, *, cc: str | None = None, cflags: Sequence[str] = DEFAULT_CFLAGS) -> Image:
    """The kernel at the address where the engines run it."""
    obj = to_object(artifact, cc=cc, cflags=cflags)
    needs_runtime = artifact.emit == "c" and undefined_symbols(obj)
    library = c_runtime_object(cc, artifact.bits) if needs_runtime else None
    image = link(obj, library=library)
    if image.bits != artifact.bits:
        wanted = f"{artifact.target} is {artifact.bits}-bit"
        raise KernelFault(f"the object holds {image.bits}-bit code, and {wanted}")
    origin = convention_of(artifact).origin
    # Code with absolute addresses fails another check, and may not fit above 4 GiB.
    can_move = origin and not image.text_relocations
    return link(obj, origin + DEFAULT_BASE, library=library) if can_move else image


def load(
    artifact: Artifact,
    *,
    engine: Engine | None = None,
    cc: str | None = None,
    cflags: Sequence[str] = DEFAULT_CFLAGS,
    convention: Convention | None = None,
) -> Kernel:
    """Builds and links. Without `engine`, it runs natively if it can and ROUNDSMITH_EMULATE is not 1."""
    if artifact.other:
        raise CannotRun(
            f"code for {artifact.target} runs only in the emulator of `check`, `analyze` and `compare`"
        )
    convention = convention or convention_of(artifact)
    if engine == "hosted":
        raise ValueError("the hosted engine is chosen by naming a `cc` that cannot compile for x86")
    try:
        image = linked(artifact, cc=cc, cflags=cflags)
    except NoX86Compiler as lack:
        if engine is not None or os.name != "posix" or "AVX" in artifact.every_feature:
            raise
        command = [*lack.command, *cflags, "-shared", "-fPIC", f"./{artifact.stem}.c"]
        return Kernel(artifact, "hosted", run_tool(command, artifact.files), convention)
    if engine and (reason := obstacle(engine, artifact)):
        raise NoEngine(reason, image)
    try:
        return Kernel(artifact, engine or choose_engine(artifact), image, convention)
    except CannotRun as reason:
        raise NoEngine(str(reason), image) from None
