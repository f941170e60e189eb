"""Finds the best order in the relaxed model with OR-Tools CP-SAT, or a proven bound on it."""

import functools
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ortools.sat.python import cp_model

from roundsmith.compiler.schedule.search.exact_model import Micro, Model, placed, ticks_of
from roundsmith.compiler.x86.isa.registers import registers_in

Variable = Any


@dataclass(frozen=True)
class Solution:
    """In ticks. No schedule of the model takes less than `bound`, and `order` has one that takes `best`."""

    bound: int
    best: int
    order: tuple[int, ...]

    @property
    def is_optimal(self) -> bool:
        return self.bound == self.best


@functools.lru_cache(maxsize=64)
def solve(model: Model, effort: float) -> Solution:
    """`effort` is in the solver's deterministic seconds, so the answer does not depend on the host."""
    order = _good_order(model)
    found = Solution(_counted_bound(model), ticks_of(model, order), tuple(order))
    for from_below in (True, False):
        if not found.is_optimal:
            found = _improved(model, found, from_below, effort / 2)
    return found


def _improved(model: Model, known: Solution, from_below: bool, effort: float) -> Solution:
    """Looks only for something better than what is known, so finding that there is none is a proof."""
    program, solver = _Program(model, known), cp_model.CpSolver()
    settings = solver.parameters
    settings.num_workers, settings.max_deterministic_time, settings.catch_sigint_signal = 1, effort, False
    settings.linearization_level = settings.cp_model_probing_level = 0
    settings.use_objective_lb_search = from_below
    settings.use_overload_checker_in_cumulative = True
    status = solver.solve(program.cp)
    if status == cp_model.INFEASIBLE:
        return replace(known, bound=known.best)
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(f"the exact model is invalid: {program.cp.validate()}")
    bound = max(known.bound, math.ceil(solver.best_objective_bound - 1e-6))
    if status == cp_model.UNKNOWN:
        return replace(known, bound=bound)
    order = sorted(known.order, key=lambda number: solver.value(program.places[number]))
    return Solution(bound, round(solver.objective_value), tuple(order))


def _good_order(model: Model) -> list[int]:
    """The best of a few list schedules, from source order to the longest chain first."""
    heights = [0] * len(model.tasks)
    for number, task in reversed(list(enumerate(model.tasks))):
        heights[number] += sum(uop.latency for uop in task.uops)
        for other in (*task.needs, *task.follows):
            heights[other] = max(heights[other], heights[number])
    keyed = (sorted((n - w * height, n) for n, height in enumerate(heights)) for w in (0, 1, 2, 4, 8, 1000))
    orders = ([number for _, number in each] for each in keyed)
    return min(orders, key=lambda order: ticks_of(model, order))


def _counted_bound(model: Model) -> int:
    """The µops that a set of ports must take, between the earliest start and the shortest way to the end."""
    tasks = model.tasks
    latencies = [[uop.latency for uop in task.uops[: len(task.uops) - task.can_open]] for task in tasks]
    heads, tails = [0] * len(tasks), [0] * len(tasks)
    for number, task in enumerate(tasks):
        heads[number] = max((heads[other] + sum(latencies[other]) for other in task.needs), default=0)
    for number, task in reversed(list(enumerate(tasks))):
        for other in task.needs:
            tails[other] = max(tails[other], tails[number] + sum(latencies[number]))
    # Each has the sum whose first term does without it, if any.
    work = [
        (
            uop,
            heads[number] + sum(latencies[number][:position]),
            tails[number] + uop.latency + sum(latencies[number][position + 1 :]) - uop.busy,
            task.sum if position == len(latencies[number]) else None,
        )
        for number, task in enumerate(tasks)
        for position, uop in enumerate(task.uops)
        if uop.ports
    ]
    slots = sum(task.slots for task in tasks) - len(model.sums)
    bound = max(0, slots - max(task.slots for task in tasks)) // model.issue_width * model.ticks_per_cycle
    for ports, head, tail in {(a.ports, head, b[2]) for a, head, _, _ in work for b in work}:
        within = [w for w in work if not w[0].ports & ~ports and w[1] >= head and w[2] >= tail]
        spared = {total: uop.busy for uop, _, _, total in sorted(within, key=lambda w: w[0].busy)}
        spared.pop(None, None)
        if busy := sum(uop.busy for uop, *_ in within) - sum(spared.values()):
            bound = max(bound, head + math.ceil(busy / ports.bit_count()) + tail)
    return bound


