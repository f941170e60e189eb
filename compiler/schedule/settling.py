"""Reorders finished instructions a little, so that fewer µops wait in a small core's reservation station."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from roundsmith.compiler.x86.allocate.clock import Clock
from roundsmith.compiler.x86.allocate.dependences import dependences
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction

_WIDTH, _REACH = 4, 12
_WAITING, _OVERTAKING = 0.2, 0.06
"""In cycles: for each that a µop waits, and for each instruction that another goes ahead of."""


class _Trail(NamedTuple):
    """Positions alone: a clock grows with the code, so one for each step would take quadratic memory."""

    last: int
    rest: _Trail | None


class _Order(NamedTuple):
    cost: float
    overtaken: int
    first: int
    """The earliest instruction that is not in it."""
    taken: int
    """A bit for each that is, from `first` on."""
    clock: Clock
    trail: _Trail | None = None


def settled(code: Sequence[Instruction], effects: EffectsTable) -> list[Instruction]:
    """A beam search, in time that grows as the code does."""
    described, slot = [effects.of(instruction) for instruction in code], 1 / effects.machine.issue_width
    # Whatever lies out of reach before an instruction is done by the time that it is considered.
    needs = [
        sum(1 << _REACH - (position - other) for other in others if position - other <= _REACH)
        for position, others in enumerate(dependences(code, effects))
    ]
    kept = [_Order(0, 0, 0, 0, Clock(effects.machine))]
    for _ in code:
        longer: dict[tuple[int, ...], _Order] = {}
        for order in kept:
            overtaken, missing = order.overtaken - 1, ~order.taken << _REACH
            for ahead in range(min(_REACH, len(code) - order.first)):
                if order.taken >> ahead & 1:
                    continue
                overtaken, position = overtaken + 1, order.first + ahead
                if needs[position] << ahead & missing:
                    continue
                (clock := order.clock.copy()).run(described[position])
                lost = clock.cycle + (clock.slots - clock.uops) * slot
                cost = lost + _WAITING * clock.waited + _OVERTAKING * overtaken
                taken = order.taken | 1 << ahead
                whole = (taken ^ (taken + 1)).bit_length() - 1
                key = order.first + whole, taken >> whole, clock.cycle, clock.slots, clock.decoder
                if key not in longer or cost < longer[key].cost:
                    trail = _Trail(position, order.trail)
                    longer[key] = _Order(cost, overtaken, key[0], key[1], clock, trail)
        kept = sorted(longer.values(), key=attrgetter("cost"))[:_WIDTH]
    backwards, step = [], kept[0].trail
    while step:
        backwards.append(code[step.last])
        step = step.rest
    return backwards[::-1]
