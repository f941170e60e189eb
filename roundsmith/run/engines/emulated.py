"""Runs scripts under Unicorn, for hosts that cannot run x86 code and for watching every access."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from roundsmith.errors import CannotRun, MissingTool
from roundsmith.run.engines import child
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.script import Outcome, Script
from roundsmith.run.linking.linker import Image

_OF_THE_PENTIUM = {"INTEL8086", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "CPUID", "TSC", "CX8"}
_OF_ITS_FPU = {"FPU", "FPU287", "FPU387"}
_LATER = {"MULTIBYTENOP", "PAUSE", "FXSR", "CLFSH", "CMOV", "MMX", "SSE", "SSE2", "X64", "XSAVE", "CET_IBT"}
TRUSTED_FEATURES = frozenset(_OF_THE_PENTIUM | _OF_ITS_FPU | _LATER)
"""What Unicorn computes correctly. It gets AVX and `bzhi` wrong without a word. We answer `xgetbv`."""


@dataclass(frozen=True)
class Emulation:
    trace: bool = False
    """Report accesses below the stack pointer, and beside a buffer where no guard page can be."""
    lacking: str = ""
    """A feature that CPUID denies, or `AVX state` or `AVX512F state` for one that the system has off.

    It announces all the others that a kernel may ask for, so that `Supported` can be tried.
    """


def run(
    image: Image, convention: Convention, jobs: Sequence[tuple[Script, Emulation]], seconds: float
) -> list[Outcome]:
    """One outcome for each script, up to and including the first that crashes."""
    return in_a_child(_emulate, image, convention, jobs, seconds=seconds)


def in_a_child(emulate: Callable[..., Iterator[Outcome]], *given: object, seconds: float) -> list[Outcome]:
    if importlib.util.find_spec("unicorn") is None:
        raise MissingTool("the emulator is not installed; run `pip install unicorn`")
    # The emulator counts instructions to stop an endless loop, so this limit is for its own failures.
    harvest = child.collect(emulate, *given, seconds, seconds=600 + 20 * seconds)
    if harvest.status != 0:
        ending = "ran out of time" if harvest.status is None else f"ended with status {harvest.status}"
        raise CannotRun(f"the emulator {ending}: {harvest.last_words}".removesuffix(": "))
    return harvest.items


def _emulate(
    image: Image, convention: Convention, jobs: Sequence[tuple[Script, Emulation]], seconds: float
) -> Iterator[Outcome]:
    from roundsmith.run.engines.unicorn_machine import Machine

    layout = Layout([script for script, _ in jobs], convention.origin)
    machines: dict[Emulation, Machine] = {}
    for script, emulation in jobs:
        if emulation not in machines:
            machines[emulation] = Machine(image, convention, layout, emulation, seconds)
        outcome = machines[emulation].run(script)
        yield outcome
        if outcome.crash:
            return
