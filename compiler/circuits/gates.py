"""Lists of gates as Numba takes them: a gate is one number, and comes after its operands."""

from collections.abc import Sequence
from operator import and_, or_, xor

import numpy as np
from numpy.typing import NDArray

from roundsmith.compiler.circuits.circuit import ENTRIES, GIVEN, INPUTS, ONES, Signal
from roundsmith.compiler.jit import called_from_compiled, called_from_python

Numbers = NDArray[np.int64]
OPERATORS = (and_, or_, xor)
AND, OR, XOR = range(3)


@called_from_python
def gate_of(operator: int, left: Signal, right: Signal) -> int:
    signal = left & right if operator == AND else left | right if operator == OR else left ^ right
    return signal | left << ENTRIES | right << 2 * ENTRIES | operator << 3 * ENTRIES


@called_from_python
def parts(gate: int) -> tuple[Signal, int, Signal, Signal]:
    """What it makes, its operator and its operands."""
    return gate & ONES, gate >> 3 * ENTRIES, gate >> ENTRIES & ONES, gate >> 2 * ENTRIES & ONES


@called_from_compiled
def is_made(signal: Signal, gates: list[int]) -> bool:
    is_found = signal in GIVEN
    for gate in gates:
        is_found |= gate & ONES == signal
    return is_found


@called_from_compiled
def add_gate(gates: list[int], gate: int) -> Signal:
    """Adds nothing if its signal is there already."""
    if not is_made(gate & ONES, gates):
        gates.append(gate)
    return gate & ONES


@called_from_python
def without_unused(gates: Numbers, outputs: Numbers) -> Numbers:
    used, kept, first = list(outputs), gates.copy(), len(gates)
    for gate in gates[::-1]:
        signal, _, left, right = parts(gate)
        if signal in used:
            first -= 1
            kept[first] = gate
            used.append(left)
            used.append(right)
    return kept[first:]


def expanded(outputs: Sequence[Signal]) -> Numbers:
    """Correct, but not small. It splits on one input `x` after another, by `f = f0 ^ (x & (f0 ^ f1))`."""
    gates: dict[Signal, int] = {}

    def add(gate: int) -> Signal:
        return gate & ONES if gate & ONES in GIVEN else gates.setdefault(gate & ONES, gate) & ONES

    def make(signal: Signal, depth: int) -> Signal:
        if signal in GIVEN or signal in gates:
            return signal
        x, distance = INPUTS[depth], 1 << depth
        when_clear, when_set = signal & ~x, signal & x
        when_clear |= when_clear << distance
        when_set |= when_set >> distance
        change = add(gate_of(AND, x, make(when_clear ^ when_set, depth + 1)))
        return add(gate_of(XOR, make(when_clear, depth + 1), change))

    for output in outputs:
        make(output, 0)
    return without_unused(np.array([*gates.values()], np.int64), np.array(outputs, np.int64))
