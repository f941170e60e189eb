"""Circuits on four inputs. A signal is named by its truth table, so equal signals are one signal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

WIDTH = 4
ENTRIES = 1 << WIDTH

Signal = int
"""Bit `i` is the signal's value when the inputs spell `i`."""
Operator = Callable[[int, int], int]
Gate = tuple[Operator, Signal, Signal]
"""`and_`, `or_` or `xor`, and its operands. A not is an xor with `ONES`."""


def columns(table: Sequence[int]) -> tuple[Signal, ...]:
    """The signal of each bit of the entries, lowest first."""
    return tuple(sum((entry >> bit & 1) << i for i, entry in enumerate(table)) for bit in range(WIDTH))


ONES = (1 << ENTRIES) - 1
INPUTS = columns(range(ENTRIES))
GIVEN = (0, ONES, *INPUTS)


@dataclass(frozen=True)
class Circuit:
    gates: tuple[tuple[Signal, Gate], ...]
    outputs: tuple[Signal, ...]

    def look_up(self, index: int) -> int:
        """Runs the gates on single bits, taking the signals as mere names."""
        bits = {0: 0, ONES: 1} | {signal: index >> bit & 1 for bit, signal in enumerate(INPUTS)}
        for signal, (operator, left, right) in self.gates:
            bits[signal] = operator(bits[left], bits[right])
        return sum(bits[signal] << bit for bit, signal in enumerate(self.outputs))
