"""The code that a fix offers compiles, and computes what was meant."""

import random
import re

import pytest

from roundsmith.dsl.diagnostics import SpecError
from roundsmith.dsl.loader import load_text

from .harness import BLOCK, KEY, block_spec, encrypted, errors, only_error, with_fix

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
    ("y = Q[(a << 8) | b]", "((u32(a) << 8) | u32(b)) & 0x1ff", 3 * 258),
    ("y = Q[((a & 1) << 8) | b]", "(u32(a & 1) << 8) | u32(b)", 3 * 258),
    ("y = Q[a - b]", "u8(a - b)", 3 * 255),
    ("y = u32(S[d + d])", "(d + d) & 0xf", 255 - 2 * D % 16),
]
POWERS = [
    ("y = 2^32 - 1", "2**32", 2**32 - 1),
    ("y = 1 + 2 ^ len(x)", "2**len(x)", 17),
    ("y = w % 10^3", "10**3", W % 1000),
]
K = "var k = u80(w) << 48; "
FIELDS = [
    (K + "y = u32(k[76..80])", "u4(k >> 76)", W >> 28),
    (K + "y = u32(k[76..=79])", "u4(k >> 76)", W >> 28),
    (K + "y = u32(k[79..76])", "u4(k >> 76)", W >> 28),
    (K + "y = u32(k[79:76])", "u4(k >> 76)", W >> 28),
    ("y = u32(w[0..10])", "u10(w)", W % 1024),
    ("y = u32(d[5])", "u1(d >> 5)", 1),
    ("y = u32(x[3][a + 1])", "u1(x[3] >> (a + 1))", 0),
    ("y = u32((w + 1)[0..8])", "u8(w + 1)", 2),
    ("for i in 0..8 { y += u32(w[4*i..4*(i + 1)]) }", "u4(w >> (4*i))", 31),
    ("for i in 1..4 { y += u32(d[0..i]) }", "u(i)(d)", 4),
    ("y = w; y[28..32] = 5", "y = (y & ~(u32(0xf) << 28)) | (u32(5) << 28)", W % 2**28 | 5 << 28),
    ("y = w; y[0] = 0", "y = (y & ~u32(0x1)) | u32(0)", W - 1),
    ("y[3] = a == 1", "y = (y & ~(u32(0x1) << 3)) | (u32(u1(a == 1)) << 3)", 8),
    ("y[4..8] = d", "y = (y & ~(u32(0xf) << 4)) | (u32(u4(d)) << 4)", 0xA0),
    ("y[4..20] = d << 8", "y = (y & ~(u32(0xffff) << 4)) | (u32(u16(d) << 8) << 4)", D << 12),
    ("y = w; y[24..28] += 7", "y = (y & ~(u32(0xf) << 24)) | (u32(u4(y >> 24) + 7) << 24)", W - (9 << 24)),
    ("y = w; y[0..4] <<<= 3", "y = (y & ~u32(0xf)) | u32(u4(y) <<< 3)", W + 7),
    (
        "for i in 0..20 { y[1..3] ^= i + 1 }",
        "y = (y & ~(u32(0x3) << 1)) | (u32(u2(y >> 1) ^ u2(i + 1)) << 1)",
        0,
    ),
    (
        "for i in 2..3 { y[1..=i] = d }",
        "y = (y & ~(u32(~u(i - 1 + 1)(0)) << 1)) | (u32(u(i - 1 + 1)(d)) << 1)",
        4,
    ),
]
HABITS = [
    ("y = rotl(w, 8)", "w <<< 8", 0x030201FA),
    ("y = rotate_left(w, 8)", "w <<< 8", 0x030201FA),
    ("y = rotate_right(w, 8)", "w >>> 8", 0x01FA0302),
    ("y = w.rotate_left(8)", "w <<< 8", 0x030201FA),
    ("y = ROR(w + 1, 4 + 4) ^ 1", "((w + 1) >>> (4 + 4))", 0x02FA0303),
    ("y = _rotl32(d, 8)", "u32(d) <<< 8", D << 8),
    ("y = u32(rol(x, 1)[3])", "(x <<< 1)", 0xF5),
    ("y = 3 * pow(2, 4)", "(2**4)", 48),
    ("for (int i = 0; i < 4; i++) { y = 10*y + i + 1 }", "for i in 0..4", 1234),
    ("for(i=1;i<=len(x);++i){ y = 10*y + i }", "for i in 1..=len(x)", 1234),
    ("for (int i = 1; i < 6; i += 2) { y = 10*y + i }", "for i in 1..6 step 2", 135),
    ("for (int i = 4 - 1; i >= 0; i--) { y = 10*y + i }", "for i in reverse(0..=4 - 1)", 3210),
    ("for (unsigned int i = 3; i > 0; i--) { y = 10*y + i }", "for i in 3..0 step -1", 321),
    ("for i in range(4) { y = 10*y + i + 1 }", "0..4", 1234),
    ("for i in range(3, -1, -1) { y = 10*y + i }", "3..-1 step -1", 3210),
    ("for i in reversed(0..4) { y = 10*y + i }", "reverse", 3210),
    ("for i in 3..0 { y = 10*y + i }", "reverse(0..=3)", 3210),
    ("for i in 4 - 1..=0 { y = 10*y + i }", "reverse(0..=4 - 1)", 3210),
    ("for i in 4..0 step 2 { y = 10*y + i }", "4..=0 step -2", 420),
    ("let n = 4; for i in n-1..=0 { y = 10*y + i }", "reverse(0..=n-1)", 3210),
    ("section s { let n = 4 }; for i in n..1 { y = 10*y + i }", "reverse(1..=n)", 4321),
    ("for i in len(x) - 1..=0 { y = 10*y + i }", "reverse(0..=len(x) - 1)", 3210),
    ("for i in len(K) - 1..=0 { y = 10*y + i }", "reverse(0..=len(K) - 1)", 3210),
    ("for i in reverse(len(S)/4..=1) { y = 10*y + i }", "1..=len(S)/4", 4321),
    ("for i in 0..4 step -1 { y = 10*y + i }", "reverse(0..4)", 3210),
    ("y = u32(join_le(x == 2))", "u1(x == 2)", 2),
    ("y = join_le(x[3..0])", "reverse(0..=3)", 0x010203FA),
    ("t = w; y = t + t", "let t", 2 * W % 2**32),
    ("t = w; t += 1; y = t", "var t", W + 1),
    ("t = x; t[0] = 0; y = join_le(t)", "var t", W - 1),
    ("s, t = w, w; y = s - t", "let s", 0),
    ("for i in 0..2 { t = y + 1; y = t + t }", "let t", 6),
    ("if a == 1 { section s { t = w }; y = t }", "let t", W),
    ("let mut z = w; z += 1; y = z", "var", W + 1),
    ("y = d as u32", "u32(d)", D),
    ("y = w - x[len(x) - 1] as u32", "u32(x[len(x) - 1])", W - D),
    ("y = (d + d) as u32", "u32(d + d)", 2 * D % 256),
    ("y = ~d as u32", "u32(~d)", 5),
    ("y = -d as u32", "u32(-d)", 6),
    ("y = 2 * -d as u32", "u32(-d)", 12),
    ("y = w -d as u32", "u32(d)", W - D),
    ("for (i in 0..4) { y += i }", "for i in 0..4", 6),
    ("y = Q[d as usize]", "u32(d)", 3 * D),
    ("y = (uint32_t)x[3] << 8", "u32(x[3])", D << 8),
    ("let z: uint32_t = w; y = z", "u32", W),
    ("y = u32(join_le(x[0:2]))", "x[0..2]", 0x0201),
    ("y = u32(join_le(x[:len(x) - 2]))", "x[0..len(x) - 2]", 0x0201),
    ("y = u32(join_le(x[-2:]))", "x[len(x) - 2..len(x)]", 0xFA03),
    ("y = u32(join_le(x[1::2]))", "x[1..len(x) step 2]", 0xFA02),
    ("y = join_be(x[::-1])", "reverse(x)", W),
    ("let t: u8[4] = {1, 2, 3, 250}; y = join_le(t)", "[1, 2, 3, 250]", W),
    ("let t = {{1, 2},  # first\n {3, 4}\n}\ny = t[1][0]", "[[1, 2], [3, 4] ]", 3),
    ("y++\ny += 1", "y += 1", 2),
    ("if a == 1 { y-- }", "y -= 1", 2**32 - 1),
    ("if a == 0 { y = 1 } elif a == 1 { y = 2 }", "else if", 2),
]
JOINS = [
    ("y = d || c || b || a", "join_be([d, c, b, a])", W),
    ("y = x[3] \u2016 (b + 1) \u2016 max(a, b) \u2016 a  # all", "join_be([x[3], (b + 1), max(a, b), a])", W),
    ("y = d || c\n  || b || a", "join_be([d, c, b, a])", W),
    ("y = w ^ u32(b || a)", "join_be([b, a])", W & ~0xFFFF),
    ("y = d ++ c ++ b ++ a", "join_be([d, c, b, a])", W),
    ("y = d ++ u16(w >> 8) ++ a", "(u32(d) << 24) | (u32(u16(w >> 8)) << 8) | u32(a)", W),
    ("x = (d, c, b, max(a, 0)); y = join_be(x)", "[d, c, b, max(a, 0)]", W),
    ("y = (d, c, b, a)", "join_be([d, c, b, a])", W),
]
# Each case is a declaration, what its fix offers, and code that then gives 7.
DECLARATIONS = [
    ("#define N 7u // words", "const N = 7", "y = N"),
    ("fn L'(x: u32) -> u32 { return x + 1 }", "L_prime", "y = L_prime(6)"),
    ("const k\u2032\u2032 = 7", "k_prime_prime", "y = k_prime_prime"),
    ("fn f(a: u32) -> u32 { a + 1 }", "return a + 1", "y = f(6)"),
    ("fn f(a: u32) -> u32 {\n let b = a; (b + 1) ^ 0;\n}", "return (b + 1) ^ 0", "y = f(6)"),
    ("fn f(a: u32) -> u32[2] {\n [a; 2]\n}", "return [a; 2]", "y = f(7)[1]"),
    ("fn f(a: u32[1]) -> u32[2] { a++a }", "return a++a", "y = f([7])[1]"),
    ("fn f(a: u32) -> u32 { a }", "return a", "y = f(7)"),
    ("fn f(a: u8) -> u32 { u32(a) }", "return u32(a)", "y = f(7)"),
    ("fn f(a: u32) -> u32 { if a == 0 { return 1 } else { a + 1 } }", "return a + 1", "y = f(6)"),
    ("fn f(a: u32) -> u32 { if a == 0 { return 1 } else { a } }", "return a", "y = f(7)"),
    ("fn F(a, b: u32) -> u32 { return a + b }", "(a: u32, b: u32)", "y = F(3, 4)"),
    (
        "fn F[N](n: int, a, b: u32[N]) -> u32 { return b[n] }",
        "(n: int, a: u32[N], b: u32[N])",
        "y = F(0, [w], [7])",
    ),
    ("fn F(a, b) -> u32 { return a + b }", "(a: u32, b: u32)", "y = F(3, 4)"),
    ("fn F(uint32_t a, const u32 b[1]) -> u32 { return a + b[0] }", "(a: u32, b: u32[1])", "y = F(3, [4])"),
    ("fn f(a: u32) -> u32[2] { return a, a + 1 }", "[a, a + 1]", "y = f(6)[1]"),
    ("fn f(a: u32) -> u32[2] { return (a), (a + 1) }", "[(a), (a + 1)]", "y = f(6)[1]"),
    ("fn f(a: u32) -> u32[2] { return (a,\n 7) }", "[a, 7]", "y = f(6)[1]"),
    ("fn f(a: u32[2]) -> u32[4] { return a, a + 1 }", "a ++ (a + 1)", "y = f([6, 0])[2]"),
    ("fn f(a: u32) -> (u32, u32) { return [a, a + 1] }", "(a, a + 1)", "let p, q = f(6); y = q"),
    ("const S-box = 7", "S_box", "y = S_box"),
    ("state L, round-key-2: u32", "round_key_2", "y = round_key_2 + 7"),
    ("fn F-1(a: u32) -> u32 { return a }", "F_1", "y = F_1(7)"),
    ("fn f(a: u32, not-used: u32) -> u32 { return a }", "not_used", "y = f(7, 0)"),
    ("const M = 2\nconst T = 2*M", "reverse(0..=T-1)", "y = 1; for i in T-1..=0 { y += i }"),
    ("const T = 4", "reverse(0..=T-1)", "y = 1 + sum([u32(i) for i in T-1..=0])"),
    (
        'import "rc6" as m',
        "reverse(0..=int(m.P) % 4 + 1)",
        "y = 4; for i in int(m.P) % 4 + 1..=0 { y += u32(i < 3) }",
    ),
    ("param R = 4", "reverse(0..=R - 1)", "y = 3; for i in R - 1..=0 { y += 1 }"),
    ('const H = hex"0x07, 0x08"', 'hex"0708"', "y = u32(H[0])"),
]


