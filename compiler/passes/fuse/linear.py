"""Ways to compute a linear map of one word: shifts and masks, swaps of masked bits, or tables of bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, reduce

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Access, Module, Op, storage_size
from roundsmith.compiler.ir.rules import constant_of
from roundsmith.compiler.passes.dead_code import remove_dead_code
from roundsmith.compiler.passes.fuse.forms import Map

Method = Callable[[Builder, Op, Map, int], "Op | None"]

_OPERATIONS_A_KILOBYTE = 2


def cost_of(ops: Iterable[Op]) -> int:
    """About the µops on a 32-bit machine."""
    total = 0
    for op in ops:
        limbs = -(-op.ones.bit_length() // 32)
        if _only_joins_limbs(op):
            continue
        if op.opcode == "field":
            low, width = op.attr
            is_masked = op.args[0].ones >> (low + width) != 0 and width % 32 != 0
            total += limbs * max(low % 32 != 0, (low % 32 != 0 and width != 8) + is_masked)
        elif op.opcode == "select":
            total += 3 * limbs
        else:
            total += limbs * (2 if op.opcode == "bswap" or (op.opcode == "rol" and op.bits != 32) else 1)
    return total


def _only_joins_limbs(op: Op) -> bool:
    if op.opcode == "or" and op.bits > 32:
        return any(not x.ones >> 32 and not y.ones & 0xFFFFFFFF for x, y in (op.args, op.args[::-1]))
    return op.bits > 32 and constant_of(op, "shl") == 32


def cheapest(source: Op, part: Map, bits: int, allow_tables: bool) -> tuple[Method, int]:
    best: tuple[Method, int] | None = None
    for method in (*_WITHOUT_TABLES, *[_by_tables] * allow_tables):
        scratch = Builder(Module(), "", [("", source.bits)])
        scratch.parameters[0].ones = source.ones
        if (result := method(scratch, scratch.parameters[0], part, bits)) is not None:
            remove_dead_code(scratch.finish(result))
            table_bytes = sum(len(table.bytes) for table in scratch.module.tables.values())
            cost = cost_of(scratch.block.ops) + _OPERATIONS_A_KILOBYTE * table_bytes // 1024
            best = (method, cost) if best is None or cost < best[1] else best
    assert best is not None
    return best


def look_up(b: Builder, index: Op, values: tuple[int, ...], bits: int, hint: str, folds: bool = False) -> Op:
    ones = reduce(int.__or__, values)
    size = storage_size(max(1, ones.bit_length()))
    # A narrow entry would cost an instruction to widen, where a whole word folds into its user.
    size = 4 if size == 2 or (folds and size == 1) else size
    base = b.table(size, values, hint)
    entry = b.load(8 * size, base, Access(base.attr[0], 0, size, size), b.resize(index, INDEX), ones)
    return b.resize(entry, bits)


def by_distances(b: Builder, x: Op, part: Map, bits: int) -> Op | None:
    arriving: dict[int, int] = defaultdict(int)
    for position, column in enumerate(part.values):
        while column:
            lowest = column & -column
            arriving[lowest.bit_length() - 1 - position] |= lowest
            column ^= lowest
    result = b.const(0, bits)
    for distance in sorted(arriving, reverse=True):
        if distance > 0 and x.bits == bits and distance - bits in arriving:
            moved, kept = b.rol(x, distance), arriving[distance] | arriving[distance - bits]
        elif distance < 0 and x.bits == bits and distance + bits in arriving:
            continue
        else:
            kept = arriving[distance]
            is_field = distance <= 0 and kept & (kept + 1) == 0
            field = b.field(x, max(0, -distance), kept.bit_length() if is_field else bits, bits)
            moved = b.shl(field, max(0, distance))
        result = b.xor(result, b.and_(moved, kept))
    return result


def _after_swapping_bytes(method: Method, b: Builder, x: Op, part: Map, bits: int) -> Op | None:
    if x.bits % 32:
        return None
    columns = tuple(part.values[x.bits - 8 - bit // 8 * 8 + bit % 8] for bit in range(x.bits))
    return method(b, b.bswap(x), Map(False, columns, part.ones), bits)


def _by_swaps(b: Builder, x: Op, part: Map, bits: int) -> Op | None:
    """For a permutation that only permutes and complements the bits of each bit's position."""
    if x.bits != bits or bits.bit_count() != 1 or sorted(part.values) != [1 << bit for bit in range(bits)]:
        return None
    goal, levels = [column.bit_length() - 1 for column in part.values], range(bits.bit_length() - 1)

    def settles(source: int, level: int) -> int | None:
        """Whether this bit of each position is the complement of that bit of its goal. None if neither."""
        flips = {(position >> source ^ goal[position] >> level) & 1 for position in range(bits)}
        return flips.pop() if len(flips) == 1 else None

    def exchanged(x: Op, level: int, other: int, flip: int) -> Op:
        distance = 1 << level if other == level else (1 << level) + (1 << other) * (1 if flip else -1)
        lower = [p for p in range(bits) if not p >> level & 1 and (other == level or p >> other & 1 != flip)]
        for position in lower:
            goal[position], goal[position + distance] = goal[position + distance], goal[position]
        return _swap(b, x, distance, sum(1 << position for position in lower))

    if any(all(settles(source, level) is None for source in levels) for level in levels):
        return None
    # A swap between two machine words costs half of one inside each, so the top bit's cycle goes first.
    while bits > 32 and settles(levels[-1], levels[-1]) is None:
        level, flip = next((n, found) for n in levels if (found := settles(levels[-1], n)) is not None)
        x = exchanged(x, levels[-1], level, flip)
    for level in reversed(levels):
        source, flip = next((n, found) for n in levels if (found := settles(n, level)) is not None)
        if source != level or flip:
            x = exchanged(x, level, source, flip)
    return x


def _swap(b: Builder, x: Op, distance: int, lower: int) -> Op:
    half = x.bits // 2
    if distance == half and lower == (1 << half) - 1:
        return b.rol(x, half)
    if x.bits <= 32:
        delta = b.and_(b.xor(b.shr(x, distance), x), lower)
        return b.xor(b.xor(x, delta), b.shl(delta, distance))
    halves = [b.field(x, 0, half, half), b.field(x, half, half, half)]
    if lower >> half:
        halves = [_swap(b, value, distance, lower & (1 << half) - 1) for value in halves]
    else:
        delta = b.and_(b.xor(b.rol(halves[1], half - distance), halves[0]), lower)
        halves = [b.xor(halves[0], delta), b.xor(halves[1], b.rol(delta, distance - half))]
    return b.or_(b.resize(halves[0], x.bits), b.shl(b.resize(halves[1], x.bits), half))


def _by_tables(b: Builder, x: Op, part: Map, bits: int) -> Op | None:
    if sum(column.bit_count() for column in part.values) <= 8:
        return None
    result = b.const(0, bits)
    for low in range(0, x.bits, 8):
        values = [0]
        for column in part.values[low : low + 8]:
            values += [value ^ column for value in values]
        if any(values):
            result = b.xor(result, look_up(b, b.field(x, low, 8, INDEX), tuple(values), bits, "bits"))
    return result


_WITHOUT_TABLES: tuple[Method, ...] = (by_distances, partial(_after_swapping_bytes, by_distances))
_WITHOUT_TABLES += (_by_swaps, partial(_after_swapping_bytes, _by_swaps))
