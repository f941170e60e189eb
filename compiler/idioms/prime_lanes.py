"""A Horner chain modulo 2^k - c with a block in each 64-bit lane, and limbs short enough to put off carries.

Each lane is a chain of its own, whose multiplier is a power. They are joined at the end. The largest value of
every limb is followed here, and a modulus for which one would overflow is refused.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from roundsmith.compiler.idioms.horner import Chain
from roundsmith.compiler.idioms.prime_chains import reduced
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import CHAINED, Access, Op, mask
from roundsmith.compiler.ir.vectors import ROW, join
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic, Unsupported
from roundsmith.compiler.machines.target import Target

_LANE, _VECTORS_A_STEP = 64, 2
_FUSED_BITS = 52


class Limb(NamedTuple):
    vector: Op
    most: int


Number = list[Limb]


class PrimeLanes:
    def __init__(self, chain: Chain, b: Builder, target: Target) -> None:
        self.chain, self.b, self.math = chain, b, LaneArithmetic(b, target, _LANE)
        self.is_fused = self.math.has("add_low_product")
        self.operand_bits, k = _FUSED_BITS if self.is_fused else _LANE // 2, chain.modulus.bit_length()
        self.count = -(-k // (self.operand_bits - 6))
        self.width = -(-k // self.count)
        self.c = (1 << self.count * self.width) % chain.modulus
        self.blocks = _VECTORS_A_STEP * self.math.count
        numbers = max(chain.accumulator.ones, chain.multiplier.ones, chain.constant + mask(8 * chain.size))
        is_plain = chain.order == tuple(range(ROW // 8)) and not chain.constant & mask(ROW)
        if not is_plain or numbers >> self.count * self.width + 1 or self.c >> 8 or self.count < 2:
            raise Unsupported("this chain")

    def _limb(self, vector: Op, most: int) -> Limb:
        if most >> _LANE:
            raise Unsupported("a limb that overflows")
        return Limb(vector, most)

    def _add(self, x: Limb, y: Limb) -> Limb:
        return self._limb(self.math.add(x.vector, y.vector, _LANE), x.most + y.most)

    def _scaled(self, x: Limb, factor: int) -> Limb:
        shifted = (
            self._limb(self.math.shl(x.vector, n), x.most << n)
            for n in range(factor.bit_length())
            if factor >> n & 1
        )
        return reduce(self._add, shifted)

    def _products(self, pairs: Sequence[tuple[Number, Number]], added: Number) -> Number:
        """The sum of the products, and of `added`. Nothing is carried."""
        math, count, zero = self.math, self.count, Limb(self.math.zero, 0)
        lows, highs = list(added) or [zero] * count, [zero] * count
        for x, y in pairs:
            for i, first in enumerate(x):
                for n in range(count):
                    second = y[n - i] if n >= i else self._scaled(y[n - i], self.c)
                    if max(first.most, second.most) >> self.operand_bits:
                        raise Unsupported("a limb too long to multiply")
                    most, operands = first.most * second.most, (first.vector, second.vector)
                    if self.is_fused:
                        low = math.op("add_low_product", _LANE, lows[n].vector, *operands)
                        high = math.op("add_high_product", _LANE, highs[n].vector, *operands)
                        lows[n] = self._limb(low, lows[n].most + mask(_FUSED_BITS))
                        highs[n] = self._limb(high, highs[n].most + (most >> _FUSED_BITS))
                    else:
                        lows[n] = self._add(
                            lows[n], self._limb(math.op("mul_halves", _LANE, *operands), most)
                        )
        for n in range(count * self.is_fused):
            factor = (1 if n else self.c) << _FUSED_BITS - self.width
            lows[n] = self._add(lows[n], self._scaled(highs[n - 1], factor))
        return lows

    def _carried(self, limbs: Number) -> Number:
        """Two chains of carries run side by side, and each goes one limb into the other's."""
        math, limbs, second = self.math, list(limbs), (self.count + 1) // 2
        for step in range(second + 1):
            for n in [step, second + step][: 1 + (second + step <= self.count)]:
                (vector, most), following = limbs[n % self.count], (n + 1) % self.count
                carry = Limb(math.shr(vector, self.width), most >> self.width)
                limbs[n % self.count] = Limb(
                    math.and_(vector, math.constant(mask(self.width))), mask(self.width)
                )
                limbs[following] = self._add(
                    limbs[following], carry if following else self._scaled(carry, self.c)
                )
        return limbs

    def _times(self, x: Number, y: Number) -> Number:
        return self._carried(self._products([(x, y)], []))

    def _spread(self, word: Op) -> Number:
        widths = [*[self.width] * (self.count - 1), _LANE]
        limbs = (self.b.field(word, n * self.width, width, _LANE) for n, width in enumerate(widths))
        return [Limb(self.math.splat(limb), limb.ones) for limb in limbs]

    def _where(self, lanes: Sequence[bool], x: Number, otherwise: int) -> Number:
        math, chosen = self.math, self.b.const(join((-each for each in lanes), _LANE), self.math.bits)
        others = self.b.const(join((otherwise * (not each) for each in lanes), _LANE), math.bits)
        first, *rest = (Limb(math.and_(limb.vector, chosen), limb.most) for limb in x)
        return [Limb(math.bitwise("or", first.vector, others), max(first.most, otherwise)), *rest]

    def _text(self, pointer: Op, number: int) -> Number:
        """Lanes 2n and 2n + 1 get row n of two vectors."""
        math, size = self.math, self.math.bits // 8
        vectors = [self.chain.text(self.b, pointer, (2 * number + n) * size, math.bits) for n in (0, 1)]
        halves, limbs = [math.op(name, _LANE, *vectors) for name in ("zip_low", "zip_high")], []
        for low in range(0, self.count * self.width, self.width):
            width = _LANE if low + self.width == self.count * self.width else self.width
            constant, most = (each >> low & mask(width) for each in (self.chain.constant, mask(ROW)))
            window = math.window(halves, mask(ROW), low, width)
            limbs.append(Limb(math.bitwise("or", window, math.constant(constant)), most | constant))
        return limbs

    def _sum(self, x: Number, y: Number) -> Number:
        return list(map(self._add, x, y))

    def in_steps(self) -> None:
        """The body of a function whose count is of whole steps, and is not 0."""
        b, chain, math, (text, count, *_) = self.b, self.chain, self.math, self.b.parameters
        squares = [self._spread(chain.made_multiplier(b, chain.pointer(b, chain.factors[0])))]
        while 1 << len(squares) <= self.blocks:
            squares.append(self._times(squares[-1], squares[-1]))
        far, near = squares[-1], squares[-2]
        start = self._sum(
            self._text(text, 0),
            self._where([not n for n in range(math.count)], self._spread(chain.loaded(b)), 0),
        )
        # A limb may have one bit too many, so that a single round of carries is enough.
        most = mask(self.width + 1)

        def settled(limbs: Number) -> Values:
            if any(limb.most > most for limb in limbs):
                raise Unsupported("limbs that grow")
            return [limb.vector for limb in limbs]

        def step(pointer: Op, *total: Op) -> Values:
            # The products of the text come first, since they do not wait for the step before.
            pairs = [(self._text(pointer, 0), near), ([Limb(vector, most) for vector in total], far)]
            following = self._carried(self._products(pairs, self._text(pointer, 1)))
            return [b.advance(pointer, self.blocks * chain.size), *settled(following)]

        first = settled(self._carried(self._products([(start, near)], self._text(text, 1))))
        _, *total = b.repeat(
            b.add(count, -1), [b.advance(text, self.blocks * chain.size), *first], step, CHAINED
        )
        # The last block needs the first power, and each one before it one more.
        behind = [math.count - 1 - lane // 2 - lane % 2 * math.count // 2 for lane in range(math.count)]
        factors = (
            self._where([bool(n >> bit & 1) for n in behind], each, 1)
            for bit, each in enumerate(squares[:-2])
        )
        limbs = self._times(
            [Limb(vector, most) for vector in total], reduce(self._times, factors, squares[0])
        )
        chain.store(
            b, reduced(b, chain, [(self._across(limb), n * self.width) for n, limb in enumerate(limbs)])
        )

    def _across(self, limb: Limb) -> Op:
        """The sum of its lanes."""
        b, size = self.b, self.math.bits // 8
        buffer = b.buffer(size, "lanes")
        b.store(limb.vector, buffer, Access(buffer.attr[0], 0, 0, size))
        ones = mask(limb.most.bit_length())
        return reduce(
            b.add,
            (b.load(_LANE, buffer, Access(buffer.attr[0], n, 0, 8), None, ones) for n in range(0, size, 8)),
        )
