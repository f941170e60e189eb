"""A look-up of a byte in every byte of a vector. A shuffle looks in 16 entries, which are a row."""

from collections.abc import Callable, Sequence, Set
from functools import cache, partial, reduce
from operator import xor
from typing import NamedTuple

from roundsmith.compiler.circuits.inversion import as_inversion
from roundsmith.compiler.circuits.polynomials import is_affine
from roundsmith.compiler.ir.aes import BOX, INVERSES
from roundsmith.compiler.ir.core import Access, Op
from roundsmith.compiler.ir.vectors import ROW, join, repeated
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic
from roundsmith.compiler.lookups.scans import picked

IN_A_ROW = ROW // 8
NIBBLES, INSTRUCTION, SHUFFLES = "shuffles of nibbles", "the AES instruction", "byte shuffles"
AFFINE = "the GFNI instructions"
NOTHING = 0x80
"""With this bit in its index, a shuffle gives 0."""
_BEFORE_SHIFTING_ROWS = [13 * n % IN_A_ROW for n in range(IN_A_ROW)]
_IDENTITY = tuple(range(256))
_is_affine = cache(is_affine)


@cache
def _by_nibbles(entries: tuple[int, ...]) -> list[tuple[int, ...]] | None:
    """A row for each nibble of the index, if the xor of their entries is the table's."""
    lows = range(0, len(entries).bit_length() - 1, 4)
    rows = [
        tuple(entry ^ entries[0] * bool(low) for entry in entries[:: 1 << low][:IN_A_ROW]) for low in lows
    ]
    sums = (reduce(xor, (row[n >> 4 * k & 15] for k, row in enumerate(rows))) for n in range(len(entries)))
    return rows if all(map(int.__eq__, sums, entries)) else None


class Rows(NamedTuple):
    length: int
    at: Callable[[int, int], Op]
    """From an entry and a count: so many entries from there on, repeated to fill a vector."""