@pytest.mark.parametrize(("code", "offered", "meant"), [*WIDTHS, *POWERS, *FIELDS, *HABITS, *JOINS])
def test_first_offer(code, offered, meant):
    assert f"write `{offered}`" in only_error(spec(code)).fix
    assert result(with_fix(spec(code))) == meant


@pytest.mark.parametrize(("top", "offered", "code"), DECLARATIONS)
def test_declaration(top, offered, code):
    assert f"write `{offered}`" in only_error(spec(code, top)).fix
    assert result(with_fix(spec(code, top))) == 7


@pytest.mark.parametrize("key", ['"0x0a141e28"', '"0x0a, 0x14, 0x1e, 0x28"', "0x0a141e28"])
def test_hex_with_a_prefix(key):
    text = block_spec(top=f'vector {{ key = {key}; plaintext = "00000000"; ciphertext = "00000000" }}')
    assert re.search("drop (the|each) `0x`", only_error(text).fix)
    assert load_text(with_fix(text)).vectors[0].key == KEY


@pytest.mark.parametrize("code", ["if a == 1 { t = w } else { t = 0 }; y = t", "t, y = w, 0; y = t"])
def test_a_variable_that_cannot_be_declared_in_place(code):
    assert only_error(spec(code)).fix == "declare it at the top of the function: write `var t: u32`"
    assert result(spec(f"var t: u32\n{code}")) == W


