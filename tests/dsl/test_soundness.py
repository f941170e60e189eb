"""What the compiler trusts: indices are in range, and run-time ints are small and free of data."""

import random

import pytest
from careless_specs import careless_spec

from roundsmith.dsl.interpreter import Interpreter

from .auditor import audit
from .harness import block_spec, only_error, run

pytestmark = pytest.mark.slow

PICKED = "(if x[0] == 0 { 1 } else { 2 })"
TOP = """state n: u8
fn spoil() -> u2 { K = [255; 4]; n = 255; return 0 }
fn one() -> int { n += 1; return 1 }
fn same(i: int) -> int { return i }"""


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x[0] = x[4]", "the index is 4"),
        ("x[0] = x[-1]", "the index is -1"),
        ("let _ = x[2..5]", "the index is 4"),
        ("x[[0, 4]] = [0, 0]", "the index is 4"),
        ("for i in 0..5 { x[i] = 0 }", "the index is 4"),
        ("x[0] = x[x[0]]", "can be 255"),
        ("let i = x[0]; if i < 4 { x[i] = 0 }", "can be 255"),
        ("let i = x[0]; if i > 3 { return }; x[i] = 0", "can be 255"),
        ("for i in 0..5 { if x[0] == 0 and i < 4 { x[i] = 0 } }", "the index is 4"),
        ("x[0] = x[x[0] % x[1]]", "can be 255"),
        ("x[0] = x[(x[0] & 3) / x[1]]", "can be 255"),
        ("var i: u8; if x[0] == 0 { i = 9 }; x[i] = 0", "can be 9"),
        ("var i: u8; for _ in 0..2 { x[i] = 0; i = x[1] }", "can be 255"),
        ("var i: u8; while x[i] != 0 { i = x[1] }", "can be 255"),
        ("var a: u8[2]; a[1] = x[0]; x[a[1]] = 0", "can be 255"),
        ("n = 0; let _ = spoil(); x[n] = 0", "can be 255"),
        ("K = [0; 4]; x[0] = x[K[spoil()]]", "can be 255"),
        ("n = 0; n, x[spoil()] |= 0, 0; x[n] = 0", "can be 255"),
        ("var p = (x[0] & 1, x[1]); p = (x[0], x[1]); let i, _ = p; x[i] = 0", "can be 255"),
        ("let none: u8[0] = []; x[0] = none[x[0]]", "has no elements"),
        ("x[0] = [0; 260][3 + x[0]]", "can wrap around in u8"),
        (f"let i = {PICKED}", "depends on data"),
        (f"let i = int({PICKED})", "depends on data"),
        (f"let i = same({PICKED})", "depends on data"),
        (f"let i, _ = ({PICKED}, x[0])", "depends on data"),
        (f"let i, j = [{PICKED}, 0]", "depends on data"),
        (f"x[0] = min({PICKED}, 5)", "depends on data"),
        (f"x = [x[i] for i in [{PICKED}, 0, 0, 0]]", "depends on data"),
        (f"for i in 0..{PICKED} {{ }}", "do not depend on data"),
        ("let i = [1, 2][x[0] & 1]", "depends on data"),
        ("let i, _ = if x[0] == 0 { (1, 2) } else { (3, 4) }", "depends on data"),
        ("var a = [0, 1]; a[x[0] & 1] = 3", "data cannot pick one"),
        ("var i = 0; if x[0] == 0 { i = 1 }", "cannot change under a condition on data"),
        ("var i = 0; while x[0] != 0 { i += 1 }", "cannot change in a loop"),
        ("var p = (1, x[0])", "cannot hold a tuple with ints"),
        ("let i = int(x[0])", "this word is not"),
        ("var i = 2**31", "within ±2,147,483,648"),
        ("let _ = (2**31, x[0])", "within ±2,147,483,648"),
        ("for i in 0..300 { x[0] = i }", "256 does not fit in u8"),
        ("for i in 0..2 { x[0] = 1 / i }", "divides an int by zero"),
        ("for i in 0..2 { x[0] <<= i - 1 }", "count can be -1"),
        ("for i in one()..4 { }", "cannot write state"),
        ("x[0] = len([spoil()])", "writes state"),
    ],
)
def test_unsound_code_is_refused(code, cause):
    assert cause in only_error(block_spec(top=TOP, schedule=f"var x = key\n{code}")).cause


def test_an_int_result_cannot_follow_data():
    top = "fn f(a: u8) -> int { if a == 0 { return 1 }; return 2 }"
    assert "cannot depend on data" in only_error(block_spec("x[0] = f(x[0])", top)).cause


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ("x[3] & 3", 30),
        ("x[3] % 4", 30),
        ("x[3] >> 6", 40),
        ("x[3] / 64", 40),
        ("u2(x[3])", 30),
        ("min(x[3], 3)", 40),
        ("(x[0] & 1) | (x[1] & 2)", 40),
        ("2*(x[0] & 1) + 1", 40),
        ("(x[3] + x[2]) & 3", 20),
        ("(x[3] << 2) & 7 & 3", 10),
        ("[3, 0][x[0] & 1]", 10),
    ],
)
def test_index_shown_to_be_in_range(index, expected):
    assert run(f"x[0] = K[{index}]")[0] == expected


@pytest.mark.parametrize("index", ["3 + u32(x[3])", "u8(3 + x[3])"])
def test_both_ways_to_settle_wrapping(index):
    assert run(f"x[0] = T[{index}]", "const T = u8(0..260)")[0] == 253


@pytest.mark.parametrize("seed", range(25))
def test_what_the_checker_accepts_keeps_its_promises(seed):
    lines, program = careless_spec(seed)
    assert len(lines) > 2
    for length in range(1, 9):
        key = random.Random(seed).randbytes(length)
        assert audit(program, key, b"\0") == Interpreter(program).encrypt(key, b"\0"), lines
