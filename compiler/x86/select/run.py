"""One straight run of IR, with where its inputs are and where its outputs must go."""

from __future__ import annotations

from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.x86.isa.instructions import Mem
from roundsmith.compiler.x86.isa.registers import ESP
from roundsmith.compiler.x86.select.neighbours import Neighbours

T = TypeVar("T")


@dataclass(frozen=True)
class Condition:
    """`left` is equal to `right` or below it, as `relation` says; `holds` is False for the opposite."""

    relation: str
    left: Op
    right: Op
    holds: bool

    @property
    def opposite(self) -> Condition:
        return Condition(self.relation, self.left, self.right, not self.holds)

    @property
    def suffix(self) -> str:
        return {"eq": ("nz", "z"), "lt": ("ae", "b")}[self.relation][self.holds]


def condition_of(flag: Op, local: Set[Op], zero: Op) -> Condition:
    """Looks through the operations in `local`; a flag made elsewhere is compared with zero."""
    holds = True
    while flag in local and flag.opcode == "xor" and flag.args[1].constant == 1:
        flag, holds = flag.args[0], not holds
    if flag in local and flag.opcode in ("eq", "lt"):
        return Condition(flag.opcode, flag.args[0], flag.args[1], holds)
    return Condition("eq", flag, zero, not holds)


ZERO = Op("const", 32, (), (0,), 0)


@dataclass(eq=False)
class Run:
    ops: list[Op]
    read_only: Set[str]
    """Regions that nothing in the function stores to."""
    tables: Set[str]
    word: int = 4
    """The bytes of a general register."""
    homes: dict[Op, Mem] = field(default_factory=dict)
    """The slots that hold its inputs."""
    stores: list[tuple[Mem, Op]] = field(default_factory=list)
    """Slots to fill, as if all at once when the run ends."""
    entry: dict[int, Op] = field(default_factory=dict)
    exit: dict[int, Op] = field(default_factory=dict)
    branch: Op | None = None
    """A flag that must be in the condition codes at the end."""

    @property
    def condition(self) -> Condition | None:
        return condition_of(self.branch, set(self.ops), ZERO) if self.branch else None


def slot(name: str, offset: int = 0, size: int = 4) -> Mem:
    return Mem(name, ESP, offset, size=size)


def is_on_stack(region: str) -> bool:
    """Buffers start with `$`, and the code generator's own slots with `%`."""
    return region[:1] in ("$", "%")


def must_keep_order(first: Op, second: Op) -> bool:
    """Coarser than the IR's test, and no finer than what the checker can confirm."""
    a, b = first.access, second.access
    if a.region != b.region:
        return False
    return _base(first) != _base(second) or (a.offset < b.offset + b.size and b.offset < a.offset + a.size)


def _base(op: Op) -> Hashable:
    """What the offset of an access counts from."""
    return None if op.access.region == DATA else op.args[0], op.index, op.access.scale


class AccessLog(Generic[T]):
    """The loads and stores of one region so far. Those that a later store hides are forgotten."""

    def __init__(self) -> None:
        self.loads: Neighbours[Hashable, tuple[Op, T]] = Neighbours()
        self.stores: Neighbours[Hashable, tuple[Op, T]] = Neighbours()

    def add(self, op: Op, item: T) -> list[T]:
        """Gives the items of the accesses that must stay before this one."""
        is_store, before = op.opcode == "store", []
        place = base, _, _ = _base(op), op.access.offset, op.access.size
        for log in (self.stores, self.loads)[: 1 + is_store]:
            near = log.near(*place)
            rivals = near | {n: e for other in log.bases() if other != base for n, e in log.at(other).items()}
            before += [rivals[n][1] for n in sorted(rivals) if must_keep_order(op, rivals[n][0])]
            for number, (other, _) in near.items() if is_store else ():
                if other.args[0] is op.args[0] and other.access == op.access:
                    log.remove(*place, number)
        (self.stores if is_store else self.loads).add(*place, (op, item))
        return before
