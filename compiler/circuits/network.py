"""Circuits of any size. Signal 0 is all zeros and 1 all ones; the inputs follow, and then the gates."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TypeVar

T = TypeVar("T")
Gate = tuple[str, int, int]
ZEROS, ONES, FIRST_INPUT = range(3)
OPERATORS: dict[str, Callable[[int, int], int]] = {
    "xor": int.__xor__, "and": int.__and__, "or": int.__or__, "not_and": lambda a, b: ~a & b,
}  # fmt: skip


def truth_tables(entries: Sequence[int], width: int) -> list[int]:
    """For each bit of the entries, lowest first, a number whose bit `i` is that of entry `i`."""
    return [int("".join(str(entry >> bit & 1) for entry in reversed(entries)), 2) for bit in range(width)]


@cache
def _given(inputs: int) -> tuple[int, ...]:
    return 0, (1 << (1 << inputs)) - 1, *truth_tables(range(1 << inputs), inputs)


@dataclass(frozen=True)
class Network:
    inputs: int
    gates: tuple[Gate, ...]
    outputs: tuple[int, ...]

    def run(self, given: Sequence[T], gate: Callable[[str, T, T], T]) -> list[T]:
        """`given` has the zeros, the ones and the inputs."""
        values = list(given)
        for operator, left, right in self.gates:
            values.append(gate(operator, values[left], values[right]))
        return [values[signal] for signal in self.outputs]

    @property
    def depth(self) -> int:
        return max(self.run([0] * (FIRST_INPUT + self.inputs), lambda _, a, b: 1 + max(a, b)), default=0)

    def computes(self, entries: Sequence[int]) -> bool:
        found = self.run(_given(self.inputs), lambda operator, a, b: OPERATORS[operator](a, b))
        return found == truth_tables(entries, len(self.outputs))


class Wiring:
    """A network in the making. No two of its signals are equal."""

    def __init__(self, inputs: int) -> None:
        self.inputs = list(range(FIRST_INPUT, FIRST_INPUT + inputs))
        self.truths = list(_given(inputs))
        self.signals = {truth: signal for signal, truth in enumerate(self.truths)}
        self._gates: dict[int, Gate] = {}

    def gate(self, operator: str, left: int, right: int) -> int:
        truth = OPERATORS[operator](self.truths[left], self.truths[right])
        if truth not in self.signals:
            self._gates[len(self.truths)] = operator, left, right
            self.signals[truth] = len(self.truths)
            self.truths.append(truth)
        return self.signals[truth]

    def sums(self, wanted: Iterable[Iterable[int]]) -> list[int]:
        """The xor of each set of signals, by Paar's rule: the pair that most sets have comes first."""
        sets = [set(terms) for terms in wanted]
        while pairs := Counter(pair for terms in sets for pair in combinations(sorted(terms), 2)):
            pair = max(pairs, key=pairs.__getitem__)
            joined = self.gate("xor", *pair)
            sets = [terms - {*pair} ^ {joined} if terms.issuperset(pair) else terms for terms in sets]
        return [max(terms, default=ZEROS) for terms in sets]

    def network(self, outputs: Sequence[int]) -> Network:
        """With only the gates that the outputs need, in the order of their making."""
        needed = set(outputs)
        for signal, (_, left, right) in reversed(self._gates.items()):
            if signal in needed:
                needed |= {left, right}
        kept = {signal: gate for signal, gate in self._gates.items() if signal in needed}
        return _numbered(len(self.inputs), kept, outputs)


def _numbered(inputs: int, gates: dict[int, Gate], outputs: Sequence[int]) -> Network:
    numbers = {old: new for new, old in enumerate([*range(FIRST_INPUT + inputs), *gates])}
    renamed = tuple((operator, numbers[left], numbers[right]) for operator, left, right in gates.values())
    return Network(inputs, renamed, tuple(numbers[signal] for signal in outputs))


def with_short_lives(network: Network) -> Network:
    """In an order that needs few registers. It is found from the last gate back."""
    left = dict(enumerate(network.gates, FIRST_INPUT + network.inputs))
    users = Counter(operand for gate in left.values() for operand in gate[1:])
    live, order = dict.fromkeys(network.outputs, 0), list[tuple[int, Gate]]()
    while left:
        ready = (signal for signal in live if signal in left and not users[signal])
        signal = min(ready, key=lambda signal: (len({*left[signal][1:]} - live.keys()), -live[signal]))
        order.append((signal, gate := left.pop(signal)))
        del live[signal]
        live |= dict.fromkeys(gate[1:], len(order))
        users.subtract(gate[1:])
    return _numbered(network.inputs, dict(reversed(order)), network.outputs)
