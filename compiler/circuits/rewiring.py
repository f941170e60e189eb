"""The search's one move: make a gate's signal another way, so that no output changes."""

from random import Random

import numpy as np

from roundsmith.compiler.circuits.circuit import GIVEN, ONES, Signal
from roundsmith.compiler.circuits.gates import (
    AND,
    OR,
    XOR,
    Numbers,
    add_gate,
    gate_of,
    is_made,
    parts,
    without_unused,
)
from roundsmith.compiler.jit import called_from_compiled, called_from_python

_DRAWS = 1 << 18
_NONE = -1


def chances(seed: int) -> Numbers:
    """Random words, then how many are used. Python draws them, as Numba's may change with its version."""
    return np.append(np.frombuffer(Random(seed).randbytes(4 * _DRAWS), "<u4"), 0).astype(np.int64)


@called_from_compiled
def _random_bits(chance: Numbers, count: int) -> int:
    chance[_DRAWS] += 1
    return int(chance[(chance[_DRAWS] - 1) % _DRAWS] >> 32 - count)


@called_from_python
def uniform(chance: Numbers) -> float:
    return (_random_bits(chance, 27) << 26 | _random_bits(chance, 26)) / (1 << 53)


@called_from_compiled
def _below(chance: Numbers, limit: int) -> int:
    width, number = int(np.log2(limit)) + 1, limit
    while number >= limit:
        number = _random_bits(chance, width)
    return number


@called_from_compiled
def _follow(gate: int, changes: list[tuple[Signal, Signal]]) -> int:
    """The gate on the signals that have taken the place of its operands."""
    _, operator, left, right = parts(gate)
    new_left, new_right = left, right
    for old, new in changes:
        new_left, new_right = new if old == left else new_left, new if old == right else new_right
    return gate_of(operator, new_left, new_right)


@called_from_python
def rewired(gates: Numbers, outputs: Numbers, chance: Numbers) -> Numbers:
    """At most one gate larger, and smaller if the old way leaves gates unused."""
    target = gates[_below(chance, len(gates))]
    flipped, changed = [(target & ONES, ~target & ONES)], [target & ONES]
    result, dependent = changed[:0], changed[:0]
    for gate in gates:
        signal, _, left, right = parts(gate)
        if left in changed or right in changed:
            flipped.append((signal, _follow(gate, flipped) & ONES))
            changed.append(signal)
            dependent.append(gate)
        elif gate != target:
            result.append(gate)
    # Where flipping the target changes no output, its stand-in may have either value.
    care = 0
    for old, new in flipped:
        care |= old ^ new if old in outputs else 0
    stand_in = _add_stand_in(result, target & care, care, target, chance)
    if stand_in == _NONE:
        return gates
    renamed = [(target & ONES, stand_in)]
    for gate in dependent:
        renamed.append((gate & ONES, add_gate(result, _follow(gate, renamed))))
    return without_unused(np.array(result), outputs)


@called_from_compiled
def _add_stand_in(gates: list[int], wanted: Signal, care: int, old: int, chance: Numbers) -> Signal:
    """A signal that equals `wanted` within `care`, from as few new gates as can be, but not from `old`."""
    signals = list(GIVEN) + [gate & ONES for gate in gates]
    for signal in signals:
        if signal & care == wanted:
            return signal
    signals, (_, operator, left, right) = signals[1:], parts(old)
    mirrored = gate_of(operator, right, left)
    found = [gate for gate in _matching_gates(signals, wanted, care) if gate not in (old, mirrored)]
    if found:
        return add_gate(gates, found[_below(chance, len(found))])
    # Each is a last gate with one operand, and what that asks of the other.
    halves = [(XOR, x, wanted ^ x & care, care) for x in signals]
    halves += [(AND, x, wanted, care & x) for x in signals[1:] if not wanted & ~x]
    halves += [(OR, x, wanted & ~x, care & ~x) for x in signals if not x & care & ~wanted]
    while halves:
        operator, left, right_wanted, right_care = halves.pop(int(uniform(chance) * len(halves)))
        inner = _matching_gates(signals, right_wanted, right_care)
        found = [gate for gate in inner if left not in parts(gate)[2:] and not is_made(gate & ONES, gates)]
        if found:
            right = add_gate(gates, found[_below(chance, len(found))])
            return add_gate(gates, gate_of(operator, left, right))
    return _NONE


@called_from_compiled
def _matching_gates(signals: list[Signal], wanted: Signal, care: int) -> list[int]:
    found = signals[:0]
    for later in range(len(signals)):
        for earlier in range(later - 1, -1, -1):
            if (signals[earlier] ^ signals[later]) & care == wanted:
                found.append(gate_of(XOR, signals[earlier], signals[later]))
                break
    for operator in range(AND, OR + 1):
        for first, x in enumerate(signals):
            can_help = x & wanted == wanted if operator == AND else not x & care & ~wanted
            for second in range(first + 1, len(signals) if can_help else 0):
                gate = gate_of(operator, x, signals[second])
                is_new = operator == AND or wanted not in (x & care, signals[second] & care)
                if gate & care == wanted and (is_new):
                    found.append(gate)
    return found
