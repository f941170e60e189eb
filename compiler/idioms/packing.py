"""Makes a vector of any 16 bytes, from whole vectors and whole loads as far as it can."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from roundsmith.compiler.idioms.tracing import Byte, known_value, traced
from roundsmith.compiler.ir.aes import ROUNDS
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Block, Op
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.vectors import ROW, join

BYTES = ROW // 8
BY_LANE = ("xor", "and", "or", "add", "sub")
_DEEPEST = 12
_NOTHING = 0x80
Part = dict[int, Byte]
"""Some of a row's positions, with what goes there."""
_CONSTANT, _STATE, _SCALAR, _TEXT, _VECTOR = range(5)
"""Where a row's bytes come from, in the order in which they are likely to be ready."""


class Packed(NamedTuple):
    row: Op
    sources: frozenset[int]


class _Loads:
    """Those from one base, in one block, with no store between them."""

    def __init__(self, block: Block) -> None:
        self.block, self.offsets, self.rows = block, dict[int, Op](), dict[int, Op]()

    def start_of_row(self, offset: int) -> int | None:
        """None unless all the 16 bytes around it are loaded, and so may be read."""
        start = offset - (offset - min(self.offsets)) % BYTES
        return start if all(start + n in self.offsets for n in range(BYTES)) else None


