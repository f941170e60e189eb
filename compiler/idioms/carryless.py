"""Arithmetic in GF(2^128) with carryless products, in every row of a vector.

An element is kept as it is, or with its bits reversed, where the polynomial is reversed too. A product is
reduced from above if that polynomial's other terms are all low, and from below if they are all high. Either
way it comes out times a constant, which `factor` has already taken out of one operand.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import Op, mask
from roundsmith.compiler.ir.operations import field_product
from roundsmith.compiler.ir.vectors import ROW, join, repeated

HALF = ROW // 2
_SWAP_HALVES = 0x4E
_BYTES = range(ROW // 8)


def _reversed(value: int, bits: int) -> int:
    return int(f"{value:0{bits}b}"[::-1], 2)


def is_quick(modulus: int) -> bool:
    is_low, is_high = modulus >> HALF == 1 << HALF, modulus & mask(HALF + 1) == 1
    return modulus >> ROW == 1 and modulus % 2 == 1 and (is_low or is_high)


class Product(NamedTuple):
    """Not yet reduced: `low + middle * x^64 + high * x^128`."""

    low: Op
    middle: Op
    high: Op


class Field:
    def __init__(self, b: Builder, modulus: int, is_reversed: bool) -> None:
        self.b, self.is_reversed = b, is_reversed
        self.modulus = _reversed(modulus, ROW + 1) if is_reversed else modulus
        self.is_from_below = self.modulus & mask(HALF) == 1 and self.modulus >> HALF != 1 << HALF

    def op(self, name: str, lane: int, *operands: Op | int) -> Op:
        args = [each for each in operands if isinstance(each, Op)]
        return self.b.vector((name, lane, *operands[len(args) :]), args, args[0].bits)

    def each(self, row: int, like: Op) -> Op:
        return self.b.const(repeated(row, ROW, like.bits), like.bits)

    def xor(self, *terms: Op) -> Op:
        return reduce(partial(self.op, "xor", 32), terms)

    def shuffled(self, x: Op, order: Sequence[int]) -> Op:
        return (
            x if list(order) == list(_BYTES) else self.op("shuffle_bytes", 8, x, self.each(join(order, 8), x))
        )

    def turned(self, x: Op) -> Op:
        """Between an element and the form that it is kept in."""
        if not self.is_reversed:
            return x
        x, low = self.shuffled(x, _BYTES[::-1]), self.each(repeated(15, 8, ROW), x)
        nibbles = (self.op("and", 32, each, low) for each in (x, self.op("shr", 16, x, 4)))
        tables = (self.each(join((_reversed(n, bits) for n in _BYTES), 8), x) for bits in (8, 4))
        return self.xor(*(self.op("shuffle_bytes", 8, *pair) for pair in zip(tables, nibbles, strict=True)))

    def factor(self, x: Op) -> Op:
        """What to multiply by, so as to multiply by the element `x`. The product of two factors is one."""
        power = 2 * ROW * self.is_from_below - (ROW - 1) * self.is_reversed
        step = 2 if power > 0 else self.modulus >> 1
        constant = reduce(lambda a, c: field_product(a, c, self.modulus), [step] * abs(power), 1)
        return self.times(self.turned(x), self.each(constant, x)) if power else x

    def folded(self, x: Op) -> Op:
        """The xor of its halves, in both."""
        return self.xor(x, self.op("shuffle_first_four", 32, x, _SWAP_HALVES))

    def part(self, x: Op, y: Op, halves: int) -> Op:
        return self.op("carryless_mul", ROW, x, y, halves)

    def product(self, x: Op, y: Op) -> Product:
        middle = self.xor(self.part(x, y, 0x01), self.part(x, y, 0x10))
        return Product(self.part(x, y, 0x00), middle, self.part(x, y, 0x11))

    def total(self, x: Product, y: Product) -> Product:
        return Product(*map(self.xor, x, y))

    def reduced(self, product: Product) -> Op:
        if self.is_from_below:
            terms, (first, *others), halves = self.modulus >> HALF & mask(HALF), product, 0x00
        else:
            terms, (*others, first), halves = self.modulus & mask(HALF), product, 0x01
            others.reverse()
        for following in others:
            moved = self.op("shuffle_first_four", 32, first, _SWAP_HALVES)
            if not self.is_from_below:
                moved = self.op("and", 32, moved, self.each(mask(HALF) << HALF, moved))
            first = self.xor(following, moved, self.part(first, self.each(terms, first), halves))
        return first

    def times(self, x: Op, y: Op) -> Op:
        return self.reduced(self.product(x, y))


def bits_reversed(b: Builder, row: Op) -> Op:
    return Field(b, 1, is_reversed=True).turned(row)
