"""Which built-in machine stands for the computer that we run on."""

import platform
from collections.abc import Callable
from functools import cache

from roundsmith.compiler.machines.features import FEATURES, OPTIONAL_FEATURES
from roundsmith.compiler.machines.model import Machine
from roundsmith.dsl.diagnostics import bad_input

NATIVE = "native"

_CORES = {"sapphirerapids": ("Intel", {"avx512fp16", "serialize"})}
"""Each one's vendor, and features that mark it or a later one. A virtual machine often hides the model."""
_LEVELS = ("avx512", "avx2", "x86-64")
_OF_AMD_ALONE = "sse4a"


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
    return frozenset(name for name, row in FEATURES.items() if row.spelling in _llvm_features())


def nearest_machine(load: Callable[[str], Machine]) -> Machine:
    present = _llvm_features()
    vendor = "AMD" if _OF_AMD_ALONE in present else "Intel"
    cores = [name for name, (maker, marks) in _CORES.items() if maker == vendor and marks <= present]
    for machine in map(load, (*cores, *_LEVELS)):
        if machine.cpuid_features & OPTIONAL_FEATURES <= host_features():
            return machine
    cause = f"'{NATIVE}' needs an x86-64 computer, and this one is {platform.machine()}"
    raise bad_input("", cause, "name a target, as in --target x86-64")
