"""Between blocks as they lie in memory, and vectors that each hold one word of every block.

Each stage sorts the units of a pair of vectors into the even ones and the odd ones. The lanes end up in
whatever order is cheapest, which `interleaved` undoes.
"""

from collections.abc import Sequence

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.vectors import ROW, join
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic

_EVEN_WORDS_FIRST = [byte + 4 * i + 2 * is_odd for is_odd in (0, 1) for i in range(4) for byte in (0, 1)]


def separated(math: LaneArithmetic, vectors: Sequence[Op]) -> list[Op]:
    """There are as many vectors as a block has words."""
    return _separated(math, vectors, len(vectors) * math.lane)


def interleaved(math: LaneArithmetic, words: Sequence[Op]) -> list[Op]:
    return _interleaved(math, words, len(words) * math.lane)


def _separated(math: LaneArithmetic, vectors: Sequence[Op], block_bits: int) -> list[Op]:
    if len(vectors) == 1:
        return list(vectors)
    unit = ROW if block_bits > ROW else math.lane
    pairs = [_evens_and_odds(math, a, b, unit) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    evens, odds = (_separated(math, half, block_bits // 2) for half in zip(*pairs, strict=True))
    run = unit // math.lane
    return [word for i in range(0, len(evens), run) for half in (evens, odds) for word in half[i : i + run]]


def _interleaved(math: LaneArithmetic, words: Sequence[Op], block_bits: int) -> list[Op]:
    if len(words) == 1:
        return list(words)
    unit = ROW if block_bits > ROW else math.lane
    halves = ([w for i, w in enumerate(words) if i * math.lane // unit % 2 == is_odd] for is_odd in (0, 1))
    evens, odds = (_interleaved(math, half, block_bits // 2) for half in halves)
    return [vector for pair in zip(evens, odds, strict=True) for vector in _alternating(math, *pair, unit)]


def _evens_and_odds(math: LaneArithmetic, a: Op, b: Op, unit: int) -> Sequence[Op]:
    if unit == 32 or (unit == ROW and math.bits == 512):
        name = "shuffle_pairs" if unit == 32 else "shuffle_rows"
        return [math.op(name, unit, a, b, order) for order in (0x88, 0xDD)]
    if unit == 16:
        return _alternating(math, _even_words_first(math, a), _even_words_first(math, b), 64)
    return _alternating(math, a, b, unit)


def _even_words_first(math: LaneArithmetic, x: Op) -> Op:
    if math.has("shuffle_bytes", 8):
        return math.shuffled(x, _EVEN_WORDS_FIRST)
    return math.shuffle_words(math.shuffle_halves(x, 0xD8), 0xD8)


def _alternating(math: LaneArithmetic, a: Op, b: Op, unit: int) -> Sequence[Op]:
    if unit < ROW:
        return [math.op(name, unit, a, b) for name in ("zip_low", "zip_high")]
    if math.bits == ROW:
        return a, b
    if math.bits == 256:
        return [math.op("pick_rows", ROW, a, b, rows) for rows in (0x20, 0x31)]
    orders = (join((start + n for n in (0, 1, 8, 9, 2, 3, 10, 11)), 64) for start in (0, 4))
    return [math.op("permute_two", 64, math.b.const(order, 512), a, b) for order in orders]
