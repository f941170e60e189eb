"""Which built-in machine stands for the computer that we run on."""

import platform
from collections.abc import Callable
from functools import cache

from roundsmith.compiler.machines.architectures import CRYPTO
from roundsmith.compiler.machines.features import EXTENSIONS, FEATURES, OPTIONAL_FEATURES
from roundsmith.compiler.machines.model import Machine
from roundsmith.dsl.diagnostics import bad_input

NATIVE = "native"

LEVELS = ("x86-64", "avx2", "avx512")
_CORES = {
    "zen4": ("AMD", set[str]()),
    "zen3": ("AMD", set[str]()),
    "sapphirerapids": ("Intel", {"avx512fp16", "serialize"}),
    "icelake": ("Intel", set[str]()),
}
"""Each one's vendor, and what marks it beside its features. A virtual machine often hides the model."""
_OF_AMD_ALONE = "sse4a"
_OF_AARCH64 = ("aarch64", "arm64")


@cache
def _llvm_features() -> frozenset[str]:
    """What the CPU has and the system allows. LLVM asks CPUID and XGETBV."""
    if platform.machine().lower() not in ("x86_64", "amd64") and not is_aarch64():
        return frozenset()
    if platform.system() == "Darwin" and is_aarch64():
        # LLVM does not ask there, and all of Apple's CPUs have it.
        return frozenset({CRYPTO})
    from llvmlite import binding

    return frozenset(name for name, is_present in binding.get_host_cpu_features().items() if is_present)


def is_aarch64() -> bool:
    return platform.machine().lower() in _OF_AARCH64 and platform.system() in ("Linux", "Darwin")


@cache
def host_features() -> frozenset[str]:
    """Those of `OPTIONAL_FEATURES` that this computer can run, or AArch64's extension."""
    if is_aarch64():
        return _llvm_features() & {CRYPTO}
    return frozenset(name for name, row in FEATURES.items() if row.spelling in _llvm_features())


def nearest_machine(load: Callable[[str], Machine]) -> Machine:
    if is_aarch64():
        return load("+".join(["aarch64", *host_features()]))
    present = _llvm_features()
    vendor = "AMD" if _OF_AMD_ALONE in present else "Intel"
    cores = [name for name, (maker, marks) in _CORES.items() if maker == vendor and marks <= present]
    for machine in map(load, (*cores, *reversed(LEVELS))):
        if (has := machine.cpuid_features) & OPTIONAL_FEATURES <= host_features():
            lacking = {word: name for word, name in EXTENSIONS.items() if name in host_features() - has}
            return load("+".join([machine.name, *(w for w in lacking if FEATURES[lacking[w]].beside in has)]))
    cause = f"'{NATIVE}' needs an x86-64 or AArch64 computer, and this one is {platform.machine()}"
    raise bad_input("", cause, "name a target, as in --target x86-64")
