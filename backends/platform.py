"""What LLVM IR is written for: one of our x86 targets, or any architecture that LLVM has."""

import re
from dataclasses import dataclass, replace

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.machines.architectures import OtherCpu
from roundsmith.compiler.machines.features import without_mmx
from roundsmith.dsl.diagnostics import InputError

_X86_TRIPLES = {32: "i686-unknown-linux-gnu", 64: "x86_64-unknown-linux-gnu"}
_EXAMPLES = "as in aarch64-linux-gnu, armv7-linux-gnueabihf, powerpc64-linux-gnu or wasm32"


@dataclass(frozen=True)
class Platform:
    triple: str
    bits: int
    """Of a pointer."""
    layout: str = ""
    cpu: str = ""
    features: frozenset[str] = frozenset()
    """The instruction sets that the code may use."""
    tag: str = ""
    """In a library of several targets, what the names of this one's functions start with."""
    other: OtherCpu | None = None
    """For a target that is no x86. `cpu` is then empty."""
    is_for_size: bool = False

    @property
    def is_small(self) -> bool:
        return bool(self.other and self.other.is_small)

    @property
    def is_big_endian(self) -> bool:
        return "E" in self.layout.split("-")


def platform_of_machine(machine: Machine, triple: str | None = None) -> Platform:
    if other := machine.other:
        own = other.architecture.triple
        platform = platform_of_triple(triple or own) if own else Platform("", 16)
        if triple and (platform.is_big_endian or _family(triple) != _family(own)):
            raise InputError(
                f"--triple {triple}: {machine.name} is another architecture; write one like {own}"
            )
        return replace(platform, features=machine.cpuid_features, other=other)
    if triple is not None:
        return platform_of_triple(triple)
    features = without_mmx(machine.cpuid_features, machine.bits)
    return Platform(_X86_TRIPLES[machine.bits], machine.bits, "", machine.llvm_cpu, features)


def _family(triple: str) -> str:
    return triple.partition("-")[0].replace("arm64", "aarch64")


def platform_of_triple(triple: str) -> Platform:
    from llvmlite import binding

    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", triple):
        raise InputError(f"--triple {triple!r:.60}: that is no triple; write one {_EXAMPLES}")
    binding.initialize_all_targets()
    try:
        layout = str(binding.Target.from_triple(triple).create_target_machine().target_data)
    except RuntimeError:
        fix = f"name one {_EXAMPLES}, or use --emit c"
        raise InputError(f"--triple {triple}: LLVM has no such architecture; {fix}") from None
    pointer = re.search(r"-p0?:(\d+)", layout)
    bits = int(pointer[1]) if pointer else 64
    if bits not in (32, 64) or re.search(r"-[APG][1-9]", layout):
        cause = "the IR needs one address space, with pointers of 32 or 64 bits"
        raise InputError(f"--triple {triple}: {cause}; use --emit c")
    return Platform(triple, bits, layout)
