"""The types of operators."""

import math
from dataclasses import replace

from roundsmith.dsl import limits, operators
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import spans, widths
from roundsmith.dsl.checker.conversions import coerce, data_as_word, elementwise, mismatch, unify
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Value, a, constant, require_fixed_length
from roundsmith.dsl.diagnostics import Place, error
from roundsmith.dsl.operators import OPERATORS
from roundsmith.dsl.types import Array, Bool, Int, Type, Word, scalar_of, shape_of, with_scalar

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SHIFTS = ("shl", "shr", "rol", "ror")
_PASS_ON_WRAPPING = ("add", "sub", "mul", "div", "xor", "or")


def binary(frame: Frame, symbol: str, left: Value, right: Value, place: Place | None = None) -> Value:
    place = place or left.place
    if symbol == "++":
        return concatenate(frame, left, right, place)
    first, second = scalar_of(left.type), scalar_of(right.type)
    if isinstance(first, Int) and isinstance(second, Word):
        left = coerce(frame, left, with_scalar(left.type, second), right, symbol)
    elif isinstance(first, Word) and isinstance(second, Int) and OPERATORS[symbol] not in (*_SHIFTS, "pow"):
        if symbol == "%" and right.number == first.mask + 1:
            raise widths.needless_modulus(left, right, place)
        right = coerce(frame, right, with_scalar(right.type, first), left, symbol)
    elif isinstance(first, Word):
        if isinstance(second, Word) and first != second and OPERATORS[symbol] not in (*_SHIFTS, "pow"):
            narrow, word = (left, second) if first.bits < second.bits else (right, first)
            wide = right if narrow is left else left
            if widths.narrower_pieces(wide, least := Word(min(first.bits, second.bits))):
                raise mismatch(wide, with_scalar(wide.type, least))
            raise mismatch(narrow, with_scalar(narrow.type, word))
        right = data_as_word(frame, right)
    return elementwise(frame, place, [left, right], lambda x, y: _scalar(frame, symbol, x, y, place))


def unary(frame: Frame, symbol: str, operand: Value, place: Place) -> Value:
    if isinstance(operand.type, Array):
        return elementwise(frame, place, [operand], lambda item: unary(frame, symbol, item, place))
    kind, span = operand.type, operand.span
    if symbol == "not" and not isinstance(kind, Bool):
        raise error(place, f"`not` takes a bool, and this is {a(kind)}", "`~` inverts the bits of a word")
    if symbol != "not" and not isinstance(kind, Word | Int):
        cause = f"`{symbol}` takes a word or an int, and this is {a(kind)}"
        raise error(place, cause, "`not` negates a bool")
    op: t.UnaryOp = "neg" if symbol == "-" else "not"
    if operand.number is not None:
        return constant(operators.unary(op, kind)(operand.number), kind, place)
    if isinstance(kind, Int):
        frame.require_small(operand)
        span = spans.between(-span.high - (op == "not"), -span.low - (op == "not"))
        return Value(t.Unary(spans.int_type(span), place, op, operand.expr), span, operand.on_data)
    expr = t.Unary(kind, place, op, operand.expr)
    return Value(expr, spans.of_type(kind), operand.on_data, wraps_at=place if op == "neg" else None)


def choose(frame: Frame, condition: Value, then: Value, otherwise: Value, place: Place) -> Value:
    then, otherwise = unify(frame, [then, otherwise])
    if condition.number is not None:
        return then if condition.number else otherwise
    for arm in (then, otherwise):
        require_fixed_length(arm)
    if then.is_tuple_with_ints and condition.on_data and not frame.is_static:
        cause = "an int is known at compile time, and one in this tuple depends on data"
        raise error(place, cause, "give it a width, as in `u32(1)`")
    span = then.span | otherwise.span
    kind = spans.int_type(span) if isinstance(then.type, Int) else then.type
    return Value(
        t.Choose(kind, place, condition.expr, then.expr, otherwise.expr, condition.on_data),
        span,
        condition.on_data or then.on_data or otherwise.on_data,
        wraps_at=then.wraps_at or otherwise.wraps_at,
        parts=tuple(x | y for x, y in zip(then.parts, otherwise.parts, strict=False)),
    )


def concatenate(frame: Frame, left: Value, right: Value, place: Place) -> Value:
    for side in (left, right):
        if not isinstance(side.type, Array):
            fix = f"write `[{side.place.text}]`; `join_be` and `join_le` make one word of several"
            raise error(side.place, f"`++` joins arrays, and this is {a(side.type)}", fix)
        require_fixed_length(side)
    assert isinstance(left.type, Array) and isinstance(right.type, Array)
    follows_right = right.type.length and (left.holds_ints or not left.type.length)
    item = right.type.element if follows_right else left.type.element
    kind = Array(item, left.type.length + right.type.length)
    require_size(kind, place)
    left = coerce(frame, left, Array(item, left.type.length))
    right = coerce(frame, right, Array(item, right.type.length))
    joined = t.Concat(kind, place, left.expr, right.expr)
    value = Value(joined, left.span | right.span, left.on_data or right.on_data)
    return frame.evaluate(value) if left.is_constant and right.is_constant else value


