"""What the hooks see: the ways to do one operation, each found by trying it on a copy of the allocator."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from roundsmith.compiler.schedule.heuristics.progress import Progress
from roundsmith.compiler.schedule.heuristics.view import State
from roundsmith.compiler.x86.allocate.emitter import Emitter
from roundsmith.compiler.x86.allocate.problem import NONE
from roundsmith.compiler.x86.allocate.registers import (
    FORM_CHOICE,
    PLACE_CHOICE,
    REGISTER_CHOICE,
    VICTIM_CHOICE,
)
from roundsmith.compiler.x86.isa.forms import MEMORY
from roundsmith.compiler.x86.isa.instructions import Instruction, register
from roundsmith.compiler.x86.isa.registers import MMX, registers_in
from roundsmith.compiler.x86.select.estimates import shares_of
from roundsmith.compiler.x86.select.graph import Operation

FORMS = [rank << FORM_CHOICE for rank in range(4)]
EVICTIONS = [victim << VICTIM_CHOICE | place << PLACE_CHOICE for victim in range(4) for place in range(4)]
REGISTERS = [kind << REGISTER_CHOICE for kind in range(4)]


@dataclass(frozen=True)
class Eviction:
    """A value that is still needed loses its last ordinary register."""

    value: str
    """The spec's name for it, if it has one."""
    register: str
    to: str
    """`mmx` or `memory`."""
    is_free: bool
    """It has a copy there already."""
    next_use: int
    """How many operations on, in source order, it is next read."""
    uses: int


@dataclass(frozen=True)
class Option:
    """The instructions that one operation would become, with the moves that they need."""

    mnemonics: tuple[str, ...]
    registers: tuple[str, ...]
    """Those that it writes."""
    uops: int
    ports: dict[str, float] = field(hash=False)
    """Its µops on each port, as for an operation."""
    length: int
    """In bytes."""
    evictions: tuple[Eviction, ...]
    _choice: int = field(repr=False)


Hook = Callable[[Sequence[Option], State], Option]


def options_of(progress: Progress, operation: Operation, choices: Iterable[int]) -> tuple[Option, ...]:
    """Leaves out a choice that gives the same code as an earlier one."""
    found: dict[tuple[Instruction, ...], Option] = {}
    for choice in choices:
        trial = progress.forked_emitter()
        trial.run(operation, choice)
        if (code := tuple(trial.code)) not in found:
            effects = [progress.effects.of(instruction) for instruction in code]
            written = (number for each in effects for number in registers_in(each.writes))
            found[code] = Option(
                tuple(instruction.mnemonic for instruction in code),
                tuple(_name(number) for number in dict.fromkeys(written)),
                sum(len(each.timing.uops) for each in effects),
                shares_of((each.timing for each in effects), progress.effects.machine),
                sum(each.length for each in effects),
                tuple(_evictions(progress.emitter, trial, operation)),
                choice,
            )
    return tuple(found.values())


def _name(number: int) -> str:
    """At its narrowest whole size: `eax`, `r8d`, `xmm3`."""
    return str(register(number))


def _evictions(before: Emitter, after: Emitter, operation: Operation) -> Iterator[Eviction]:
    graph, state = before.graph, after.state
    for number, held in enumerate(before.state.held):
        if held == NONE or MMX >> number & 1 or not state.uses[held] or state.where[held] & ~(MMX | MEMORY):
            continue
        value, place = graph.values[held], MMX if state.where[held] & MMX else MEMORY
        # A value that stands for a sum's total is read by that sum's terms.
        total = state.stands_for[held]
        users = [*value.users, *(graph.values[total].users if total != NONE else ())]
        soonest = min((u.number for u in users if not state.done[u.number]), default=len(graph.operations))
        yield Eviction(
            value.name, _name(number), "mmx" if place == MMX else "memory",
            bool(before.state.where[held] & place), max(1, soonest - operation.number), state.uses[held],
        )  # fmt: skip
