"""The architectures beside x86. Another compiler selects their instructions and allocates their registers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

CRYPTO = "crypto"
"""AArch64's AES, PMULL and SHA-2 instructions, as an extension of a target and as its feature."""
ISA_REGISTER, CRYPTO_FIELDS = "ID_AA64ISAR0_EL1", (0xE0, 0xF000)
"""With it, that register has a bit in each of these: for AES with PMULL, and for SHA-256."""


class Architecture(NamedTuple):
    name: str
    triple: str
    """Empty if LLVM lacks it."""
    bits: int
    """Of a general register."""
    registers: int
    """That can hold words."""
    llvm_features: str = ""
    clang_flag: str = ""


AARCH64 = Architecture("aarch64", "aarch64-unknown-linux-gnu", 64, 27, "+neon,+reserve-x18", "-march=armv8-a")
THUMB = Architecture("armv7e-m", "thumbv7em-none-eabi", 32, 13, "", "-mcpu=cortex-m4")
RV32 = Architecture("rv32imc", "riscv32-unknown-elf", 32, 27, "+m,+c", "-march=rv32imc")
RV64 = Architecture("rv64imc", "riscv64-unknown-elf", 64, 27, "+m,+c", "-march=rv64imc")
MCS51 = Architecture("mcs-51", "", 8, 16)
ARCHITECTURES = {each.name: each for each in (AARCH64, THUMB, RV32, RV64, MCS51)}
KINDS_OF_CYCLES = (
    "load", "store", "indexed_store", "access_after_a_load", "taken_jump", "multiply", "high_product",
    "divide",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class OtherCpu:
    architecture: Architecture
    llvm_cpu: str
    loads_leak: bool
    """Whether there may be a cache, whose timing shows addresses."""
    cycles: Mapping[str, int]
    """Of each of `KINDS_OF_CYCLES`, on a core that runs one instruction at a time. Any other takes one."""

    @property
    def is_small(self) -> bool:
        return self.architecture != AARCH64

    @property
    def is_8051(self) -> bool:
        return self.architecture == MCS51