class Shuffles:
    """An index is a list of planes: a vector of its lowest bytes, and so on. It is within its table."""

    def __init__(self, math: LaneArithmetic) -> None:
        self.math, self.b = math, math.b
        self.has_aes = math.target.has("aes_last_round", ROW, ROW)
        self.has_affine = math.has("affine", 8)

    def way(self, entries: tuple[int, ...]) -> tuple[str, int]:
        """With about the operations that it takes."""
        if self.has_affine and len(entries) == 256 and (_is_affine(entries) or as_inversion(entries)):
            return AFFINE, 1 if _is_affine(entries) else 2
        if rows := _by_nibbles(entries):
            return NIBBLES, 3 * len(rows)
        if self.has_aes and as_inversion(entries):
            return INSTRUCTION, 12 if self.math.has("aes_last_round", ROW) else 16
        return SHUFFLES, len(entries) // (48 if self.math.has("permute_two", 8) else 5)

    def each(self, byte: int) -> Op:
        return self.b.const(repeated(byte, 8, self.math.bits), self.math.bits)

    def constant(self, entries: tuple[int, ...], index: Sequence[Op]) -> Op:
        math = self.math
        if entries == _IDENTITY[: len(entries)] or not any(entries):
            return index[0] if any(entries) else math.zero
        if self.way(entries)[0] == AFFINE:
            if inversion := as_inversion(entries):
                return self._mapped(
                    "affine_of_inverse", inversion.after, self.constant(inversion.before, index)
                )
            return self._mapped("affine", entries, index[0])
        if rows := _by_nibbles(entries):
            found = math.zero
            for n, row in enumerate(rows):
                nibble = math.shr(index[n // 2], 4 * (n % 2), 16)
                nibble = math.and_(nibble, self.each(15)) if len(rows) > 1 else nibble
                found = math.bitwise("xor", found, self._shuffled(self._row(row), nibble))
            return found
        if self.has_aes and (inversion := as_inversion(entries)):
            after = tuple(inversion.after[INVERSES[x]] for x in sorted(range(256), key=BOX.__getitem__))
            # The instruction's own table needs no maps around it.
            before, after = (_IDENTITY, _IDENTITY) if entries == tuple(BOX) else (inversion.before, after)
            return self.constant(after, [self._substituted(self.constant(before, index))])
        return self._in_rows(self.rows_of(entries), index)

    def in_memory(self, base: Op, region: str, offset: int, length: int, index: Sequence[Op]) -> Op:
        return self._in_rows(self.rows_in_memory(base, region, offset, length), index)

    def rows_of(self, entries: Sequence[int]) -> Rows:
        def at(start: int, count: int) -> Op:
            bits = self.math.bits
            return self.b.const(repeated(join(entries[start : start + count], 8), 8 * count, bits), bits)

        return Rows(len(entries), at)

    def rows_in_memory(self, base: Op, region: str, offset: int, length: int) -> Rows:
        """`length` is of whole rows."""
        b, bits = self.b, self.math.bits

        def at(start: int, count: int) -> Op:
            access = Access(region, offset + start, 0, min(count, length - start))
            is_whole = 8 * access.size == bits
            return (
                b.load(bits, base, access) if is_whole else b.append(Op("broadcast", bits, (base,), access))
            )

        return Rows(length, at)

    def in_several(self, tables: Sequence[tuple[Rows, Set[int]]], index: Op) -> Op:
        """Each table with its positions in a row. All rows of `index` are alike, so they share the work."""
        math, step, halves = self.math, self.math.bits // 8, []
        for rows, positions in tables:
            others = [0 if n in positions or len(tables) == 1 else NOTHING for n in range(IN_A_ROW)]
            for start in range(0, rows.length, NOTHING):
                picks = math.bitwise("or", math.bitwise("xor", index, self.each(start)), self._row(others))
                halves.append((rows, start, picks))

        def part(offset: int) -> Op:
            reached = (half for half in halves if half[1] + offset < half[0].length)
            parts = (self._shuffled(rows.at(start + offset, step), picks) for rows, start, picks in reached)
            return reduce(partial(math.bitwise, "or"), parts)

        choose, longest = partial(self._chosen, [index]), max(rows.length for rows, _ in tables)
        found = picked(range(0, min(longest, NOTHING), step), step.bit_length() - 1, part, choose)
        if step == IN_A_ROW:
            return found
        # Each row takes the other's where bit 4 of the index is not its own number.
        numbers = self.b.const(repeated(IN_A_ROW, 8, ROW) << ROW, math.bits)
        other = math.op("pick_rows", ROW, found, found, 0x01)
        return self._chosen([math.bitwise("xor", index, numbers)], 4, other, found)

    def _mapped(self, name: str, entries: Sequence[int], x: Op) -> Op:
        """By an affine map, given as its table."""
        columns = [entries[1 << bit] ^ entries[0] for bit in range(8)]
        matrix = join((join((column >> bit for column in columns), 1) for bit in reversed(range(8))), 8)
        return self.math.op(name, 8, x, self.b.const(repeated(matrix, 64, x.bits), x.bits), entries[0])

    def _row(self, entries: Sequence[int]) -> Op:
        return self.b.const(repeated(join(entries, 8), ROW, self.math.bits), self.math.bits)

    def _shuffled(self, row: Op, index: Op) -> Op:
        return row if row is self.math.zero else self.math.op("shuffle_bytes", 8, row, index)

    def _in_rows(self, rows: Rows, index: Sequence[Op]) -> Op:
        """A shuffle gives 0 where bit 7 is set, so `or` chooses by that bit. A tree chooses by the others."""
        math, length, choose = self.math, rows.length, partial(self._chosen, index)

        if math.has("permute_two", 8) and length > 2 * IN_A_ROW and length.bit_count() == 1:
            return self._permuted(rows, index)

        def pair(start: int) -> Op:
            lower = self._shuffled(rows.at(start, IN_A_ROW), index[0])
            if start + 128 >= length:
                return lower
            upper = rows.at(start + 128, IN_A_ROW)
            return math.bitwise(
                "or", lower, self._shuffled(upper, math.bitwise("xor", index[0], self.each(128)))
            )

        def page(start: int) -> Op:
            return picked(range(start, min(length, start + 128), IN_A_ROW), 4, pair, choose)

        return picked(range(0, length, 256), 8, page, choose)

    def _permuted(self, rows: Rows, index: Sequence[Op]) -> Op:
        math, size = self.math, self.math.bits // 8
        if rows.length == size:
            return math.op("permute", 8, index[0], rows.at(0, size))

        def pair(start: int) -> Op:
            return math.op("permute_two", 8, index[0], rows.at(start, size), rows.at(start + size, size))

        return picked(range(0, rows.length, 2 * size), size.bit_length(), pair, partial(self._chosen, index))

    def _chosen(self, index: Sequence[Op], bit: int, x: Op, y: Op) -> Op:
        math = self.math
        signs = math.shl(index[bit // 8], 7 - bit % 8, 16)
        if math.has("blend_by_sign", 8):
            return math.op("blend_by_sign", 8, y, x, signs)
        return math.masked_choice(self._shuffled(self.each(255), signs), y, x)

    def _substituted(self, x: Op) -> Op:
        b, target = self.b, self.math.target

        def last_round(x: Op) -> Op:
            if target.has("aes_last_round", ROW, x.bits):
                return b.vector(("aes_last_round", ROW), [x, b.const(0, x.bits)], x.bits)
            halves = (
                b.vector((name, x.bits // 2), [x], x.bits // 2) for name in ("lower_half", "upper_half")
            )
            return b.vector(("join_halves", x.bits // 2), [*map(last_round, halves)], x.bits)

        return last_round(self.math.shuffled(x, _BEFORE_SHIFTING_ROWS))