@pytest.mark.parametrize(
    ("top", "code"),
    [
        ("param r = 3", "for i in r..1 { y = 1 }"),
        ("param r = 3\nconst T = r + 1", "let n = T; for i in n..0 { y = 1 }"),
        ("param r = 3\nfn f() -> int { return r }", "for i in f()..1 { y = 1 }"),
        ("param r = 3\nstate R: u8[r]", "for i in len(R)..1 { y = 1 }"),
        ("param r = 3", "var z = [a; r]; for i in len(z)..0 { y = 1 }"),
        ("param r = 3", "var n = 0; if r > 1 { n = 3 }; for i in n..0 { y = 1 }"),
        ("const T = 3", "for T in 0..4 { let z: u(T + 1) = 0; for i in T..0 { y = 1 } }"),
        ("const T = 0", "if T > 0 { for i in 1..T { y = 1 } }"),
        ("", "for i in key_bits..1 { y = 1 }"),
        ("fn f(v: u32, n: int) -> u32 { for i in n..0 { return v }; return 0 }", "y = f(w, 3)"),
        ("fn f[N](v: u8[N]) -> u32 { for i in len(v)..0 { return 1 }; return 0 }", "y = f(x)"),
        ("param r = 0", "for i in 1..r { y = 1 }"),
        ("", "for i in 0..4 { for j in i + 4..2 { y = 1 } }"),
        ("", "for i in 2..2 { y = 1 }; for i in 1..=0 { y = 1 }"),
        ("fn rotl(x: u32, n: int) -> u32 { return 0 }", "y = rotl(w, 3)"),
        ("fn range(n: int) -> int[1] { return [0] }", "for i in range(4) { y = i }"),
        ("", "let mut, elif = 0, 0; y = mut + elif"),
    ],
)
def test_what_only_looks_like_a_habit(top, code):
    assert result(spec(code, top)) == 0


