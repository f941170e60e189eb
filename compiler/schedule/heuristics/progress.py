"""A schedule in the making, which can be forked to see where a choice leads."""

from __future__ import annotations

import bisect
import copy
from collections.abc import Iterable

from roundsmith.compiler.x86.allocate import allocator
from roundsmith.compiler.x86.allocate.clock import Clock
from roundsmith.compiler.x86.allocate.emitter import Emitter
from roundsmith.compiler.x86.allocate.problem import FIRST_FORM, Policy
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.registers import GENERAL, VECTOR
from roundsmith.compiler.x86.select.estimates import Estimates
from roundsmith.compiler.x86.select.graph import Graph, Operation

MOST_OFFERED = 256
"""Ready operations. Offering all of a very wide block would make the time grow with its square."""
_DONE = -1


def main_file(graph: Graph) -> int:
    """The registers that do the work."""
    return graph.registers & VECTOR or graph.registers & GENERAL


class Progress:
    def __init__(self, graph: Graph, effects: EffectsTable, policy: Policy) -> None:
        self.graph, self.effects, self.estimates = graph, effects, Estimates(graph, effects)
        self.emitter, self._clock = Emitter(graph, policy), Clock(effects.machine)
        self._timed = 0
        """How much of the code the clock has run."""
        self.waiting = [0] * len(graph.operations)
        for operation in graph.operations:
            count = sum(1 for other in operation.after if not other.feeds)
            self.waiting[(operation.feeds or operation).number] += count
        self.unblocked = [o.number for o in graph.operations if self._is_ready(o)]
        """In source order."""
        picked = (operation.number for operation in graph.operations if not operation.feeds)
        self._by_height = sorted(picked, key=self.estimates.height.__getitem__)
        self._heights_left = len(self._by_height)
        self.scheduled = 0
        self.uops_left = sum(map(self.least_uops, graph.operations))
        # One term of each sum needs no instruction to add it.
        terms = {operation.total: operation.number for operation in graph.operations if operation.total}
        self.uops_left -= len(terms)
        self._work = [
            [(uop.ports, max(1, uop.busy)) for timing in timings for uop in timing.uops if uop.ports]
            for timings in self.estimates.timings
        ]
        for number in terms.values():
            del self._work[number][-1:]
        work = [each for own in self._work for each in own]
        self.work_left = dict.fromkeys(sorted(dict(work), key=lambda ports: (ports.bit_count(), ports)), 0)
        """The cycles for each set of ports, from the smallest set up."""
        for ports, cycles in work:
            self.work_left[ports] += cycles

    @property
    def clock(self) -> Clock:
        """It catches up when it is asked, since many heuristics never look."""
        for instruction in self.emitter.code[self._timed :]:
            self._clock.run(self.effects.of(instruction))
        self._timed = len(self.emitter.code)
        return self._clock

    def least_uops(self, operation: Operation) -> int:
        return sum(len(timing.uops) for timing in self.estimates.timings[operation.number])

    def ready(self) -> list[Operation]:
        return [self.graph.operations[number] for number in self.unblocked[:MOST_OFFERED]]

    def _is_ready(self, operation: Operation) -> bool:
        if operation.feeds or self.waiting[operation.number]:
            return False
        return operation.opens_well or self.emitter.is_open(operation)

    def critical_path(self) -> int:
        while self._heights_left and self.waiting[self._by_height[self._heights_left - 1]] == _DONE:
            self._heights_left -= 1
        return self.estimates.height[self._by_height[self._heights_left - 1]] if self._heights_left else 0

    def run(self, operation: Operation, choice: int = 0) -> None:
        emitter = self.emitter
        # The first term of a sum needs no instruction of its own.
        opens = operation.total is not None and not emitter.is_open(operation)
        self.uops_left -= self.least_uops(operation) - opens
        self.scheduled += 1
        for ports, cycles in self._work[operation.number]:
            self.work_left[ports] -= cycles
        emitter.run(operation, choice)
        if opens and operation.total:
            self._unblock(operation.total.users)
        if operation.feeds:
            return
        del self.unblocked[bisect.bisect_left(self.unblocked, operation.number)]
        self.waiting[operation.number] = _DONE
        for successor in operation.successors:
            waiter = successor.feeds or successor
            self.waiting[waiter.number] -= 1
            self._unblock([waiter])

    def _unblock(self, operations: Iterable[Operation]) -> None:
        for number in (operation.number for operation in operations if self._is_ready(operation)):
            place = bisect.bisect_left(self.unblocked, number)
            if number not in self.unblocked[place : place + 1]:
                self.unblocked.insert(place, number)

    def fork(self) -> Progress:
        twin = copy.copy(self)
        twin.emitter, twin._clock, twin._timed = self.forked_emitter(), self.clock.copy(), 0
        twin.waiting, twin.unblocked, twin.work_left = self.waiting[:], self.unblocked[:], {**self.work_left}
        return twin

    def forms_on_offer(self, operation: Operation) -> int:
        problem, state, number = self.emitter.problem, self.emitter.state, operation.number
        dying, first = allocator.survey(problem, state, number), problem.operations[number][FIRST_FORM]
        costs = (
            allocator.cost_of(problem, state, number, first + n, dying) for n in range(len(operation.forms))
        )
        return sum(cost < allocator.IMPOSSIBLE for cost in costs)

    def forked_emitter(self) -> Emitter:
        """Its code starts empty."""
        twin = copy.copy(self.emitter)
        twin.state = type(twin.state)(*(table[:] for table in twin.state))
        twin.code, twin.steps = [], []
        return twin
