"""Assignments: to variables, elements, slices and index lists, one or several at once."""

from dataclasses import dataclass, replace

from roundsmith.dsl import snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import (
    arithmetic,
    arrays,
    bit_fields,
    expressions,
    scopes,
    slips,
    spans,
    statements,
    variables,
    widths,
)
from roundsmith.dsl.checker.conversions import coerce, counter, data_as_word, element, mismatch
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Local, Range, Value, integer
from roundsmith.dsl.diagnostics import Place, error
from roundsmith.dsl.precedence import SHIFTS
from roundsmith.dsl.types import Array, Word, scalar_of, shape_of, with_scalar


@dataclass(frozen=True)
class _Target:
    variable: t.Variable
    indices: tuple[Value, ...]
    """Only the last may be an array of positions."""
    old: Value
    run: Range | None = None
    """The positions, if they are a range from a constant whose length is known only at run time."""


def assign(frame: Frame, node: s.Assign, output: list[t.Statement]) -> None:
    values = statements.values_for(frame, node.values, len(node.targets), output)
    variables.refuse_undeclared(frame, node, values)
    for written, value in zip(node.targets, values, strict=True):
        _refuse_bit_field(frame, node, written, value)
    before: list[t.Statement] = []
    if node.op or any(isinstance(target, s.Index) for target in node.targets):
        values = [
            frame.held(_typed_for(frame, target, node.op, value), before)
            for target, value in zip(node.targets, values, strict=True)
        ]
    targets = [_target(frame, target, before) for target in node.targets]
    if node.op and frame.writes_state(*before):
        targets = [_after_writes(target) for target in targets]
    if node.op:
        slips.in_assignment(frame, node, targets[0].old, values[0])
        pairs = zip(targets, values, strict=True)
        values = [_updated(frame, node.op, target.old, value, node.place) for target, value in pairs]
    values = [coerce(frame, value, target.old.type) for target, value in zip(targets, values, strict=True)]
    for target, value in zip(targets, values, strict=True):
        frame.require_storable(value)
        known = frame.facts.get(target.variable) or spans.of_type(target.variable.type)
        frame.facts[target.variable] = value.span | known if target.indices else value.span
    output += before
    if any(target.indices and isinstance(target.indices[-1].type, Array) for target in targets):
        values = [frame.held(value, output) for value in values]
        for target, value in zip(targets, values, strict=True):
            output.append(_scatter(frame, target, value, node.place))
    else:
        stores = tuple(t.Target(x.variable, tuple(index.expr for index in x.indices)) for x in targets)
        output.append(t.Assign(node.place, stores, tuple(value.expr for value in values)))


def _refuse_bit_field(frame: Frame, node: s.Assign, target: s.Expr, value: Value) -> None:
    if not isinstance(target, s.Index):
        return
    kind, inner = _local(frame, scopes.root_of(target)).variable.type, target.base
    while isinstance(inner, s.Index) and isinstance(kind, Array):
        kind, inner = kind.element, inner.base
    if isinstance(kind, Word) and expressions.value(frame, target.base).type == kind:
        raise bit_fields.on_write(node, target, kind, value)


def _updated(frame: Frame, op: str, old: Value, value: Value, place: Place) -> Value:
    """A target cannot be widened, as the narrower operand of an operator is."""
    word, other = scalar_of(old.type), scalar_of(value.type)
    if isinstance(word, Word) and isinstance(other, Word) and word.bits < other.bits:
        if op in widths.KEEP_LOW_BITS:
            raise mismatch(value, with_scalar(value.type, word))
        if op in ("/", "%"):
            target, divisor = old.place.text, snippets.converted("", value.place.text)
            fix = f"write `{target} = {word}({other}({target}) {op} {divisor})`"
            raise error(place, f"`{op}=` takes one width, and these are {word} and {other}", fix)
    return arithmetic.binary(frame, op, old, value, place)


def _typed_for(frame: Frame, target: s.Expr, op: str | None, value: Value) -> Value:
    """An int takes its width before it is held, since it may be too large for an int or depend on data."""
    if not value.holds_ints:
        return value
    local = _local(frame, scopes.root_of(target))
    if not isinstance(word := scalar_of(local.variable.type), Word):
        return value
    return data_as_word(frame, value) if op in SHIFTS else coerce(frame, value, with_scalar(value.type, word))


def _after_writes(target: _Target) -> _Target:
    """The old value is read after every index, and one of those may have changed it."""
    if not target.variable.is_state:
        return target
    return replace(target, old=replace(target.old, span=spans.of_type(target.old.type)))


def _local(frame: Frame, node: s.Expr) -> Local:
    local = expressions.meaning(frame, node) if isinstance(node, s.Name | s.Member) else None
    if not isinstance(local, Local) or not local.mutable:
        raise variables.not_assignable(frame, node)
    return local


def _target(frame: Frame, node: s.Expr, before: list[t.Statement]) -> _Target:
    if not isinstance(node, s.Index):
        local = _local(frame, node)
        return _Target(local.variable, (), frame.read(local, node.place))
    outer = _target(frame, node.base, before)
    if len(node.items) > 1 or (outer.indices and isinstance(outer.indices[-1].type, Array)):
        problem = "only the last index of a target can pick several elements"
        raise error(node.place, problem, "write `a[i][j..k]`")
    index = expressions.range_or_value(frame, node.items[0])
    run = None
    if isinstance(index, Range):
        run = index if index.start.is_constant and not index.count.is_constant else None
        if index.count.number:
            arrays.require_slice(frame, outer.old, index, node.items[0].place)
        index = arrays.range_as_array(frame, index, node.items[0].place)
    if outer.old.holds_ints and index.on_data and not frame.is_static:
        cause = "this array holds ints, which are known at compile time, so data cannot pick one to change"
        raise error(index.place, cause, f"declare it with words: `var {outer.variable.name}: u32[...]`")
    if isinstance(outer.old.type, Array):
        arrays.require_in_range(frame, index, outer.old.type.length)
    index = frame.held(data_as_word(frame, index), before)
    picked = arrays.subscript(frame, outer.old, index, node.place)
    return _Target(outer.variable, (*outer.indices, index), picked, run)


def _scatter(frame: Frame, target: _Target, value: Value, place: Place) -> t.Statement:
    variable, indices = target.variable, target.indices
    if not indices or not isinstance(indices[-1].type, Array):
        return t.Assign(place, (t.Target(variable, tuple(index.expr for index in indices)),), (value.expr,))
    positions = indices[-1]
    length = shape_of(positions.type)[0]
    step = counter(length, place)
    assert isinstance(step.expr, t.Read)
    position = arrays.nth(frame, target.run, step) if target.run else element(positions, step)
    store = _scatter(frame, replace(target, indices=(*indices[:-1], position)), element(value, step), place)
    count = positions.length or integer(length, place)
    return t.For(place, step.expr.variable, integer(0, place).expr, 1, count.expr, (store,))
