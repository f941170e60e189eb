"""What the steps of SHA-256 that CPUs have compute, on rows of four words."""

from collections.abc import Sequence

from roundsmith.compiler.ir.core import mask
from roundsmith.compiler.ir.operations import rotate

Mix = tuple[tuple[int, ...], int]
"""The xor of a word's rotations to the right by these counts, and of its shift by the last, if any."""
OF_A: Mix = (2, 13, 22), 0
OF_E: Mix = (6, 11, 25), 0
OF_OLD_WORD: Mix = (7, 18), 3
OF_NEW_WORD: Mix = (17, 19), 10


def _mixed(mix: Mix, word: int) -> int:
    word &= mask(32)
    total = word >> mix[1] if mix[1] else 0
    for count in mix[0]:
        total ^= rotate(word, -count, 32)
    return total


def _rounds(state: Sequence[int], terms: Sequence[int]) -> list[int]:
    a, b, c, d, e, f, g, h = state
    for term in terms:
        common = h + _mixed(OF_E, e) + (e & f ^ ~e & g) + term
        new_a = common + _mixed(OF_A, a) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = new_a, a, b, c, common + d, e, f, g
    return [a, b, c, d, e, f, g, h]


def two_rounds(older: Sequence[int], newer: Sequence[int], terms: Sequence[int]) -> list[int]:
    (h, g, d, c), (f, e, b, a) = older, newer
    a, b, _, _, e, f, _, _ = _rounds((a, b, c, d, e, f, g, h), terms[:2])
    return [f, e, b, a]


def upper_words(upper: Sequence[int], lower: Sequence[int], terms: Sequence[int]) -> list[int]:
    """`a` to `d` after four rounds."""
    return _rounds([*upper, *lower], terms)[:4]


def lower_words(lower: Sequence[int], upper: Sequence[int], terms: Sequence[int]) -> list[int]:
    return _rounds([*upper, *lower], terms)[4:]


def old_terms(words: Sequence[int], following: Sequence[int]) -> list[int]:
    return [
        word + _mixed(OF_OLD_WORD, after)
        for word, after in zip(words, [*words[1:], following[0]], strict=True)
    ]


def new_terms(sums: Sequence[int], before: Sequence[int]) -> list[int]:
    words = [*before[2:]]
    for total in sums:
        words.append(total + _mixed(OF_NEW_WORD, words[-2]))
    return words[2:]
