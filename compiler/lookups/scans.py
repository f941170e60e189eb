"""The way that always works: touch every entry, and let the index choose among the values."""

from collections.abc import Callable
from functools import partial

from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import INDEX, Access, Op, mask
from roundsmith.compiler.ir.vectors import join
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lookups.helpers import ARGUMENT, TABLE, call_helper

_WIDEST = 256
_MOST_CHUNKS = 64
"""That one helper reads. For more it calls another twice."""
_WRITTEN_A_TRIP = 8
_WORD = 4


def picked(options: range, bit: int, option: Callable[[int], Op], choose: Callable[[int, Op, Op], Op]) -> Op:
    """A tree of choices, whose lowest go by `bit`. `choose` takes a bit, and the value if set and if not."""
    if len(options) == 1:
        return option(options[0])
    level = (len(options) - 1).bit_length() - 1
    lower = picked(options[: 1 << level], bit, option, choose)
    return choose(bit + level, picked(options[1 << level :], bit, option, choose), lower)


def by_bits_of(b: Builder, index: Op) -> Callable[[int, Op, Op], Op]:
    return lambda bit, x, y: b.select(b.field(index, bit, 1, 1), x, y)


class Scans:
    """A place is a distance in bytes, and a multiple of the size of what is there."""

    def __init__(self, costs: Costs) -> None:
        self.costs, self.target = costs, costs.target
        self.word, self.vector = costs.target.bits // 8, min(_WIDEST, costs.target.vector_bits) // 8

    def operations(self, length: int) -> float:
        """About as many as a read takes."""
        chunks = length / (self.vector or self.word)
        return 40 + chunks * (1.5 if self.target.has("blend_by_sign", 8, 8 * self.vector) else 4)

    def read(self, b: Builder, base: Op, length: int, size: int, place: Op) -> Op:
        body = partial(self._read, length, size)
        return call_helper(b, self.costs, f"scan_{size}_of_{length}", [base, place], body)

    def _read(self, length: int, size: int, b: Builder, base: Op, place: Op) -> Values:
        choose, word = by_bits_of(b, place), max(size, min(length, _WORD))
        if length.bit_count() > 1 or length > _MOST_CHUNKS * (self.vector or self.word):
            half = 1 << (length - 1).bit_length() - 1
            lower = self.read(b, base, half, size, place)
            upper = self.read(b, b.advance(base, half), length - half, size, place)
            return [choose(half.bit_length() - 1, upper, lower)]
        region = TABLE
        if length > self.vector > 0:
            found = self._vector(b, base, length, place)
            base, length = b.buffer(self.vector, "found"), self.vector
            b.store(found, base, Access(region := base.attr[0], 0, 0, length))
        else:
            word = min(length, self.word)
        bits = max(INDEX, 8 * word)
        value = picked(
            range(0, length, word), word.bit_length() - 1,
            lambda offset: b.load(bits, base, Access(region, offset, 0, word)), choose,
        )  # fmt: skip
        for bit in reversed(range(size.bit_length() - 1, word.bit_length() - 1)):
            value = choose(bit, b.shr(value, 8 << bit), value)
        return [b.field(value, 0, 8 * size, max(INDEX, 8 * size))]

    def _vector(self, b: Builder, base: Op, length: int, place: Op) -> Op:
        math = LaneArithmetic(b, self.target, 32, 8 * self.vector)

        def choose(bit: int, x: Op, y: Op) -> Op:
            where = math.op("shr_signed", 32, math.shl(math.splat(place), 31 - bit), 31)
            has_blend = math.has("blend_by_sign", 8)
            return math.op("blend_by_sign", 8, y, x, where) if has_blend else math.masked_choice(where, x, y)

        def chunk(offset: int) -> Op:
            return b.load(math.bits, base, Access(TABLE, offset, 0, self.vector))

        return picked(range(0, length, self.vector), self.vector.bit_length() - 1, chunk, choose)

    def write(self, b: Builder, base: Op, length: int, size: int, place: Op, value: Op) -> None:
        """Of up to 4 bytes. Every other entry gets what it had."""
        body = partial(self._write, length, size)
        call_helper(b, self.costs, f"put_{size}_in_{length}", [base, place, b.resize(value, INDEX)], body)

    def _write(self, length: int, size: int, b: Builder, base: Op, place: Op, value: Op) -> None:
        distance, position = b.shl(b.and_(place, _WORD - size), 3), b.shr(place, 2)
        value, bytes_ = (b.binary("shl", x, distance) for x in (value, b.const(mask(8 * size), INDEX)))
        math = LaneArithmetic(b, self.target, 32, 8 * self.vector) if self.vector else None

        def put(pointer: Op, first: Op, offset: int, count: int) -> None:
            """`first` is the position of the secret one, counted from `pointer`."""
            access = Access(ARGUMENT, offset, 0, count)
            old = b.load(max(INDEX, 8 * count), pointer, access)
            if math and count > _WORD:
                numbers = b.const(join(range(offset // _WORD, (offset + count) // _WORD), 32), math.bits)
                where = math.and_(math.op("equal", 32, math.splat(first), numbers), math.splat(bytes_))
                b.store(math.masked_choice(where, math.splat(value), old), pointer, access)
            else:
                skipped = 8 * (offset % _WORD)
                where = b.and_(
                    b.negate(b.resize(b.eq(first, offset // _WORD), INDEX)), b.shr(bytes_, skipped)
                )
                b.store(b.xor(old, b.and_(b.xor(old, b.shr(value, skipped)), where)), pointer, access)

        chunk = self.vector or _WORD
        trips, done = length // (step := chunk * _WRITTEN_A_TRIP), 0

        def trip(pointer: Op, first: Op) -> Values:
            for offset in range(0, step, chunk):
                put(pointer, first, offset, chunk)
            return b.advance(pointer, step), b.add(first, -step // _WORD)

        if trips > 1:
            b.repeat(b.const(trips, INDEX), [base, position], trip)
            done = trips * step
        while done < length:
            count = next(n for n in (chunk, _WORD, 2, 1) if done + n <= length)
            put(base, position, done, count)
            done += count
