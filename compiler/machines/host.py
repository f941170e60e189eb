"""Which built-in machine stands for the computer that we run on."""

from __future__ import annotations

import platform
from collections.abc import Callable
from functools import cache

from roundsmith.compiler.machines.features import OPTIONAL_FEATURES
from roundsmith.compiler.machines.model import Machine
from roundsmith.dsl.diagnostics import InputError

NATIVE = "native"

_WIDEST_FIRST = ("avx512", "avx2", "x86-64")
_LLVM_SPELLINGS = {"BMI1": "bmi", "SSE4_1": "sse4.1", "SSE4_2": "sse4.2"}
_MARKS_OF_FAST_GATHERS = frozenset({"avx512fp16", "serialize"})
"""Intel's servers have both since Sapphire Rapids. A virtual machine often hides the model's number."""


@cache
def _llvm_features() -> frozenset[str]:
    """What the CPU has and the system allows. LLVM asks CPUID and XGETBV."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return frozenset()
    from llvmlite import binding

    return frozenset(name for name, is_present in binding.get_host_cpu_features().items() if is_present)


@cache
def host_features() -> frozenset[str]:
    """Those of `OPTIONAL_FEATURES` that this computer can run."""
    present = _llvm_features()
    return frozenset(name for name in OPTIONAL_FEATURES if _LLVM_SPELLINGS.get(name, name.lower()) in present)


def nearest_machine(load: Callable[[str], Machine]) -> Machine:
    newer = ["sapphirerapids"] if _llvm_features() >= _MARKS_OF_FAST_GATHERS else []
    for machine in map(load, (*newer, *_WIDEST_FIRST)):
        if machine.cpuid_features & OPTIONAL_FEATURES <= host_features():
            return machine
    raise InputError(
        f"error: '{NATIVE}' needs an x86-64 computer, and this one is {platform.machine()}\n"
        "    fix: name a target, as in --target x86-64"
    )