def require_size(kind: Type, place: Place) -> None:
    if len(shape := shape_of(kind)) > limits.DIMENSIONS:
        raise error(place, f"this array has more than {limits.DIMENSIONS} dimensions", "flatten it")
    if math.prod(max(1, length) for length in shape) > limits.ARRAY_ELEMENTS:
        raise error(place, f"this array has more than {limits.ARRAY_ELEMENTS:,} elements", "make it smaller")


def _scalar(frame: Frame, symbol: str, left: Value, right: Value, place: Place) -> Value:
    op, kind = OPERATORS[symbol], left.type
    _require_operands(symbol, left, right, place)
    if left.number is not None and right.number is not None:
        function = operators.binary(op, kind)
        result = frame.context.evaluator.on_ints(op, function, left.number, right.number, place)
        return constant(result, Bool() if op in _COMPARISONS else kind, place)
    if op in _SHIFTS and isinstance(kind, Word) and isinstance(right.type, Int) and right.number is not None:
        count = right.number % kind.bits if op in ("rol", "ror") else min(right.number, kind.bits)
        right = constant(count, Int(), right.place)
    frame.require_small(left)
    frame.require_small(right)
    if not frame.is_static and isinstance(right.type, Int):
        _require_defined(op, right, place)
    on_data = left.on_data or right.on_data
    if op in _COMPARISONS:
        if (verdict := _decided(op, left, right)) is not None:
            return constant(verdict, Bool(), place)
        return Value(t.Binary(Bool(), place, op, left.expr, right.expr), spans.between(0, 1), on_data)
    span, wraps = spans.of_binary(op, kind, left.span, right.span)
    wraps_at = (left.wraps_at or right.wraps_at) if op in _PASS_ON_WRAPPING else None
    expr = t.Binary(spans.int_type(span) if isinstance(kind, Int) else kind, place, op, left.expr, right.expr)
    value = Value(expr, span, on_data, wraps_at=wraps_at or (place if wraps else None))
    frame.require_small(value)
    return value


def _require_operands(symbol: str, left: Value, right: Value, place: Place) -> None:
    op, kind = OPERATORS[symbol], left.type
    for side in (left, right):
        if isinstance(side.type, Bool) and op not in ("xor", "and", "or", "eq", "ne"):
            fix = f"convert it: `u32({side.place.text})`"
            raise error(side.place, f"`{symbol}` does not take a bool", fix)
        if not isinstance(side.type, Word | Int | Bool):
            fix = "unpack it with `let a, b = ...`"
            raise error(side.place, f"`{symbol}` does not take {a(side.type)}", fix)
    if op == "pow" and isinstance(kind, Word):
        raise error(place, "`**` is for ints", "multiply in a loop, or use `gf_pow`")
    if op in ("rol", "ror") and isinstance(kind, Int):
        raise error(left.place, "an int has no width to rotate in", f"write `u32({left.place.text})`")
    if op not in _SHIFTS and kind != right.type:
        raise mismatch(right, kind)


def _require_defined(op: t.BinaryOp, right: Value, place: Place) -> None:
    if op in ("shl", "shr", "pow") and right.span.low < 0:
        raise error(right.place, f"this count can be {right.span.low}", "make it 0 or more")
    if op in ("div", "mod") and right.span.low <= 0 <= right.span.high:
        raise error(place, "this can divide an int by zero", f"write `max(1, {right.place.text})`")
    if op == "pow":
        fix = "use `1 << n` for a power of two"
        raise error(place, "both sides of `**` must be known at compile time", fix)


def _decided(op: t.BinaryOp, left: Value, right: Value) -> int | None:
    """The result of comparing ints, where their ranges settle it."""
    if not isinstance(left.type, Int) or spans.UNBOUNDED in (left.span, right.span):
        return None
    if any(isinstance(node, t.Call) for node in t.walk([left.expr, right.expr])):
        return None
    low, high = left.span.low - right.span.high, left.span.high - right.span.low
    compare = operators.binary(op, Int())
    outcomes = {compare(difference, 0) for difference in (low, high, min(max(0, low), high))}
    return outcomes.pop() if len(outcomes) == 1 else None


def with_span(value: Value, span: spans.Span) -> Value:
    """An int, of which more is known than its operators show."""
    if value.is_constant:
        return value
    return replace(value, expr=replace(value.expr, type=spans.int_type(span)), span=span)
