"""Ranges, indexing and comprehensions."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from roundsmith.dsl import limits, snippets
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import spans, widths
from roundsmith.dsl.checker.arithmetic import binary, concatenate, require_size, with_span
from roundsmith.dsl.checker.conversions import (
    built,
    counter,
    data_as_word,
    element,
    elementwise,
    make_array,
    unify,
)
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Range, Value, a, integer, require_fixed_length
from roundsmith.dsl.diagnostics import Place, SpecError, error
from roundsmith.dsl.evaluator import out_of_range, show
from roundsmith.dsl.types import Array, Int, Word, scalar_of


def make_range(frame: Frame, start: Value, stop: Value, inclusive: bool, step: int, place: Place) -> Range:
    for end in (start, stop):
        if not isinstance(end.type, Int) or (end.on_data and not frame.is_static):
            found = "one does" if isinstance(end.type, Int) else f"is {a(end.type)}"
            cause = f"the ends of a range are ints that do not depend on data, and this {found}"
            fix = "loop to a fixed bound with `if` inside, or use `while` in setup code"
            raise error(end.place, cause, fix)
        if frame.writes_state(end.expr):
            raise error(end.place, "the end of a range cannot write state", "name it with `let` first")
    sign = 1 if step > 0 else -1
    if (distance := _difference(stop.expr, start.expr)) is not None:
        count = integer(max(0, -(-(distance + sign * inclusive) // step)), place)
    else:
        gap = binary(frame, "-", stop, start) if step > 0 else binary(frame, "-", start, stop)
        count = binary(frame, "+", gap, integer(abs(step) - 1 + inclusive, place))
        count = binary(frame, "/", count, integer(abs(step), place))
    if count.span.high <= 1:
        step = sign
    reach = (count.span.high - 1) * step
    if step > 0:
        span = spans.between(start.span.low, min(stop.span.high - 1 + inclusive, start.span.high + reach))
    else:
        span = spans.between(max(stop.span.low + 1 - inclusive, start.span.low + reach), start.span.high)
    return Range(start, step, count, span)


def reversed_range(frame: Frame, over: Range) -> Range:
    last = nth(frame, over, binary(frame, "-", over.count, integer(1, over.count.place)), exact=False)
    return replace(over, start=last, step=-over.step)


def nth(frame: Frame, over: Range, position: Value, exact: bool = True) -> Value:
    if over.step != 1:
        position = binary(frame, "*", position, integer(over.step, position.place))
    value = position if over.start.number == 0 else binary(frame, "+", over.start, position)
    return with_span(value, over.span) if exact else value


def _difference(left: t.Expr, right: t.Expr) -> int | None:
    """`left - right`, if it is the same for all values of the variables in them."""
    terms: Counter[object] = Counter()

    def add(expr: t.Expr, factor: int) -> None:
        match expr:
            case t.Const(value=int(number)):
                terms[1] += factor * number
            case t.Binary(op="add" | "sub"):
                add(expr.left, factor)
                add(expr.right, factor if expr.op == "add" else -factor)
            case t.Binary(op="mul", left=t.Const(value=int(number))):
                add(expr.right, factor * number)
            case t.Binary(op="mul", right=t.Const(value=int(number))):
                add(expr.left, factor * number)
            case _:
                terms[formula(expr)] += factor

    add(left, 1)
    add(right, -1)
    return None if any(factor for term, factor in terms.items() if term != 1) else terms[1]


def formula(expr: t.Expr) -> object:
    """Equal for two expressions that are written alike."""
    if isinstance(expr, t.Binary):
        return expr.op, formula(expr.left), formula(expr.right)
    if isinstance(expr, t.Const):
        return (expr.value,)
    return expr.variable if isinstance(expr, t.Read) else expr


def positions_of(frame: Frame, array: Value) -> Range:
    if not isinstance(array.type, Array):
        raise error(array.place, f"expected a range or an array, found {a(array.type)}", "write `0..n`")
    count = array.length or integer(array.type.length, array.place)
    return Range(integer(0, array.place), 1, count, spans.between(0, max(0, array.type.length - 1)))


def longest(count: Value, what: str) -> tuple[int, Value | None]:
    """The length to store, and the run-time length where it follows a key or IV length."""
    if not isinstance(count.type, Int):
        cause = f"{what} must be an int, and this is {a(count.type)}"
        raise error(count.place, cause, "use a number or a param")
    if count.number is None and not follows_lengths(count):
        fix = "make it from numbers, params, constants and the indices of loops with fixed bounds"
        raise error(count.place, f"{what} must be known at compile time", fix)
    length = count.span.high if count.number is None else count.number
    if not 0 <= length <= limits.ARRAY_ELEMENTS:
        raise error(count.place, f"{what} is {show(length)}", f"keep it from 0 to {limits.ARRAY_ELEMENTS:,}")
    return length, None if count.is_constant else count


def follows_lengths(value: Value) -> bool:
    """Whether this is an int made only of constants and the run-time key and IV lengths."""
    read, bound = set(), set()
    for node in t.walk([value.expr]):
        if isinstance(node, t.Call):
            return False
        if isinstance(node, t.Read) and not (node.variable.is_state and isinstance(node.type, Int)):
            read.add(node.variable)
        elif isinstance(node, t.Declare):
            bound.add(node.variable)
    return isinstance(value.type, Int) and read <= bound


def range_as_array(frame: Frame, over: Range, place: Place) -> Value:
    length, run_time_length = longest(over.count, "the length of this range")
    index = counter(length, place)
    return frame.folded(built(index, length, nth(frame, over, index), place, run_time_length))


def require_in_range(frame: Frame, index: Value, length: int) -> None:
    kind, span, text = scalar_of(index.type), index.span, index.place.text
    if not isinstance(kind, Word | Int):
        problem = f"an index is a word or an int, and this is {a(index.type)}"
        raise error(index.place, problem, f"write `u1({text})`")
    if isinstance(index.type, Array) and index.type.length == 0:
        return
    if index.wraps_at and isinstance(kind, Word) and length:
        raise widths.wrapping_index(index, kind, length)
    if span.within(0, length - 1):
        return
    if length == 0:
        raise error(index.place, "the array has no elements", "guard this with an `if` on its length")
    if index.is_constant:
        raise out_of_range(index.place, index.number or (span.low if span.low < 0 else span.high), length)
    if not frame.is_static:
        reach = "any int" if span == spans.UNBOUNDED else show(span.low if span.low < 0 else span.high)
        cause = f"this index can be {reach}, but the array has {length} elements"
        raise error(index.place, cause, f"write `{snippets.masked(text, length)}`")


def subscript(frame: Frame, array: Value, index: Value, place: Place) -> Value:
    if not isinstance(array.type, Array):
        fix = "take bits with `u4(x >> n)`, or bytes with `bytes_le(x)`"
        raise error(array.place, f"only an array can be indexed, and this is {a(array.type)}", fix)
    require_in_range(frame, index, array.type.length)
    array, index = replace(array, wraps_at=None), data_as_word(frame, index)
    if not array.holds_ints and frame.writes_state(index.expr):
        array = replace(array, span=spans.of_type(array.type))
    if not isinstance(index.type, Array):
        return element(array, index, place)
    before: list[t.Statement] = []
    table = array if _is_plain(array.expr) and not _calls(index.expr) else frame.held(array, before)
    return frame.after(before, elementwise(frame, place, [index], lambda at: element(table, at, place)))


def _is_plain(expr: t.Expr) -> bool:
    """Cheap to evaluate again, where holding it would copy a table."""
    if isinstance(expr, t.Index):
        return _is_plain(expr.array) and isinstance(expr.index, t.Const | t.Read)
    return isinstance(expr, t.Const | t.Read)


def _calls(expr: t.Expr) -> bool:
    return any(isinstance(node, t.Call) for node in t.walk([expr]))


def slice_of(frame: Frame, array: Value, over: Range, place: Place) -> Value:
    length, run_time_length = longest(over.count, "the length of a slice")
    position = counter(length, place)
    if length == 0:
        return subscript(frame, array, make_array([], place), place)
    require_slice(frame, array, over, place)
    before: list[t.Statement] = []
    table = array if _is_plain(array.expr) else frame.held(array, before)
    over = replace(over, start=frame.held(over.start, before))
    item = subscript(frame, table, nth(frame, over, position), place)
    return frame.folded(frame.after(before, built(position, length, item, place, run_time_length)))


def require_slice(frame: Frame, array: Value, over: Range, place: Place) -> None:
    if isinstance(array.type, Array) and over.start.is_constant and over.count.is_constant:
        for end in (over.span.low, over.span.high):
            require_in_range(frame, integer(end, place), array.type.length)


def each(
    frame: Frame, over: Range | Value, before: list[t.Statement]
) -> tuple[Range, Callable[[Value], Value]]:
    """The ints to count through, and how to get an item from one."""
    if isinstance(over, Range):
        return over, lambda position: position
    positions, array = positions_of(frame, over), frame.held(over, before)
    return positions, lambda position: element(replace(array, wraps_at=None), position)


def unrolled(frame: Frame, over: Range, failure: SpecError | None) -> Iterator[Value]:
    """The values of a range whose body could not be checked for all of them at once."""
    start, count = over.start.number, over.count.number
    if start is None or count is None or count > frame.context.expressions_left:
        fix = "give it short, fixed bounds"
        raise failure or error(over.count.place, "this loop cannot be unrolled", fix)
    for position in range(count):
        frame.count_expression(over.start.place)
        yield integer(start + position * over.step, over.start.place)


def comprehension(
    frame: Frame, over: Range | Value, item_for: Callable[[Value], Value], flattens: bool, place: Place
) -> Value:
    before: list[t.Statement] = []
    positions, item_at = each(frame, over, before)
    length, run_time_length = longest(positions.count, "the length of a comprehension")

    def rolled() -> Value:
        index = counter(length, place)
        frame.forget_state()
        rows = built(index, length, item_for(item_at(nth(frame, positions, index))), place, run_time_length)
        require_size(rows.type, place)
        return _flattened(frame, rows) if flattens else rows

    result = frame.context.attempt(rolled) if length else make_array([], place)
    if isinstance(result, SpecError):
        items = [item_for(item_at(position)) for position in unrolled(frame, positions, result)]
        result = _joined(frame, items, place) if flattens else make_array(unify(frame, items), place)
    require_size(result.type, place)
    return frame.folded(frame.after(before, result))


def _joined(frame: Frame, rows: list[Value], place: Place) -> Value:
    """In halves, so that many rows make neither a deep tree nor quadratic work."""
    if (half := len(rows) // 2) == 0:
        return rows[0]
    return concatenate(frame, _joined(frame, rows[:half], place), _joined(frame, rows[half:], place), place)


def _flattened(frame: Frame, rows: Value) -> Value:
    assert isinstance(rows.type, Array) and isinstance(rows.type.element, Array)
    require_fixed_length(rows)
    before: list[t.Statement] = []
    length = rows.type.length * rows.type.element.length
    index, width = counter(length, rows.place), integer(rows.type.element.length, rows.place)
    row = element(frame.held(rows, before), binary(frame, "/", index, width))
    picked = element(row, binary(frame, "%", index, width))
    return frame.after(before, built(index, length, picked, rows.place))
