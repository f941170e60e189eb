"""Limb arithmetic and division, against Python's ints."""

import itertools
import random

import pytest
from ir_machine import Machine

from roundsmith.compiler.driver.passes import Settings, run_passes
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Module, mask

WIDTHS = [1, 7, 8, 31, 32, 33, 40, 64, 65, 96, 127, 128]
MACHINES = [(32, True), (32, False), (64, False)]


def rotated(x, count, bits):
    return (x << bits | x) >> (-count % bits)


ON_WORDS = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x // y,
    "mod": lambda x, y: x % y,
    "xor": lambda x, y: x ^ y,
    "eq": lambda x, y: x == y,
    "lt": lambda x, y: x < y,
}
BY_COUNTS = {
    "shl": lambda x, count, bits: x << count,
    "shr": lambda x, count, bits: x >> count,
    "rol": rotated,
    "ror": lambda x, count, bits: rotated(x, -count, bits),
}


def lowered(widths, make, word_bits=32, has_select=True):
    """A Python function that runs `make`'s result as legal IR."""
    module = Module()
    b = Builder(module, "f", [("", bits) for bits in widths])
    b.finish(make(b, *b.parameters)).is_exported = True
    run_passes(module, Settings(word_bits, has_select, 0), ["division", "legalize", "unmask"])
    assert {op.bits for op in module.functions["f"].body.walk()} <= {0, 32, word_bits}

    def call(*values):
        limbs = [
            value >> low & mask(word_bits)
            for value, bits in zip(values, widths, strict=True)
            for low in range(0, bits, word_bits)
        ]
        return sum(limb << word_bits * i for i, limb in enumerate(Machine(module).call("f", *limbs)))

    return call


def samples(bits):
    rng = random.Random(bits)
    edges = [0, 1, -1, 1 << bits - 1, mask(32), 1 << 32, -1 << 64]
    return sorted({value & mask(bits) for value in (*edges, rng.getrandbits(bits), rng.getrandbits(bits))})


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("bits", WIDTHS)
def test_words(bits, machine):
    for opcode, expected in ON_WORDS.items():
        function = lowered([bits] * 2, lambda b, x, y, opcode=opcode: b.binary(opcode, x, y), *machine)
        pairs = list(itertools.product(samples(bits), repeat=2))
        for x, y in [pair for pair in pairs[::7] if pair[1]] if opcode in ("div", "mod") else pairs:
            assert function(x, y) == expected(x, y) & mask(bits), (opcode, x, y)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("bits", WIDTHS)
def test_shifts_and_rotations(bits, machine):
    x = random.Random(bits).getrandbits(bits) | 1
    for opcode, expected in BY_COUNTS.items():
        function = lowered([bits, INDEX], lambda b, x, n, opcode=opcode: b.binary(opcode, x, n), *machine)
        for count in range(bits):
            assert function(x, count) == expected(x, count, bits) & mask(bits), (opcode, count)
        for count in {count % bits for count in (1, 8, 31, 32, 33, 64, 95, -1)}:
            fixed = lowered([bits], lambda b, x, opcode=opcode, n=count: b.binary(opcode, x, n), *machine)
            assert fixed(x) == expected(x, count, bits) & mask(bits), (opcode, count)


@pytest.mark.parametrize("bits", [8, 24, 40, 64, 72, 128])
def test_swapping_bytes(bits):
    data = bytes(range(1, bits // 8 + 1))
    for machine in MACHINES:
        assert lowered([bits], Builder.bswap, *machine)(int.from_bytes(data)) == int.from_bytes(data[::-1])


def test_every_division_of_six_bits_by_a_constant():
    for divisor in range(1, 64):
        function = lowered([6], lambda b, x, divisor=divisor: b.binary("div", x, divisor))
        assert [function(x) for x in range(64)] == [x // divisor for x in range(64)]


@pytest.mark.parametrize("bits", [16, 32, 33, 64, 128])
def test_division_by_a_constant_at_its_edges(bits):
    for divisor, opcode in itertools.product((3, 7, 10, 641, mask(bits), mask(bits - 1) + 2), ("div", "mod")):
        function = lowered([bits], lambda b, x, opcode=opcode, y=divisor: b.binary(opcode, x, y))
        last_multiple = mask(bits) // divisor * divisor
        for x in (*samples(bits), divisor - 1, divisor, last_multiple - 1, last_multiple):
            assert function(x) == ON_WORDS[opcode](x, divisor), (opcode, x, divisor)
