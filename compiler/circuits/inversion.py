"""Tells from its contents whether a table is inversion in GF(2^8) between two affine maps, and wires one."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from roundsmith.compiler.circuits.network import ONES, Network, Wiring, truth_tables
from roundsmith.compiler.ir.aes import INVERSES, POWERS

_BYTES = range(256)
_LOGARITHMS = {power: n for n, power in enumerate(POWERS)}
_TOWERS_TRIED = 120


class Inversion(NamedTuple):
    """Entry `x` is `after[INVERSES[before[x]]]`. All fields of 256 elements differ only by a linear map."""

    before: tuple[int, ...]
    after: tuple[int, ...]


@cache
def as_inversion(entries: tuple[int, ...]) -> Inversion | None:
    if sorted(entries) != list(_BYTES):
        return None
    # For any difference, just four inputs share the change that it makes, and the one that maps to 0 is one.
    zeros = set(_BYTES)
    for difference in (1, 2, 4, 8):
        changes = [entries[x] ^ entries[x ^ difference] for x in _BYTES]
        counts = Counter(changes)
        zeros &= {x for x in _BYTES if counts[changes[x]] == 4}
    for zero in sorted(zeros)[:4]:
        centred = [entries[x ^ zero] ^ entries[zero] for x in _BYTES]
        # Scaling commutes with inversion, so input 1 may be taken to stand for 1.
        for guess in _BYTES[2:]:
            if before := _linear_map(centred, {0: 0, 1: 1, 2: guess, 3: guess ^ 1}):
                after = sorted(_BYTES, key=lambda x: INVERSES[before[x]])
                return Inversion(
                    tuple(before[x ^ zero] for x in _BYTES), tuple(centred[x] ^ entries[zero] for x in after)
                )
    return None


def _linear_map(entries: Sequence[int], inputs: dict[int, int]) -> dict[int, int] | None:
    """Completes the element that each input stands for. Each side tells more of the other, by linearity."""
    sources, outputs, known = sorted(_BYTES, key=entries.__getitem__), {0: 0}, 0
    while known < len(inputs):
        known = len(inputs)
        for have, table, other in ((inputs, entries, outputs), (outputs, sources, inputs)):
            for x, element in have.items():
                if table[x] not in other:
                    other |= {y ^ table[x]: old ^ INVERSES[element] for y, old in other.items()}
                if other[table[x]] != INVERSES[element]:
                    return None
    return inputs if len(set(inputs.values())) == 256 else None


def tower_network(entries: tuple[int, ...], small: Callable[[tuple[int, ...]], Network]) -> Network | None:
    """1/x is x^16 / x^17, and x^17 lies in GF(16). `small` gives a circuit for 16 entries."""
    if (inversion := as_inversion(entries)) is None:
        return None
    tower, chance = _Tower(entries, inversion.before, small), Random(0)
    return min((tower.drawn(chance) for _ in range(_TOWERS_TRIED)), key=lambda network: len(network.gates))


@cache
def _traces(degree: int) -> list[int]:
    """By the logarithm, the trace to GF(2) of each element of the subfield of this degree."""
    return [sum(POWERS[(n << k) % 255] for k in range(degree)) % 2 for n in range(255)]


class _Tower:
    """Elements are known by their logarithms. Those of GF(16) are multiples of 17, and of GF(4) of 85."""

    def __init__(
        self, entries: Sequence[int], before: Sequence[int], small: Callable[[tuple[int, ...]], Network]
    ) -> None:
        self.wanted = truth_tables(entries, 8)
        logarithms = [_LOGARITHMS.get(element) for element in before]

        def trace(factor: int, power: int, degree: int) -> int:
            bits = [0 if n is None else _traces(degree)[(factor + power * n) % 255] for n in logarithms]
            return truth_tables(bits, 1)[0]

        self.trace = cache(trace)
        """The truth table of the trace of `factor` times a power of the input."""
        self.basis = [0, 85, 17, 102]
        coordinates = [
            [
                sum(_traces(4)[(c + power * n) % 255] << i for i, c in enumerate(self.basis))
                for power in (1, -1)
            ]
            for n in range(0, 255, 17)
        ]
        self.inverter = small((0, *(inverse for _, inverse in sorted(coordinates))))

    def drawn(self, chance: Random) -> Network:
        """A product in GF(16) takes nine `and`s, of traces at three lines over GF(4): Karatsuba's twice."""
        wiring, scale = Wiring(8), 17 * chance.randrange(15)
        points = [17 * line + 85 * n for line in chance.sample(range(5), 3) for n in range(3)]
        factors = [line + 17 * chance.randrange(15) for line in chance.sample(range(17), 2)]
        halves = [self.trace((factor + point) % 255, 1, 8) for factor in factors for point in points]
        parts = _combined(wiring, [ONES, *wiring.inputs], halves)
        products = [wiring.gate("and", *pair) for pair in zip(parts[:9], parts[9:], strict=True)]
        norm = [self.trace((scale + c) % 255, 17, 4) for c in self.basis]
        norm_bits = _combined(wiring, [*products, ONES, *parts], norm)
        inverse = self.inverter.run([0, ONES, *norm_bits], wiring.gate)
        shares = _combined(wiring, inverse, [self.trace((point - scale) % 255, -17, 4) for point in points])
        products = [wiring.gate("and", part, shares[n % 9]) for n, part in enumerate(parts)]
        return wiring.network(_combined(wiring, [*products, ONES], self.wanted))


def _combined(wiring: Wiring, signals: Sequence[int], truths: Sequence[int]) -> list[int]:
    """Each truth table as an xor of these signals, by elimination."""
    rows: dict[int, tuple[int, frozenset[int]]] = {}

    def reduced(truth: int, terms: frozenset[int]) -> tuple[int, frozenset[int]]:
        while truth.bit_length() in rows:
            other, more = rows[truth.bit_length()]
            truth, terms = truth ^ other, terms ^ more
        return truth, terms

    for signal in signals:
        row = reduced(wiring.truths[signal], frozenset({signal}))
        if row[0]:
            rows[row[0].bit_length()] = row
    return wiring.sums(reduced(truth, frozenset())[1] for truth in truths)
