"""What a condition on ints shows about them inside each of its arms."""

import contextlib
import functools
from collections.abc import Iterator

from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import arrays, expressions, spans
from roundsmith.dsl.checker.arithmetic import with_span
from roundsmith.dsl.checker.frame import Facts, Frame
from roundsmith.dsl.checker.spans import Span
from roundsmith.dsl.checker.values import Local, Value
from roundsmith.dsl.types import Int

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@contextlib.contextmanager
def assuming(frame: Frame, node: s.Expr, test: Value, holds: bool) -> Iterator[None]:
    """Inside one arm. A condition on data narrows nothing, since both of its arms may be run."""
    outer: Facts = {}
    outer_lengths, frame.lengths = frame.lengths, dict(frame.lengths)
    try:
        for subject, relation, bound in () if test.on_data else _relations(frame, node, holds):
            if isinstance(subject, Local):
                outer.setdefault(subject.variable, span := frame.span_of(subject))
                frame.facts[subject.variable] = _narrowed(span, relation, bound)
            else:
                frame.lengths[arrays.formula(subject.expr)] = _narrowed(subject.span, relation, bound)
        with frame.under_condition(test.on_data):
            yield
    finally:
        frame.facts.update(outer)
        frame.lengths = outer_lengths


def narrowed_length(frame: Frame, value: Value) -> Value:
    """An int that follows the key or IV length, with what the conditions around it say."""
    known = frame.lengths.get(arrays.formula(value.expr)) if frame.lengths and value.type == Int() else None
    return with_span(value, known) if known else value


def _relations(frame: Frame, node: s.Expr, holds: bool) -> Iterator[tuple[Local | Value, str, Span]]:
    match node:
        case s.Group(items=[inner]):
            yield from _relations(frame, inner, holds)
        case s.Unary(op="not"):
            yield from _relations(frame, node.operand, not holds)
        case s.Binary() if node.op == ("and" if holds else "or"):
            yield from _relations(frame, node.left, holds)
            yield from _relations(frame, node.right, holds)
        case s.Binary() if node.op in _NEGATED:
            op = node.op if holds else _NEGATED[node.op]
            sides = ((node.left, op, node.right), (node.right, _MIRRORED[op], node.left))
            for name, relation, other in sides:
                if subject := _fixed_int(frame, name):
                    bound = frame.context.attempt(functools.partial(expressions.value, frame, other))
                    # A word's span may have changed since the condition read it.
                    if isinstance(bound, Value) and isinstance(bound.type, Int):
                        yield subject, relation, bound.span


def _fixed_int(frame: Frame, node: s.Expr) -> Local | Value | None:
    found = frame.context.attempt(lambda: expressions.meaning(frame, node))
    if isinstance(found, Local) and not found.mutable and isinstance(found.variable.type, Int):
        return found
    if isinstance(found, Value) and not found.is_constant and arrays.follows_lengths(found):
        return found
    return None


def _narrowed(span: Span, relation: str, bound: Span) -> Span:
    if spans.UNBOUNDED in (span, bound):
        return span
    low, high = span.low, span.high
    if relation in ("<", "<=", "=="):
        high = min(high, bound.high - (relation == "<"))
    if relation in (">", ">=", "=="):
        low = max(low, bound.low + (relation == ">"))
    if relation == "!=" and bound.low == bound.high:
        low, high = low + (low == bound.low), high - (high == bound.low)
    unit = span.ones & -span.ones or 1
    low += -low % unit
    return spans.between(low, high, span.ones) if low <= high else span