class _Program:
    """A task's place counts `grain` for each slot before it, and 1 for each task that has no slot."""

    def __init__(self, model: Model, known: Solution) -> None:
        self.model, self.cp, self.grain = model, cp_model.CpModel(), len(model.sums) + 1
        self.horizon = known.best - 1
        self.length = self.grain * (sum(task.slots for task in model.tasks) + 1)
        self.places = [self.cp.new_int_var(0, self.length - 1, "") for _ in model.tasks]
        self.opens = [self.cp.new_int_var(0, int(t.can_open), "") for t in model.tasks]
        self.starts = [[self._tick() for _ in task.uops] for task in model.tasks]
        self.ends = [self._tick() for _ in model.tasks]
        self._issue()
        self._chains()
        for terms in model.sums:
            self._sum(terms)
        self._ports()
        finish, total = self._tick(), self.cp.new_int_var(known.bound, self.horizon, "")
        self.cp.add_max_equality(finish, [0, *self.ends])
        self.cp.add(total == finish + model.spill_ticks * self._excess())
        self.cp.minimize(total)
        self._hint(known.order)

    def _tick(self) -> Variable:
        return self.cp.new_int_var(0, self.horizon, "")

    def _issue(self) -> None:
        cp, model, spans = self.cp, self.model, []
        for task, place, opens, starts in zip(model.tasks, self.places, self.opens, self.starts, strict=True):
            whole, opening = self.grain * task.slots, max(1, self.grain * (task.slots - 1))
            end, size = cp.new_int_var(0, self.length, ""), whole + (opening - whole) * opens
            spans.append(cp.new_interval_var(place, size, end, ""))
            cycle = cp.new_int_var(0, self.horizon, "")
            cp.add(place < (cycle + 1) * self.grain * model.issue_width)
            cp.add(starts[0] >= cycle * model.ticks_per_cycle)
            for other in (*task.needs, *task.follows):
                cp.add(place >= spans[other].end_expr())
        cp.add_no_overlap(spans)

    def _chains(self) -> None:
        cp = self.cp
        timed = zip(self.model.tasks, self.starts, self.ends, self.opens, strict=True)
        for task, starts, end, opens in timed:
            for other in task.needs:
                cp.add(starts[0] >= self.ends[other])
            for uop, start, following in zip(task.uops, starts, starts[1:], strict=False):
                cp.add(following >= start + uop.latency)
            cp.add(end == starts[-1] + task.uops[-1].latency * (1 - opens))

    def _sum(self, terms: list[int]) -> None:
        cp, before = self.cp, {}
        for a, b in itertools.combinations(terms, 2):
            before[a, b] = cp.new_bool_var("")
            before[b, a] = ~before[a, b]
        for (a, b), holds in before.items():
            cp.add(self.places[a] < self.places[b]).only_enforce_if(holds)
            cp.add(self.starts[b][-1] >= self.ends[a]).only_enforce_if(holds)
        for term in terms:
            if self.model.tasks[term].can_open:
                cp.add_min_equality(self.opens[term], [1, *(before[term, b] for b in terms if b != term)])
        cp.add_at_most_one(self.opens[term] for term in terms)

    def _ports(self) -> None:
        cp, spans = self.cp, list[tuple[Micro, Variable]]()
        on_port: dict[int, list[Variable]] = defaultdict(list)
        for task, starts, opens in zip(self.model.tasks, self.starts, self.opens, strict=True):
            for position, (uop, start) in enumerate(zip(task.uops, starts, strict=True), 1):
                if not uop.ports:
                    continue
                runs = ~opens if position == len(task.uops) else True
                spans.append((uop, cp.new_optional_fixed_size_interval_var(start, uop.busy, runs, "")))
                ways = {port: cp.new_bool_var("") for port in registers_in(uop.ports)}
                cp.add(sum(ways.values()) == runs)
                for port, way in ways.items():
                    on_port[port].append(cp.new_optional_fixed_size_interval_var(start, uop.busy, way, ""))
        for intervals in on_port.values():
            cp.add_no_overlap(intervals)
        # This follows from the above, but lets the solver count.
        for ports in sorted({uop.ports for uop, _ in spans}):
            within = [span for uop, span in spans if not uop.ports & ~ports]
            cp.add_cumulative(within, [1] * len(within), ports.bit_count())

    def _excess(self) -> Variable:
        cp, spans = self.cp, []
        for makers, users, outlives in self.model.lifetimes:
            start, size, end = (cp.new_int_var(0, self.length, "") for _ in range(3))
            cp.add_min_equality(start, [self.places[maker] for maker in makers] or [0])
            cp.add_max_equality(end, [self.length] if outlives else [start, *(self.places[u] for u in users)])
            spans.append(cp.new_interval_var(start, size, end, ""))
        excess = cp.new_int_var(0, len(spans), "")
        cp.add_cumulative(spans, [1] * len(spans), self.model.registers + excess)
        return excess

    def _hint(self, order: tuple[int, ...]) -> None:
        without_slot = 0
        for each in placed(self.model, order):
            self.cp.add_hint(self.places[each.number], each.slot * self.grain + without_slot)
            without_slot += each.opens and self.model.tasks[each.number].slots == 1
