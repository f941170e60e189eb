"""Schedules and allocates one run, in one pass. The heuristic picks; any picks give correct code."""

from collections.abc import Sequence

from roundsmith.compiler.schedule.heuristics.strategy import strategy_of
from roundsmith.compiler.schedule.heuristics.view import Heuristic
from roundsmith.compiler.x86.allocate.following import Schedule
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.select.graph import Graph


def schedule(graph: Graph, effects: EffectsTable, policy: Policy, pick: Heuristic) -> Schedule:
    return strategy_of(pick).run(graph, effects, policy)


def allocations(
    graph: Graph, effects: EffectsTable, policies: Sequence[Policy], pick: Heuristic
) -> list[Schedule]:
    """What the heuristic makes under the first policy, and then its order afresh under each."""
    first = schedule(graph, effects, policies[0], pick)
    return [first, *(strategy_of(pick).run_again(graph, effects, each, first) for each in policies)]
