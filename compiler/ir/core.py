"""The data structures of the IR."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from roundsmith.compiler.ir.regions import DATA, FIXED_REGIONS
from roundsmith.dsl.diagnostics import Place

POINTER = -1
NOTHING = 0
INDEX = 32
"""The width of indices, counts and lengths."""

INDEPENDENT, CHAINED = ("independent",), ("chained",)
"""Marks of a loop over blocks, whose first parameter counts down to 0: do its trips depend on each other?"""

WIDE = frozenset({"wide_add", "wide_sub", "wide_mul"})
"""Operations on several machine words, whose results are taken with `result`."""
READS = frozenset({"load", "broadcast", "gather"})
FLOATING = frozenset({"const", "address"})
"""Operations that stand in no block."""


class BrokenIR(Exception):
    """A fault of the compiler, never of the spec."""


class Origin(NamedTuple):
    """Where an operation came from. `instance` tells the runs of one section apart."""

    section: str = ""
    instance: int = 0
    place: Place | None = None


class Access(NamedTuple):
    """`size` little-endian bytes at base + index * scale + offset. Different regions never overlap."""

    region: str
    offset: int
    scale: int
    size: int


class Op:
    """An operation, which is also the value that it gives. `ones` has each bit that can be set."""

    __slots__ = ("args", "attr", "bits", "block", "blocks", "name", "ones", "opcode", "origin")

    def __init__(
        self, opcode: str, bits: int, args: tuple[Op, ...] = (), attr: Any = (), ones: int | None = None
    ) -> None:
        self.opcode, self.bits, self.args, self.attr = opcode, bits, args, attr
        self.ones = mask(bits) if ones is None else ones
        self.blocks: tuple[Block, ...] = ()
        self.block = 0
        """Which of the interleaved blocks it was made for, counting from 1."""
        self.name = ""
        self.origin = NOWHERE

    @property
    def constant(self) -> int | None:
        value: int | None = self.attr[0] if self.opcode == "const" else None
        return value

    @property
    def is_vector(self) -> bool:
        """In legal IR for C or LLVM. Machine code takes for a vector whatever is wider than its words."""
        return self.bits > 64

    @property
    def lanewise(self) -> str:
        """Its name in `vectors.py`, or nothing. After it come the lane's bits and any immediate."""
        return self.attr[0] if self.opcode in ("vector", "mask") else ""

    @property
    def access(self) -> Access:
        access: Access = self.attr
        return access

    @property
    def index(self) -> Op | None:
        """Of a load or a store."""
        return self.args[1] if self.access.scale else None

    def __repr__(self) -> str:
        return f"<{self.opcode} u{self.bits} {self.attr or ''} {self.name}>"


NOWHERE = Origin()


@dataclass(eq=False)
class Block:
    """A loop's block yields whether to go round again, and then the next value of each parameter."""

    parameters: list[Op] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Op] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def uses(self) -> list[Op]:
        """Each value once for each time that it is used."""
        used: list[Op] = []
        for op in self.ops:
            used += op.args
            for block in op.blocks:
                used += block.uses()
        return used + self.results


class Way(NamedTuple):
    """How one line is kept from showing a secret. `region` is empty unless it is a look-up."""

    name: str
    region: str
    place: Place | None


class Unrolled(NamedTuple):
    """Over all the times that a loop was met."""

    operations: int = 0
    trips: int = 0
    """Of one time."""
    times: int = 0


@dataclass(eq=False)
class Function:
    name: str
    body: Block
    is_exported: bool = False
    is_hot: bool = False
    """It holds a kernel's inner loop, and is worth the compiler's time."""
    buffers: dict[str, int] = field(default_factory=dict)
    """The size in bytes of each array on its stack."""
    lanes: int = 1
    """How many blocks one trip of its loop over blocks does, before interleaving."""
    unrolled: dict[Place, Unrolled] = field(default_factory=dict)
    """From elaboration, each loop of the spec that it unrolled."""
    extents: dict[tuple[str, bool], range] = field(default_factory=dict)
    """The bytes of the arrays that it indexes, by their region and whether their base is an `address`."""
    ways: Counter[Way] = field(default_factory=Counter)
    """With how many operations take each."""
    is_helper: bool = False
    """It serves a look-up. It is called too often to clear its stack, so its callers do that."""
    is_legal: bool = False
    """It was made so before its module was, and the passes on word IR must leave it alone."""
    is_in_order: bool = False
    """A pass has ordered its kernel, and the default scheduler leaves that alone."""

    def take_traits_of(self, other: Function) -> None:
        self.is_exported, self.is_hot, self.is_helper = other.is_exported, other.is_hot, other.is_helper
        self.buffers, self.ways = dict(other.buffers), Counter(other.ways)
        self.lanes, self.extents, self.is_legal = other.lanes, other.extents, other.is_legal
        self.is_in_order = other.is_in_order


class Table(NamedTuple):
    size: int
    """Bytes an element."""
    values: tuple[int, ...]

    @property
    def bytes(self) -> bytes:
        return b"".join(value.to_bytes(self.size, "little") for value in self.values)


@dataclass(eq=False)
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def table_name(self, table: Table, hint: str) -> str:
        """The name of an equal table, which is added if there is none. The name is its region too."""
        for name, known in self.tables.items():
            if known == table:
                return name
        name = unique_name(identifier(hint) or "table", FIXED_REGIONS | self.tables.keys())
        self.tables[name] = table
        return name


def identifier(hint: str) -> str:
    """Names from an import have dots and brackets, which no output could take."""
    return "_".join(re.findall(r"\w+", hint))


def unique_name(hint: str, taken: Container[str]) -> str:
    name, number = hint, 1
    while name in taken:
        number += 1
        name = f"{hint}_{number}"
    return name


def mask(bits: int) -> int:
    return (1 << bits) - 1 if bits > 0 else -1


def signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def storage_size(bits: int) -> int:
    return 1 << max(0, (bits - 1).bit_length() - 3)


def may_overlap(first: Op, second: Op) -> bool:
    """Whether two loads or stores can touch the same byte."""
    a, b = first.access, second.access
    if a.region != b.region:
        return False
    if first.args[0] is not second.args[0] and a.region != DATA:
        return True
    reach_a, reach_b = a.size, b.size
    if first.index is not second.index or a.scale != b.scale:
        reach_a += first.index.ones * a.scale if first.index else 0
        reach_b += second.index.ones * b.scale if second.index else 0
    return a.offset < b.offset + reach_b and b.offset < a.offset + reach_a
