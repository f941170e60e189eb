"""The relaxed model that the exact scheduler solves, and the cost of any order in it.

Tasks issue in one order, `issue_width` slots a cycle. After that a µop starts as soon as its inputs and a
port allow. Nothing is moved, copied or decoded, and the window has no end.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from roundsmith.compiler.x86.isa.registers import registers_in


class Micro(NamedTuple):
    """A µop. `ports` is a mask, and 0 if it needs none. Times are ticks."""

    ports: int
    latency: int = 1
    busy: int = 1


@dataclass(frozen=True)
class Task:
    """Its µops form a chain.

    The terms of a sum come in any order. The last µop of each waits for the term before it, and the first
    term does without that µop and its slot, if it `can_open`.
    """

    uops: tuple[Micro, ...]
    slots: int
    needs: tuple[int, ...] = ()
    """The earlier tasks whose results it waits for."""
    follows: tuple[int, ...] = ()
    """Those that must only issue before it."""
    sum: int | None = None
    can_open: bool = False


class Lifetime(NamedTuple):
    """A value holds a register from its first maker, or the start, to its last user, or the end."""

    makers: tuple[int, ...]
    users: tuple[int, ...]
    outlives: bool = False


@dataclass(frozen=True)
class Model:
    tasks: tuple[Task, ...]
    lifetimes: tuple[Lifetime, ...]
    issue_width: int
    registers: int
    spill_ticks: int
    """The price of each value by which the most that are ever live exceed `registers`."""
    ticks_per_cycle: int = 1

    @cached_property
    def sums(self) -> list[list[int]]:
        terms: dict[int, list[int]] = {}
        for number, task in enumerate(self.tasks):
            if task.sum is not None:
                terms.setdefault(task.sum, []).append(number)
        return list(terms.values())

    def most_live(self, order: Sequence[int]) -> int:
        """Counted after each task, since a result can take the register of an input that dies."""
        place, change = {number: place for place, number in enumerate(order)}, [0] * (len(order) + 1)
        for makers, users, outlives in self.lifetimes:
            start = min((place[maker] for maker in makers), default=0)
            change[start] += 1
            change[len(order) if outlives else max([start, *(place[user] for user in users)])] -= 1
        live = most = 0
        for each in change:
            most = max(most, live := live + each)
        return most

    def spill_cost(self, order: Sequence[int]) -> int:
        return self.spill_ticks * max(0, self.most_live(order) - self.registers)


class Placed(NamedTuple):
    number: int
    slot: int
    opens: bool
    starts: list[tuple[int, int]]
    """For each µop, its tick and its port, or -1."""
    end: int


def placed(model: Model, order: Sequence[int]) -> Iterator[Placed]:
    """Gives each µop, oldest first, the earliest free port, and of several the least wanted."""
    demand = Counter[int]()
    for uop in (uop for task in model.tasks for uop in task.uops):
        demand.update({port: 720 * uop.busy // uop.ports.bit_count() for port in registers_in(uop.ports)})
    taken, ends, totals, slot = Counter[int](), dict[int, int](), dict[int | None, int](), 0

    def first_free(port: int, time: int, busy: int) -> tuple[int, int, int]:
        while taken[port] >> time & (1 << busy) - 1:
            time += 1
        return time, demand[port], port

    for number in order:
        task, starts = model.tasks[number], []
        opens = task.can_open and task.sum not in totals
        time = max([slot // model.issue_width * model.ticks_per_cycle, *(ends[each] for each in task.needs)])
        for position, uop in enumerate(task.uops[: len(task.uops) - opens], 1):
            if position == len(task.uops) and task.sum is not None:
                time = max(time, totals.get(task.sum, 0))
            ways = (first_free(port, time, uop.busy) for port in registers_in(uop.ports))
            time, _, port = min(ways, default=(time, 0, -1))
            taken[port] |= (1 << uop.busy) - 1 << time
            starts.append((time, port))
            time += uop.latency
        ends[number] = totals[task.sum] = time
        yield Placed(number, slot, opens, starts, time)
        slot += task.slots - opens


def ticks_of(model: Model, order: Sequence[int]) -> int:
    """Until the last result, with the price of the registers that it lacks."""
    return max((each.end for each in placed(model, order)), default=0) + model.spill_cost(order)
