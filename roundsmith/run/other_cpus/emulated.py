"""A kernel for ARM or RISC-V, linked and ready to run under Unicorn."""

from collections.abc import Iterator, Sequence

from roundsmith.backends.artifact import Artifact
from roundsmith.compiler.machines.architectures import OtherCpu
from roundsmith.run.engines.conventions import convention_of
from roundsmith.run.engines.emulated import in_a_child
from roundsmith.run.engines.script import Outcome, Script
from roundsmith.run.linking.linker import Image
from roundsmith.run.other_cpus.toolchain import linked, object_of


class EmulatedKernel:
    engine = "emulated"

    def __init__(self, artifact: Artifact) -> None:
        assert artifact.other is not None
        self.cpu, self.image = (
            artifact.other,
            linked({"kernel.o": object_of(artifact)}, convention_of(artifact).origin),
        )
        kept = [each for each in self.image.sections if not each.name.startswith((".eh_frame", ".ARM.ex"))]
        self.rom_bytes = sum(each.end - each.start for each in kept if not each.writable)
        self.static_bytes = sum(each.end - each.start for each in kept if each.writable)

    def run(self, scripts: Sequence[Script], seconds: float) -> list[Outcome]:
        return in_a_child(_emulate, self.image, self.cpu, scripts, seconds=seconds)


def _emulate(image: Image, cpu: OtherCpu, scripts: Sequence[Script], seconds: float) -> Iterator[Outcome]:
    from roundsmith.run.other_cpus.board import Board

    board = Board(image, cpu, scripts, seconds)
    for script in scripts:
        yield (outcome := board.run(script))
        if outcome.crash:
            return
