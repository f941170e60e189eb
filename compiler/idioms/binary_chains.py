"""A Horner chain in GF(2^128) as sums of products with stored powers, and one reduction for many blocks.

The powers lie in `eKey`, highest first. Where a product is dear, the xors of their halves follow, for
Karatsuba's middle term.
"""

from collections.abc import Callable
from functools import reduce

from roundsmith.compiler.idioms.carryless import Field, Product, is_quick
from roundsmith.compiler.idioms.horner import Chain
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import CHAINED, INDEX, Access, Op
from roundsmith.compiler.ir.vectors import ROW
from roundsmith.compiler.machines.target import Target

BYTES = ROW // 8
_VECTORS_A_STEP = 8


class BinaryChain:
    def __init__(self, chain: Chain, target: Target) -> None:
        self.chain = chain
        self.bits = target.vector_bits if target.has("carryless_mul", ROW, target.vector_bits) else ROW
        self.blocks = _VECTORS_A_STEP * self.bits // ROW
        product = Op("vector", self.bits, (Op("parameter", self.bits),) * 2, ("carryless_mul", ROW, 0))
        # Karatsuba pays a shuffle and a xor to save one.
        self.folds = sum(len(cost.ports) for cost in target.cost(product)) > 1
        self.region, self.offset = "", 0
        """Of the powers."""

    @staticmethod
    def fits(chain: Chain, target: Target) -> bool:
        is_possible = chain.is_binary and chain.size == BYTES and is_quick(chain.modulus)
        return is_possible and target.has("carryless_mul", ROW, ROW)

    @property
    def stored_bytes(self) -> int:
        return (1 + self.folds) * BYTES * self.blocks

    def _field(self, b: Builder) -> Field:
        return Field(b, self.chain.modulus, self.chain.is_reversed)

    def _power(self, exponent: int, bits: int = ROW, is_folded: bool = False) -> Access:
        """With the lower ones that fill a vector."""
        return Access(
            self.region, self.offset + BYTES * (self.blocks * (1 + is_folded) - exponent), 0, bits // 8
        )

    def store_powers(self, b: Builder, state: Op) -> None:
        field = self._field(b)
        powers = {1: field.factor(self.chain.made_multiplier(b, state))}
        for exponent in range(1, self.blocks + 1):
            if exponent > 1:
                powers[exponent] = field.times(powers[exponent // 2], powers[exponent - exponent // 2])
            b.store(powers[exponent], state, self._power(exponent))
            if self.folds:
                b.store(field.folded(powers[exponent]), state, self._power(exponent, is_folded=True))

    def _blocks(self, field: Field, pointer: Op, offset: int, bits: int) -> Op:
        return field.shuffled(self.chain.text(field.b, pointer, offset, bits), self.chain.order)

    def _around(self, b: Builder, work: Callable[[Field, Op, Op], Op]) -> None:
        """`work` takes the pointer to the powers and the accumulator, which it gives anew."""
        field, chain = self._field(b), self.chain
        chain.store(
            b, field.turned(work(field, chain.pointer(b, chain.factors[0]), field.turned(chain.loaded(b))))
        )

    def in_steps(self, b: Builder) -> None:
        """The body of a function whose count is of whole steps, and is not 0."""
        (text, count, *_), bits = b.parameters, self.bits

        def work(field: Field, powers: Op, first: Op) -> Op:
            def step(pointer: Op, total: Op) -> Values:
                def product(number: int) -> Product:
                    x, exponent = (
                        self._blocks(field, pointer, number * bits // 8, bits),
                        self.blocks - number * bits // ROW,
                    )
                    x = x if number else field.xor(x, _widened(b, total, bits))
                    y = b.load(bits, powers, self._power(exponent, bits))
                    if not self.folds:
                        return field.product(x, y)
                    folded = b.load(bits, powers, self._power(exponent, bits, is_folded=True))
                    return Product(
                        field.part(x, y, 0x00),
                        field.part(field.folded(x), folded, 0x00),
                        field.part(x, y, 0x11),
                    )

                # The block that waits for the step before comes last.
                low, middle, high = reduce(field.total, map(product, reversed(range(_VECTORS_A_STEP))))
                middle = field.xor(middle, low, high) if self.folds else middle
                following = field.reduced(Product(low, middle, high))
                while following.bits > ROW:
                    half = following.bits // 2
                    following = field.xor(
                        *(b.vector((f"{n}_half", half), [following], half) for n in ("lower", "upper"))
                    )
                return [b.advance(pointer, BYTES * self.blocks), following]

            return b.count_down(count, [text, first], step, CHAINED)[1]

        self._around(b, work)

    def in_one_sum(self, b: Builder) -> None:
        """The body of a function for at least one block, and less than a step."""
        text, count, *_ = b.parameters

        def work(field: Field, powers: Op, first: Op) -> Op:
            def product(pointer: Op, position: Op, added: list[Op]) -> Product:
                power = b.load(ROW, powers, self._power(self.blocks)._replace(scale=BYTES), position)
                return field.product(field.xor(self._blocks(field, pointer, 0, ROW), *added), power)

            def one_more(pointer: Op, position: Op, *total: Op) -> Values:
                pointer, position = b.advance(pointer, BYTES), b.add(position, 1)
                return [pointer, position, *field.total(Product(*total), product(pointer, position, []))]

            start = b.sub(b.const(self.blocks, INDEX), count)
            total = b.repeat(b.add(count, -1), [text, start, *product(text, start, [first])], one_more)[2:]
            return field.reduced(Product(*total))

        self._around(b, work)


def _widened(b: Builder, x: Op, bits: int) -> Op:
    while x.bits < bits:
        x = b.vector(("join_halves", x.bits), [x, b.const(0, x.bits)], 2 * x.bits)
    return x
