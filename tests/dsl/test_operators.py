"""Each operator at its edges, on data and on constants, against arithmetic on strings of bits."""

from itertools import product

import pytest

from roundsmith.dsl import operators
from roundsmith.dsl.checker import spans
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.dsl.operators import OPERATORS
from roundsmith.dsl.types import Int, Word

from .harness import run


def reference(symbol, a, b, width):
    bits, turn, shift = f"{a:0{width}b}", b % width, min(b, width)
    results = {
        "+": a + b, "-": a - b, "*": a * b, "/": a // b if b else -1, "%": a % b if b else a,
        "^": a ^ b, "&": a & b, "|": a | b,
        "<<": int(bits[shift:] + "0" * shift, 2), ">>": int("0" + bits[: width - shift], 2),
        "<<<": int(bits[turn:] + bits[:turn], 2), ">>>": int(bits[width - turn :] + bits[: width - turn], 2),
        "==": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b,
    }  # fmt: skip
    return results[symbol] % 2**width


@pytest.mark.parametrize("width", [1, 3, 8, 24, 32, 64, 127, 128])
def test_words(width):
    symbols = [symbol for symbol in OPERATORS if symbol != "**"]
    edges = sorted(
        {n % 2**width for n in (0, 1, width - 1, width, width + 1, 2 ** (width - 1), -1, 2**130 // 7)}
    )
    pairs = [list(pair) for pair in product(edges, edges)]
    count = len(symbols) + 2
    program = load_text(f"""block cipher Edges
        keys 8
        type W = u{width}
        fn results(a: W, b: W) -> u128[{count}] {{
            return [{", ".join(f"u128(a {symbol} b)" for symbol in symbols)}, u128(-a), u128(~a)]
        }}
        const FOLDED = [results(pair[0], pair[1]) for pair in W({pairs})]
        state is_folded: bool
        schedule(key: u8) {{ is_folded = key == 1 }}
        encrypt(p: u128be[{count}]) -> u128be[{count}] {{
            return if is_folded {{ FOLDED[p[2] % len(FOLDED)] }} else {{ results(W(p[0]), W(p[1])) }}
        }}""")
    for (position, (a, b)), key in product(enumerate(pairs), (b"\0", b"\1")):
        block = b"".join(n.to_bytes(16, "big") for n in [a, b, position] + [0] * (count - 3))
        expected = [reference(symbol, a, b, width) for symbol in symbols] + [-a % 2**width, ~a % 2**width]
        assert Interpreter(program).encrypt(key, block) == b"".join(n.to_bytes(16, "big") for n in expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x = u8([-7 / 2, -7 % 2, 7 / -2, 7 % -2])", [252, 1, 252, 255]),
        ("x = u8([-1 >> 100, ~5, -6 & 15, (2**200 + 3) % 256])", [255, 250, 10, 3]),
        ("for i in 0..4 { x[i] = u8((i - 2) / 3) ^ u8((i - 2) % 3) }", [254, 253, 0, 1]),
        (
            "var n = 8; let b = x[3]; x = [b << n, b >> (n + 2**70), b <<< -1, b >>> (2**70 + 1)]",
            [0, 0, 125, 125],
        ),
        ("for i in 0..4 { x[i] = x[i] <<< (i - 2) }", [64, 1, 3, 245]),
        ("x = [x[1] << u64(x[3]), x[1] <<< u3(x[3]), x[3] / 0, x[3] % 0]", [0, 8, 255, 250]),
        ("x = u8([u4(x[3]), u4(u16(x[3]) >> 4), u4(-1), u4(true)])", [10, 15, 15, 1]),
        ("x = u8([true ^ true, true & false, false | true, false == false])", [0, 0, 1, 1]),
    ],
)
def test_ints_counts_and_conversions(body, expected):
    assert run(body) == expected


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "%", "^", "&", "|", "<<", ">>", "<<<", ">>>"])
def test_updating_form(symbol):
    assert run(f"x {symbol}= 3") == [reference(symbol, a, 3, 8) for a in (1, 2, 3, 250)]


@pytest.mark.parametrize("kind", [Word(3), Int()], ids=str)
@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "mod", "xor", "and", "or", "shl", "shr"])
def test_bounds_and_known_bits_hold_for_every_value(op, kind):
    numbers = range(8) if isinstance(kind, Word) else range(-4, 6)
    sets = [{a, b} for a in numbers for b in numbers if a <= b]
    function = operators.binary(op, kind)
    for left, right in product(sets, sets):
        if kind == Int() and ((op in ("div", "mod") and 0 in right) or (op[:2] == "sh" and min(right) < 0)):
            continue
        span, _ = spans.of_binary(op, kind, *(spans.union(map(spans.of_constant, s)) for s in (left, right)))
        for result in (function(a, b) for a in left for b in right):
            assert span.low <= result <= span.high and not result & ~span.ones, (left, right)