class Packer:
    def __init__(self, b: Builder, unwritten: set[str]) -> None:
        """A load from the regions `unwritten` may be made anywhere."""
        self.b, self.unwritten = b, unwritten
        self.vectors: set[Op] = set()
        self._open: dict[str, dict[Hashable, _Loads]] = defaultdict(dict)
        self._loads: dict[Op, _Loads] = {}
        self._sources: dict[Byte, frozenset[int]] = {}

    def note_load(self, op: Op) -> None:
        if op.opcode == "load" and op not in self._loads and op.access.region not in self.b.module.tables:
            place = self.b.block, op.args, op.access.scale
            loads = self._loads[op] = self._open[op.access.region].setdefault(place, _Loads(self.b.block))
            loads.offsets |= dict.fromkeys(range(op.access.offset, op.access.offset + op.access.size), op)

    def note_store(self, region: str | None = None) -> None:
        """To any region, if none is given."""
        for each in [region] if region else list(self._open):
            self._open.pop(each, None)

    def packed(self, given: Sequence[Byte]) -> Packed:
        b, parts, constant = self.b, defaultdict[Hashable, Part](dict), 0
        for position, byte in enumerate(given):
            seen = Counter[Hashable]()
            for term in self._terms(byte):
                if (value := known_value(term)) is not None:
                    constant ^= value << 8 * position
                else:
                    seen[key := self._key(term)] += 1
                    parts[key, seen[key]][position] = term
        made = [self._part(part) for part in parts.values()]
        made += [Packed(b.const(constant, ROW), frozenset({_CONSTANT}))] if constant or not made else []
        made.sort(key=lambda part: max(part.sources))
        return Packed(
            reduce(self._xor, (each.row for each in made)), frozenset().union(*(e.sources for e in made))
        )

    def is_worth(self, given: Sequence[Byte]) -> bool:
        """Whether a vector computes these with less work than words do."""
        sources = frozenset().union(*map(self._sources_of, given))
        return _VECTOR in sources or _SCALAR not in sources

    def _xor(self, early: Op, late: Op) -> Op:
        if late.lanewise in ROUNDS and late.args[1].constant == 0:
            return self.b.vector(late.attr, [late.args[0], early], ROW)
        return self.b.vector(("xor", 32), [early, late], ROW)

    def _sources_of(self, byte: Byte, depth: int = 0) -> frozenset[int]:
        op, n = byte = traced(byte)
        if byte not in self._sources:
            if known_value(byte) is not None:
                found = {_CONSTANT}
            elif op.lanewise or op in self.vectors:
                found = {_VECTOR}
            elif op in self._loads and self._loads[op].start_of_row(op.access.offset + n) is not None:
                found = {_TEXT if op.access.region == DATA else _STATE}
            elif (
                op.opcode in BY_LANE
                and depth < _DEEPEST
                and (op.opcode in BY_LANE[:3] or op.bits in (32, 64))
            ):
                found = set().union(*(self._sources_of((arg, n), depth + 1) for arg in op.args))
            else:
                found = {_SCALAR}
            self._sources[byte] = frozenset(found if _VECTOR in found or _SCALAR not in found else {_SCALAR})
        return self._sources[byte]

    def _terms(self, byte: Byte, depth: int = 0) -> Iterator[Byte]:
        op, n = byte = traced(byte)
        sides = [self._sources_of((arg, n)) for arg in op.args] if op.opcode == "xor" else []
        if depth < _DEEPEST // 2 and any(side - {_SCALAR, _CONSTANT} for side in sides):
            for arg in op.args:
                yield from self._terms((arg, n), depth + 1)
        else:
            yield byte

    def _key(self, byte: Byte) -> Hashable:
        op, n = byte
        if self._sources_of(byte) == {_SCALAR}:
            return _SCALAR
        if op in self._loads:
            return self._loads[op], self._loads[op].start_of_row(op.access.offset + n)
        return (op.opcode, 32 if op.opcode in BY_LANE[:3] else op.bits) if op.opcode in BY_LANE else op

    def _part(self, part: Part) -> Packed:
        op, n = first = next(iter(part.values()))
        sources = self._sources_of(first)
        if op.lanewise or op in self.vectors:
            return Packed(self._shuffled(op, {position: n for position, (_, n) in part.items()}), sources)
        if sources != {_SCALAR} and op in self._loads:
            start = self._loads[op].start_of_row(op.access.offset + n) or 0
            picks = {position: load.access.offset + n - start for position, (load, n) in part.items()}
            return Packed(self._shuffled(self._loaded(op, start), picks), sources)
        lane = 1 if op.opcode in BY_LANE[:3] else op.bits // 8
        is_in_place = (lane == 1 or part[i] == (part[i - i % lane][0], i % lane) for i in range(BYTES))
        if sources != {_SCALAR} and len(part) == BYTES and all(is_in_place):
            sides = [
                self.packed([(part[i][0].args[side], part[i][1]) for i in range(BYTES)]) for side in (0, 1)
            ]
            attr = op.opcode, max(32, 8 * lane)
            return Packed(
                self.b.vector(attr, [side.row for side in sides], ROW), sides[0].sources | sides[1].sources
            )
        return Packed(self._gathered(part), frozenset({_SCALAR}))

    def _loaded(self, like: Op, start: int) -> Op:
        loads, access = self._loads[like], like.access._replace(offset=start, size=BYTES)
        if access.region in self.unwritten:
            return self.b.load(ROW, like.args[0], access, like.index)
        if start not in loads.rows:
            # Memory may have changed since, so it goes where the bytes were loaded.
            row = loads.rows[start] = Op("load", ROW, like.args, access)
            row.origin = like.origin
            loads.block.ops.insert(loads.block.ops.index(loads.offsets[start]), row)
        return loads.rows[start]

    def _shuffled(self, row: Op, picks: dict[int, int]) -> Op:
        b, order = self.b, [picks.get(position, _NOTHING) for position in range(BYTES)]
        if all(map(int.__eq__, picks, picks.values())):
            kept = b.const(join((-(position in picks) for position in range(BYTES)), 8), ROW)
            return row if len(picks) == BYTES else b.vector(("and", 32), [row, kept], ROW)
        if order == [start + n for start in order[::4] for n in range(4) if start % 4 == 0]:
            return b.vector(("shuffle_first_four", 32, join((n // 4 for n in order[::4]), 2)), [row], ROW)
        return b.vector(("shuffle_bytes", 8), [row, b.const(join(order, 8), ROW)], ROW)

    def _gathered(self, part: Part) -> Op:
        b = self.b
        if len(words := {(op, n // 4) for op, n in part.values()}) == 1:
            ((op, number),) = words
            word = b.vector(("from_scalar", 32), [b.field(op, 32 * number, 32, INDEX)], ROW)
            return self._shuffled(word, {position: n % 4 for position, (_, n) in part.items()})
        vector = b.const(0, ROW)
        for lane in sorted({position // 4 for position in part}):
            word = self._word([part.get(4 * lane + n) for n in range(4)])
            operands = [vector, word] if lane else [word]
            vector = b.vector(("insert", 32, lane) if lane else ("from_scalar", 32), operands, ROW)
        return vector

    def _word(self, given: Sequence[Byte | None]) -> Op:
        b = self.b
        for ordered in (given, given[::-1]):
            if (first := ordered[0]) and all(
                byte == (first[0], first[1] + n) for n, byte in enumerate(ordered)
            ):
                word = b.field(first[0], 8 * first[1], 32, INDEX)
                return word if ordered is given else b.bswap(word)
        fields = (
            b.shl(b.field(each[0], 8 * each[1], 8, INDEX), 8 * n) for n, each in enumerate(given) if each
        )
        return reduce(b.or_, fields)
