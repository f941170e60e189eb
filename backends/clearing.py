"""What C and LLVM IR share of clearing the stack and the registers after a call.

Only the running code knows how much stack its compiler gave it. So each function notes how far down it has
come, and the export then clears that much, and a margin.
"""

from typing import NamedTuple

GAP = 256
"""More than the function that clears needs for itself."""
MARGIN = 512
"""For a red zone, and the small functions that a compiler need not inline."""
STACK_BYTES = GAP + MARGIN + 256
SMALL_GAP, SMALL_MARGIN = 96, 96
"""For C on a small CPU, which has no red zone."""
SMALL_STACK_BYTES = SMALL_GAP + SMALL_MARGIN + 128
CLEARER = "clear_stack"
SCRATCH = {
    "aarch64": [*(f"x{n}" for n in range(18)), *(f"q{n}" for n in (*range(8), *range(16, 32)))],
    "arm": ["r0", "r1", "r2", "r3", "r12", "lr"],
    "riscv": [f"x{n}" for n in (5, 6, 7, *range(10, 18), *range(28, 32))],
}
"""The registers that a function need not keep, off x86."""
_ZEROINGS = {"aarch64": "mov {0}, #0", "arm": "movs {0}, #0", "riscv": "li {0}, 0"}


class Zeroing(NamedTuple):
    """Instructions as the GNU assembler takes them."""

    lines: list[str]
    registers: list[str]

    def __or__(self, other: "Zeroing") -> "Zeroing":
        return Zeroing(self.lines + other.lines, self.registers + other.registers)


def _zeroing(mnemonic: str, operands: int, names: list[str], known_as: list[str] | None = None) -> Zeroing:
    return Zeroing([f"{mnemonic} {', '.join([f'%{name}'] * operands)}" for name in names], known_as or names)


def general(bits: int) -> Zeroing:
    more = ["esi", "edi", "r8d", "r9d", "r10d", "r11d"] if bits == 64 else []
    names = ["eax", "ecx", "edx", *more]
    return _zeroing("xorl", 2, names, [name.removesuffix("d") if name[0] == "r" else name for name in names])


def vectors(bits: int, has_avx: bool = False) -> Zeroing:
    names = [f"xmm{n}" for n in range(bits // 4)]
    return _zeroing("vxorps", 3, names) if has_avx else _zeroing("xorps", 2, names)


def of_avx512(bits: int = 64) -> Zeroing:
    upper = range(16, 32 if bits == 64 else 0)
    wide = _zeroing("vpxord", 3, [f"zmm{n}" for n in upper], [f"xmm{n}" for n in upper])
    return wide | _zeroing("kxorw", 3, [f"k{n}" for n in range(8)])


def scratch(family: str) -> Zeroing:
    names = [name.replace("q", "v") for name in SCRATCH[family]]
    lines = [f"movi {name}.2d, #0" if name[0] == "v" else _ZEROINGS[family].format(name) for name in names]
    return Zeroing(lines, names)


def in_c(zeroing: Zeroing, end: str = ";") -> str:
    """A statement, in lines that a macro can have."""
    texts = [f'"{line.replace("%", "%%")}{end}"' for line in zeroing.lines]
    names = [f'"{name}",' for name in zeroing.registers]
    rows = [
        " ".join(items[n : n + step])
        for items, step in ((texts, 3), ([":::", *names], 10))
        for n in range(0, len(items), step)
    ]
    return " \\\n    ".join(["__asm__ volatile(", *rows, '"cc", "memory")'])
