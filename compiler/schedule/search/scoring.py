"""A loop body in the simulator's terms."""

import functools
from collections.abc import Sequence

import numpy as np

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.simulator import columns
from roundsmith.compiler.simulator.core import advance_in_l1, issue_position
from roundsmith.compiler.simulator.jit import entry
from roundsmith.compiler.simulator.model import model_of, new_state
from roundsmith.compiler.simulator.records import CORE, SETTINGS, SETTINGS_WORDS, Record, Rows, Words
from roundsmith.compiler.simulator.rows import rows_of
from roundsmith.compiler.x86.emit.frame import Frame
from roundsmith.compiler.x86.isa.encoding import encoded
from roundsmith.compiler.x86.isa.instructions import Instruction, Label
from roundsmith.compiler.x86.isa.registers import ESP

WARMING_TRIPS, TIMED_TRIPS = 2, 2
STACK = 0x10000
_LEADS = (0, 3, 11, 13, 19, 23, 29, 37, 47, 53, 59, 90)
"""How many instructions of its own end a loop is entered after."""


def jump_row(machine: Machine) -> Rows:
    """The jump back, for a loop that starts at address 0."""
    row: Rows = rows_of([encoded("jnz", (Label(""),), bits=machine.bits)[0]], machine)[0]
    row[columns.TRAITS] |= columns.TAKEN
    row[columns.TARGET] = 0
    return row


def loop_rows(code: Sequence[Instruction], frame: Frame, machine: Machine) -> tuple[Rows, Words]:
    """Only the stack gets data addresses, since that is where a kernel loads what it has just stored."""
    placed = list(map(frame.placed, code))
    rows = rows_of((encoded(each.mnemonic, each.operands, bits=machine.bits)[0] for each in placed), machine)
    places = [*(instruction.memory for instruction in placed), None]
    unknown = columns.UNKNOWN_ADDRESS
    addresses = [STACK + p.offset if p and p.base == ESP and p.index is None else unknown for p in places]
    return np.vstack([rows, jump_row(machine)]), np.array(addresses, np.int64)


@entry
def progress(model: Words, state: Words, thrift: float) -> float:
    """Time in issue slots, halfway between issue and retirement, with `thrift` more for each µop."""
    machine: Record = model[:SETTINGS_WORDS].view(SETTINGS)[0]
    core: Record = state.view(CORE)[0]
    retired = core.finished * machine.issue_width / machine.ticks_per_cycle + core.retired_together
    return float((issue_position(model, state) + retired) / 2 + thrift * core.uops)


def cycles_a_trip(rows: Rows, addresses: Words, machine: Machine) -> float:
    """A loop can settle into several rhythms, by how it was entered. This is the slowest one seen."""
    model, sequence, slowest = model_of(machine), np.arange(len(rows), dtype=np.int32), 0
    for lead in _LEADS:
        before = int(rows[-lead:, columns.LENGTH].sum()) if lead else 0
        state = new_state(-before % machine.pipeline.fetch_bytes)
        advance_in_l1(model, rows, sequence, addresses, max(0, len(rows) - lead), len(rows), state)
        trips = range(WARMING_TRIPS + TIMED_TRIPS)
        ends = [advance_in_l1(model, rows, sequence, addresses, 0, len(rows), state) for _ in trips]
        slowest = max(slowest, ends[-1] - ends[WARMING_TRIPS - 1])
    return slowest / TIMED_TRIPS / machine.pipeline.ticks_per_cycle


@functools.lru_cache(maxsize=8)
def ends_of(machine: Machine) -> list[Machine]:
    """With every unverified parameter at its low end, and at its high end."""
    parameters = machine.parameters.items()
    ends = ({name: getattr(p, end) for name, p in parameters} for end in ("low", "high"))
    return [machine.with_parameters(**values) for values in ends]
