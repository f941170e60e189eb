"""The simulator's rows for every form of a graph, with a note of which register goes in which column."""

from typing import NamedTuple

import numpy as np

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.schedule.search.scoring import STACK, jump_row
from roundsmith.compiler.simulator import columns
from roundsmith.compiler.simulator.records import Rows, Words
from roundsmith.compiler.simulator.rows import rows_of
from roundsmith.compiler.x86.allocate.problem import FIRST_SLOT, NONE, Tables
from roundsmith.compiler.x86.isa.effects import alike
from roundsmith.compiler.x86.isa.encoding import encoded
from roundsmith.compiler.x86.isa.forms import Address, Blank, filled
from roundsmith.compiler.x86.isa.instructions import Mem, Reg
from roundsmith.compiler.x86.select.estimates import sample_places

REGISTER_COLUMNS = columns.TRAITS - columns.BASE
SLOT_POSITION, FIXED_ADDRESS = REGISTER_COLUMNS, REGISTER_COLUMNS + 1


class Templates(NamedTuple):
    rows: Rows
    """The last is the jump back."""
    sources: Words
    """For each row: the operand of the form that gives each register column, and its stack slot, if any."""
    first: Words
    """For each form, its first row; and one more for the end."""


def slot_address(place: int) -> int:
    return STACK + 4 * place


def templates_of(tables: Tables, machine: Machine) -> Templates:
    known: dict[object, Rows] = {}
    rows: list[Rows] = []
    sources, first = [], []
    for form in tables.forms:
        first.append(len(rows))
        places = sample_places(form)
        positions = {place.number: n for n, place in enumerate(places) if isinstance(place, Reg)}
        for line in form.lines:
            mnemonic, operands = filled(line, places)
            plain = (
                o._replace(offset=4) if isinstance(o, Mem) and o.region[:1] == "%" else o for o in operands
            )
            key = mnemonic, tuple(map(alike, plain))
            if key not in known:
                known[key] = rows_of([encoded(*key, bits=machine.bits)[0]], machine)[0]
            rows.append(row := known[key])
            named = row[columns.BASE : columns.TRAITS]
            used = [positions.get(o & columns.NUMBER, NONE) if o else NONE for o in named]
            blanks = (o.position for o in line[1] if isinstance(o, Blank))
            in_slot = [position for position in blanks if isinstance(places[position], Mem)]
            templates = (o.template for o in line[1] if isinstance(o, Address))
            homes = [tables.slots.index(each) for each in templates if each in tables.slots]
            home = slot_address(FIRST_SLOT + homes[0]) if homes else NONE
            sources.append([*used, (*in_slot, NONE)[0], home])
    first.append(len(rows))
    every_row = np.array([*rows, jump_row(machine)])
    return Templates(every_row, np.array(sources, np.int64), np.array(first, np.int64))