@pytest.mark.parametrize(
    ("code", "old", "choice", "meant"),
    [
        ("for i in 3..0 { y = 10*y + i }", None, 1, 321),
        ("y = join_le(x[0..2] || x[2..4])", None, 1, W),
        ("y = u32((a == 0) || (b == 2))", None, 2, 1),
        ("y = join_le(a ++ b ++ c ++ d)", None, 1, W),
        ("y = (a, b, c, d)", None, 1, W),
        ("for i in len(x)..0 { y = 10*y + i }", None, 2, 3210),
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


@pytest.mark.parametrize("code", ["x = 'ab cd'", "x = hex'ab'"])
def test_a_single_quote_is_not_always_a_prime(code):
    assert ["double quote" in found.fix for found in errors(spec(code))] == [True, True]


def test_a_shift_by_the_width_is_still_zero():
    assert result(spec("for i in 8..9 { y = u32(d << i) }")) == 0


def test_a_long_table_is_not_quoted_whole():
    with pytest.raises(SpecError) as caught:
        load_text(spec("", "const T: u32[500] = [\n" + "u8(1),  # one\n" * 500 + "]"))
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("code", ["if a == 0 || b == 2 { }", "y = a ^ b || c", "y = a || b\n ^ c"])
def test_no_chain_is_offered_for_a_part_of_an_operand(code):
    found = only_error(spec(code))
    assert found.place.text == "||" and "`a or b`" in found.fix


def test_a_tuple_that_is_not_spelled_out():
    top = "fn f(a: u8) -> (u8, u8) { return a, a + 1 }"
    fix = only_error(spec("let p: u8[2] = f(a)", top)).fix
    unpack, array = re.findall("`(.*?)`", fix)
    assert result(spec(f"{unpack}; let p: u8[2] = {array}; y = u32(join_le(p))", top)) == 0x0201


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("Toy-80", "Toy80"),
        ("Toy 48/96  # small", "Toy48_96"),
        ("Toy-128a", "Toy128a"),
        ("Toy v1.1", "Toyv1_1"),
        ('"Toy"', "Toy"),
        ("3-Toy", "Cipher3Toy"),
    ],
)
def test_a_name_as_in_a_title(title, name):
    text = "# A long comment.\n" * 30 + block_spec().replace("Toy", title)
    assert only_error(text).fix == f"write `{name}`"
    assert load_text(with_fix(text)).signature.name == name


