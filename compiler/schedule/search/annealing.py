"""Simulated annealing over the order of a kernel's operations and the allocator's choices. Compiled by Numba.

Each trial allocates and simulates again from a checkpoint, and stops once it has clearly lost. Twins are the
same operation in other rounds; changing them together finds a good round fast.
"""

from typing import NamedTuple

from roundsmith.compiler.schedule.search.compiled import leave, step
from roundsmith.compiler.schedule.search.reordering import (
    Costs,
    Groups,
    below,
    copy,
    distance,
    shift,
    tolerance,
)
from roundsmith.compiler.schedule.search.scoring import STACK, progress
from roundsmith.compiler.schedule.search.templates import (
    FIXED_ADDRESS,
    REGISTER_COLUMNS,
    SLOT_POSITION,
    Templates,
)
from roundsmith.compiler.simulator import columns
from roundsmith.compiler.simulator.core import advance_in_l1
from roundsmith.compiler.simulator.jit import entry, inlined, outlined
from roundsmith.compiler.simulator.records import Rows, Words
from roundsmith.compiler.x86.allocate.problem import EMITTED, FORM, NONE, Problem, State

STRIDE = 16
"""Operations between comparisons with the plan in hand."""
LOST = 1e18
_GRACE = 2.0
"""Issue slots, or µops, by which a trial may trail for a while."""
_CLUTTER = 0.1
"""The cost of a choice, so that those that do nothing do not pile up."""


class Plan(NamedTuple):
    order: Words
    choices: Words


class Checkpoint(NamedTuple):
    state: State
    core: Words


class Climate(NamedTuple):
    temperature: float
    thrift: float
    """What a µop costs beside its time, in issue slots."""
    alone: bool
    """Changes leave twins alone, and keep from `start`, a multiple of STRIDE, to `stop`."""
    start: int
    stop: int


class Work(NamedTuple):
    problem: Problem
    state: State
    value_count: int
    templates: Templates
    model: Words
    core: Words
    rows: Rows
    sequence: Rows
    addresses: Words
    before: Groups
    after: Groups
    twins: Groups
    scratch: Words
    generator: Words


@entry
def restore(s: State, saved: State, values: int, operations: int) -> None:
    for value in range(values):
        s.where[value], s.uses[value] = saved.where[value], saved.uses[value]
        s.slot[value] = saved.slot[value]
        s.stands_for[value], s.total[value] = saved.stands_for[value], saved.total[value]
        s.terms_left[value], s.tenant[value] = saved.terms_left[value], saved.tenant[value]
        s.tenant[values + value] = saved.tenant[values + value]
    copy(s.done[:operations], saved.done[:operations])
    copy(s.held, saved.held)
    copy(s.now, saved.now)


@inlined
def _add_rows(w: Work, count: int) -> int:
    """Adds the simulator's rows for what the allocator has just emitted."""
    templates = w.templates
    for emitted in range(w.state.now[EMITTED]):
        places = w.state.out[emitted]
        for line in range(templates.first[places[FORM]], templates.first[places[FORM] + 1]):
            row, sources = w.rows[count], templates.sources[line]
            copy(row, templates.rows[line])
            for column in range(REGISTER_COLUMNS):
                if sources[column] != NONE:
                    at = columns.BASE + column
                    row[at] = row[at] & ~columns.NUMBER | places[sources[column]]
            in_slot = sources[SLOT_POSITION]
            w.addresses[count] = sources[FIXED_ADDRESS] if in_slot == NONE else STACK + 4 * places[in_slot]
            count += 1
    return count


@inlined
def _advance(w: Work, plan: Plan, start: int) -> bool:
    count, total = 0, len(plan.order)
    for place in range(start, min(total, start + STRIDE)):
        if not step(w.problem, w.state, plan.order[place], plan.choices[plan.order[place]]):
            return False
        count = _add_rows(w, count)
    if start + STRIDE >= total:
        leave(w.problem, w.state)
        count = _add_rows(w, count)
        copy(w.rows[count], w.templates.rows[len(w.templates.rows) - 1])
        w.addresses[count] = NONE
        count += 1
    advance_in_l1(w.model, w.rows, w.sequence, w.addresses, 0, count, w.core)
    return True


