"""Schedules and allocates one run, in one pass. The heuristic picks; any picks give correct code."""

from roundsmith.compiler.schedule.heuristics.strategy import Strategy
from roundsmith.compiler.schedule.heuristics.view import Heuristic
from roundsmith.compiler.x86.allocate.following import Schedule
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.select.graph import Graph


def schedule(graph: Graph, effects: EffectsTable, policy: Policy, pick: Heuristic) -> Schedule:
    strategy = pick if isinstance(pick, Strategy) else Strategy(pick)
    return Schedule(*strategy.run(graph, effects, policy))
