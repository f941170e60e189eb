"""The bounds of each operator hold every value that it can give, and are tight enough for real indices."""

import itertools

import pytest

from roundsmith.dsl import operators
from roundsmith.dsl.checker import spans
from roundsmith.dsl.types import Int, Word

from .harness import run


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "mod", "and", "or", "xor", "shl", "shr"])
@pytest.mark.parametrize(
    ("kind", "ends"), [(Int(), (-9, -8, -3, -1, 0, 1, 4, 7)), (Word(3), (0, 1, 2, 3, 4, 7))]
)
def test_every_result_is_within_the_bounds(op, kind, ends):
    ranges, compute = list(itertools.combinations_with_replacement(ends, 2)), operators.binary(op, kind)
    for a, b in itertools.product(ranges, repeat=2):
        span, _ = spans.of_binary(op, kind, spans.between(*a), spans.between(*b))
        for x, y in itertools.product(range(a[0], a[1] + 1), range(b[0], b[1] + 1)):
            try:
                result = compute(x, y)
            except operators.NoValue:
                continue
            assert span.low <= result <= span.high and not result & ~span.ones, (a, b, x, y)


def test_a_shift_by_the_width_is_an_index():
    assert run("x[0] = K[x[3] >> n] + K[x[3] >> (6 + (x[1] & 7))]", "param n = 8")[0] == 10 + 10


@pytest.mark.parametrize(
    ("op", "right", "bounds"),
    [("xor", 5, (-16, 15)), ("or", -4, (-16, 15)), ("and", -4, (-16, 15)), ("mod", -3, (-2, 0))],
)
def test_negative_ints_have_bounds(op, right, bounds):
    span, _ = spans.of_binary(op, Int(), spans.between(-9, 10), spans.between(right, right))
    assert span.within(*bounds)
