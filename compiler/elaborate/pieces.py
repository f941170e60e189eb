"""Between a spec's words and memory, a block is a list of pieces: its bytes in order, as little-endian words.

A spec that takes another as a param hands it bytes. They are cut from pieces and joined into pieces here, so
that what it does to them in between is still done on whole words.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.elaborate.scalars import as_op, settled
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import Access, Op
from roundsmith.dsl import tree as t
from roundsmith.dsl.on_bytes import FROM_BYTES, TO_BYTES
from roundsmith.dsl.types import Array, Type, Word, byte_size, element_count, scalar_of

WORD = 4
_BYTE = Word(8)
Sources = Mapping[Op, tuple[Op, int]]
"""For a byte, a piece that has it too, and its lowest bit there."""


def cut(size: int, unit: int) -> list[int]:
    return [min(unit, size - start) for start in range(0, size, unit)]


def sizes_of(kind: Type) -> list[int]:
    """Of the pieces that suit it: its elements, with narrow ones joined into words."""
    element = byte_size(scalar_of(kind))
    return cut(byte_size(kind), WORD if WORD % element == 0 else element)


def load(b: Builder, base: Op, region: str, sizes: Sequence[int], offset: int = 0) -> list[Op]:
    starts = accumulate(sizes, initial=offset)
    return [
        b.load(8 * size, base, Access(region, at, 0, size)) for size, at in zip(sizes, starts, strict=False)
    ]


def store(b: Builder, base: Op, region: str, pieces: Values, offset: int = 0) -> None:
    for piece in pieces:
        b.store(piece, base, Access(region, offset, 0, piece.bits // 8))
        offset += piece.bits // 8


def swapped(b: Builder, word: Op) -> Op:
    return b.bswap(word) if word.bits > 8 else word


def as_bytes(b: Builder, pieces: Values) -> Value:
    """No rule is applied to them, so each still shows the piece that it is from."""

    def byte(piece: Op, low: int) -> Op:
        is_plain = piece.constant is not None or piece.bits == 8
        return b.field(piece, low, 8, 8) if is_plain else b.pure("field", 8, (piece,), (low, 8))

    return tuple(settled(byte(piece, low), _BYTE) for piece in pieces for low in range(0, piece.bits, 8))


def joined(b: Builder, data: Value, sizes: Sequence[int], sources: Sources | None = None) -> list[Op]:
    """Bytes that are too few are padded with zeros."""
    known = _elements(b, data, _BYTE)
    known += [b.const(0, 8)] * (sum(sizes) - len(known))
    return [
        _word(b, known[start:end], sources or {}) for start, end in pairwise(accumulate(sizes, initial=0))
    ]


def sources_of(b: Builder, view: View, sizes: Sequence[int]) -> Sources:
    """Loads an array of bytes in pieces. Nothing may have written it since its bytes were loaded."""
    loaded = load(b, view.base, view.region, sizes, view.offset)
    places = [(piece, low) for piece in loaded for low in range(0, piece.bits, 8)]
    return dict(zip(_elements(b, view, _BYTE), places, strict=True))


def converted(b: Builder, function: t.Function, arguments: Sequence[Value]) -> Value | None:
    """None unless this is a call of one of the conversions in `on_bytes`."""
    for order, name in FROM_BYTES.items():
        if function.name == name:
            return _value(b, function.result, order, joined(b, arguments[0], sizes_of(function.result)))
    for order, name in TO_BYTES.items():
        if function.name == name:
            kind = function.parameters[0].type
            words = _elements(b, arguments[0], scalar_of(kind))
            return as_bytes(
                b, _recut(b, [swapped(b, w) for w in words] if order == "big" else words, sizes_of(kind))
            )
    return None


def padded(b: Builder, kind: Type, order: t.ByteOrder, known: Values) -> Value:
    """What reading memory would give that holds these pieces, and zeros after them."""
    return _value(b, kind, order, joined(b, as_bytes(b, known), sizes_of(kind)))


def _elements(b: Builder, value: Value, word: Type) -> list[Op]:
    leaves = memory.leaves(memory.read(b, value))
    return [as_op(b, leaf, word) for leaf in leaves if not isinstance(leaf, View)]


def _word(b: Builder, known: Sequence[Op], sources: Sources) -> Op:
    if len(known) > 1 and all(byte.opcode == "xor" for byte in known):
        return b.xor(*(_word(b, [byte.args[side] for byte in known], sources) for side in (0, 1)))
    bits, runs = 8 * len(known), list[tuple[Op, int, int, int]]()
    for position, byte in enumerate(known):
        is_field = byte.opcode == "field" and byte.attr[1] == 8
        source, low = sources.get(byte, (byte.args[0], byte.attr[0]) if is_field else (byte, 0))
        if runs and runs[-1][0] is source and sum(runs[-1][1:3]) == low:
            runs[-1] = source, runs[-1][1], runs[-1][2] + 8, runs[-1][3]
        else:
            runs.append((source, low, 8, 8 * position))
    word = b.const(0, bits)
    for source, low, width, place in runs:
        word = b.or_(word, b.shl(b.field(source, low, width, bits), place))
    return word


def _recut(b: Builder, words: Values, sizes: Sequence[int]) -> list[Op]:
    """The same number, lowest word first, in words of other sizes."""
    made, rest, low = [], list(reversed(words)), 0
    for bits in (8 * size for size in sizes):
        new = b.const(0, bits)
        while low < bits:
            part = b.field(rest[-1], max(0, -low), bits - max(0, low), bits)
            new = b.or_(new, b.shl(part, max(0, low)))
            if low + rest[-1].bits > bits:
                break
            low += rest.pop().bits
        made.append(new)
        low -= bits
    return made


def _value(b: Builder, kind: Type, order: t.ByteOrder, pieces: Values) -> Value:
    """What reading memory that holds these would give."""
    sizes = [byte_size(scalar_of(kind))] * element_count(kind)
    if order == "big" and sizes and sizes[0] > 1:
        return _shaped(kind, reversed(_recut(b, [swapped(b, p) for p in reversed(pieces)], sizes)))
    return _shaped(kind, iter(_recut(b, pieces, sizes)))


def _shaped(kind: Type, elements: Iterator[Op]) -> Value:
    if isinstance(kind, Array):
        return tuple([_shaped(kind.element, elements) for _ in range(kind.length)])
    return settled(next(elements), kind)
