"""Henricksen's long buffer: in a loop, an array that rolls becomes a window that slides along the stack.

The array is copied in before the loop and out after it, so `eKey` keeps its layout. A roll then stores only
the elements that are new.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.expressions import ExpressionElaborator, Owned
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.elaborate.plan import Replan
from roundsmith.compiler.ir.core import Block, Op
from roundsmith.compiler.ir.layout import stored_size
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Array

_SHORTEST_ARRAY = 16
_MOST_BYTES_OF_ROOM = 8192
_ROOM_IN_A_KERNEL = 2048


@dataclass
class Slider:
    """The windows of one loop. `key` names the loop in the plan, which learns how far a trip moves each."""

    elaborator: ExpressionElaborator
    key: Hashable
    trips: int | None
    """None if it is for the slider to say, in `most_trips`."""
    block: Block | None = None
    homes: dict[t.Variable, View] = field(default_factory=dict)
    moved: dict[t.Variable, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        variables = self.elaborator.variables
        self.views = {v: home.view for v, home in variables.items() if isinstance(home, Owned)}
        """Where each array from outside the loop is. One that the body declares anew is elsewhere."""

    @property
    def paces(self) -> dict[t.Variable, int]:
        """Elements a trip, negative for an array that rolls towards its end."""
        known = self.elaborator.plan.paces.get(self.key, {})
        return {v: pace for v, pace in known.items() if v in self.views and self._fits(v, pace)}

    @property
    def most_trips(self) -> int:
        widest = max(abs(pace) * _stride(variable) for variable, pace in self.paces.items())
        return self.trips or max(1, _ROOM_IN_A_KERNEL // widest)

    def _fits(self, variable: t.Variable, pace: int) -> bool:
        return (self.trips or 1) * abs(pace) * _stride(variable) <= _MOST_BYTES_OF_ROOM

    def open(self) -> list[Op]:
        """Copies the arrays in, and gives the pointers that the loop must carry."""
        b, pointers = self.elaborator.b, []
        for variable, pace in self.paces.items():
            self.homes[variable] = home = self.views[variable]
            room = self.most_trips * abs(pace) * _stride(variable)
            buffer = b.buffer(stored_size(variable.type) + room, variable.name)
            window = View(variable.type, b.advance(buffer, room * (pace < 0)), buffer.attr[0])
            memory.write(b, window, home)
            self._place(variable, window)
            self.elaborator.changing_regions.add(window.region)
            pointers.append(window.base)
        return pointers

    def begin_trip(self, pointers: Sequence[Op]) -> None:
        self.block, self.moved = self.elaborator.b.block, {}
        self._point(pointers)

    def end_trip(self) -> list[Op]:
        views = [self.views[variable] for variable in self.homes]
        return [self.elaborator.b.advance(view.base, view.offset) for view in views]

    def close(self, pointers: Sequence[Op]) -> None:
        self._point(pointers)
        for variable, home in self.homes.items():
            memory.write(self.elaborator.b, home, self.views[variable])
            self._place(variable, home)

    def _point(self, pointers: Sequence[Op]) -> None:
        for variable, pointer in zip(self.homes, pointers, strict=True):
            self._place(variable, replace(self.views[variable], base=pointer, offset=0))

    def _place(self, variable: t.Variable, view: View) -> None:
        self.views[variable], self.elaborator.variables[variable] = view, Owned(view)

    def slide(self, variable: t.Variable, view: View, value: Value) -> bool:
        """Assigns `value` to the whole array by moving its window, if that can be done."""
        elaborator, b = self.elaborator, self.elaborator.b
        if b.block is not self.block or elaborator.predicate is not None or not isinstance(value, tuple):
            return False
        if len(value) < _SHORTEST_ARRAY or view is not self.views.get(variable):
            return False
        before = memory.read(b, view)
        assert isinstance(before, tuple)
        value = tuple([memory.read(b, item) for item in value])
        if not (distance := _distance(before, value)):
            return False
        paces = elaborator.plan.paces.setdefault(self.key, {})
        pace, moved = paces.get(variable, 0), self.moved.get(variable, 0) + distance
        if pace * distance < 0:
            return False
        if abs(moved) > abs(pace):
            paces[variable] = moved
            raise Replan
        if variable not in self.homes:
            return False
        self.moved[variable] = moved
        view = replace(view, offset=view.offset + distance * _stride(variable))
        for position, item in enumerate(value):
            if not 0 <= position + distance < len(before) or item != before[position + distance]:
                memory.write(b, memory.row(b, view, position), item)
        self._place(variable, view)
        return True


def _stride(variable: t.Variable) -> int:
    assert isinstance(variable.type, Array)
    return stored_size(variable.type.element)


def _distance(before: Sequence[Value], after: Sequence[Value]) -> int:
    """How far most elements have moved towards the start, or 0."""
    middle = len(after) // 2
    if after[middle] not in before:
        return 0
    distance = before.index(after[middle]) - middle
    pairs = zip(before[max(0, distance) :], after[max(0, -distance) :], strict=False)
    return distance if 4 * sum(old == new for old, new in pairs) >= 3 * len(after) else 0