def test_a_line_end_is_offered_only_where_it_would_count():
    assert only_error(block_spec(top="padding md64-be")).fix.startswith("remove `-`")
    assert "end of the line" in only_error(block_spec().replace("Toy\n", "Toy ")).fix


NIBBLES = [0xC, 5, 6, 0xB, 9, 0, 0xA, 0xD, 3, 0xE, 0xF, 8, 4, 7, 1, 2]


@pytest.mark.parametrize(
    ("kind", "code", "old"),
    [
        ("", "y = join_le(T[split_le[4](w)])", None),
        ("", "y = join_le(invert(invert(T))[split_le[4](w)])", None),
        ("", "y = join_be([T[n] for n in split_be[4](w)])", None),
        ("", "y = join_le[8](T[split_le[4](w)])", None),
        (": u8[16]", "y = join_le(T[split_le[4](w)])", None),
        (": u8[16]", "y = y ^ join_le(T[split_le[4](w)])", None),
        (": u8[16]", "y ^= join_le(T[split_le[4](w)])", None),
        (": u8[16]", "let v = join_le(T[split_le[4](w)]); y = v", "join_le(T[split_le[4](w)])"),
    ],
)
def test_a_table_of_nibbles(kind, code, old):
    meant = sum(NIBBLES[W >> n & 15] << n for n in range(0, 32, 4))
    assert result(with_fix(spec(code, f"const T{kind} = {NIBBLES}"), old)) == meant


