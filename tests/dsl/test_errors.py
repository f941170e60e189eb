"""Each error has its place, its cause and a fix; one run finds them all; nothing ends in a traceback."""

import random
import re

import pytest

from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import load_text, locate

from .harness import block_spec, errors, only_error

# Each case is some code, the text that the carets mark, and a part of the cause or the fix.
BODIES = [
    ("x = x ^ K + x", "+", "write `(x ^ K) + x` or `x ^ (K + x)`"),
    ("x = x & K | x", "|", "write `(x & K) | x` or `x & (K | x)`"),
    ("x = x << 1 << 2", "<<", "do not chain"),
    ("x = x ++ K + 1", "+", "need parentheses"),
    ("let a = 1 < 2 < 3", "<", "join them with `and`"),
    ("let a = -2**2", "**", "two ways"),
    ("x = blokc", "blokc", "did you mean `block`?"),
    ("x[0] = 256", "256", "a wider type than u8"),
    ("x[0] = u16(x[1]) + x[2]", "x[2]", "write `u16(x[2])`"),
    ("x[0] = K[x[1]]", "x[1]", "& 0x3`"),
    ("x[0] = [1, 2, 3][x[1]]", "x[1]", "% 3`"),
    ("x = x[0]", "x[0]", "`[x[0]; 4]`"),
    ("x = x ^ K[0..2]", "x ^ K[0..2]", "differ in shape"),
    ("x = x[0] ++ x", "x[0]", "`++` joins arrays"),
    ("x[0] = x[0][1]", "x[0][1]", "only an array can be indexed"),
    ("x[0, 1] = 0", "x[0, 1]", "a[i][j..k]"),
    ("x[0] = x(1)", "x", "index an array with `[...]`"),
    ("x[0] = 1 <<< 2", "1", "no width to rotate in"),
    ("block[0] = 1", "block", "only a `var` and `state` can"),
    ("K[0] = 1", "K[0] = 1", "`encrypt` may not write state"),
    ("while x[0] != 0 { x[0] -= 1 }", "while x[0] != 0", "`while` is for setup code"),
    ("if x[0] { }", "x[0]", "`x[0] != 0`"),
    ("if x == K { }", "x == K", "`all(...)`"),
    ("if x[0] = 1 { }", "=", "compare with `==`"),
    ("let a, b = x", "x", "2 values are needed"),
    ("let a, a = 1, 2", "a", "named twice"),
    ("let a: u8", "let a", "has no value"),
    ("var a: u32le", "u32le", "byte order belongs only"),
    ("var a: u1025", "u1025", "1 to 1024 bits"),
    ("var a: u8[x[0]]", "x[0]", "must be an int"),
    ("for i in 0..4 step 0 { }", "0", "a step cannot be 0"),
    ("for i in 0..x[0] { }", "x[0]", "ints that do not depend on data"),
    ("for i in 4 { }", "4", "write `0..n`"),
    ('assert len(x) == 3, "three only"', "assert len(x) == 3", "three only"),
    ("assert x[0] == 3", "x[0] == 3", "runs at compile time"),
    ("sum(x)", "sum(x)", "nothing uses it"),
    ("x[0] = sum(x, x)", "sum(x, x)", "takes 1 argument"),
    ("x[0] = bytes_le(5)[0]", "5", "`uN(5)`, with the width that you mean"),
    ("let a = join_le([0, 1, 2, 3])", "[0, 1, 2, 3]", "the width that you mean"),
    ("let a = split_le(x[0])", "split_le(x[0])", "`split_le[B](...)`"),
    ("let a = join_le(x[0])", "x[0]", "give a `u(W)[N]` here"),
    ("for e in x { e = 0 }", "e", "loop over its indices"),
    ("for i in 0..4 { i += 1 }", "i", "`step` or `while`"),
    ("len = 1", "len", "assign to a `var`"),
    ("x[0] = 12ab", "12ab", "not a number"),
    ('x = hex"123"', 'hex"123"', "two digits for each byte"),
    ('x = "abcd', '"', "not closed"),
    ("x = (x", "(", "close it with `)`"),
    ("x = x // halve", "//", "`#` to start a comment"),
    ("u32 a = 1", "u32", "`let` or `var`"),
    ("let if = 1", "if", "a word of the language"),
    ("x = x K", "K", "expected an operator"),
    ("x[0] = u8(x[1][6..9])", "x[1][6..9]", "its bits are 0..8"),
    ("x[0][0..2] = 4", "x[0][0..2]", "4 does not fit in this field"),
    ("x[0][0], x[1] = 1, 2", "x[0][0]", "one field in each statement"),
    ("x[0] = rotl(3, x[1])", "rotl(3, x[1])", "the word on the left"),
    ("for (i = 1; i < 9; i *= 2) { }", "for (i = 1; i < 9; i *= 2)", "count with `for i in 0..n`"),
    ("x = {0}", "{0}", "`[0; n]`"),
    ("blok = x", "blok", "did you mean `block`?"),
    ("for i in 0..4 { x + 1 }", "+", "expected `=`"),
    ("let a = ((1, 2), 3)", "(1, 2)", "a tuple cannot hold"),
]
DECLARATIONS = [
    ("const A = B\nconst B = A", "A", "in terms of itself"),
    ("const A = K[0]", "K", "a constant cannot use it"),
    ("const A = 1\nconst A = 2", "A", "also defined on line 4"),
    ("const key_bits = 1", "key_bits", "set by the `keys` line"),
    ("const A = [1, 2][2]", "2", "the index is 2"),
    ("const A = 1 / 0", "1 / 0", "by zero"),
    ("param p = true", "true", "a param is an int"),
    ("state n: int", "int", "state holds words"),
    ("keys 64", "keys 64", "a `keys` line already"),
    ("ivs 64", "ivs 64", "has no `ivs`"),
    ("padding md64be", "md64be", "a hash, and nothing else"),
    ("fn f(a: u8) -> u8 { if a == 0 { return 1 } }", "f", "without returning"),
    ("fn f(a: u8) { return a }", "return a", "`-> u8`"),
    ("fn unused(a: u8) -> u8 { return b }", "b", "not defined"),
    ("fn f(a: u8) -> u8 { return f(a) ^ K[0] }", "f(a)", "calls itself at run time"),
    ("mix(a: u8) { }", "mix", "put `fn` before it"),
    ("def f() { }", "def", "does not start a declaration"),
    ("decrypt(block: u32) -> u32le { return block }", "u32", "write `u32le` or `u32be`"),
    ("decrypt(block: u4[8]) -> u8[4] { return K }", "u4[8]", "whole bytes"),
    ("decrypt(block: u8[2]) -> u8[2] { return block }", "encrypt", "the block size is 4 here"),
    ('import "nowhere"', '"nowhere"', "no built-in cipher `nowhere`"),
    ('vector { key = "00000000"; plaintext = "00000000" }', "vector", "no `ciphertext`"),
    ('vector { kee = "00" }', "kee", "did you mean `key`?"),
    ('vector { key = "zz" }', '"zz"', "`z` is not a hex digit; for text, put the string in parentheses"),
    ('vector { key = "0x1, 0x2" }', '"0x1, 0x2"', "two digits for each byte"),
    ("#define F(x) x\nconst A = F(1)", "#define F(x) x", "make it a function"),
    ("fn f(a: u8) { a + 1 }", "+", "expected `=`"),
    ('vector { key = "00"; plaintext = ""; ciphertext = "" }', '"00"', "this key has 8 bits"),
    ('vector { key = "00000000"; plaintext = "00"; ciphertext = "00" }', '"00"', "whole blocks of 4"),
]


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [pytest.param(block_spec(body=code), *rest, id=code) for code, *rest in BODIES]
    + [pytest.param(block_spec(top=code), *rest, id=code) for code, *rest in DECLARATIONS],
)
def test_message(text, marked, words):
    found = only_error(text)
    assert found.place.text == marked
    assert words in f"{found.cause} {found.fix}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "starts with one line"),
        ("block cipher A", "must list its key lengths"),
        ("block cipher A\nkeys 7", "multiples of 8"),
        (block_spec().replace("encrypt", "decrypt"), "no entry point `encrypt`"),
        (block_spec().replace("keys 32", "keys 64"), "takes 32 bits, but the key has 64"),
    ],
)
def test_missing_part(text, cause):
    assert cause in only_error(text).cause


