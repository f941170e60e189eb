"""What LLVM IR is written for: one of our x86 targets, or any architecture that LLVM has."""

import re
from dataclasses import dataclass

from roundsmith.compiler.machines import Machine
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
    """The x86 instruction sets that the code may use."""
    tag: str = ""
    """In a library of several targets, what the names of this one's functions start with."""

    @property
    def is_big_endian(self) -> bool:
        return "E" in self.layout.split("-")


def platform_of_machine(machine: Machine) -> Platform:
    features = without_mmx(machine.cpuid_features, machine.bits)
    return Platform(_X86_TRIPLES[machine.bits], machine.bits, "", machine.llvm_cpu, features)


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
