"""Arrays that live in memory: state, tables, buffers on the stack, and the caller's bytes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from roundsmith.compiler.elaborate.scalars import as_op, settled
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Access, Op, mask, signed, storage_size
from roundsmith.compiler.ir.layout import bits_of, stored_size
from roundsmith.compiler.ir.rules import constant_of
from roundsmith.dsl.tree import ByteOrder
from roundsmith.dsl.types import Array, Tuple, Type, element_count, scalar_of

LONGEST_UNROLLED_COPY = 64
_COPIED_A_TRIP = 2


@dataclass(frozen=True)
class View:
    """A scalar or an array in memory, not yet read."""

    type: Type
    base: Op
    region: str
    offset: int = 0
    index: Op | None = None
    scale: int = 0
    order: ByteOrder | None = None
    """For the caller's bytes, which are packed. All others are little-endian, in `storage_size` bytes."""
    ones: int = -1

    @property
    def size(self) -> int:
        """Of one scalar."""
        bits = bits_of(scalar_of(self.type))
        return bits // 8 if self.order else storage_size(bits)

    @property
    def access(self) -> Access:
        return Access(self.region, self.offset, self.scale, self.size)


Value = Op | int | View | tuple["Value", ...]
"""An array is a tuple or a view; the language's tuples are tuples too."""


def leaves(value: Value) -> Iterator[Op | int | View]:
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def parts_of(kind: Type) -> tuple[Type, ...]:
    if isinstance(kind, Array):
        return (kind.element,) * kind.length
    return kind.items if isinstance(kind, Tuple) else ()


