"""Arithmetic on vectors with lanes of one width, made of whatever operations the unit has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op, mask
from roundsmith.compiler.ir.vectors import ROW, SUFFIXES, join, repeated
from roundsmith.compiler.lanes.unit import Unit, Unsupported

_ZEROED = 0x80
_SWAP_NEIGHBOURS = 0xB1
_ODDS_DOWN = 0xF5


class Condition(NamedTuple):
    """It holds where `lanes`, a mask or a vector of all ones and all zeros, is set; or where it is not."""

    lanes: Op
    is_set: bool = True

    @property
    def opposite(self) -> Condition:
        return Condition(self.lanes, not self.is_set)


class LaneArithmetic:
    """`bits` is the width of a word, which is narrower than its lane only if that has 64 bits."""

    def __init__(self, b: Builder, unit: Unit, lane: int) -> None:
        self.b, self.unit, self.lane, self.count = b, unit, lane, unit.bits // lane
        self.zero = self.constant(0)

    def constant(self, value: int) -> Op:
        return self.b.const(repeated(value, self.lane, self.unit.bits), self.unit.bits)

    def op(self, name: str, *operands: Op | int) -> Op:
        if not self.unit.has(name):
            raise Unsupported(f"an operation that needs `{name}`")
        args = [operand for operand in operands if isinstance(operand, Op)]
        return self.b.vector(name, args, self.unit.bits, *(o for o in operands if isinstance(o, int)))

    def splat(self, scalar: Op) -> Op:
        """Of a word that fits a lane."""
        if self.unit.has(name := "vpbroadcast" + SUFFIXES[self.lane]):
            return self.op(name, self.b.resize(scalar, max(INDEX, self.lane)))
        if self.lane == 64:
            halves = [self.op("vmovd", self.b.field(scalar, low, INDEX, INDEX)) for low in (0, 32)]
            return self.op("vpshufd", self.op("vpunpckldq", *halves), 0x44)
        word = self.b.mul(scalar, repeated(1, self.lane, INDEX))
        return self.op("vpshufd", self.op("vmovd", word), 0)

    def and_(self, x: Op, y: Op) -> Op:
        for first, second in ((x, y), (y, x)):
            if first is self.zero or second is self.constant(-1):
                return first
        return self.op("vpand", x, y)

    def bitwise(self, opcode: str, x: Op, y: Op) -> Op:
        if opcode == "and":
            return self.and_(x, y)
        return y if x is self.zero else x if y is self.zero else self.op("vp" + opcode, x, y)

    def add(self, x: Op, y: Op, bits: int) -> Op:
        for first, second in ((x, y), (y, x)):
            if first is self.zero:
                return second
            if (positive := self._negated(first, bits)) is not None:
                return self.sub(second, positive, bits)
        return self.op("vpadd" + SUFFIXES[bits], x, y)

    def sub(self, x: Op, y: Op, bits: int) -> Op:
        if (positive := self._negated(y, bits)) is not None:
            return self.add(x, positive, bits)
        return x if y is self.zero else self.op("vpsub" + SUFFIXES[bits], x, y)

    def _negated(self, x: Op, bits: int) -> Op | None:
        return x.args[1] if x.attr == ("vpsub" + SUFFIXES[bits],) and x.args[0] is self.zero else None

    def mul(self, x: Op, y: Op, bits: int) -> Op:
        if bits == 64:
            crossed = [self.op("vpmuludq", self.shr(a, 32), b) for a, b in ((x, y), (y, x))]
            return self.add(self.op("vpmuludq", x, y), self.shl(self.add(crossed[0], crossed[1], 64), 32), 64)
        if self.unit.has(name := "vpmull" + SUFFIXES[bits]):
            return self.op(name, x, y)
        return self._half_of_product(x, y, 0x88)

    def mul_high(self, x: Op, y: Op) -> Op:
        return self.op("vpmulhuw", x, y) if self.lane == 16 else self._half_of_product(x, y, 0xDD)

    def _half_of_product(self, x: Op, y: Op, halves: int) -> Op:
        odd = self.op("vpmuludq", *(self.op("vpshufd", word, _ODDS_DOWN) for word in (x, y)))
        return self.op("vpshufd", self.op("vshufps", self.op("vpmuludq", x, y), odd, halves), 0xD8)

    def shl(self, x: Op, count: int, bits: int | None = None) -> Op:
        suffix = SUFFIXES[bits or self.lane]
        if count == 1:
            # More ports add than shift.
            return self.op("vpadd" + suffix, x, x)
        return self.op("vpsll" + suffix, x, count) if count else x

    def shr(self, x: Op, count: int, bits: int | None = None) -> Op:
        return self.op("vpsrl" + SUFFIXES[bits or self.lane], x, count) if count else x

    def bytes_of(self, x: Op, picks: Sequence[int]) -> Op:
        """Each lane gets these of its own bytes, and zeros above them."""
        size = self.lane // 8
        row = [
            start + picks[i] if i < len(picks) else _ZEROED
            for start in range(0, ROW // 8, size)
            for i in range(size)
        ]
        return self.shuffled(x, row)

    def shuffled(self, x: Op, row: Sequence[int]) -> Op:
        return self.op(
            "vpshufb", x, self.b.const(repeated(join(row, 8), ROW, self.unit.bits), self.unit.bits)
        )

    def rol(self, x: Op, count: int, bits: int) -> Op:
        if bits > 16 and self.unit.has(name := "vprol" + SUFFIXES[bits]):
            return self.op(name, x, count)
        if count % 8 == 0 and self.unit.has("vpshufb"):
            return self.bytes_of(x, [(i - count // 8) % (bits // 8) for i in range(bits // 8)])
        if (count, bits) == (32, 64):
            return self.op("vpshufd", x, _SWAP_NEIGHBOURS)
        if (count, bits) == (16, 32):
            return self.op("vpshufhw", self.op("vpshuflw", x, _SWAP_NEIGHBOURS), _SWAP_NEIGHBOURS)
        return self.bitwise("or", self.shr(x, bits - count, bits), self.shl(x, count, bits))

    def swap_bytes(self, x: Op, bits: int) -> Op:
        if self.unit.has("vpshufb"):
            return self.bytes_of(x, range(bits // 8)[::-1])
        for width in (n for n in (16, 32, 64) if n <= bits):
            x = self.rol(x, width // 2, width)
        return x

    def shifted_by(self, opcode: str, x: Op, count: Op, count_ones: int, bits: int) -> Op:
        """A shift or a rotation by each lane's own count, which is taken modulo the width."""
        suffix = SUFFIXES[bits]
        if opcode in ("rol", "ror") and self.unit.has(name := f"vp{opcode}v{suffix}") and bits > 16:
            return self.op(name, x, count)
        count = self.and_(count, self.constant(bits - 1)) if count_ones >= bits else count
        towards, away = ("vpsllv", "vpsrlv") if opcode[2] == "l" else ("vpsrlv", "vpsllv")
        moved = self.op(towards + suffix, x, count)
        if opcode in ("shl", "shr"):
            return moved
        return self.bitwise(
            "or", moved, self.op(away + suffix, x, self.sub(self.constant(bits), count, bits))
        )

    def equal(self, x: Op, y: Op) -> Condition:
        return Condition(
            self.op(("vpcmpequ" if self.unit.has_masks else "vpcmpeq") + SUFFIXES[self.lane], x, y)
        )

    def below(self, x: Op, y: Op, ones: int = -1) -> Condition:
        """`ones` has each bit that either can have."""
        suffix, top = SUFFIXES[self.lane], 1 << self.lane - 1
        if self.unit.has_masks:
            return Condition(self.op("vpcmpltu" + suffix, x, y))
        if ones & top and self.lane == 16:
            return self.equal(self.op("vpsubusw", y, x), self.zero).opposite
        if ones & top:
            x, y = (self.bitwise("xor", word, self.constant(top)) for word in (x, y))
        return Condition(self.op("vpcmpgt" + suffix, y, x))

    def has_bit(self, x: Op, bit: int) -> Condition:
        """In lanes of 32 bits. This way leaves the port of the permutes alone."""
        signs = self.shl(x, 31 - bit)
        return Condition(self.op("vpmovd2m", signs) if self.unit.has_masks else self.op("vpsrad", signs, 31))

    def flag(self, condition: Condition) -> Op:
        """1 where it holds, and else 0."""
        if self.unit.has_masks:
            return self.select(condition, self.constant(1), self.zero)
        if condition.is_set:
            return self.sub(self.zero, condition.lanes, self.lane)
        test = condition.lanes
        if test.attr == ("vpcmpeqw",) and test.args[1] is self.zero and self.unit.has("vpminuw"):
            return self.op("vpminuw", test.args[0], self.constant(1))
        return self.op("vpandn", test, self.constant(1))

    def select(self, condition: Condition, x: Op, y: Op) -> Op:
        if x is y:
            return x
        is_one_more = x.attr == ("vpadd" + SUFFIXES[self.lane],) and set(x.args) == {y, self.constant(1)}
        if is_one_more and not self.unit.has_masks:
            return self.add(y, self.flag(condition), self.lane)
        where, (x, y) = condition.lanes, (x, y) if condition.is_set else (y, x)
        if self.unit.has_masks:
            return self.op("vpblendm" + SUFFIXES[self.lane], y, x, where)
        return self.bitwise("or", self.and_(where, x), y if y is self.zero else self.op("vpandn", where, y))

    def window(self, limbs: Sequence[Op], ones: int, low: int, width: int) -> Op:
        """`width` bits from bit `low` up, which may be negative, of a word that has only `ones`."""
        lane, (first, skipped) = self.lane, divmod(low, self.lane)
        lower, upper = (limbs[i] if 0 <= i < len(limbs) else self.zero for i in (first, first + 1))
        upper = upper if skipped + width > lane else self.zero
        present = (ones >> low if low >= 0 else ones << -low) & mask(
            lane if upper is not self.zero else lane - skipped
        )
        if not present & mask(width):
            return self.zero
        is_dirty = present >> width != 0
        if (
            is_dirty
            and skipped
            and upper is self.zero
            and (skipped | width) % 8 == 0
            and self.unit.bits == 256
        ):
            return self.bytes_of(lower, range(skipped // 8, (skipped + width) // 8))
        if lower is upper and skipped:
            joined = self.rol(lower, lane - skipped, lane)
        else:
            joined = self.bitwise("or", self.shr(lower, skipped), self.shl(upper, -skipped % lane))
        return self.and_(joined, self.constant(mask(width))) if is_dirty else joined
