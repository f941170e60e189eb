"""What selection hands to the scheduler: operations on values that have no registers yet."""

from __future__ import annotations

from dataclasses import dataclass, field

from roundsmith.compiler.ir.core import Origin
from roundsmith.compiler.x86.isa.forms import Form
from roundsmith.compiler.x86.isa.instructions import Mem


@dataclass(eq=False)
class Value:
    number: int
    name: str = ""
    home: Mem | None = None
    """The slot that holds it when the run starts."""
    wants: int = 0
    """The registers in which its users would like it."""
    vector_bytes: int = 0
    makers: list[Operation] = field(default_factory=list, repr=False)
    users: list[Operation] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Operation:
    """A sum's terms may come in any order. Each takes the running `total` as input 0, and gives the sum."""

    forms: list[Form]
    inputs: dict[int, Value]
    results: tuple[Value, ...]
    origin: Origin
    position: float
    """Its place in the spec's own order."""
    total: Value | None = None
    can_be_total: bool = False
    """It is a term that starts its sum with no instruction, by standing for the total."""
    opens_well: bool = True
    """False for a term that cannot start its sum, or that would only tie up a register by doing so."""
    feeds: Operation | None = None
    """The only user of something as slight as a constant or a byte, which heuristics pick along with it."""
    fills: Mem | None = None
    """The slot that it stores input 0 to."""
    after: list[Operation] = field(default_factory=list, repr=False)
    """What must come first. Once linked, this includes the makers of its inputs."""
    successors: list[Operation] = field(default_factory=list, repr=False)
    number: int = 0
    block: int = 0
    """Which of the interleaved blocks it is for, or 0."""

    @property
    def can_open(self) -> bool:
        return self.can_be_total or any(0 not in form.needs for form in self.forms)

    @property
    def mnemonic(self) -> str:
        return self.forms[0].lines[-1][0]


@dataclass
class Graph:
    """One straight run of code, in source order."""

    operations: list[Operation]
    values: list[Value]
    entry: dict[int, Value]
    """The registers that hold values when it starts, and below, those that must when it ends."""
    exit: dict[int, Value]
    registers: int
    """Those that the target has."""
    moves: list[Form]
