"""Making a value fit a type. Only an int ever changes its type unasked."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from roundsmith.dsl import snippets
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import spans, widths
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Value, a, constant, require_fixed_length
from roundsmith.dsl.diagnostics import Place, SpecError, error
from roundsmith.dsl.evaluator import zero_of
from roundsmith.dsl.types import Array, Bool, Int, Tuple, Type, Word, scalar_of, shape_of, with_scalar

_INDEX = Word(32)


def coerce(frame: Frame, value: Value, wanted: Type, beside: Value | None = None, symbol: str = "") -> Value:
    """For errors: `beside` is the operand that `wanted` comes from, and `symbol` is their operator."""
    if value.type == wanted:
        return value
    if (
        isinstance(wanted, Tuple)
        and isinstance(value.type, Tuple)
        and len(wanted.items) == len(value.type.items)
    ):
        before: list[t.Statement] = []
        parts = unpack(frame, value, len(wanted.items), before)
        items = [coerce(frame, part, kind) for part, kind in zip(parts, wanted.items, strict=True)]
        return frame.after(before, make_tuple(frame, items, value.place))
    word = scalar_of(wanted)
    if shape_of(wanted)[:1] == shape_of(value.type)[:1] == (0,):
        effects = [] if value.is_constant else [t.Evaluate(value.place, value.expr)]
        return frame.after(effects, constant((), wanted, value.place))
    if not (value.holds_ints and isinstance(word, Word) and shape_of(wanted) == shape_of(value.type)):
        raise mismatch(value, wanted)
    if value.span.within(0, word.mask):
        return convert(frame, value, word)
    if isinstance(value.expr, t.Const):
        culprit = next(n for n in numbers(value.expr.value) if not 0 <= n <= word.mask)
        raise widths.unfit(frame, value, culprit, word, beside, symbol)
    if not frame.is_static:
        culprit = value.span.low if value.span.low < 0 else value.span.high
        raise widths.unfit(frame, value, culprit, word, beside, symbol)
    return convert(frame, value, word, must_fit=True)


def data_as_word(frame: Frame, count: Value) -> Value:
    """An index or a count, in a form that can be stored: an int that data picked becomes a word."""
    if count.holds_ints and count.on_data and not frame.is_static and count.span.within(0, _INDEX.mask):
        return convert(frame, count, _INDEX)
    return count


def convert(frame: Frame, value: Value, word: Word, must_fit: bool = False) -> Value:
    """Every element of `value` as a `word`, modulo its width."""
    fits = value.span.within(0, word.mask)
    span = value.span if fits else spans.between(0, word.mask, value.span.ones)
    expr = value.expr

    def inner(part: t.Expr) -> t.Expr:
        return convert(frame, replace(value, expr=part, length=None), word, must_fit).expr

    kind = with_scalar(value.type, word)
    if isinstance(expr, t.Const) and not must_fit:
        frame.count_elements(kind, expr.place)
        return constant(_masked(expr.value, word.mask), kind, expr.place, expr.name)
    if scalar_of(value.type) != word:
        # Going inside keeps large constants, which a run-time int could not hold, as constants.
        if value.holds_ints and isinstance(expr, t.Choose):
            expr = replace(expr, type=kind, then=inner(expr.then), otherwise=inner(expr.otherwise))
        elif value.holds_ints and isinstance(expr, t.Index) and not must_fit and _is_spelled_out(expr):
            expr = replace(expr, type=kind, array=inner(expr.array))
        elif isinstance(expr, t.Items):
            expr = replace(expr, type=kind, items=tuple(map(inner, expr.items)))
        elif isinstance(expr, t.Concat):
            expr = replace(expr, type=kind, left=inner(expr.left), right=inner(expr.right))
        elif isinstance(expr, t.Build):
            expr = replace(expr, type=kind, item=inner(expr.item))
        elif isinstance(expr, t.Block):
            expr = replace(expr, type=kind, value=inner(expr.value))
        elif isinstance(kind, Array):
            converted = elementwise(frame, expr.place, [value], lambda x: convert(frame, x, word, must_fit))
            expr = converted.expr
        else:
            frame.require_small(value)
            expr = t.Convert(word, expr.place, expr, must_fit)
    return Value(expr, span, value.on_data, value.length)


def _is_spelled_out(expr: t.Expr) -> bool:
    while isinstance(expr, t.Index):
        expr = expr.array
    return not isinstance(expr, t.Read | t.Call | t.Field)


def unify(frame: Frame, values: Sequence[Value]) -> list[Value]:
    """The values in one type. Of words that differ, the error is for the narrower."""

    def rank(value: Value) -> int:
        return word.bits if isinstance(word := scalar_of(value.type), Word) else -value.holds_ints

    model = max(values, key=rank)
    return [coerce(frame, value, model.type, model) for value in values]


def elementwise(frame: Frame, place: Place, operands: Sequence[Value], apply: Callable[..., Value]) -> Value:
    """`apply` on each element of the arrays among `operands`; scalars are broadcast."""
    arrays = [operand for operand in operands if isinstance(operand.type, Array)]
    if not arrays:
        return apply(*operands)
    if any(shape_of(array.type) != shape_of(arrays[0].type) for array in arrays):
        cause = f"the two sides differ in shape: {arrays[0].type} and {arrays[-1].type}"
        raise error(place, cause, "slice one of them, or use a comprehension")
    before: list[t.Statement] = []
    held = [frame.held(operand, before) for operand in operands]
    length = shape_of(arrays[0].type)[0]
    index = counter(length, place)
    items = [element(operand, index) if isinstance(operand.type, Array) else operand for operand in held]
    run_time_length = next((array.length for array in arrays if array.length), None)
    item = elementwise(frame, place, items, apply)
    result = frame.after(before, built(index, length, item, place, run_time_length))
    return frame.folded(result) if all(operand.is_constant for operand in operands) else result


def counter(length: int, place: Place) -> Value:
    """A new index for `built`."""
    span = spans.between(0, max(0, length - 1))
    kind = spans.int_type(span)
    return Value(t.Read(kind, place, t.Variable("", kind)), span)


def built(
    index: Value, length: int, item: Value, place: Place, run_time_length: Value | None = None
) -> Value:
    """Past a run-time length the elements are zero, and `item` is not evaluated."""
    assert isinstance(index.expr, t.Read)
    _require_element(item)
    kind, each, span = _loose(item.type), item.expr, item.span
    if run_time_length:
        inside = t.Binary(Bool(), place, "lt", index.expr, run_time_length.expr)
        each = t.Choose(kind, place, inside, each, t.Const(kind, place, zero_of(kind)), on_data=False)
        span |= spans.of_constant(0)
    expr = t.Build(Array(kind, length), place, index.expr.variable, each)
    return Value(expr, span, item.on_data, run_time_length, item.wraps_at)


def element(array: Value, index: Value, place: Place | None = None) -> Value:
    """`array[index]`, for a scalar index whose range has been dealt with."""
    assert isinstance(array.type, Array)
    kind, place = array.type.element, place or array.place
    if isinstance(array.expr, t.Const) and index.number is not None:
        assert isinstance(array.expr.value, tuple)
        name = f"{array.expr.name}_{index.number}" if array.expr.name else ""
        return constant(array.expr.value[index.number], kind, place, name)
    if isinstance(kind, Int):
        kind = spans.int_type(array.span)
    expr = t.Index(kind, place, array.expr, index.expr)
    return Value(expr, array.span, array.on_data or index.on_data, wraps_at=array.wraps_at)


def make_array(items: Sequence[Value], place: Place) -> Value:
    for item in items:
        _require_element(item)
    kind = Array(_loose(items[0].type) if items else Int(), len(items))
    constants = [item.expr.value for item in items if isinstance(item.expr, t.Const)]
    if len(constants) == len(items):
        return constant(tuple(constants), kind, place)
    expr = t.Items(kind, place, tuple(item.expr for item in items))
    wraps_at = next((item.wraps_at for item in items if item.wraps_at), None)
    return Value(expr, spans.union(i.span for i in items), any(i.on_data for i in items), wraps_at=wraps_at)


def make_tuple(frame: Frame, items: Sequence[Value], place: Place) -> Value:
    for item in items:
        _require_element(item, "a tuple")
    kind = Tuple(tuple(_loose(item.type) for item in items))
    constants = [item.expr.value for item in items if isinstance(item.expr, t.Const)]
    if len(constants) == len(items):
        return constant(tuple(constants), kind, place)
    for item in items:
        frame.require_storable(item)
    expr = t.Items(kind, place, tuple(item.expr for item in items))
    return Value(expr, spans.UNBOUNDED, any(i.on_data for i in items), parts=tuple(i.span for i in items))


def unpack(frame: Frame, value: Value, count: int, into: list[t.Statement]) -> list[Value]:
    kind = value.type
    size = kind.length if isinstance(kind, Array) else len(kind.items) if isinstance(kind, Tuple) else 1
    require_fixed_length(value)
    if size != count or not isinstance(kind, Array | Tuple):
        cause = f"{count} values are needed here, and this is {a(kind)}"
        raise error(value.place, cause, f"give {count} values, or an array or tuple of that length")
    whole = frame.held(value, into)
    if isinstance(kind, Array):
        return [element(whole, constant(i, Int(), value.place)) for i in range(count)]
    if isinstance(whole.expr, t.Const) and isinstance(whole.expr.value, tuple):
        return [constant(v, item, value.place) for v, item in zip(whole.expr.value, kind.items, strict=True)]
    parts = value.parts or [spans.of_type(item) for item in kind.items]
    pairs = zip(kind.items, parts, strict=True)
    kinds = [spans.int_type(span) if item == Int() else item for item, span in pairs]
    return [
        Value(t.Field(item, value.place, whole.expr, i), parts[i], value.on_data and scalar_of(item) != Int())
        for i, item in enumerate(kinds)
    ]


def mismatch(value: Value, wanted: Type) -> SpecError:
    have, want, text = scalar_of(value.type), scalar_of(wanted), value.place.text
    if isinstance(wanted, Array) and not isinstance(value.type, Array | Tuple):
        fix = f"repeat it: `[{text}; {wanted.length}]`"
    elif Tuple in (type(have), type(want)):
        fix = _tuple_fix(value, wanted)
    elif shape_of(wanted) != shape_of(value.type):
        fix = "make the two agree"
    elif isinstance(want, Bool):
        fix = f"compare it: `{text} != 0`"
    elif isinstance(want, Int):
        fix = "an int is known at compile time; use a word type for data"
    else:
        assert isinstance(want, Word)
        fix = widths.conversion_fix(value, want)
    return error(value.place, f"expected {a(wanted)}, found {a(value.type)}", fix)


def _tuple_fix(value: Value, wanted: Type) -> str:
    """For a tuple in place of an array or a word, or an array in place of a tuple."""
    parts: tuple[Type, ...]
    kind, codes = value.type, snippets.listed(value.place.text)
    if isinstance(kind, Array) and isinstance(wanted, Tuple) and kind.length == len(wanted.items) > 1:
        parts, count = (kind.element,), kind.length
    elif isinstance(kind, Tuple) and kind.items and not isinstance(wanted, Tuple):
        parts, count = kind.items, len(kind.items)
    else:
        return "make the two agree"
    first = ""
    if len(codes) != count:
        codes = [f"part{n}" for n in range(count)]
        first = f"unpack it with `let {', '.join(codes)} = {value.place.text}`, and "
    items = ", ".join(codes)
    if isinstance(wanted, Tuple):
        return f"a tuple has round brackets: {first}write `({items})`"
    if isinstance(wanted, Array):
        if wanted.length == count and all(shape_of(part) == shape_of(wanted.element) for part in parts):
            return f"an array has square brackets: {first}write `[{items}]`"
        lengths = [part.length for part in parts if isinstance(part, Array)]
        if len(lengths) == count and sum(lengths) == wanted.length:
            grouped = [code if re.fullmatch(r"[\w.()\[\]]+", code) else f"({code})" for code in codes]
            return f"to join arrays, {first}write `{' ++ '.join(grouped)}`"
    elif isinstance(wanted, Word) and not wanted.bits % count and set(parts) == {Word(wanted.bits // count)}:
        return f"{first}write `join_be([{items}])` if the first is highest, or `join_le([{items}])` if lowest"
    return "make the two agree"


def _require_element(item: Value, holder: str = "an array") -> None:
    if isinstance(item.type, Tuple):
        raise error(item.place, f"{holder} cannot hold {a(item.type)}", "use words, ints, bools or arrays")
    require_fixed_length(item)


def _loose(kind: Type) -> Type:
    return Int() if isinstance(kind, Int) else kind


def _masked(value: t.Constant, mask: int) -> t.Constant:
    return value & mask if isinstance(value, int) else tuple(_masked(item, mask) for item in value)


def numbers(value: t.Constant) -> list[int]:
    return [value] if isinstance(value, int) else [n for item in value for n in numbers(item)]
