"""Cuts one section out of a kernel, and puts it in the exact scheduler's model."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roundsmith.compiler.machines import Role
from roundsmith.compiler.schedule.heuristics.progress import main_file
from roundsmith.compiler.schedule.search.exact_model import Lifetime, Micro, Model, Task
from roundsmith.compiler.x86.allocate.emitter import Step
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.select.estimates import Estimates
from roundsmith.compiler.x86.select.graph import Graph, Operation, Value

MOST_OPERATIONS = 64
_SPILL_UOPS = 3
"""A store's two, and a load."""


@dataclass(frozen=True)
class Excerpt:
    section: str
    """Empty for code in no section."""
    is_whole: bool
    numbers: tuple[int, ...]
    """The operation that each task stands for."""
    model: Model

    def order_of(self, steps: Iterable[Step]) -> list[int]:
        tasks = {number: task for task, number in enumerate(self.numbers)}
        return [tasks[step.number] for step in steps if step.number in tasks]


def excerpt_of(graph: Graph, effects: EffectsTable) -> Excerpt:
    """The middle run of the section with the most operations; of a long one, the start."""
    sizes = Counter(operation.origin.section for operation in graph.operations)
    section = max(sizes, key=lambda name: (bool(name), sizes[name]))
    members = [operation for operation in graph.operations if operation.origin.section == section]
    instance = members[len(members) // 2].origin.instance
    members = [operation for operation in members if operation.origin.instance == instance]
    index = {operation: task for task, operation in enumerate(members[:MOST_OPERATIONS])}
    machine, estimates = effects.machine, Estimates(graph, effects)
    ticks = machine.pipeline.ticks_per_cycle
    model = Model(
        tuple(_task(operation, index, estimates) for operation in index), tuple(_lifetimes(graph, index)),
        machine.issue_width, main_file(graph).bit_count(),
        math.ceil(_SPILL_UOPS / machine.issue_width) * ticks, ticks,
    )  # fmt: skip
    return Excerpt(section, len(index) == len(members), tuple(o.number for o in index), model)


def _task(operation: Operation, index: dict[Operation, int], estimates: Estimates) -> Task:
    """In its first form, which has every operand in a register."""
    uops = [uop for timing in estimates.timings[operation.number] for uop in timing.uops]
    makers = {maker for value in operation.inputs.values() for maker in value.makers}
    earlier = [other for other in operation.after if other in index]
    return Task(
        tuple(
            Micro(uop.ports, uop.latency_ticks * (uop.role is not Role.STORE_DATA), max(1, uop.busy_ticks))
            for uop in uops
        ),
        len(uops),
        tuple(sorted(index[other] for other in earlier if other in makers)),
        tuple(sorted(index[other] for other in earlier if other not in makers)),
        operation.total.number if operation.total else None,
        operation.total is not None and operation.can_open,
    )


def _lifetimes(graph: Graph, index: dict[Operation, int]) -> Iterator[Lifetime]:
    """Values that the section does not touch can be parked, and so can those that start in the frame."""
    last, leaving = max(operation.number for operation in index), set(graph.exit.values())
    file, counted = main_file(graph), set[Value]()
    for operation in index:
        form = operation.forms[0]
        counted.update(value for at, value in operation.inputs.items() if form.needs.get(at, 0) & file)
        counted.update(value for value, at in zip(operation.results, form.gives, strict=False) if at & file)
    for value in graph.values:
        makers = tuple(sorted(index[maker] for maker in value.makers if maker in index))
        users = tuple(index[user] for user in value.users if user in index)
        if value in counted and not value.home:
            others = [user for user in value.users if user not in index]
            outlives = value in leaving or any(makers or user.number > last for user in others)
            yield Lifetime(makers, users, outlives)
