"""What the four kinds of AES round compute, on a state and a key of 128 bits each."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import xor

from roundsmith.compiler.ir.operations import rotate


def _times(a: int, b: int) -> int:
    product = reduce(xor, (a << bit for bit in range(8) if b >> bit & 1), 0)
    for bit in range(14, 7, -1):
        product ^= (0x11B << bit - 8) * (product >> bit & 1)
    return product


POWERS = list(accumulate([3] * 254, _times, initial=1))
"""Every element of the field but 0."""
INVERSES = [0, *(POWERS[-POWERS.index(x)] for x in range(1, 256))]
BOX = [reduce(xor, (rotate(inverse, n, 8) for n in range(5)), 0x63) for inverse in INVERSES]
INVERSE_BOX = sorted(range(256), key=BOX.__getitem__)
MIXES = {1: (2, 3, 1, 1), -1: (14, 11, 13, 9)}
"""In each direction, the first row of the matrix."""


def _round(state: int, box: Sequence[int], shift: int, row: Sequence[int]) -> int:
    given = state.to_bytes(16, "little")
    moved = [box[given[(i + 4 * shift * (i % 4)) % 16]] for i in range(16)]
    mixed = (reduce(xor, (_times(moved[i & 12 | (i + n) % 4], row[n]) for n in range(4))) for i in range(16))
    return int.from_bytes(bytes(mixed), "little")


def encrypt(state: int, key: int) -> int:
    return _round(state, BOX, 1, MIXES[1]) ^ key


def encrypt_last(state: int, key: int) -> int:
    return _round(state, BOX, 1, (1, 0, 0, 0)) ^ key


def decrypt(state: int, key: int) -> int:
    return _round(state, INVERSE_BOX, -1, MIXES[-1]) ^ key


def decrypt_last(state: int, key: int) -> int:
    return _round(state, INVERSE_BOX, -1, (1, 0, 0, 0)) ^ key


ROUNDS = {"aes_round": encrypt, "aes_last_round": encrypt_last}
ROUNDS |= {"aes_inv_round": decrypt, "aes_inv_last_round": decrypt_last}
"""By the name that the library's function and the IR's operation share."""
