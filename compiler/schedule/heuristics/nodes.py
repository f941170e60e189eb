"""The graph as a heuristic walks it: operations, whether done, ready or still waiting, and their operands."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from roundsmith.compiler.schedule.heuristics.progress import Progress
from roundsmith.compiler.x86.isa.forms import MEMORY
from roundsmith.compiler.x86.isa.registers import GENERAL, MASKS, MMX, VECTOR
from roundsmith.compiler.x86.select import graph
from roundsmith.compiler.x86.select.estimates import shares_of

FILES = {"general": GENERAL, "mmx": MMX, "vector": VECTOR, "mask": MASKS}


class Operand(NamedTuple):
    name: str
    """The spec's name for it, if it has one."""
    places: tuple[str, ...]
    """Where it is now: files of registers, and `memory`. Empty before it is made and after its last use."""
    makers: tuple[Operation, ...]
    """Each term of a sum is one. There is none for a value that the loop brings along."""
    users: tuple[Operation, ...]


class Operation:
    """It may be several instructions: a look-up comes with the `movzx` of its index."""

    __slots__ = ("_estimates", "_operation", "_parts", "_progress")

    def __init__(self, operation: graph.Operation, progress: Progress) -> None:
        self._operation, self._progress, self._estimates = operation, progress, progress.estimates
        self._parts = progress.estimates.parts[operation.number]

    def __repr__(self) -> str:
        return f"<{self.mnemonic} at {self.position}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._operation is other._operation

    def __hash__(self) -> int:
        return self._operation.number

    def _views(self, parts: Iterable[graph.Operation]) -> tuple[Operation, ...]:
        wholes = sorted({part.feeds or part for part in parts}, key=lambda whole: whole.number)
        return tuple(Operation(whole, self._progress) for whole in wholes)

    @property
    def predecessors(self) -> tuple[Operation, ...]:
        """What must come before it: the makers of its operands, and accesses to the same memory."""
        return self._views(other for part in self._parts for other in part.after if not other.feeds)

    @property
    def successors(self) -> tuple[Operation, ...]:
        return self._views(self._operation.successors)

    @property
    def operands(self) -> tuple[Operand, ...]:
        where, files = self._progress.emitter.state.where, FILES | {"memory": MEMORY}
        own = {value for part in self._parts for value in part.results}
        return tuple(
            Operand(
                value.name,
                tuple(name for name, file in files.items() if where[value.number] & file),
                self._views(value.makers),
                self._views(value.users),
            )
            for part in self._parts
            for value in part.inputs.values()
            if value not in own
        )

    @property
    def is_done(self) -> bool:
        return bool(self._progress.emitter.state.done[self._operation.number])

    @property
    def mnemonic(self) -> str:
        return self._operation.mnemonic

    @property
    def section(self) -> str:
        return self._operation.origin.section

    @property
    def block(self) -> int:
        """Which of the interleaved blocks it is for, counting from 1; or 0 if it is for all."""
        return self._operation.block

    @property
    def position(self) -> int:
        """Its place in the spec's own order."""
        return self._operation.number

    @property
    def latency(self) -> int:
        return sum(self._estimates.latency[part.number] for part in self._parts)

    @property
    def height(self) -> int:
        """The cycles of the longest chain that starts with it."""
        return self._estimates.height[self._parts[0].number]

    @property
    def ports(self) -> dict[str, float]:
        """Its µops on each port. One that two ports can take counts half for each."""
        timings = (timing for part in self._parts for timing in self._estimates.timings[part.number])
        return shares_of(timings, self._progress.effects.machine)

    @property
    def needs_first_decoder(self) -> bool:
        return len(self._estimates.timings[self._parts[0].number][0].uops) > 1

    @property
    def makes_mask(self) -> bool:
        """It takes one of the few mask registers."""
        return self._operation.forms[0].gives == (MASKS,)
