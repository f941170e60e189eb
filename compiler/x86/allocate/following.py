"""Allocates a run in an order that is known already."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from roundsmith.compiler.x86.allocate.emitter import Emitter, Step
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.compiler.x86.select.graph import Graph, Operation


@dataclass(frozen=True)
class Schedule:
    code: list[Instruction]
    steps: list[Step]


def follow(graph: Graph, policy: Policy, steps: Sequence[Step] = ()) -> Schedule:
    """Keeps as near to `steps` as the graph allows, and to source order for what they leave out.

    With the order known, eviction knows exactly which value is needed last.
    """
    emitter, choices = Emitter(graph, policy), dict(steps)
    places = {step.number: place for place, step in enumerate(steps)}
    order = _nearest_order(graph, places) if steps else graph.operations
    for place, operation in enumerate(order):
        emitter.problem.rank[operation.number] = place
    for operation in order:
        emitter.run(operation, choices.get(operation.number, 0))
    emitter.leave()
    return Schedule(emitter.code, emitter.steps)


def _nearest_order(graph: Graph, places: dict[int, int]) -> list[Operation]:
    keys: list[float] = []
    for operation in graph.operations:
        keys.append(places.get(operation.number, keys[-1] if keys else 0))
    waiting = [len(operation.after) for operation in graph.operations]
    ready = sorted((keys[each.number], each.number) for each in graph.operations if not each.after)
    order: list[Operation] = []
    postponed: dict[object, list[Operation] | None] = {}
    while ready:
        operation = graph.operations[heapq.heappop(ready)[1]]
        released = []
        if operation.total and (terms := postponed.setdefault(operation.total, [])) is not None:
            if not operation.can_open:
                terms.append(operation)
                continue
            released, postponed[operation.total] = terms, None
        order.append(operation)
        for successor in operation.successors:
            waiting[successor.number] -= 1
            released += [successor] * (not waiting[successor.number])
        for other in released:
            heapq.heappush(ready, (keys[other.number], other.number))
    return order
