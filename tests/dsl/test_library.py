"""Every library function against Python, on data and at compile time."""

import random
import re
from functools import reduce
from operator import xor

import pytest

from roundsmith.dsl import loader
from roundsmith.dsl.interpreter import Interpreter

from .harness import block_spec, library_names, only_error, run

GATHER = [16, 1, 1, 7, 9, 12, 3, 2]
SCATTER = [3, 0, 7, 1, 6, 2, 4, 5]
PRESENT = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]


def times(a, b, modulus=0x11B):
    product = reduce(xor, (a << i for i in range(b.bit_length()) if b >> i & 1), 0)
    while (excess := product.bit_length() - modulus.bit_length()) >= 0:
        product ^= modulus << excess
    return product


def inverse(a):
    return next((b for b in range(256) if times(a, b) == 1), 0)


def affine(b):
    return 0x63 ^ sum((sum(b >> ((i + j) % 8) for j in (0, 4, 5, 6, 7)) & 1) << i for i in range(8))


SBOX = [affine(inverse(a)) for a in range(256)]


def sub(s):
    return [SBOX[byte] for byte in s]


def unsub(s):
    return [SBOX.index(byte) for byte in s]


def shift(s, stride=5):
    return [s[stride * i % 16] for i in range(16)]


def mix(s, row=(2, 3, 1, 1)):
    return [reduce(xor, (times(row[j], s[i // 4 * 4 + (i + j) % 4]) for j in range(4))) for i in range(16)]


def unmix(s):
    return mix(mix(mix(s)))


def keyed(s, key):
    return list(map(xor, s, key))


def word(data, order="little"):
    return int.from_bytes(data, order)


def sliced(words):
    columns = [PRESENT[sum((words[i] >> b & 1) << i for i in range(4))] for b in range(8)]
    return [sum((columns[b] >> i & 1) << b for b in range(8)) for i in range(4)]


def nibbles(data):
    return [int(digit, 16) for digit in data.hex()]


# Each expression is of `a`, a u8[16], and `w`, its first four bytes as a little-endian word.
CASES = {
    "rotate_left(a, 19)": lambda a: a[3:] + a[:3],
    "rotate_right(a, 3)": lambda a: a[-3:] + a[:-3],
    "chunks[4](a)[2]": lambda a: a[8:12],
    "flatten([a[0..2], a[7..9]])": lambda a: a[:2] + a[7:9],
    "flatten(transpose(chunks[8](a)))": lambda a: [a[i + j] for i in range(8) for j in (0, 8)],
    "[sum(a), xor_sum(a)]": lambda a: [sum(a) % 256, reduce(xor, a)],
    "sum(chunks[8](a))": lambda a: [(a[i] + a[i + 8]) % 256 for i in range(8)],
    "[all(a > 9), any(a > 250)]": lambda a: [min(a) > 9, max(a) > 250],
    f"invert(u4({PRESENT}) ^ u4(a[0]))": lambda a: [PRESENT.index(i ^ a[0] & 15) for i in range(16)],
    "[bit(w, 0), bit(w, 31), parity(w)]": lambda a: [a[0] & 1, a[3] >> 7, word(a[:4]).bit_count() % 2],
    "u1([is_permutation(u1(bytes_le(w)[0..2]))])": lambda a: [(a[0] ^ a[1]) & 1],
    "[count_ones(w), reverse_bits(w)]": lambda a: [
        word(a[:4]).bit_count(),
        int(f"{word(a[:4]):032b}"[::-1], 2),
    ],
    f"[gather_bits(u16(w), {GATHER})]": lambda a: [
        int("".join(f"{word(a[:2]):016b}"[i - 1] for i in GATHER), 2)
    ],
    f"[scatter_bits(a[0], {SCATTER})]": lambda a: [sum((a[0] >> i & 1) << SCATTER[i] for i in range(8))],
    f"bitslice(u4({PRESENT}), a[0..4])": sliced,
    "[gf_double(a[0], 0x169), gf_mul(a[0], a[1], 0x14D)]": lambda a: [
        times(a[0], 2, 0x169),
        times(*a[:2], 0x14D),
    ],
    "[gf_mul(w, ~w, 2**32 + 0x8D)]": lambda a: [times(word(a[:4]), word(a[:4]) ^ 2**32 - 1, 2**32 + 0x8D)],
    "[mod_add(w, ~u32(a[5]), 2**32 - 5), mod_mul(w, w, 2**32), u32(first_primes[9]()[8])]": lambda a: [
        (word(a[:4]) + 2**32 - 1 - a[5]) % (2**32 - 5),
        word(a[:4]) ** 2 % 2**32,
        23,
    ],
    "[mod_mul(u130(join_le(a)) << 2, u130(join_be(a)), 2**130 - 5) >> 2]": lambda a: [
        4 * word(a) * word(a, "big") % (2**130 - 5) >> 2
    ],
    "[gf_pow(a[0], 5, 0x11B), gf_pow(a[0], 0, 0x11B)]": lambda a: [reduce(times, [a[0]] * 5), 1],
    "[gf_inverse(a[0], AES_MODULUS)]": lambda a: [inverse(a[0])],
    "gf_matrix_mul(chunks[2](a[0..6]), a[6..8], 0x11B)": lambda a: [
        times(a[i], a[6]) ^ times(a[i + 1], a[7]) for i in (0, 2, 4)
    ],
    "split_be[4](w) ++ split_le[4](w)": lambda a: nibbles(a[3::-1]) + nibbles(a[3::-1])[::-1],
    "bytes_le(w) ++ bytes_be(w)": lambda a: a[:4] + a[3::-1],
    "[join_le(a), join_be(a)]": lambda a: [word(a), word(a, "big")],
    "regroup_le[64](a) ++ regroup_be[64](a)": lambda a: [
        word(h, o) for o in ("little", "big") for h in (a[:8], a[8:])
    ],
    "regroup_be[4](a[0..2]) ++ regroup_le[4](a[0..1])": lambda a: [*nibbles(a[:2]), a[0] % 16, a[0] // 16],
    "[swap_bytes(w), mul_high(w, w)]": lambda a: [word(a[:4], "big"), word(a[:4]) ** 2 >> 32],
    "[mul_wide(u64(w) << 32, u64(w))]": lambda a: [word(a[:4]) ** 2 << 32],
    "AES_SBOX[a] ++ AES_INV_SBOX[a]": lambda a: sub(a) + unsub(a),
    "aes_sub_bytes(a) ++ aes_inv_sub_bytes(a)": lambda a: sub(a) + unsub(a),
    "aes_shift_rows(a) ++ aes_inv_shift_rows(a)": lambda a: shift(a) + shift(a, 13),
    "aes_mix_columns(a) ++ aes_inv_mix_columns(a)": lambda a: mix(a) + unmix(a),
    "aes_circulant([2, 1, 1, 3], a)": lambda a: mix(a, (2, 1, 1, 3)),
    "aes_round(a, a)": lambda a: keyed(mix(shift(sub(a))), a),
    "aes_last_round(a, a)": lambda a: keyed(shift(sub(a)), a),
    "aes_inv_round(a, a)": lambda a: keyed(unmix(shift(unsub(a), 13)), a),
    "aes_inv_last_round(a, a)": lambda a: keyed(shift(unsub(a), 13), a),
}
ROOTS = [(0, 2), (1, 5), (7, 1), (24, 2), (25, 2), (10**60 - 1, 3), (10**60, 3)]


@pytest.mark.parametrize("expression", CASES)
def test_function(expression):
    inputs = [bytes(16), b"\xff" * 16, *(random.Random(seed).randbytes(16) for seed in range(4))]
    count = len(CASES[expression](inputs[0]))
    program = loader.load_text(f"""block cipher Library
        keys 8
        fn f(a: u8[16]) -> u128[{count}] {{ let w = join_le(a[0..4]); return u128({expression}) }}
        state is_folded: bool
        schedule(key: u8) {{ is_folded = key == 1 }}
        encrypt(block: u128be[{count}]) -> u128be[{count}] {{
            return if is_folded {{ f(hex"{inputs[-1].hex()}") }} else {{ f(bytes_be(block[0])) }}
        }}""")
    for key, data in [*((b"\0", data) for data in inputs), (b"\1", inputs[-1])]:
        output = Interpreter(program).encrypt(key, data.ljust(16 * count, b"\0"))
        assert output == b"".join(int(n).to_bytes(16, "big") for n in CASES[expression](data))


@pytest.mark.parametrize(("n", "k"), ROOTS)
def test_root(n, k):
    top = f"const R = root({n}, {k})"
    assert run(f"x[0..2] = u8([R**{k} <= {n}, (R + 1)**{k} > {n}])", top)[:2] == [1, 1]


def test_no_function_is_left_out():
    assert library_names() - set(re.findall(r"\w+", " ".join(CASES))) == {"root"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("chunks[3](x)", "not a whole number of chunks"),
        ("split_le[3](x[0])", "not a whole number of pieces"),
        ("regroup_le[12](x)", "do not divide"),
        ("gather_bits(x[0], [0, 1])", "numbered from 1"),
        ("scatter_bits(x[0], 1..=8)", "numbered from 0"),
        ("gf_mul(x[0], x[1], 0x1B)", "degree"),
        ("gf_pow(x[0], -1, 0x11B)", "exponent"),
        ("bitslice(u2([0, 1, 2, 3]), x)", "one entry for each"),
        ("join_le(u512(x))", "1 to 1024 bits"),
        ("root(-1, 2)", "from 0"),
    ],
)
def test_misuse_is_reported_at_the_call(call, cause):
    found = only_error(block_spec(f"let _ = {call}"))
    assert (found.place.text, cause in found.cause) == (call, True)
