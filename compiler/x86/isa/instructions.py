"""Machine instructions with real registers."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

from roundsmith.compiler.ir.core import NOWHERE, Origin
from roundsmith.compiler.x86.isa.registers import ESP, K0, K1, MM0, MMX, R8, V0

LITERAL = "#"
"""With hex digits after it, the symbol of a constant that is yet to be given a place among the tables."""
TABLES = "$tables"
"""The symbol of the start of all tables."""
CPU_WORD = "$cpu"
"""That of the static word in which a library keeps what CPUID said."""
_NAMES = ("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")


class Reg(NamedTuple):
    number: int
    size: int = 4
    is_high: bool = False

    @property
    def is_mmx(self) -> bool:
        """Where they hold vectors, they are numbered as the vector registers."""
        return MM0 <= self.number < K1 and self.size == 8

    def __str__(self) -> str:
        number, size = self.number, self.size
        if number >= K1:
            return "k0" if number == K0 else f"k{number - K1 + 1}"
        if number >= V0 and not self.is_mmx:
            return f"{'xyz'[size // 32]}mm{number - V0}"
        if number >= MM0:
            return f"mm{number % 8}"
        if number >= R8:
            return f"r{number}" + {1: "b", 2: "w", 4: "d", 8: ""}[size]
        name = _NAMES[number]
        if size == 1:
            return name[0] + "lh"[self.is_high] if number < ESP else name + "l"
        return {2: "", 4: "e", 8: "r"}[size] + name


@dataclass(frozen=True)
class Masked:
    """After a destination: only the lanes of this mask register are written."""

    number: int


class Mem(NamedTuple):
    """`region` is the IR's, or a slot of the frame. Until the frame is laid out, `offset` is within it.

    In position-independent code, a `symbol` with a base is its distance from what the base points to.
    """

    region: str
    base: int | None
    offset: int = 0
    index: int | None = None  # type: ignore[assignment]  # It hides `tuple.index`.
    scale: int = 1
    size: int = 4
    symbol: str = ""
    vector: int = 0
    """The bytes of the vector that `index` is, or else that the `size` bytes are repeated to fill."""

    @property
    def is_gather(self) -> bool:
        return self.index is not None and self.index >= V0

    def as_nasm_has_it(self) -> Mem:
        """With a symbol and an offset, NASM makes `index + index` of `index*2`, whatever it is told."""
        is_split = (
            self.base is None and self.scale == 2 and self.symbol and self.offset and not self.is_gather
        )
        return self._replace(base=self.index, scale=1) if is_split else self


class Imm(NamedTuple):
    """`value` is signed."""

    value: int


@dataclass(frozen=True)
class Label:
    name: str


Operand = Reg | Masked | Mem | Imm | Label


class Instruction(NamedTuple):
    mnemonic: str
    operands: tuple[Operand, ...] = ()
    origin: Origin = NOWHERE
    note: str = ""
    """What a reader wants to know: the spec's name for the result, or why the allocator added this."""

    @property
    def memory(self) -> Mem | None:
        return next((operand for operand in self.operands if isinstance(operand, Mem)), None)

    def at(self, place: Mem) -> Instruction:
        """The same with another memory operand."""
        return self._replace(operands=tuple(place if isinstance(o, Mem) else o for o in self.operands))


@functools.cache
def register(number: int) -> Reg:
    return Reg(number, 8 if MMX >> number & 1 else 4)
