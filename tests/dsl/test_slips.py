"""Slips that would compile to another cipher than was meant, and their legal neighbours."""

import numpy
import pytest

from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import load_text

from .harness import block_spec, errors, only_error, run, with_fix

A = "var a = join_le(x)\n"
REPEATS = "const T: u4[16] = [if i == 5 { 9 } else { i } for i in 0..16]"
WRAPPER = "\nfn f(v: u8, p: int[8]) -> u8 { return scatter_bits(v, p) }"
MOVES = "const P = [0, 1, 2, 3, 4, 5, 6, 6]"


@pytest.mark.parametrize(
    ("body", "top", "marked", "said"),
    [
        (A + "a = u32(u64(a) % (2^32))", "", "2^32", "`2**32`"),
        (A + "a %= 2 ^ 31", "", "2 ^ 31", "`2**31`"),
        (A + "a += 10^9", "", "10^9", "`10**9`"),
        (A + "a += 3^7", "", "3^7", "`3**7`"),
        (A + "a = a ^ 2^31", "", "2^31", "`(2**31)`"),
        (A + "a += u32(2)^31", "", "u32(2)^31", "`u32(2**31)`"),
        (A + "for i in 0..4 { a += 2^i }", "", "2^i", "`2**i`"),
        (A + "a += 2 ^ (n - 1)", "param n = 9", "2 ^ (n - 1)", "`2**(n - 1)`"),
        (A + "a += N^2", "const N = 9", "N^2", "`N**2`"),
        ("", "const M = (2^16) + 1", "2^16", "`2**16`"),
        (A + "a = a << 32", "", "a << 32", "`u64(a) << 32`"),
        (A + "a = u32(x[0] << 8)", "", "x[0] << 8", "`u32(x[0]) << 8`"),
        (A + "a = a >> S", "const S = 40", "a >> S", "less than 32"),
        ("x >>= 8", "", "x >>= 8", "less than 8"),
        (A + "a = u32(0x9E3779B97)", "", "0x9E3779B97", "`0xe3779b97`"),
        ("x[0..2] = u8([1, 300])", "", "300", "`44`"),
        ("", "const T = u4([[1, 2], [3, 16]])", "16", "does not fit in u4"),
        ("x[0] = u8(-300)", "", "-300", "does not fit"),
        (A + "x[0] = u8(bit(a, 40))", "", "40", "0 to 31"),
        ("", REPEATS + "\nconst I = invert(T)", "T", "9 (0x9) at both 5 and 9, and no 5"),
        ("x[0] = scatter_bits(x[0], P)", MOVES, "P", "no 7"),
        (
            "x[0] = f(x[0], P)",
            MOVES + WRAPPER,
            "p",
            "no 7",
        ),
        ("for i in 0..2 { x[0] = scatter_bits(x[0], [0..8, P][i]) }", MOVES, "[0..8, P][i]", "no 7"),
        ("", REPEATS + "\nfn f(t: u4[16]) -> u4[16] { return invert(t) }\nconst I = f(T)", "t", "repeats"),
        (A + "for i in 0..4 { let a = a + 1 }\nx = bytes_le(a)", "", "a", "leave out `let`"),
        (A + "for i in 0..4 { var a = a; a += 1 }\nx = bytes_le(a)", "", "a", "leave out `var`"),
        (A + "if a > 3 { let a = u32(3) }\nx = bytes_le(a)", "", "a", "leave out `let`"),
        ("for i in 0..4 { section r { let x = x ^ K } }", "", "x", "never read"),
        ("let y = x\nfor i in 0..4 { let y = y ^ K }\nx = y", "", "y", "`var y = y`"),
        ("for i in rounds..=1 { x += 1 }", "param rounds = 9", "rounds..=1", "`reverse(1..=rounds)`"),
        ("for i in rounds - 1..1 { x += i }", "param rounds = 9", "rounds - 1..1", "counts upwards"),
        ("let n = rounds\nfor i in n..=0 { x += 1 }", "param rounds = 9", "n..=0", "counts upwards"),
        ("for i in 1..=rounds step -1 { x += 1 }", "param rounds = 9", "1..=rounds step -1", "downwards"),
    ],
)
def test_a_slip_is_an_error_with_its_mend(body, top, marked, said):
    found = only_error(block_spec(body, top))
    assert found.place.text == marked
    assert said in f"{found.cause}; {found.fix}"


