"""Arithmetic on vectors with lanes of one width, made of whatever operations the target has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op, mask
from roundsmith.compiler.ir.vectors import ROW, join, repeated
from roundsmith.compiler.machines.target import Target

_ZEROED = 0x80
_SWAP_NEIGHBOURS = 0xB1
_ODDS_DOWN = 0xF5


class Unsupported(Exception):
    """The loop cannot be done in lanes of this width on this target."""


class Condition(NamedTuple):
    """It holds where `lanes`, a mask or a vector of all ones and all zeros, is set; or where it is not."""

    lanes: Op
    is_set: bool = True

    @property
    def opposite(self) -> Condition:
        return Condition(self.lanes, not self.is_set)


class LaneArithmetic:
    """`bits` is the width of a word, which is narrower than its lane only if that has 64 bits."""

    def __init__(self, b: Builder, target: Target, lane: int, bits: int = 0) -> None:
        self.b, self.target, self.lane, self.bits = b, target, lane, bits or target.vector_bits
        self.count, self.zero, self.has_masks = self.bits // lane, self.constant(0), self.has("blend")

    def constant(self, value: int) -> Op:
        return self.b.const(repeated(value, self.lane, self.bits), self.bits)

    def has(self, name: str, lane: int = 0) -> bool:
        return self.target.has(name, lane or self.lane, self.bits)

    def op(self, name: str, lane: int, *operands: Op | int) -> Op:
        if not self.has(name, lane):
            raise Unsupported(f"the operation `{name}` on {lane}-bit words")
        args = [operand for operand in operands if isinstance(operand, Op)]
        return self.b.vector((name, lane, *operands[len(args) :]), args, self.bits)

    def shuffle_words(self, x: Op, order: int) -> Op:
        return self.op("shuffle_first_four", 32, x, order)

    def shuffle_halves(self, x: Op, order: int) -> Op:
        return self.op("shuffle_last_four", 16, self.op("shuffle_first_four", 16, x, order), order)

    def splat(self, scalar: Op) -> Op:
        """Of a word that fits a lane."""
        if self.has("splat"):
            return self.op("splat", self.lane, self.b.resize(scalar, max(INDEX, self.lane)))
        if self.lane == 64:
            halves = [self.op("from_scalar", 32, self.b.field(scalar, low, INDEX, INDEX)) for low in (0, 32)]
            return self.shuffle_words(self.op("zip_low", 32, *halves), 0x44)
        word = self.b.mul(scalar, repeated(1, self.lane, INDEX))
        return self.repeated_word(self.op("from_scalar", 32, word), 0)

    def repeated_word(self, x: Op, number: int) -> Op:
        """One of the 32-bit words of a row, all over it."""
        if self.bits < ROW:
            return self.op("zip_high" if number else "zip_low", 32, x, x)
        return self.shuffle_words(x, 0x55 * number)

    def and_(self, x: Op, y: Op) -> Op:
        for first, second in ((x, y), (y, x)):
            if first is self.zero or second is self.constant(-1):
                return first
        return self.op("and", 32, x, y)

    def masked_choice(self, where: Op, x: Op, y: Op) -> Op:
        """The bits of `x` that are set in `where`, and the others of `y`."""
        chosen = self.and_(where, x)
        return self.bitwise("or", chosen, y if y is self.zero else self.op("not_and", 32, where, y))

    def bitwise(self, opcode: str, x: Op, y: Op) -> Op:
        if opcode == "and":
            return self.and_(x, y)
        return y if x is self.zero else x if y is self.zero else self.op(opcode, 32, x, y)

    def add(self, x: Op, y: Op, bits: int) -> Op:
        for first, second in ((x, y), (y, x)):
            if first is self.zero:
                return second
            if (positive := self._negated(first, bits)) is not None:
                return self.sub(second, positive, bits)
        return self.op("add", bits, x, y)

    def sub(self, x: Op, y: Op, bits: int) -> Op:
        if (positive := self._negated(y, bits)) is not None:
            return self.add(x, positive, bits)
        return x if y is self.zero else self.op("sub", bits, x, y)

    def _negated(self, x: Op, bits: int) -> Op | None:
        return x.args[1] if x.attr == ("sub", bits) and x.args[0] is self.zero else None

    def mul(self, x: Op, y: Op, bits: int) -> Op:
        if self.has("mul", bits):
            return self.op("mul", bits, x, y)
        if bits < 64:
            return self._half_of_product(x, y, 0x88)
        first, second = (self.op("mul_halves", 64, self.shr(a, 32), b) for a, b in ((x, y), (y, x)))
        return self.add(self.op("mul_halves", 64, x, y), self.shl(self.add(first, second, 64), 32), 64)

    def mul_high(self, x: Op, y: Op) -> Op:
        return self.op("mul_high", 16, x, y) if self.lane == 16 else self._half_of_product(x, y, 0xDD)

    def _half_of_product(self, x: Op, y: Op, halves: int) -> Op:
        odd = self.op("mul_halves", 64, *(self.shuffle_words(word, _ODDS_DOWN) for word in (x, y)))
        even = self.op("mul_halves", 64, x, y)
        return self.shuffle_words(self.op("shuffle_pairs", 32, even, odd, halves), 0xD8)

    def shl(self, x: Op, count: int, bits: int = 0) -> Op:
        if count == 1:
            # More ports add than shift.
            return self.op("add", bits or self.lane, x, x)
        return self.op("shl", bits or self.lane, x, count) if count else x

    def shr(self, x: Op, count: int, bits: int = 0) -> Op:
        return self.op("shr", bits or self.lane, x, count) if count else x

    def bytes_of(self, x: Op, picks: Sequence[int]) -> Op:
        """Each lane gets these of its own bytes, and zeros above them."""
        size = self.lane // 8
        starts = range(0, ROW // 8, size)
        row = [start + picks[i] if i < len(picks) else _ZEROED for start in starts for i in range(size)]
        return self.shuffled(x, row)

    def shuffled(self, x: Op, row: Sequence[int]) -> Op:
        return self.op("shuffle_bytes", 8, x, self.b.const(repeated(join(row, 8), ROW, self.bits), self.bits))

    def rol(self, x: Op, count: int, bits: int) -> Op:
        if self.has("rol", bits):
            return self.op("rol", bits, x, count)
        if count % 8 == 0 and self.has("shuffle_bytes", 8):
            return self.bytes_of(x, [(i - count // 8) % (bits // 8) for i in range(bits // 8)])
        if (count, bits) in ((32, 64), (16, 32)):
            return (self.shuffle_words if bits == 64 else self.shuffle_halves)(x, _SWAP_NEIGHBOURS)
        return self.bitwise("or", self.shr(x, bits - count, bits), self.shl(x, count, bits))

    def swap_bytes(self, x: Op, bits: int) -> Op:
        if self.has("shuffle_bytes", 8):
            return self.bytes_of(x, range(bits // 8)[::-1])
        for width in (n for n in (16, 32, 64) if n <= bits):
            x = self.rol(x, width // 2, width)
        return x

    def shifted_by(self, opcode: str, x: Op, count: Op, count_ones: int, bits: int) -> Op:
        """A shift or a rotation by each lane's own count, which is taken modulo the width."""
        if opcode in ("rol", "ror") and self.has(f"{opcode}_each", bits):
            return self.op(f"{opcode}_each", bits, x, count)
        count = self.and_(count, self.constant(bits - 1)) if count_ones >= bits else count
        towards, away = ("shl_each", "shr_each") if opcode[2] == "l" else ("shr_each", "shl_each")
        moved = self.op(towards, bits, x, count)
        if opcode in ("shl", "shr"):
            return moved
        return self.bitwise("or", moved, self.op(away, bits, x, self.sub(self.constant(bits), count, bits)))

    def equal(self, x: Op, y: Op) -> Condition:
        return Condition(self.op("where_equal" if self.has_masks else "equal", self.lane, x, y))

    def below(self, x: Op, y: Op, ones: int = -1) -> Condition:
        """`ones` has each bit that either can have."""
        top = 1 << self.lane - 1
        if self.has_masks:
            return Condition(self.op("where_below", self.lane, x, y))
        if ones & top and self.has("sub_to_zero"):
            return self.equal(self.op("sub_to_zero", self.lane, y, x), self.zero).opposite
        if ones & top:
            x, y = (self.bitwise("xor", word, self.constant(top)) for word in (x, y))
        return Condition(self.op("greater_signed", self.lane, y, x))

    def has_bit(self, x: Op, bit: int) -> Condition:
        """In lanes of 32 bits. This way leaves the port of the permutes alone."""
        signs = self.shl(x, 31 - bit)
        where = (
            self.op("where_negative", 32, signs) if self.has_masks else self.op("shr_signed", 32, signs, 31)
        )
        return Condition(where)

    def flag(self, condition: Condition) -> Op:
        """1 where it holds, and else 0."""
        if self.has_masks:
            return self.select(condition, self.constant(1), self.zero)
        if condition.is_set:
            return self.sub(self.zero, condition.lanes, self.lane)
        test = condition.lanes
        if test.attr == ("equal", self.lane) and test.args[1] is self.zero and self.has("min"):
            return self.op("min", self.lane, test.args[0], self.constant(1))
        return self.op("not_and", 32, test, self.constant(1))

    def select(self, condition: Condition, x: Op, y: Op) -> Op:
        if x is y:
            return x
        if x.attr == ("add", self.lane) and set(x.args) == {y, self.constant(1)} and not self.has_masks:
            return self.add(y, self.flag(condition), self.lane)
        where, (x, y) = condition.lanes, (x, y) if condition.is_set else (y, x)
        if self.has_masks:
            return self.op("blend", self.lane, y, x, where)
        return self.masked_choice(where, x, y)

    def window(self, limbs: Sequence[Op], ones: int, low: int, width: int) -> Op:
        """`width` bits from bit `low` up, which may be negative, of a word that has only `ones`."""
        lane, (first, skipped) = self.lane, divmod(low, self.lane)
        lower, upper = (limbs[i] if 0 <= i < len(limbs) else self.zero for i in (first, first + 1))
        upper = upper if skipped + width > lane else self.zero
        kept = mask(lane if upper is not self.zero else lane - skipped)
        present = (ones >> low if low >= 0 else ones << -low) & kept
        if not present & mask(width):
            return self.zero
        is_dirty = present >> width != 0
        is_bytes = is_dirty and skipped and upper is self.zero and (skipped | width) % 8 == 0
        # With masks, the port that shuffles is the busiest.
        if is_bytes and self.has("shuffle_bytes", 8) and not self.has_masks:
            return self.bytes_of(lower, range(skipped // 8, (skipped + width) // 8))
        if lower is upper and skipped:
            joined = self.rol(lower, lane - skipped, lane)
        else:
            joined = self.bitwise("or", self.shr(lower, skipped), self.shl(upper, -skipped % lane))
        return self.and_(joined, self.constant(mask(width))) if is_dirty else joined