def row(b: Builder, view: View, position: Op | int) -> View:
    assert isinstance(view.type, Array)
    kind = view.type.element
    stride = element_count(kind) * view.size
    if isinstance(position, int):
        return replace(view, type=kind, offset=view.offset + position * stride)
    if not stride:
        return replace(view, type=kind)
    position = b.resize(position, INDEX)
    if view.index is None:
        _note_extent(b, view, view.type.length * stride)
    if view.index is not None:
        position = b.add(b.mul(view.index, view.scale // stride), position)
    return replace(view, type=kind, index=position, scale=stride)


def spaced_row(b: Builder, items: Sequence[Value], position: Op, kind: Type) -> View | None:
    """An item where it lies, if all are evenly spaced in one state array, as those of its reverse are."""
    views = [
        View(kind, item.args[0], item.access.region, item.access.offset)
        if isinstance(item, Op) and item.opcode == "load" and not item.index and item.bits == bits_of(kind)
        else item
        for item in items
    ]
    first, last = views[0], views[-1]
    if not isinstance(first, View) or not isinstance(last, View) or first.index or len(views) < 2:
        return None
    step, size = (last.offset - first.offset) // (len(views) - 1), stored_size(kind)
    is_spaced = all(view == replace(first, offset=first.offset + n * step) for n, view in enumerate(views))
    if not is_spaced or not step or step % size or not first.region.startswith("state."):
        return None
    position = b.resize(position, INDEX)
    if step < 0:
        position = b.and_(
            b.sub(b.const(len(views) - 1, INDEX), position), mask((len(views) - 1).bit_length())
        )
    length = abs(step) // size * (len(views) - 1) + 1
    whole = replace(first if step > 0 else last, type=Array(kind, length))
    return row(b, whole, b.mul(position, abs(step) // size))


def _note_extent(b: Builder, view: View, size: int) -> None:
    """As its accesses will have it, which take in a constant step of their base."""
    base, start = view.base, view.offset
    if (distance := constant_of(base, "advance")) is not None:
        base, start = base.args[0], start + signed(distance, INDEX)
    key = view.region, base.opcode == "address"
    known = b.function.extents.get(key, range(start, start))
    b.function.extents[key] = range(min(known.start, start), max(known.stop, start + size))


def read(b: Builder, value: Value) -> Value:
    """The value with every view in it loaded."""
    if isinstance(value, tuple):
        return tuple([read(b, item) for item in value])
    if not isinstance(value, View):
        return value
    if isinstance(value.type, Array):
        return tuple([read(b, row(b, value, i)) for i in range(value.type.length)])
    loaded = b.load(bits_of(value.type), value.base, value.access, value.index, value.ones)
    return settled(b.bswap(loaded) if value.order == "big" else loaded, value.type)


def write(b: Builder, target: View, value: Value, condition: Op | None = None) -> None:
    """Stores `value`, or what is there already if `condition` is false. A view must not overlap `target`."""
    kind = target.type
    if not isinstance(kind, Array):
        scalar = read(b, value)
        assert isinstance(scalar, Op | int)
        new = as_op(b, scalar, kind)
        if condition is not None:
            old = read(b, target)
            assert isinstance(old, Op | int)
            new = b.select(condition, new, as_op(b, old, kind))
        b.store(b.bswap(new) if target.order == "big" else new, target.base, target.access, target.index)
        return
    if element_count(kind) > LONGEST_UNROLLED_COPY and kind.length > 1:
        is_in_words = target.size < 4 and stored_size(kind) % 4 == 0 and _is_plain(b, target)
        if is_in_words and condition is None and all(leaf == 0 for leaf in leaves(value)):
            fill(b, target.base, target.region, target.offset, stored_size(kind))
            return
        if isinstance(value, tuple) and all(item == value[0] for item in value):
            same = value[0]
            count_up(b, kind.length, lambda i: write(b, row(b, target, i), same, condition))
            return
        source = as_table(b, value, kind, "") or value
        if isinstance(source, View) and condition is None and _is_plain(b, source) and _is_plain(b, target):
            _copy_words(b, target, source)
            return
        if isinstance(source, View):
            count_up(b, kind.length, lambda i: write(b, row(b, target, i), row(b, source, i), condition))
            return
    assert isinstance(value, tuple | View)
    for i in range(kind.length):
        write(b, row(b, target, i), value[i] if isinstance(value, tuple) else row(b, value, i), condition)


def _is_plain(b: Builder, view: View) -> bool:
    """A table is read only by whole elements."""
    return (
        (view.order is None or view.size == 1) and view.index is None and view.region not in b.module.tables
    )


def _copy_words(b: Builder, target: View, source: View) -> None:
    size = stored_size(target.type)
    unit = max(8, target.size)
    trips = size // (_COPIED_A_TRIP * unit)

    def copy(start: int, length: int, trip: Op | None = None) -> None:
        scale = _COPIED_A_TRIP * unit if trip else 0
        access = Access(source.region, source.offset + start, scale, length)
        piece = b.load(8 * length, source.base, access, trip)
        b.store(piece, target.base, Access(target.region, target.offset + start, scale, length), trip)

    def one_trip(i: Op) -> None:
        for word in range(_COPIED_A_TRIP):
            copy(unit * word, unit, i)

    if trips:
        count_up(b, trips, one_trip)
    for start in range(trips * _COPIED_A_TRIP * unit, size, target.size):
        copy(start, target.size)


def count_up(b: Builder, count: int, body: Callable[[Op], object]) -> None:
    def trip(i: Op) -> list[Op]:
        body(i)
        following = b.add(i, 1)
        return [b.ne(following, count), following]

    b.loop([b.const(0, INDEX)], trip, [mask(max(1, (count - 1).bit_length()))])


def as_table(b: Builder, value: Value, kind: Type, hint: str) -> View | None:
    """None unless every element is a constant."""
    bits = bits_of(scalar_of(kind))
    numbers = []
    for leaf in leaves(value):
        if not isinstance(leaf, int):
            return None
        numbers.append(leaf & mask(bits))
    base = b.table(storage_size(bits), numbers, hint)
    return View(kind, base, base.attr[0], ones=reduce(or_, numbers, 0))


def new_buffer(b: Builder, kind: Type, hint: str) -> View:
    base = b.buffer(stored_size(kind), hint)
    return View(kind, base, base.attr[0])


def copied(b: Builder, value: Value, kind: Type, hint: str) -> View:
    buffer = new_buffer(b, kind, hint)
    write(b, buffer, value)
    return buffer


def fill(b: Builder, base: Op, region: str, offset: int, size: int) -> None:
    """Zeroes `size` bytes, rounded up to whole 32-bit words."""
    zero, (trips, rest) = b.const(0, 32), divmod(-(-size // 4), 8)

    def eight_words(i: Op) -> None:
        for word in range(8):
            b.store(zero, base, Access(region, offset + 4 * word, 32, 4), i)

    if trips <= 2:
        trips, rest = 0, rest + 8 * trips
    else:
        count_up(b, trips, eight_words)
    for word in range(8 * trips, 8 * trips + rest):
        b.store(zero, base, Access(region, offset + 4 * word, 0, 4))
