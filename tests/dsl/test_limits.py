"""Past a limit comes a clear refusal; below them, the work is in step with the spec."""

import sys

import pytest

from roundsmith.dsl import limits, loader
from roundsmith.dsl.checker import program
from roundsmith.dsl.diagnostics import InputError

from .harness import block_spec, errors, run

ENDLESS = "fn f() -> int { var n = 1; while n > 0 { n += 1 }; return n }\nconst C = f()"
CHAIN = "".join(f"const C{i} = C{i + 1}\n" for i in range(300)) + "const C300 = 0"


@pytest.fixture
def small_budgets(monkeypatch):
    """The real ones take a few seconds to spend."""
    check = program.ProgramChecker.check

    def check_on_a_budget(self, stem):
        self.context.evaluator.steps_left, self.context.expressions_left = 200_000, 4_000
        return check(self, stem)

    monkeypatch.setattr(program.ProgramChecker, "check", check_on_a_budget)


REFUSED = {
    "endless loop": ("", ENDLESS, "steps to evaluate"),
    "while true": ("", "fn f() { while true { } }", "never ends"),
    "endless recursion": ("", "fn f(n: int) -> int { return f(n + 1) }\nconst C = f(0)", "nested more than"),
    "endless instances": (
        "x = f(x, 0)",
        "fn f(a: u8[4], n: int) -> u8[4] { return f(a, n + 1) }",
        "nested more",
    ),
    "long loop": ("for i in 0..10**12 { x[0] += 1 }", "", "trips"),
    "long table": ("", "const C = [i for i in 0..10**12]", "is 1000000000000"),
    "huge shift": ("", "const C = 1 << (10**12)", "more than 131072 bits"),
    "huge power": ("", "const C = 9**(9**9)", "more than 131072 bits"),
    "huge negative count": ("", "const C = 1 << -(1 << 100000)", "cannot be negative"),
    "huge index": ("x[1 << 100000] = 0", "", "a number of 100001 bits"),
    "long number": ("x[0] = " + "9" * 5000, "", "too long"),
    "brackets": ("x = " + "(" * 100_000 + "x" + ")" * 100_000, "", "more than 64 deep"),
    "operators": ("x = x" + " ^ x" * 1001, "", "more than 1000 operators"),
    "prefixes": ("x = " + "-" * 1500 + "x", "", "chained more than"),
    "nots": ("let a = " + "not " * 1500 + "true and true", "", "chained more than"),
    "indices": ("x = x" + "[0]" * 1500, "", "chained more than"),
    "else if": ("if true { }" + " else if true { }" * 1500, "", "chained more than"),
    "definitions": ("", CHAIN, "definitions are nested"),
    "rows of nothing": ("var a: u8[1000000][1000000][0]", "", "more than 1,048,576 elements"),
    "dimensions": ("var a: u8" + "[1]" * 9, "", "dimensions"),
    "state": ("", "state a, b: u32[1000000]", "the state has 8,000,004 bytes"),
    "many arrays": ("var a: u8[50000]\n" * 5, "", "steps to evaluate"),
    "many long ints": ("", "const T = [(1 << 100000) + i for i in 0..1000]", "steps to evaluate"),
    "unrolling": ("var n = 0; for i in 0..99 { for j in 0..99 { n += 1 } }", "", "unrolled, the spec has"),
    "retries": ("for i in 0..2 { " * 40 + "x[9] = 0" + "}" * 40, "", "unrolled, the spec has"),
}


@pytest.mark.usefixtures("small_budgets")
@pytest.mark.parametrize("case", REFUSED)
def test_refusal(case):
    body, top, cause = REFUSED[case]
    before = sys.getrecursionlimit()
    found = errors(block_spec(body, top))
    assert any(cause in each.cause for each in found)
    assert all(len(str(each)) < 1000 for each in found) and sys.getrecursionlimit() == before


def test_size_of_a_file(tmp_path):
    (path := tmp_path / "long.cipher").write_text(block_spec() + "#" * limits.SOURCE_BYTES)
    for attempt in (lambda: loader.load(path), lambda: loader.load_text(path.read_text())):
        with pytest.raises(InputError, match="may have 2,097,152 bytes"):
            attempt()


def test_number_of_errors():
    assert len(errors(block_spec("x = nope\n" * 50))) == limits.ERRORS


def test_just_within_the_limits():
    with limits.deep_recursion():
        assert run("x[0] = x[1]" + " + 1" * 1000)[0] == 1002 % 256
        assert run("x = " + "(" * 60 + "K" + ")" * 60)[0] == 10


def calls_to_check(text):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        loader.load_text(text)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "spec_of",
    [
        lambda n: block_spec(f"for i in 0..{n} {{ x = rotate_left(x, i) ^ K }}"),
        lambda n: block_spec(
            f"var n = 0; for i in 0..{n} {{ n += 1; var a = x[n % 4]; if a == 0 {{ x = K }} }}"
        ),
        lambda n: block_spec("".join(f"let a{i} = sum(x); if a{i} == 0 {{ x = K }}\n" for i in range(n))),
        lambda n: block_spec(top="const C0 = 1\n" + "".join(f"const C{i + 1} = C{i}\n" for i in range(n))),
        lambda n: block_spec("if x[0] == 0 { }" + " else if x[0] == 1 { x = K }" * n),
    ],
    ids=["rolled", "unrolled", "written out", "constants", "else if"],
)
def test_ten_times_the_rounds_is_at_most_fifteen_times_the_work(spec_of):
    loader.load_text(spec_of(1))
    assert calls_to_check(spec_of(200)) <= 15 * calls_to_check(spec_of(20))
