"""Runs kernels for CPUs that are no x86: ARM and RISC-V under Unicorn, and the 8051 under s51."""

from collections.abc import Sequence
from typing import Protocol

from roundsmith.backends.artifact import Artifact
from roundsmith.run.engines.script import Outcome, Script
from roundsmith.run.other_cpus.emulated import EmulatedKernel
from roundsmith.run.other_cpus.s51 import Kernel8051


class OtherKernel(Protocol):
    engine: str
    rom_bytes: int
    static_bytes: int
    """The RAM that it has for itself."""

    def run(self, scripts: Sequence[Script], seconds: float) -> list[Outcome]:
        """Each call's result has its `work`. The list stops with the first outcome that has a crash."""


def load_other(artifact: Artifact) -> OtherKernel:
    return Kernel8051(artifact) if artifact.other and artifact.other.is_8051 else EmulatedKernel(artifact)
