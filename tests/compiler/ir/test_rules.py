"""Each rule fires, and whatever the builder makes is equal to what was asked for, on every input."""

import functools
import itertools
from collections import Counter
from unittest import mock

import pytest

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Module, mask
from roundsmith.compiler.ir.operations import BINARY, SHIFTS, compute
from roundsmith.compiler.ir.rules import RULES

pytestmark = pytest.mark.slow

RULE_NAMES = sorted({rule.__name__ for rules in RULES.values() for rule in rules})


class Algebra:
    """Makes each term twice: through the builder, and as its value on every input, with no rule."""

    def __init__(self, inputs):
        """`inputs` has the width and the possible ones of each parameter."""
        self.b = Builder(Module(), "", [("", bits) for bits, _ in inputs])
        self.rows = list(itertools.product(*(_subsets(ones) for _, ones in inputs)))
        self.known = dict(zip(self.b.parameters, zip(*self.rows, strict=True), strict=True))
        for parameter, (_, ones) in zip(self.b.parameters, inputs, strict=True):
            parameter.ones = ones

    def values(self, op):
        if op.opcode == "const":
            return (op.ones,) * len(self.rows)
        if op not in self.known:
            self.known[op] = self.plainly(op.opcode, op.bits, op.args, op.attr)
            assert not any(value & ~op.ones for value in self.known[op]), f"the ones of {op}"
        return self.known[op]

    def plainly(self, opcode, bits, args, attr):
        return _computed(opcode, bits, tuple(map(self.values, args)), attr)

    def make(self, opcode, bits, *args, attr=()):
        made = self.b.compute(opcode, bits, args, attr)
        assert made.bits == bits
        assert self.values(made) == self.plainly(opcode, bits, args, attr), (opcode, args, attr)
        return made

    def everything_on(self, x, others):
        """Each operation on `x`, with every constant, and with `others` and its own operands either side."""
        b, bits = self.b, x.bits
        operands = [y for y in (x, *others, *x.args) if y.bits == bits]
        constants = [b.const(value, bits) for value in range(1 << bits)]
        for opcode in sorted(BINARY - SHIFTS):
            for y in operands + constants:
                result_bits = 1 if opcode in ("eq", "lt") else bits
                yield self.make(opcode, result_bits, x, y)
                yield self.make(opcode, result_bits, y, x)
        counts = [b.const(count, INDEX) for count in range(bits)]
        for word in others[:2] if bits.bit_count() == 1 else ():
            counts += [self.make("field", INDEX, word, attr=(0, width)) for width in range(1, bits + 1)]
        for opcode, count in itertools.product(sorted(SHIFTS), counts):
            yield self.make(opcode, bits, x, count)
        yield from self.fields_of(x, bits, bits + 2, 2)
        for y, count in itertools.product(operands, range(1, bits)):
            yield self.make("funnel", bits, x, y, attr=(count,))
            yield self.make("funnel", bits, y, x, attr=(count,))

    def fields_of(self, x, *result_widths):
        for low, end in itertools.combinations(range(x.bits + 1), 2):
            for bits in result_widths:
                if end - low <= bits:
                    yield self.make("field", bits, x, attr=(low, end - low))


@functools.cache
def _computed(opcode, bits, columns, attr):
    return tuple(compute(opcode, bits, row, attr) for row in zip(*columns, strict=True))


def _subsets(ones):
    return [value for value in range(ones + 1) if not value & ~ones]


def _two_operations_deep(bits, x_ones, y_ones):
    algebra = Algebra([(bits, x_ones), (bits, y_ones)])
    x, y = algebra.b.parameters
    first = list(dict.fromkeys(algebra.everything_on(x, [y, x])))
    moves = [op for op in first if op.opcode in ("shl", "field")]
    for term in first:
        list(algebra.everything_on(term, [y, x, *moves * (term in moves)]))


def _selections():
    algebra = Algebra([(1, 1), (1, 1), (2, 3), (2, 1)])
    b, (c, d, x, y) = algebra.b, algebra.b.parameters
    flags = [c, d, b.xor(c, 1), b.const(0, 1), b.const(1, 1)]
    words = [x, y, b.const(0, 2), b.const(1, 2), b.select(c, x, y), b.select(d, y, x)]
    for operands in itertools.product(flags, words, words):
        algebra.make("select", 2, *operands)


def _moves_of_bytes():
    for bits in (8, 16, 24):
        algebra = Algebra([(bits, 0x910483 & mask(bits))])
        (x,) = algebra.b.parameters
        swapped = algebra.make("bswap", bits, x)
        algebra.make("bswap", bits, swapped)
        for moved in (swapped, *(algebra.b.rol(x, count) for count in range(0, bits, 8))):
            list(algebra.fields_of(moved, bits))


@pytest.fixture(scope="module")
def firings():
    counts = Counter()

    def counted(rule):
        def apply(b, op):
            result = rule(b, op)
            counts[rule.__name__] += result is not None
            return result

        return apply

    with mock.patch.dict(RULES, {opcode: list(map(counted, rules)) for opcode, rules in RULES.items()}):
        for shape in [(1, 1, 1), (2, 3, 3), (3, 7, 7), (3, 6, 1), (4, 15, 5), (4, 5, 8)]:
            _two_operations_deep(*shape)
        _selections()
        _moves_of_bytes()
    _computed.cache_clear()
    return counts


@pytest.mark.xdist_group("rules")
@pytest.mark.parametrize("name", RULE_NAMES)
def test_rule_fires_and_is_right(name, firings):
    assert firings[name]