def test_a_let_that_hides_state():
    text = block_spec("x ^= L", "state L: u8[4]", "let L = key")
    assert "the state of that name" in only_error(text).cause


def test_both_mends_of_a_power_compile():
    text = block_spec("x[0] = 2^5")
    assert [load_text(with_fix(text, choice=n)).signature.name for n in (0, 1)] == ["Toy", "Toy"]
    assert (run("x[0] = 2**5")[0], run("x[0] = 0x2 ^ 5")[0]) == (32, 7)


@pytest.mark.parametrize(
    ("body", "top", "first"),
    [
        ("for i in 0..40 { x[0] = u8(7 * i) }", "", 17),
        ("x[0] = u8(-1)", "", 255),
        ("x[0] = u8(PHI)", "const PHI = 0x9E3779B9", 0xB9),
        ("x[0] = u(w)(0x9E3779B9)", "param w = 8", 0xB9),
        ("for i in rounds..8 { x += 1 }", "param rounds = 23", 1),
        ("x[0] = 99 ^ 27", "", 120),
        ("x[0] = 2 ^ 4 ^ 8", "", 14),
        ("x[0] = 2 ^ 0x20", "", 34),
        ("x[0] = 2^x[0]", "", 3),
        ("for i in 0..1 { x[0] = x[2 ^ i] + x[i^1] + x[i^2] }", "", 8),
        ("x[0] = (x[0] << r) | (x[0] >> (8 - r))", "param r = 0", 1),
        ("x[0] = f(x[0])", "fn f[W](v: u(W)) -> u(W) { return v ^ (v >> 8) }", 1),
        ("x[0] = u8(W(x[0]) >> 8)", "param w = 8\ntype W = u(w)", 0),
        ("for i in 0..=8 { x[0] ^= u8(bit(x[1], i)) }", "", 0),
        ("for i in 0..2 { let x = x + 1; y = x[0] }\nx[0] = y", "", 2),
        ("for i in 0..2 { let y, z = split_le[4](x[3]); x[0] = u8(z) }\nx[1] = y", "", 15),
        ("let t = x[0]\nx[0] += t\nfor i in 0..2 { let t = x[1] }", "", 2),
        ("x[0] = 9", "fn unused(v: u8) -> u8 { return v << 8 }", 9),
        ("x[0] = u8(invert(u2(K))[0])", "", 3),
        ("x[0] = u8(is_permutation(u2(x))) + u8(is_permutation([1, 0]))", "", 1),
    ],
)
def test_what_may_be_meant_stays_legal(body, top, first):
    assert run("var y: u8\n" + body, top)[0] == first


def test_a_range_that_some_setting_runs_is_no_count_down():
    text = block_spec("for i in n..=1 { x += 1 }", "param n = 1")
    assert load_text(text, {"n": 5}).params == {"n": 5}
    assert errors(text.replace("n = 1", "n = 9"), {"n": 5})
    padded = block_spec("for i in key_bits / 32..=1 { x += 1 }").replace("keys 32", "keys 32, 128")
    padded = padded.replace("key: u8[4]", "key: u8[key_bits / 8]").replace("K = key", "K = key[0..4]")
    assert load_text(padded, {"key_bits": 128}).signature.key_bits == (128,)


def test_state_is_counted_in_whole_bytes_an_element():
    assert load_text(block_spec(top="state Z: u32[1000000]")).signature.name == "Toy"
    bools = "\n".join(f"state Z{n}: bool[1048576]" for n in range(4))
    assert "4,194,308 bytes" in only_error(block_spec(top=bools)).cause


def test_a_define_is_any_whole_number():
    text = block_spec(top="param n = 1")
    for value in (numpy.int64(4), numpy.uint8(4), numpy.array(4)):
        assert [(n, type(n)) for n in load_text(text, {"n": value}).params.values()] == [(4, int)]
    for value in (4.5, None, numpy.array([4, 4])):
        with pytest.raises(InputError, match="no whole number"):
            load_text(text, {"n": value})
