"""What each operation costs with its operands in registers, and how long the paths through it are."""

from collections.abc import Iterable
from functools import cache

from roundsmith.compiler.machines import Machine, Timing
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.forms import INPUTS, MEMORY, RESULTS, Form, filled
from roundsmith.compiler.x86.isa.instructions import Instruction, Mem, Reg, register
from roundsmith.compiler.x86.isa.registers import ESP, LEGACY, MASKS, MMX, V0, registers_in
from roundsmith.compiler.x86.select.graph import Graph, Operation, Value

_ANY_SLOT = Mem("", ESP, 4)
_ON_EVERY_TARGET = LEGACY | MMX | 0xFF << V0 | MASKS


def sample_places(form: Form) -> list[Reg | Mem]:
    """A different place for each operand, among those that the form allows."""
    return _places(tuple(form.needs.items()), form.gives, form.ties)


@cache
def _places(
    needs: tuple[tuple[int, int], ...], gives: tuple[int, ...], ties: tuple[int, ...]
) -> list[Reg | Mem]:
    masks = dict((*needs, *enumerate(gives, INPUTS)))
    places: list[Reg | Mem] = [_ANY_SLOT] * (INPUTS + RESULTS)
    tied = {INPUTS + result: position for result, position in enumerate(ties) if position >= 0}
    used = 0
    for position in sorted(masks.keys() - tied.keys(), key=lambda position: masks[position].bit_count()):
        if masks[position] != MEMORY:
            # eax comes last, since some of its encodings are shorter.
            number = registers_in(masks[position] & _ON_EVERY_TARGET & ~used or masks[position])[-1]
            places[position], used = register(number), used | 1 << number
    for result, position in tied.items():
        places[result] = places[position]
    return places


def sample_instructions(form: Form) -> list[Instruction]:
    places = sample_places(form)
    return [Instruction(*filled(line, places)) for line in form.lines]


def shares_of(timings: Iterable[Timing], machine: Machine) -> dict[str, float]:
    """The cycles of each port. A µop that several can take counts for a share of each."""
    load = [0.0] * len(machine.ports)
    for timing in timings:
        for uop in timing.uops:
            for port in registers_in(uop.ports):
                load[port] += max(1, uop.busy) / uop.ports.bit_count()
    return dict(zip(machine.ports, load, strict=True))


def _rivals(operations: list[Operation]) -> list[list[int]]:
    """For one that must overwrite an input, the other users of that input that could come before it."""
    later = [0] * len(operations)
    for operation in reversed(operations):
        for successor in operation.successors:
            later[operation.number] |= later[successor.number] | 1 << successor.number

    def overwrites(operation: Operation, value: Value) -> bool:
        tied = map(operation.inputs.get, operation.forms[0].ties)
        return operation.total is None and any(each is value for each in tied)

    return [
        [
            user.number
            for value in operation.inputs.values()
            if overwrites(operation, value)
            for user in value.users
            if not overwrites(user, value) and not later[operation.number] >> user.number & 1
        ]
        for operation in operations
    ]


class Estimates:
    """Lists by the number of the operation."""

    def __init__(self, graph: Graph, effects: EffectsTable) -> None:
        operations = graph.operations
        samples = (sample_instructions(operation.forms[0]) for operation in operations)
        self.timings: list[list[Timing]] = [[effects.of(line).timing for line in lines] for lines in samples]
        self.latency = [self._latency(operation) for operation in operations]
        self.height = self.latency[:]
        self.parts = [[operation] for operation in operations]
        """With the slight operations that are picked along with it, which come first."""
        for operation in reversed(operations):
            following = (self.height[successor.number] for successor in operation.successors)
            self.height[operation.number] += max(following, default=0)
            if operation.feeds:
                self.parts[operation.feeds.number].insert(0, operation)
        self.inputs = [[v.number for part in parts for v in part.inputs.values()] for parts in self.parts]
        self.results = [sum(len(part.results) for part in parts) for parts in self.parts]
        self.rivals = _rivals(operations)
        self.critical_path = max(self.height, default=0)

    def _latency(self, operation: Operation) -> int:
        """A load whose address is known long before does not hold anything up."""
        timings = self.timings[operation.number]
        waits_for_address = any(value.makers for value in operation.inputs.values())
        return sum(timing.latency if waits_for_address else timing.compute_latency for timing in timings)