def test_layout():
    assert str(only_error(block_spec("\tx[0] = K[4]"))).split("\n") == [
        "spec.cipher:11:11: error: the index is 4, but the array has 4 elements",
        "     x[0] = K[4]",
        "              ^",
        "    fix: keep it in 0..4, which ends at 3",
    ]


@pytest.mark.parametrize(
    ("top", "body", "lines"),
    [
        ("const = 1", "x = = 1\nx[0] = 1\nif { x = K }\nx = x ^ x + x", [4, 11, 13, 14]),
        (
            "const A = nope",
            "let a = nil\nx = a\nx[0] = A\nx[7] = 0\nfor i in 0..9 { x[i] = 0 }",
            [4, 11, 14, 15],
        ),
        ("", "x = x $ K\nx = x @ K", [11, 12]),
    ],
)
def test_one_run_finds_each_error_once(top, body, lines):
    assert [found.place.line for found in errors(block_spec(body, top))] == lines


@pytest.mark.parametrize("bad", ["1 $ 2", "1 || 2", "L'", '"(', "1 // " + "(" * 70, "1 /*\n" + "[\n" * 70])
def test_a_bad_character_is_not_hidden_by_later_brackets(bad):
    rest = "".join(f"const B{n} = (1)\n" for n in range(70))
    found = errors(block_spec("x = x @ K", f"const A = {bad}\n{rest}"))
    assert [each.place.line for each in found[:-1]] == [4]
    assert found[-1].place.text == "@"


def test_an_error_is_not_repeated_for_each_key_length():
    assert only_error(locate("rc6").read_text().replace("S[1] }", "T[1] }", 1)).place.text == "T"


TOKEN = re.compile(r'#.*|"[^"\n]*"|\w+|<<<|>>>|\.\.=?|->|\+\+|\S|\n')


def mutated(text, rng):
    tokens = [match for match in TOKEN.finditer(text) if not match[0].startswith("#")]
    first = rng.randrange(len(tokens) - 3)
    start, end = tokens[first].start(), tokens[first + rng.choice([0, 0, 0, 1, 3])].end()
    alike = [match[0] for match in tokens if match[0][0].isalnum() == text[start].isalnum()]
    odd = ["", "0", "-1", "[]", "(1, 2)", "true", "u8", "0..4", "len", "key_bits", "(2**200)", '""', "int"]
    return text[:start] + rng.choice(rng.choice([alike, alike, odd])) + text[end:]


@pytest.mark.parametrize("name", ["rc6", "chacha20", "phelix", "sha1", "mag"])
def test_a_damaged_spec_gets_a_plain_answer(name):
    rng, text, refused = random.Random(name), locate(name).read_text(), 0
    for _ in range(25):
        try:
            load_text(mutated(text, rng))
        except InputError as failure:
            refused += 1
            assert re.match(r"spec\.cipher:\d+:\d+: error: ", str(failure))
            assert not re.search(r"\b(_END|_IS|[LR]SQB|[LR]PAR|[LR]BRACE|NAME|NUMBER|None)\b", str(failure))
    assert refused > 10
