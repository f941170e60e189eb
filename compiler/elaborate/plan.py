"""The choices that elaboration makes by trying: which loops stay rolled, and which arrays live in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from roundsmith.dsl import tree as t
from roundsmith.dsl.diagnostics import Place
from roundsmith.dsl.evaluator import Evaluator
from roundsmith.dsl.types import Array, Type, Word

T = TypeVar("T")
_LONGEST_REGISTER = 1024
_LEEWAY = 1.05
"""Sizes are estimates, and halving the copies for a near miss costs more."""


class Replan(Exception):
    """The plan has changed, so the function being built must be started again."""


@dataclass
class Plan:
    summarises: bool = True
    """Whether a function of one word may become a look-up or a linear map."""
    instructions: frozenset[str] = frozenset()
    """The operations on vectors, such as `aes_round`, that may stand for parts of the spec."""
    alignment: int = 16
    """Of `eKey`, and of the large arrays in it."""
    is_constant_time: bool = False
    """Then a look-up is dear, and only a long or an affine function is worth one."""
    size_bits: int = 32
    """Of a `size_t`."""
    longest_unrolled: int = 0
    """For small code, the operations up to which any loop is unrolled. 0 leaves that to the other limits."""
    most_carried: int = 16
    """The elements of an array that a rolled loop carries. A longer one goes to memory."""
    carries_bits: bool = True
    """Whether loops carry arrays of bits, in the hope that they are shift registers."""
    longest_straight: int = 1500
    """The operations up to which a loop of setup code is unrolled."""
    straight_sizes: dict[Place, int] = field(default_factory=dict)
    """For each loop of setup code on which that limit ruled, about how many it would have."""
    rolled: dict[tuple[Place, bool], int] = field(default_factory=dict)
    """For a loop, in a kernel or not, how many copies of its body one trip has."""
    tried: dict[tuple[Place, bool], int | None] = field(default_factory=dict)
    """What `rolled` had when the loop was last built. Two kernels that share it may both ask for less."""
    built_in_loops: set[int] = field(default_factory=set)
    """For small code, the `id` of each array expression whose items a loop makes."""
    in_memory: set[t.Variable] = field(default_factory=set)
    paces: dict[Hashable, dict[t.Variable, int]] = field(default_factory=dict)
    """For a loop, the arrays that roll in it, and the most elements by which one trip moves each."""
    evaluator: Evaluator = field(default_factory=Evaluator)
    _state_used: dict[t.Function, set[t.Variable]] = field(default_factory=dict)
    _state_written: dict[t.Function, set[t.Variable]] = field(default_factory=dict)

    def fork(self) -> Plan:
        """A copy, in which to try other choices."""
        paces = {loop: dict(paces) for loop, paces in self.paces.items()}
        copy = replace(self, rolled={**self.rolled}, tried={**self.tried}, in_memory={*self.in_memory})
        return replace(copy, paces=paces, straight_sizes={})

    def differs_at(self, longest_straight: int) -> bool:
        """Whether that limit would roll a loop that this plan has unrolled, or the reverse."""
        sizes = self.straight_sizes.items()
        return any(((loop, False) in self.rolled) == (size < longest_straight) for loop, size in sizes)

    def settle(self, build: Callable[[], T]) -> T:
        while True:
            try:
                return build()
            except Replan:
                continue

    def roll(self, loop: Place, is_hot: bool, count: int, size: float, room: float) -> None:
        """Keeps as many copies of the body as fit in `room`, where `count` copies take `size`."""
        before = self.tried.get((loop, is_hot)) or count
        fewer = (n for n in (8, 4, 2) if n < before and 2 * n <= count)
        fitting = (n for n in fewer if size * (n + count % n) <= _LEEWAY * room * count)
        self.rolled[loop, is_hot] = min(next(fitting, 1), self.rolled.get((loop, is_hot), count))

    def is_bits(self, kind: Type) -> bool:
        is_bits = isinstance(kind, Array) and kind.element == Word(1) and kind.length <= _LONGEST_REGISTER
        return is_bits and self.carries_bits

    def is_register(self, variable: t.Variable) -> bool:
        return self.is_bits(variable.type) and variable not in self.in_memory

    def state_used(self, function: t.Function) -> set[t.Variable]:
        if function not in self._state_used:
            self._state_used[function] = t.state_used(function)
        return self._state_used[function]

    def state_written(self, function: t.Function) -> set[t.Variable]:
        if function not in self._state_written:
            self._state_written[function] = t.state_written(function)
        return self._state_written[function]

    def assigned(self, statements: tuple[t.Statement, ...]) -> set[t.Variable]:
        """Every variable that running `statements` can change."""
        found = set()
        for node in t.walk(statements):
            if isinstance(node, t.Target):
                found.add(node.variable)
            elif isinstance(node, t.Call):
                found |= self.state_written(node.function)
        return found


def period_of(loop: t.For) -> int:
    """The copies of the body that would make a constant of an `index % 2`, `% 4` or `% 8` in it."""
    periods = [0]
    for node in t.walk(loop.body):
        match node:
            case t.Binary(
                op="mod", left=t.Read(variable=loop.index), right=t.Const(value=2 | 4 | 8 as period)
            ):
                periods.append(period)
    return max(periods)
