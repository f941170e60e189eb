"""A `pick` with its optional hooks, and the loop that asks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from roundsmith.compiler.schedule.heuristics.options import EVICTIONS, FORMS, REGISTERS, Hook, options_of
from roundsmith.compiler.schedule.heuristics.progress import Progress
from roundsmith.compiler.schedule.heuristics.view import Candidate, Heuristic, State
from roundsmith.compiler.x86.allocate.emitter import Step
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction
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

    def run(
        self, graph: Graph, effects: EffectsTable, policy: Policy
    ) -> tuple[list[Instruction], list[Step]]:
        progress, random = Progress(graph, effects, policy), Random(self.seed)
        has_hooks = any(getattr(self, name) for name in HOOKS)
        while progress.unblocked:
            state = State(progress, random)
            for part in self.pick(state.ready, state)._parts:
                progress.run(part, self._choice(progress, part, random) if has_hooks else 0)
        progress.emitter.leave()
        return progress.emitter.code, progress.emitter.steps

    def _choice(self, progress: Progress, operation: Operation, random: Random) -> int:
        choice, state = 0, State(progress, random)
        for hook, variants in ((self.select, FORMS), (self.assign, REGISTERS), (self.evict, EVICTIONS)):
            if not hook or (
                variants is EVICTIONS and not options_of(progress, operation, [choice])[0].evictions
            ):
                continue
            if len(options := options_of(progress, operation, [choice | each for each in variants])) > 1:
                choice = hook(options, state)._choice
        return choice
