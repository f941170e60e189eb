"""Look-ups of one block, each in a byte of a vector. A vector of two rows holds the same in both."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op
from roundsmith.compiler.ir.vectors import ROW
from roundsmith.compiler.lookups.shuffles import IN_A_ROW, SHUFFLES, Rows, Shuffles
from roundsmith.compiler.lookups.tables import Entries, planes_of

_WORD = INDEX // 8


class Byte(NamedTuple):
    vector: Op
    position: int


class LookUp(NamedTuple):
    base: Op
    index: Op  # type: ignore[assignment]  # It hides `tuple.index`.
    entries: Entries


def looked_up(shuffles: Shuffles, lookups: Mapping[Op, LookUp]) -> dict[Op, list[Byte]]:
    """The bytes of each entry. Tables that are read whole share the vectors of their results."""
    words, positions = _in_words(shuffles.b, [each.index for each in lookups.values()])
    index, places = [_vector_of(shuffles, words)], dict(zip(lookups, positions, strict=True))
    tables: dict[object, list[Op]] = defaultdict(list)
    for op, (base, _, entries) in lookups.items():
        tables[entries.values or (base, entries)].append(op)
    found: dict[tuple[Op, int], Op] = {}
    whole: dict[int, list[tuple[Rows, list[Op]]]] = defaultdict(list)
    for ops in tables.values():
        base, _, ((region, offset, _, _), _, length, values) = lookups[ops[0]]
        if not values:
            whole[0].append((shuffles.rows_in_memory(base, region, offset, length), ops))
        for n, plane in enumerate(planes_of(values) if values else ()):
            if shuffles.way(plane)[0] == SHUFFLES:
                whole[n].append((shuffles.rows_of(plane), ops))
            else:
                found |= dict.fromkeys(((op, n) for op in ops), shuffles.constant(plane, index))
    for n, readers in whole.items():
        vector = shuffles.in_several([(rows, {places[op] for op in ops}) for rows, ops in readers], index[0])
        found |= {(op, n): vector for _, ops in readers for op in ops}
    return {
        op: [Byte(found[op, n], places[op]) for n in range(-(-op.bits // 8)) if (op, n) in found]
        for op in lookups
    }


def _in_words(b: Builder, indices: Sequence[Op]) -> tuple[list[Op], list[int]]:
    """With the byte that each has in them. A word whose own bytes are indices is taken as it is."""
    bytes_ = {}
    for n, index in enumerate(indices):
        if index.opcode == "field" and index.attr[0] % 8 == 0 and index.attr[1] == 8:
            (whole,), (limb, low) = index.args, divmod(index.attr[0], INDEX)
            word = b.field(whole, limb * INDEX, min(INDEX, whole.bits - limb * INDEX), INDEX)
            bytes_[word, low // 8] = n
    words = [word for word, count in Counter(word for word, _ in bytes_).items() if count > 1]
    places = {n: _WORD * words.index(word) + byte for (word, byte), n in bytes_.items() if word in words}
    if _WORD * len(words) + len(indices) - len(places) > IN_A_ROW:
        words, places = [], {}
    rest = [n for n in range(len(indices)) if n not in places]
    places |= {n: position for position, n in enumerate(rest, _WORD * len(words))}
    pieces = [b.shl(b.field(indices[n], 0, 8, INDEX), 8 * (places[n] % _WORD)) for n in rest]
    words += [reduce(b.or_, pieces[start : start + _WORD]) for start in range(0, len(pieces), _WORD)]
    return words, [places[n] for n in range(len(indices))]


def _vector_of(shuffles: Shuffles, words: Sequence[Op]) -> Op:
    math = shuffles.math
    parts = [math.op("from_scalar" if math.bits == ROW else "splat", INDEX, word) for word in words]
    for lane in (32, 64):
        pairs = (parts[start : start + 2] for start in range(0, len(parts), 2))
        parts = [math.op("zip_low", lane, *pair) if pair[1:] else pair[0] for pair in pairs]
    return parts[0]
