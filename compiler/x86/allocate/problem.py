"""A graph and the allocator's state as tables of ints, which both Python and Numba can work on."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from roundsmith.compiler.x86.isa.forms import INPUTS, MEMORY, RESULTS, Form
from roundsmith.compiler.x86.isa.instructions import Mem
from roundsmith.compiler.x86.isa.registers import (
    EAX,
    EBP,
    EBX,
    ECX,
    EDI,
    EDX,
    ESI,
    LEGACY,
    MMX,
    R8,
    R15,
    V0,
    WORKING,
)
from roundsmith.compiler.x86.select.graph import Graph
from roundsmith.compiler.x86.select.run import slot

Ints = Any
"""A list, or a list of lists, in Python; an array under Numba."""
NONE = -1

# The columns of an operation. Its inputs come first, then its results.
TOTAL, CAN_BE_TOTAL, FILLS, FIRST_FORM, FORM_COUNT, TAKES_MMX = range(INPUTS + RESULTS, INPUTS + RESULTS + 6)
# Of a form. The places that its inputs need come first, then those of its results.
TIES = INPUTS + RESULTS
COST, WRITES_EARLY, TURNS = range(TIES + RESULTS, TIES + RESULTS + 3)
# Of a value.
WANTS, FIRST_USER, USER_COUNT, IS_TOTAL = range(4)
# Of an emitted form. The place of each input and result comes first: a register, or FIRST_SLOT and a slot.
FORM, SUBJECT = INPUTS + RESULTS, INPUTS + RESULTS + 1
FIRST_SLOT = 64
MOST_EMITTED = 40
"""By one step. Leaving a run takes up to three more for each register."""
# Of the state's `now`.
FREE, LOCKED, OVERWRITTEN, EMITTED, CHOICE, RANK = range(6)


@dataclass(frozen=True)
class Policy:
    mmx: bool = True
    park_in_mmx: bool = True
    """Evict to MMX, which takes the ALU ports, before the stack, which takes more µops."""
    preference: tuple[int, ...] = (*range(R8, R15 + 1), ESI, EDI, EBP, EBX, EDX, EAX, ECX)
    """By default, the registers that no instruction insists on go first."""


class Problem(NamedTuple):
    operations: Ints
    forms: Ints
    values: Ints
    users: Ints
    exits: Ints
    """For each register, the value that it must end with."""
    preference: Ints
    rank: Ints
    """When each operation is expected to come."""
    first_spill: int
    park_in_mmx: bool
    registers: int
    """Those that may be used."""


class State(NamedTuple):
    # By value
    where: Ints
    uses: Ints
    slot: Ints
    stands_for: Ints
    """The total that a term's value is standing for."""
    total: Ints
    """For a total, the value that holds it now."""
    terms_left: Ints
    # By operation, by register and by slot
    done: Ints
    held: Ints
    tenant: Ints
    # Of the operation in hand
    now: Ints
    inputs: Ints
    places: Ints
    out: Ints


@dataclass
class Tables:
    """The numbers, and what they stand for."""

    graph: Graph
    problem: Problem
    start: State
    forms: list[Form]
    slots: list[Mem]

    def place_of_slot(self, number: int) -> Mem:
        return self.slots[number] if number < len(self.slots) else slot(f"%spill{number - len(self.slots)}")


def tables_of(graph: Graph, policy: Policy) -> Tables:
    homes = [*(value.home for value in graph.values), *(operation.fills for operation in graph.operations)]
    slots = {home: number for number, home in enumerate(dict.fromkeys(filter(None, homes)))}
    forms, operations = list(graph.moves), []
    uses, terms = [0] * len(graph.values), [0] * len(graph.values)
    for operation in graph.operations:
        row = [NONE] * (INPUTS + RESULTS)
        for position, value in (*operation.inputs.items(), *enumerate(operation.results, INPUTS)):
            row[position] = value.number
            uses[value.number] += position < INPUTS
        total = operation.total.number if operation.total else NONE
        if total != NONE:
            terms[total] += 1
        takes_mmx = any(form.gives == (MMX, MMX) for form in operation.forms)
        fills = slots[operation.fills] if operation.fills else NONE
        details = total, int(operation.can_be_total), fills, len(forms), len(operation.forms), int(takes_mmx)
        operations.append([*row, *details])
        forms += operation.forms
    values = []
    users: list[int] = []
    for value in graph.values:
        values.append([value.wants, len(users), len(value.users), int(terms[value.number] > 0)])
        users += [user.number for user in value.users]
    for value in graph.exit.values():
        uses[value.number] += 1
    registers = graph.registers | MMX * (policy.mmx and graph.registers == LEGACY)
    exits = [graph.exit[n].number if n in graph.exit else NONE for n in range(graph.registers.bit_length())]
    rank = list(range(len(operations)))
    problem = Problem(
        operations, [_row(registers | MMX | MEMORY, tuple(form.needs.items()), *form[2:]) for form in forms],
        values, users, exits, [number for number in policy.preference if registers >> number & 1], rank,
        len(slots), policy.park_in_mmx, registers,
    )  # fmt: skip
    return Tables(graph, problem, _start(graph, registers, uses, terms, slots), forms, list(slots))


@cache
def _row(
    places: int,
    inputs: tuple[tuple[int, int], ...],
    gives: tuple[int, ...],
    ties: tuple[int, ...],
    cost: int,
    is_early: bool,
) -> list[int]:
    needs = [dict(inputs).get(position, 0) & places for position in range(INPUTS)]
    # The most particular inputs go first, while they can still push others out of their way.
    turns = sorted(dict(inputs), key=lambda position: ((needs[position] & WORKING).bit_count(), position))
    results = [*(given & places for given in gives), 0, 0][:RESULTS] + [*ties, NONE, NONE][:RESULTS]
    return [*needs, *results, cost, int(is_early), *turns, *[NONE] * (INPUTS - len(turns))]


def _start(graph: Graph, registers: int, uses: list[int], terms: list[int], slots: dict[Mem, int]) -> State:
    count = len(graph.values)
    state = State(
        where=[0] * count,
        uses=uses,
        slot=[NONE] * count,
        stands_for=[NONE] * count,
        total=[NONE] * count,
        terms_left=terms,
        done=[0] * len(graph.operations),
        held=[NONE] * max(V0, registers.bit_length()),
        tenant=[NONE] * (len(slots) + 2 * count),
        now=[0] * (RANK + 1),
        inputs=[NONE] * INPUTS,
        places=[NONE] * (INPUTS + RESULTS),
        out=[
            [NONE] * (SUBJECT + 1) for _ in range(MOST_EMITTED + 3 * max(0, graph.registers.bit_count() - 7))
        ],
    )
    state.now[FREE] = registers
    for value in graph.values:
        if value.home and uses[value.number]:
            state.where[value.number], state.slot[value.number] = MEMORY, slots[value.home]
            state.tenant[slots[value.home]] = value.number
    for register, value in graph.entry.items():
        if uses[value.number]:
            state.where[value.number] |= 1 << register
            state.held[register] = value.number
            state.now[FREE] &= ~(1 << register)
    return state
