"""A `pick` with its optional hooks, and the loop that asks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from roundsmith.compiler.schedule.heuristics.options import EVICTIONS, FORMS, REGISTERS, Hook, options_of
from roundsmith.compiler.schedule.heuristics.progress import Progress
from roundsmith.compiler.schedule.heuristics.view import Candidate, Heuristic, State
from roundsmith.compiler.x86.allocate.following import Schedule, follow
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.select.graph import Graph, Operation

HOOKS = ("select", "assign", "evict")


@dataclass(frozen=True)
class Strategy:
    """It goes wherever a `pick` goes. A hook is asked only where there is a choice."""

    pick: Heuristic
    select: Hook | None = None
    """Among the forms of an operation."""
    assign: Hook | None = None
    """Among the kinds of register for it."""
    evict: Hook | None = None
    """Among the values to evict, and the places to put them."""
    seed: int = 0

    def __call__(self, ready: Sequence[Candidate], state: State) -> Candidate:
        return self.pick(ready, state)

    def run(self, graph: Graph, effects: EffectsTable, policy: Policy) -> Schedule:
        progress, random = Progress(graph, effects, policy), Random(self.seed)
        while progress.unblocked:
            state = State(progress, random)
            for part in self.pick(state.ready, state)._parts:
                progress.run(part, self._choice(progress, part, random))
        return _finished(progress)

    def run_again(self, graph: Graph, effects: EffectsTable, policy: Policy, first: Schedule) -> Schedule:
        """In the same order. The first time, eviction had only source order to tell what is needed last."""
        if not any(getattr(self, name) for name in HOOKS):
            return follow(graph, policy, first.steps)
        progress, random = Progress(graph, effects, policy), Random(self.seed)
        for place, step in enumerate(first.steps):
            progress.emitter.problem.rank[step.number] = place
        for operation in (graph.operations[step.number] for step in first.steps):
            progress.run(operation, self._choice(progress, operation, random))
        return _finished(progress)

    def _choice(self, progress: Progress, operation: Operation, random: Random) -> int:
        choice, forms = 0, FORMS[: progress.forms_on_offer(operation)] if self.select else []
        for hook, variants in ((self.select, forms), (self.assign, REGISTERS), (self.evict, EVICTIONS)):
            if not hook or len(variants) < 2:
                continue
            if variants is EVICTIONS and not options_of(progress, operation, [choice])[0].evictions:
                continue
            if len(options := options_of(progress, operation, [choice | each for each in variants])) > 1:
                choice = hook(options, State(progress, random))._choice
        return choice


def strategy_of(heuristic: Heuristic) -> Strategy:
    return heuristic if isinstance(heuristic, Strategy) else Strategy(heuristic)


def _finished(progress: Progress) -> Schedule:
    progress.emitter.leave()
    return Schedule(progress.emitter.code, progress.emitter.steps)
