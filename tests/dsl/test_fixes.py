"""The code that a fix offers compiles, and computes what was meant."""

import random

import pytest

from roundsmith.dsl.diagnostics import SpecError
from roundsmith.dsl.loader import load_text

from .harness import BLOCK, block_spec, encrypted, only_error, with_fix

TABLES = "const Q: u32[512] = [3*i for i in 0..512]\nconst S: u8[16] = [255 - i for i in 0..16]"
A, B, C, D = BLOCK


def spec(code, top=""):
    """`code` leaves its result in `y`. The bytes of the block are `a` to `d`, and `w` is all four."""
    body = f"let a, b, c, d = x\nlet w = join_le(x)\nvar y: u32\n{code}\nx = bytes_le(y)"
    return block_spec(body, f"{TABLES}\n{top}")


def result(text):
    return int.from_bytes(bytes(encrypted(text)), "little")


W = int.from_bytes(BLOCK, "little")

# Each case is some code, what its fix offers first, and `y` after that fix.
WIDTHS = [
    ("y = Q[256 + d]", "u32(d)", 3 * (256 + D)),
    ("y = Q[d + 256]", "u32(d)", 3 * (256 + D)),
    ("y = (d + d) * 300", "(u32(d) + u32(d))", 2 * D * 300),
    ("y = (d << 8) & 0xff00", "(u32(d) << 8)", D << 8),
    ("y = u32((w * 2**32) >> 40)", "u64(w)", W >> 8),
    ("y = 256 << c", "u32(256)", 256 << C),
    ("y = max(d, 256)", "u32(d)", 256),
    ("y = u32((d + d) % 256)", "u8(d + d)", 2 * D % 256),
    ("y = w & ~0xff", "u32(~0xff)", W & ~0xFF),
    ("y = -1", "u32(-1)", 2**32 - 1),
    ("y ^= S[w & 15] << 8", "u32(S[w & 15]) << 8", 254 << 8),
    ("y = d << 4", "u32(d) << 4", D << 4),
    ("y = d + d + 1", "u32(d) + u32(d) + 1", 2 * D + 1),
    ("y = w + d * d", "u32(d) * u32(d)", W + D * D),
    ("y = d * d + w", "u32(d) * u32(d)", W + D * D),
    ("y = (d + d) >> a", "(u32(d) + u32(d)) >> a", D),
    ("y = (d << 8) | (a ^ b)", "(u32(d) << 8) | u32(a ^ b)", D << 8 | 3),
    ("y = (d <<< 4) << 8", "u32(d <<< 4) << 8", 0xAF00),
    ("y = (d + d) <<< 1", "u32((d + d) <<< 1)", 0xE9),
    ("y = ~(d << 8)", "~(u32(d) << 8)", 2**32 - 1 - (D << 8)),
    ("y = 1 << (d & 31)", "u32(1) << (d & 31)", 1 << 26),
    ("y = u8(3) << 8", "u32(u8(3)) << 8", 3 << 8),
    ("for i in 0..4 { y |= x[i] << (8*i) }", "u32(x[i]) << (8*i)", W),
    ("y = if a == 1 { d << 8 } else { b }", "if a == 1 { u32(d) << 8 } else { u32(b) }", D << 8),
    ("y = if a == 1 { d } else { w }", "u32(d)", D),
    ("let v: u32[4] = x << 8; y = v[3]", "u32(x) << 8", D << 8),
    ("let v: u32[2] = [a, d << 8]; y = v[1]", "[u32(a), u32(d) << 8]", D << 8),
    ("let v: u32[4] = [e << 8 for e in x]; y = v[3]", "[u32(e) << 8 for e in x]", D << 8),
    ("y = (d << 8) |  # high\n    a", "(u32(d) << 8) | u32(a)", D << 8 | A),
    ("let e = d + d; y = e", "u32(e)", 2 * D % 256),
    ("x[3] ^= w; y = u32(x[3])", "u8(w)", D ^ A),
    ("x[3] %= w; y = u32(x[3])", "x[3] = u8(u32(x[3]) % (w))", D),
    ("y = Q[d + d]", "u32(d) + u32(d)", 6 * D),
    ("y = Q[a - b]", "u8(a - b)", 3 * 255),
    ("y = u32(S[d + d])", "(d + d) & 0xf", 255 - 2 * D % 16),
]
POWERS = [
    ("y = 2^32 - 1", "2**32", 2**32 - 1),
    ("y = 1 + 2 ^ len(x)", "2**len(x)", 17),
    ("y = w % 10^3", "10**3", W % 1000),
]


@pytest.mark.parametrize(("code", "offered", "meant"), [*WIDTHS, *POWERS])
def test_first_offer(code, offered, meant):
    assert f"write `{offered}`" in only_error(spec(code)).fix
    assert result(with_fix(spec(code))) == meant


@pytest.mark.parametrize(
    ("code", "old", "choice", "meant"),
    [
        ("y = d + d", None, 1, 2 * D % 256),
        ("y = Q[d + d]", None, 1, 3 * (2 * D % 256)),
        ("let e = d << 8; y = e", "d << 8", 0, D << 8),
        ("let e = d << 8; y = e + 1", "d << 8", 0, (D << 8) + 1),
        ("for i in 0..3 { y += i * 2**31 }", "i * 2**31", 0, 2**31),
        ("y = w * 3 + 5 ^ w", "w * 3 + 5 ^ w", 0, (W * 3 + 5) % 2**32 ^ W),
        ("y = w ^ w * 3 + 5", "w ^ w * 3 + 5", 1, (W * 3 + 5) % 2**32 ^ W),
        ("y = w & 2**16 - 1", "w & 2**16 - 1", 1, W & 0xFFFF),
    ],
)
def test_other_offer(code, old, choice, meant):
    assert result(with_fix(spec(code), old, choice)) == meant


@pytest.mark.parametrize(
    "code",
    [
        "x[0] = 256",
        "x[0] += 256",
        "x = [-1, 300, 0, 0]",
        "let e = 256; x[0] = a + e",
        "x[0] = Q[511]",
        "x[0] ^= Q[511]",
        "if a > -1 { }",
        "x[0] = a + 2**200",
        "y = d << 8",
    ],
)
def test_no_offer_drops_a_constant_or_every_bit(code):
    fix = only_error(spec(code)).fix
    assert "`u8(" not in fix and "u32(d << 8)" not in fix


def test_widening_gives_the_arithmetic_of_integers():
    rng = random.Random(1)

    def expression(depth):
        if depth == 0:
            return rng.choice("abcd")
        op = rng.choice(["+", "-", "*", "^", "|", "&", "<<"])
        right = rng.choice([3, 8, 12]) if op == "<<" else expression(rng.randrange(depth))
        return f"({expression(depth - 1)} {op} {right})"

    for _ in range(40):
        code = expression(3)
        meant = eval(code, dict(zip("abcd", BLOCK, strict=True))) % 2**32
        assert result(with_fix(spec(f"y = {code}"))) == meant, code


def test_a_shift_by_the_width_is_still_zero():
    assert result(spec("y = u32(d << 8)")) == 0


def test_a_long_table_is_not_quoted_whole():
    with pytest.raises(SpecError) as caught:
        load_text(spec("", "const T: u32[500] = [\n" + "u8(1),  # one\n" * 500 + "]"))
    assert len(str(caught.value)) < 400
