"""One annealing run on one kernel: sets up the arrays, and keeps the best plan."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.schedule.search.annealing import (
    LOST,
    STRIDE,
    Checkpoint,
    Climate,
    Plan,
    Work,
    anneal,
    evaluate,
    restore,
)
from roundsmith.compiler.schedule.search.compiled import as_record
from roundsmith.compiler.schedule.search.reordering import groups_of, new_generator
from roundsmith.compiler.schedule.search.templates import templates_of
from roundsmith.compiler.simulator import columns
from roundsmith.compiler.simulator.model import model_of, new_state
from roundsmith.compiler.x86.allocate.emitter import Step
from roundsmith.compiler.x86.allocate.problem import MOST_EMITTED, Policy, tables_of
from roundsmith.compiler.x86.select.graph import Graph

_WINDOW = 4 * STRIDE


def twins_of(graph: Graph) -> list[list[int]]:
    """For each operation, those that come from the same place in every run of its section."""
    seen: Counter[object] = Counter()
    families: dict[object, list[int]] = defaultdict(list)
    twins = []
    for operation in graph.operations:
        section, instance, place = operation.origin[:3]
        kind = section, place, operation.mnemonic, len(operation.forms)
        seen[instance, kind] += 1
        twins.append(families[kind, seen[instance, kind]])
        twins[-1].append(operation.number)
    return twins


class Annealer:
    def __init__(
        self, graph: Graph, policy: Policy, machine: Machine, steps: Sequence[Step], seed: int
    ) -> None:
        tables, operations = tables_of(graph, policy), graph.operations
        room = 4 * STRIDE * MOST_EMITTED
        problem = as_record(tables.problem)
        self._work = Work(
            problem, as_record(tables.start), max(len(graph.values), len(tables.slots)),
            templates_of(tables, machine), model_of(machine), new_state(),
            np.zeros((room, columns.ROW_WIDTH), np.int32), np.arange(room, dtype=np.int32),
            np.zeros(room, np.int64),
            groups_of([[other.number for other in operation.after] for operation in operations]),
            groups_of([[other.number for other in operation.successors] for operation in operations]),
            groups_of(twins_of(graph)), np.zeros(len(operations), np.int64), new_generator(seed),
        )  # fmt: skip
        self._start, self._origin = (Checkpoint(as_record(tables.start), new_state()) for _ in range(2))
        self._costs = np.zeros((3, -(-len(operations) // STRIDE)))
        self._plan = Plan(np.array([step.number for step in steps], np.int64), np.zeros(len(steps), np.int64))
        self._plan.choices[self._plan.order] = [step.choice for step in steps]
        problem["rank"][self._plan.order] = np.arange(len(steps))
        self.best, self.best_cost = list(steps), LOST

    def run(self, trials: int, temperature: float, thrift: float, alone: bool) -> float:
        """Gives the cost at the end, in issue slots a trip."""
        total = len(self._plan.order)
        starts = range(0, total, _WINDOW // 2) if alone else [0]
        for start in starts:
            end = min(total, start + _WINDOW) if alone else total
            climate = Climate(temperature, thrift, alone, start, end)
            self._evaluate(self._start, 0, start, thrift)
            origin = self._origin
            restore(origin.state, self._work.state, self._work.value_count, total)
            origin.core[:] = self._work.core
            self._evaluate(origin, start, total, thrift)
            trial = Plan(self._plan.order.copy(), self._plan.choices.copy())
            anneal(self._work, self._plan, trial, origin, self._costs, climate, trials // len(starts))
        self._evaluate(self._start, 0, total, thrift)
        cost = float(self._costs[0, -1])
        if cost < self.best_cost:
            self.best_cost = cost
            self.best = [Step(int(number), int(self._plan.choices[number])) for number in self._plan.order]
        return cost

    def _evaluate(self, origin: Checkpoint, start: int, stop: int, thrift: float) -> None:
        self._costs[1] = LOST
        evaluate(self._work, self._plan, origin, start, stop, self._costs[1], self._costs[0], thrift)