@entry
def evaluate(
    w: Work,
    plan: Plan,
    origin: Checkpoint,
    start: int,
    stop: int,
    ceilings: Costs,
    costs: Costs,
    thrift: float,
) -> bool:
    """Fills in the cost after each stride, or gives up at one that is over its ceiling."""
    restore(w.state, origin.state, w.value_count, len(plan.order))
    copy(w.core, origin.core)
    clutter = 0.0
    for place in range(start, stop, STRIDE):
        if not _advance(w, plan, place):
            return False
        for number in plan.order[place : place + STRIDE]:
            clutter += _CLUTTER * (plan.choices[number] != 0)
        costs[place // STRIDE] = progress(w.model, w.core, thrift) + clutter
        if costs[place // STRIDE] > ceilings[place // STRIDE]:
            return False
    return True


@outlined
def _change(w: Work, plan: Plan, subject: int, alone: bool) -> tuple[int, int, int]:
    """Gives the first and the last place that changed, and how many operations it changed."""
    generator, rank = w.generator, w.problem.rank[: len(plan.order)]
    begin, end, stride = w.twins.first[subject], w.twins.first[subject + 1], 1
    if not alone and end - begin >= 8 and below(generator, 4) == 0:
        stride = 2 << below(generator, 2)
        begin += below(generator, stride)
    by, length = distance(generator, 24), 1 + below(generator, 1 + below(generator, 4))
    field, answer = 2 * below(generator, 4), below(generator, 4) * (below(generator, 3) > 0)
    kind = below(generator, 10)
    choice = 0 if kind == 9 else plan.choices[subject] & ~(3 << field) | answer << field
    if kind >= 7 and choice == plan.choices[subject]:
        kind = 0
    first, last, count = len(plan.order), 0, 0
    for link in range(begin, begin + 1 if alone else end, stride):
        twin = subject if alone else w.twins.members[link]
        place = rank[twin]
        if kind >= 6:
            plan.choices[twin] = choice
        if kind <= 6:
            moved = min(length, len(rank) - place)
            place = shift(plan.order, rank, w.before, w.after, w.scratch, place, moved, by)
        first, last, count = min(first, place), max(last, place), count + 1
    return first, last, count


@entry
def anneal(
    w: Work, plan: Plan, trial: Plan, origin: Checkpoint, costs: Costs, climate: Climate, trials: int
) -> None:
    """`costs` has three rows: those of `plan` from `origin` on, then a trial's ceilings and costs."""
    rank, total, end = w.problem.rank, len(plan.order), costs.shape[1] - 1
    for _ in range(trials):
        subject = plan.order[climate.start + below(w.generator, climate.stop - climate.start)]
        first, last, count = _change(w, trial, subject, climate.alone)
        allowance = tolerance(w.generator, climate.temperature) * count
        for stride in range(end + 1):
            behind = (stride - 1) * STRIDE - first
            share = min(1.0, (behind + 3 * STRIDE) / (last - first + 1))
            grace = _GRACE * (1 + climate.thrift) if behind < 6 * STRIDE + last - first else 1.0
            costs[1, stride] = LOST if behind < 0 else costs[0, stride] + allowance * share + grace
        costs[1, end] = costs[0, end] + allowance
        if first >= climate.start and evaluate(
            w, trial, origin, climate.start, total, costs[1], costs[2], climate.thrift
        ):
            copy(costs[0], costs[2])
            copy(plan.order, trial.order)
            copy(plan.choices, trial.choices)
        else:
            copy(trial.order, plan.order)
            copy(trial.choices, plan.choices)
            for place in range(total):
                rank[plan.order[place]] = place
