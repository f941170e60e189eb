"""A circuit for any table, from the polynomial of each output. It is small where their degree is low."""

from collections.abc import Sequence
from functools import cache

from roundsmith.compiler.circuits.network import ONES, ZEROS, Network, Wiring, truth_tables


def coefficients(entries: Sequence[int]) -> list[int]:
    """Möbius' transform: entry `m` has the outputs that hold the product of the inputs in `m`."""
    found = list(entries)
    for bit in (1 << n for n in range(len(found).bit_length() - 1)):
        found = [entry ^ found[m ^ bit] if m & bit else entry for m, entry in enumerate(found)]
    return found


def is_affine(entries: Sequence[int]) -> bool:
    return all(entry == entries[i & -i] ^ entries[i & i - 1] ^ entries[0] for i, entry in enumerate(entries))


def affine_network(entries: Sequence[int], width: int) -> Network:
    wiring = Wiring(len(entries).bit_length() - 1)
    columns = {ONES: entries[0]} | {x: entries[1 << n] ^ entries[0] for n, x in enumerate(wiring.inputs)}
    terms = ([signal for signal, column in columns.items() if column >> bit & 1] for bit in range(width))
    return wiring.network(wiring.sums(terms))


def polynomial_network(entries: Sequence[int], width: int, low: int) -> Network:
    """Polynomials in the `low` lowest inputs are sums of shared parts; Horner's rule takes in the others."""
    wiring = Wiring(count := len(entries).bit_length() - 1)

    @cache
    def product(chosen: int) -> int:
        top = chosen.bit_length() - 1
        return wiring.gate("and", wiring.inputs[top], product(chosen ^ 1 << top)) if chosen else ONES

    @cache
    def polynomial(terms: int, inputs: int, factor: int) -> int:
        if not terms or not inputs:
            return product(factor) if terms else ZEROS
        inputs -= 1
        upper, lower = divmod(terms, 1 << (1 << inputs))
        if inputs < low:
            with_input = polynomial(upper, inputs, factor | 1 << inputs)
        else:
            with_input = wiring.gate("and", wiring.inputs[inputs], polynomial(upper, inputs, 0))
        return wiring.gate("xor", polynomial(lower, inputs, factor), with_input)

    return wiring.network([polynomial(each, count, 0) for each in truth_tables(coefficients(entries), width)])
