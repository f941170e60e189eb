"""Shrinks a circuit of up to six inputs, whose truth tables fit a machine word.

A step makes one gate's signal another way, and may change it wherever no output notices. A circuit is an
array with a row for each signal: its operator, its two operands and its truth table.
"""

import numpy as np
from numpy.typing import NDArray

from roundsmith.compiler.circuits.network import FIRST_INPUT, OPERATORS, Network, Wiring
from roundsmith.compiler.jit import called_from_compiled, called_from_python

Numbers = NDArray[np.int64]
MOST_INPUTS = 6
_XOR, _AND, _OR, _NOT_AND = range(4)
_OPERATOR, _LEFT, _RIGHT, _TRUTH = range(4)
_NONE = -1
_ODDS_OF_GROWING = 0.3
_SECOND_GATES_TRIED = 6
_WALKERS = 8
_LEVELS_A_GATE = 3
"""A CPU waits on a deep circuit, so this many levels count as much as a gate."""


def annealed(network: Network, steps: int) -> Network:
    """Walks differ widely, so several start. After each stage of `steps` in all, the better half goes on."""
    walkers = [network] * _WALKERS
    while walkers:
        count = len(walkers)
        ends = (_walked(each, steps // count, count + n) for n, each in enumerate(walkers))
        ranked = sorted(ends, key=lambda each: _LEVELS_A_GATE * len(each.gates) + each.depth)
        network, walkers = ranked[0], ranked[: count // 2]
    return network


def _walked(network: Network, steps: int, seed: int) -> Network:
    names, first = list(OPERATORS), FIRST_INPUT + network.inputs
    given = [
        truth * ((1 << 64) // ((1 << (1 << network.inputs)) - 1)) for truth in Wiring(network.inputs).truths
    ]
    rows = [(0, 0, 0, truth - (truth >> 63 << 64)) for truth in given]
    rows += [(names.index(operator), left, right, 0) for operator, left, right in network.gates]
    outputs = np.array(network.outputs, np.int64)
    best = _walk(np.array(rows, np.int64), outputs, first, steps, np.array([seed], np.int64)).tolist()
    gates = tuple((names[operator], left, right) for operator, left, right, _ in best[first:])
    return Network(network.inputs, gates, tuple(outputs.tolist()))


@called_from_compiled
def _below(state: Numbers, limit: int) -> int:
    """Knuth's generator, since Numba's own may change with its version."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return int((state[0] >> 33 & 0x7FFFFFFF) * limit >> 31)


@called_from_compiled
def _applied(operator: int, a: int, b: int) -> int:
    return a ^ b if operator == _XOR else a & b if operator == _AND else a | b if operator == _OR else ~a & b


@called_from_compiled
def _put(rows: Numbers, at: int, operator: int, left: int, right: int) -> None:
    rows[at, _OPERATOR], rows[at, _LEFT], rows[at, _RIGHT] = operator, left, right
    rows[at, _TRUTH] = _applied(operator, rows[left, _TRUTH], rows[right, _TRUTH])


@called_from_python
def _walk(start: Numbers, best_outputs: Numbers, first: int, steps: int, state: Numbers) -> Numbers:
    """Gives the smallest circuit that it meets, and leaves its outputs in `best_outputs`."""
    size, room = len(start), 2 * len(start) + 8
    rows, trial = np.zeros((room, 4), np.int64), np.zeros((room, 4), np.int64)
    for n in range(size):
        rows[n, _TRUTH] = trial[n, _TRUTH] = start[n, _TRUTH]
        if n >= first:
            _put(rows, n, start[n, _OPERATOR], start[n, _LEFT], start[n, _RIGHT])
    best, outputs, trial_outputs = start, best_outputs.copy(), best_outputs.copy()
    numbers, truths = np.zeros(room, np.int64), np.zeros(room, np.int64)
    cost = least = _cost(rows, size, first, numbers)
    for step in range(steps):
        if size == first:
            break
        made = _rewired(rows, size, first, outputs, trial, trial_outputs, numbers, truths, state)
        if made == _NONE or made >= room - 2:
            continue
        new_cost, odds = _cost(trial, made, first, numbers), _ODDS_OF_GROWING * (1 - step / steps)
        if new_cost <= cost or _below(state, 1 << 20) < odds ** ((new_cost - cost) / _LEVELS_A_GATE) * (
            1 << 20
        ):
            rows, trial, outputs, trial_outputs, size, cost = (
                trial,
                rows,
                trial_outputs,
                outputs,
                made,
                new_cost,
            )
            if cost < least:
                best, least = rows[:size].copy(), cost
                for n in range(len(outputs)):
                    best_outputs[n] = outputs[n]
    return best


@called_from_compiled
def _cost(rows: Numbers, size: int, first: int, depths: Numbers) -> int:
    deepest = 0
    for n in range(size):
        depths[n] = 0 if n < first else 1 + max(depths[rows[n, _LEFT]], depths[rows[n, _RIGHT]])
        deepest = max(deepest, depths[n])
    return _LEVELS_A_GATE * size + deepest


@called_from_compiled
def _rewired(
    rows: Numbers, size: int, first: int, outputs: Numbers, new: Numbers, new_outputs: Numbers,
    numbers: Numbers, truths: Numbers, state: Numbers,
) -> int:  # fmt: skip
    """Writes a neighbour to `new`, and gives its size. `numbers` and `truths` are for its own use."""
    target, count = first + _below(state, size - first), 0
    for n in range(size):
        operator, left, right = rows[n, _OPERATOR], rows[n, _LEFT], rows[n, _RIGHT]
        if n == target or (n > target and min(numbers[left], numbers[right]) == _NONE):
            flipped = ~rows[n, _TRUTH] if n == target else _applied(operator, truths[left], truths[right])
            numbers[n], truths[n] = _NONE, flipped
        else:
            numbers[n], truths[n] = count, rows[n, _TRUTH]
            if n >= first:
                _put(new, count, operator, numbers[left], numbers[right])
            count += 1
    care = 0
    for output in outputs:
        care |= truths[output] ^ rows[output, _TRUTH]
    for n in range(count):
        truths[n] = new[n, _TRUTH]
    old = _gate(rows[target, _OPERATOR], numbers[rows[target, _LEFT]], numbers[rows[target, _RIGHT]])
    numbers[target] = _stand_in(new, truths, count, rows[target, _TRUTH] & care, care, old, state)
    if numbers[target] == _NONE:
        return _NONE
    count = max(count, numbers[target] + 1)
    for n in range(target + 1, size):
        if numbers[n] == _NONE:
            _put(new, count, rows[n, _OPERATOR], numbers[rows[n, _LEFT]], numbers[rows[n, _RIGHT]])
            numbers[n], count = count, count + 1
    for n in range(len(outputs)):
        new_outputs[n] = numbers[outputs[n]]
    return _swept(new, count, first, new_outputs, numbers)


@called_from_compiled
def _swept(rows: Numbers, size: int, first: int, outputs: Numbers, numbers: Numbers) -> int:
    for n in range(size):
        numbers[n] = n if n < first else _NONE
    for output in outputs:
        numbers[output] = output
    for n in range(size - 1, first - 1, -1):
        if numbers[n] != _NONE:
            numbers[rows[n, _LEFT]], numbers[rows[n, _RIGHT]] = rows[n, _LEFT], rows[n, _RIGHT]
    count = first
    for n in range(first, size):
        if numbers[n] != _NONE:
            _put(rows, count, rows[n, _OPERATOR], numbers[rows[n, _LEFT]], numbers[rows[n, _RIGHT]])
            numbers[n], count = count, count + 1
    for n in range(len(outputs)):
        outputs[n] = numbers[outputs[n]]
    return count


@called_from_compiled
def _gate(operator: int, left: int, right: int) -> int:
    if operator != _NOT_AND and left > right:
        left, right = right, left
    return operator << 32 | left << 16 | right


@called_from_compiled
def _stand_in(
    rows: Numbers, truths: Numbers, count: int, wanted: int, care: int, old: int, state: Numbers
) -> int:
    """A signal that is `wanted` within `care`: one that is there, or else that of one or two new gates."""
    for n in range(count):
        if truths[n] & care == wanted:
            return n
    found = _one_gate(truths, count, wanted, care, old, state)
    if found != _NONE:
        _put(rows, count, found >> 32, found >> 16 & 0xFFFF, found & 0xFFFF)
        return count
    for _ in range(_SECOND_GATES_TRIED):
        n = 1 + _below(state, count - 1)
        # What a last gate with this operand asks of its other.
        x, operator, inner, inner_care = truths[n], _XOR, wanted ^ truths[n] & care, care
        if n > 1 and not wanted & ~x:
            operator, inner, inner_care = _AND, wanted, care & x
        elif not wanted & x:
            operator, inner, inner_care = _NOT_AND, wanted, care & ~x
        elif not x & care & ~wanted:
            operator, inner, inner_care = _OR, wanted & ~x, care & ~x
        found = _one_gate(truths, count, inner, inner_care, old, state)
        if found != _NONE:
            _put(rows, count, found >> 32, found >> 16 & 0xFFFF, found & 0xFFFF)
            _put(rows, count + 1, operator, n, count)
            return count + 1
    return _NONE


@called_from_compiled
def _one_gate(truths: Numbers, count: int, wanted: int, care: int, old: int, state: Numbers) -> int:
    """Any but `old` that gives `wanted` within `care`, each as likely as another."""
    found, matches = _NONE, 0
    for a in range(1, count):
        x = truths[a] & care
        for operator in range(4):
            fits = not (wanted & ~x if operator == _AND else x & ~wanted if operator == _OR else x & wanted)
            if operator != _XOR and not fits:
                continue
            # The other operand must be `goal` within `within`.
            within = care if operator == _XOR else x if operator == _AND else care & ~x
            goal, end, hits = (wanted ^ x if operator == _XOR else wanted) & within, count, 0
            if operator != _NOT_AND:
                end = a
            for b in range(end):
                hits += truths[b] & within == goal
            for b in range(1, end if hits else 0):
                if truths[b] & within == goal and _gate(operator, a, b) != old:
                    matches += 1
                    if _below(state, matches) == 0:
                        found = _gate(operator, a, b)
    return found
