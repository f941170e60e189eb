"""Drives the allocator from Python, and turns what it decides into instructions."""

from typing import NamedTuple

from roundsmith.compiler.x86.allocate import allocator
from roundsmith.compiler.x86.allocate.problem import (
    EMITTED,
    FIRST_SLOT,
    FORM,
    NONE,
    SUBJECT,
    Policy,
    tables_of,
)
from roundsmith.compiler.x86.isa.forms import INPUTS, MOVES_A_FILE, RESULT, RESULTS, Blank, filled
from roundsmith.compiler.x86.isa.instructions import Instruction, register
from roundsmith.compiler.x86.select.graph import Graph, Operation

_VERBS = ("", "unpark", "reload", "park", "spill")


class Step(NamedTuple):
    """The number of an operation, and the choice that overrules the allocator's judgement of it."""

    number: int
    choice: int = 0


class Emitter:
    def __init__(self, graph: Graph, policy: Policy) -> None:
        self.graph, self.tables = graph, tables_of(graph, policy)
        self.problem, self.state = self.tables.problem, self.tables.start
        self.code: list[Instruction] = []
        self.steps: list[Step] = []

    def is_open(self, term: Operation) -> bool:
        return term.total is not None and self.state.total[term.total.number] != NONE

    def run(self, operation: Operation, choice: int = 0) -> bool:
        if not allocator.step(self.problem, self.state, operation.number, choice):
            return False
        self.steps.append(Step(operation.number, choice))
        self._write(operation)
        return True

    def leave(self) -> None:
        allocator.leave(self.problem, self.state)
        self._write(None)

    def _write(self, operation: Operation | None) -> None:
        origin = (operation or (self.code[-1] if self.code else Instruction(""))).origin
        slot = self.tables.place_of_slot
        for row in self.state.out[: self.state.now[EMITTED]]:
            numbers = row[: INPUTS + RESULTS]
            places = [register(max(0, n)) if n < FIRST_SLOT else slot(n - FIRST_SLOT) for n in numbers]
            name = self.graph.values[row[SUBJECT]].name if row[SUBJECT] != NONE else ""
            is_move = row[FORM] < len(self.graph.moves)
            note = f"{_VERBS[row[FORM] % MOVES_A_FILE]} {name}".strip() if is_move else name
            lines = self.tables.forms[row[FORM]].lines
            if is_move and (size := self.graph.values[row[SUBJECT]].vector_bytes):
                lines = ((lines[0][0], (Blank(RESULT, size), Blank(0, size))),)
            last = lines[-1]
            self.code += [Instruction(*filled(line, places), origin, note * (line is last)) for line in lines]