def test_the_type_offered_for_a_table():
    text = spec("y = join_le(T[split_le[4](w)])", f"const T = {NIBBLES}")
    declaration = re.findall("`(.*?)`", only_error(text).fix)[-1]
    assert result(text.replace("const T", declaration)) == result(with_fix(text))


def with_line_edited(text):
    """The spec after a fix that names a line."""
    fix, lines = errors(text)[0].fix, text.split("\n")
    number = int(re.search(r"on line (\d+)", fix)[1]) - 1
    if added := re.search("add `(.*?)` before", fix):
        lines.insert(number, added[1])
    else:
        lines[number] = lines[number].replace(*re.fullmatch("change the `(.*)` .* to `(.*)`", fix).groups())
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("top", "code"),
    [
        ("fn f(k: u32) -> u32 {\nfor i in 0..3 {\nk = k + 2\n}\nreturn k }", "y = f(u32(a))"),
        ("fn f(k: u32) -> u32 {\nfor i in 0..3 {\nif k > 0 {\nk += 2\n} }\nreturn k }", "y = f(u32(a))"),
        ("fn f(k: u32[1]) -> u32 {\nk[0] = 7\nreturn k[0] }", "y = f([w])"),
        ("", "for i in 0..3 {\nblock[0] += 2\n}\ny = u32(block[0])"),
        ("", "let k = u32(a)\nfor i in 0..3 {\nk = k + 2\n}\ny = k"),
        ("", "let k = w\nsection s {\nlet k = u32(a)\n}\nif a == 1 {\nk = 7\n}\ny = k"),
        ("const k: u32 = 1", "for i in 0..3 {\nk += 2\n}\ny = k"),
        ("", "for e in x[0..1] {\nfor i in 0..3 {\ne += 2\n}\ny = u32(e)\n}"),
    ],
)
def test_a_variable_is_declared_where_it_lasts(top, code):
    assert result(with_line_edited(spec(code, top))) == 7


def test_a_name_may_still_be_hidden():
    assert (
        result(
            spec("var z = w; y = 7; if a == 1 { let y = w; z = y }; for i in 0..2 { var y = y + 1; z = y }")
        )
        == 7
    )


@pytest.mark.parametrize(
    "code", ["if {} {{ t = w }} else {{ t = 0 }}", "for i in 0..int(u1({})) {{ t = w }}"]
)
def test_an_assignment_behind_another_error(code):
    first, second = errors(spec(code.format("nope") + "\ny = t + t"))
    assert (first.place.text, second.place.text, second.place.line) == ("nope", "t", first.place.line)
    assert second.fix == "declare it at the top of the function: write `var t: u32`"
    assert result(spec("var t: u32\n" + code.format("true") + "\ny = t")) == W


def test_a_name_from_a_block_that_has_ended():
    found = only_error(spec("if a == 1 { let t = w }\nelse { let t = w + 1 }\ny = t + t"))
    line = found.place.line
    assert f"write `var t: u32`; then on lines {line - 2}, {line - 1} assign to it" in found.fix
    assert result(spec("var t: u32\nif a == 1 { t = w }\nelse { t = w + 1 }\ny = t")) == W
