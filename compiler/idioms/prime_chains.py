"""A Horner chain modulo 2^k - c in machine words, reduced only as far as the next step needs.

The accumulator is whole limbs and a few bits above them. A product that would lie above those bits comes down
times c, which takes a multiplier whose upper limbs have zeros at both ends, as a clamped key has.
"""

from collections.abc import Callable
from functools import partial, reduce

from roundsmith.compiler.idioms.horner import Chain
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import CHAINED, Op, mask
from roundsmith.compiler.ir.vectors import split


def reduced(b: Builder, chain: Chain, parts: list[tuple[Op, int]]) -> Op:
    """The sum of these words, each shifted up by so many bits."""
    bits = sum(word.ones << low for word, low in parts).bit_length() + 1
    total = reduce(b.add, (b.shl(b.resize(word, bits), low) for word, low in parts))
    return b.binary("mod", b.resize(total, max(bits, chain.modulus.bit_length())), chain.modulus)


class PrimeChain:
    def __init__(self, chain: Chain, ones: int, word: int) -> None:
        """`ones` are those of the multiplier's loads."""
        self.chain, self.ones, self.word = chain, ones, word
        self.k = chain.modulus.bit_length()
        self.c, (self.count, self.above) = (1 << self.k) - chain.modulus, divmod(self.k, word)
        self.top = mask(max(1, self.above) + 1)
        """The most that lies above the whole limbs, even with a block added."""

    def fits(self, multiplier: int) -> bool:
        """From the bits that the multiplier can have."""
        chain, word, limbs = self.chain, self.word, split(multiplier, self.word * self.count, self.word)
        if chain.order != tuple(range(chain.size)) or 8 * chain.size != word * self.count or self.count < 2:
            return False
        is_clamped = not multiplier >> word * self.count and not any(
            limb & mask(self.above) for limb in limbs[1:]
        )
        is_small = not chain.constant & mask(8 * chain.size) and chain.constant >> self.k - 1 == 0
        largest = max(limbs[0], *(self.c * (limb >> self.above) for limb in limbs[1:]), *limbs)
        # What lies above the whole limbs after a product must fit one limb, also times c.
        above = sum(limbs) + self.top * limbs[0] + self.top + 2
        has_room = (
            max(self.count + 1, self.top) * largest < 1 << word
            and max(above, self.c * (above >> self.above)) < 1 << word
        )
        return is_clamped and is_small and has_room and not chain.accumulator.ones >> self.k

    def _limbs(self, b: Builder, number: Op) -> list[Op]:
        return [b.field(number, self.word * n, self.word, self.word) for n in range(self.count + 1)]

    def _of_a_block(self, b: Builder, pointer: Op | None, number: int, limb: int) -> Op:
        chain = self.chain
        if pointer is None or limb == self.count:
            return b.const(chain.constant >> 8 * chain.size if pointer else 0, self.word)
        return chain.text(b, pointer, number * chain.size + limb * self.word // 8, self.word)

    def _pair(self, b: Builder, low: Op, high: Op | None = None) -> Op:
        low = b.resize(low, 2 * self.word)
        return b.or_(low, b.shl(b.resize(high, 2 * self.word), self.word)) if high else low

    def _carried(self, b: Builder, columns: list[Op], top: Op) -> list[Op]:
        """Each column is two limbs wide. `top` goes above the last, which is one."""
        word, limbs, carry = self.word, [], b.const(0, self.word)
        for column in (*columns[:-1], b.add(columns[-1], b.shl(self._pair(b, top), word))):
            total = b.add(column, self._pair(b, carry))
            limbs.append(b.resize(total, word))
            carry = b.field(total, word, word, word)
        return [*limbs, carry]

    def _step(self, b: Builder, total: Values, factors: Values, block: Callable[[int], Op]) -> list[Op]:
        """`total` times the multiplier, plus `block`. `factors` are its limbs, then those brought down."""
        word, count, (*limbs, top) = self.word, self.count, total
        columns = [b.const(0, 2 * word)] * count
        # Each limb meets all its factors in turn, since `mulx` wants one operand in a fixed register.
        for i, limb in enumerate(limbs):
            for n in range(count):
                factor = factors[n - i if i <= n else 2 * count - 1 + n - i]
                product = b.mul(self._pair(b, limb), self._pair(b, factor))
                # A short term joins a product, which is ready sooner than the column's sum.
                if i == 0:
                    product = b.add(product, self._pair(b, block(n)))
                elif i == 1 and n:
                    product = b.add(product, self._pair(b, b.mul(top, factors[count + n - 1])))
                columns[n] = b.add(columns[n], product)
        above = b.add(b.add(b.mul(top, factors[0]), block(count)), b.field(columns[-1], word, word, word))
        quotient = b.shr(above, self.above)
        # This takes less time than a product.
        down = (
            b.add(b.and_(above, -1 << self.above), quotient)
            if self.c == (1 << self.above) + 1
            else b.mul(quotient, self.c)
        )
        columns[0], columns[-1] = (
            b.add(columns[0], self._pair(b, down)),
            self._pair(b, b.resize(columns[-1], word)),
        )
        return self._carried(b, columns, b.field(above, 0, self.above, word))

    def in_steps(self, b: Builder, blocks: int) -> None:
        """The body of a function whose count is of steps of so many blocks, and is not 0."""
        chain, (text, count, *_) = self.chain, b.parameters
        b.function.is_in_order = True
        factors = self._limbs(b, chain.made_multiplier(b, chain.pointer(b, chain.factors[0]), self.ones))[:-1]
        factors += [b.mul(b.shr(limb, self.above), self.c) for limb in factors[1:]]

        def step(pointer: Op, *given: Op) -> Values:
            *limbs, top = (self._of_a_block(b, pointer, 0, n) for n in range(self.count + 1))
            columns = [b.add(self._pair(b, x), self._pair(b, y)) for x, y in zip(given, limbs, strict=False)]
            total = self._carried(b, columns, b.add(given[-1], top))
            for number in range(1, blocks + 1):
                following = partial(self._of_a_block, b, pointer if number < blocks else None, number)
                total = self._step(b, total, factors, following)
            return [b.advance(pointer, blocks * chain.size), *total]

        _, *limbs, top = b.count_down(count, [text, *self._limbs(b, chain.loaded(b))], step, CHAINED)
        limbs.append(b.and_(top, self.top))
        chain.store(b, reduced(b, chain, [(limb, self.word * n) for n, limb in enumerate(limbs)]))
