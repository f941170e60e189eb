"""Statements, and what each leaves known about the variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from roundsmith.dsl import limits
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import arrays, assignments, expressions, foreign, narrowing, scopes, slips, spans
from roundsmith.dsl.checker.conversions import coerce, make_tuple, unpack
from roundsmith.dsl.checker.frame import Frame, joined
from roundsmith.dsl.checker.values import Broken, Local, Range, Value, a, constant
from roundsmith.dsl.diagnostics import SpecError, error
from roundsmith.dsl.evaluator import failed_assertion, zero_of
from roundsmith.dsl.types import Int, Tuple, scalar_of

Output = list[t.Statement]


def block(frame: Frame, nodes: Sequence[s.Statement]) -> tuple[tuple[t.Statement, ...], bool]:
    """The checked statements, and whether they always return."""
    output: Output = []
    with frame.scope():
        returns = _sequence(frame, nodes, output)
    return tuple(output), returns


def require_distinct(names: Sequence[s.Name]) -> None:
    seen: set[str] = set()
    for name in names:
        if name.text in seen and name.text != "_":
            raise error(name.place, f"`{name.text}` is named twice here", "rename one of them")
        seen.add(name.text)


def _sequence(frame: Frame, nodes: Sequence[s.Statement], output: Output) -> bool:
    for node in nodes:
        returns = isinstance(node, s.Return)
        with frame.context.recovering():
            returns = _statement(frame, node, output)
        if returns:
            return True
    return False


def _statement(frame: Frame, node: s.Statement, output: Output) -> bool:
    match node:
        case s.Declare():
            try:
                _declare(frame, node, output)
            except SpecError:
                for name in node.names:
                    frame.define(name, Broken())
                raise
        case s.Assign():
            assignments.assign(frame, node, output)
        case s.Evaluate():
            value = expressions.value(frame, node.expr)
            if value.type != Tuple():
                fix = "assign it, or drop it with `let _ = ...`"
                if foreign.is_result(frame, node):
                    fix = f"a function gives its result with `return`: write `return {node.place.text}`"
                raise error(node.place, f"this is {a(value.type)}, and nothing uses it", fix)
            output.append(t.Evaluate(node.place, value.expr))
        case s.For():
            return _for(frame, node, output)
        case s.While():
            return _while(frame, node, output)
        case s.If():
            return _if(frame, node, output)
        case s.Section():
            body: Output = []
            returns = _sequence(frame, node.body, body)
            output.append(t.Section(node.place, node.name, tuple(body)))
            return returns
        case s.Return():
            _return(frame, node, output)
            return True
        case s.Assert():
            _assert(frame, node, output)
    return False


def values_for(frame: Frame, nodes: Sequence[s.Expr], count: int, output: Output) -> list[Value]:
    values = [expressions.value(frame, node) for node in nodes]
    if len(values) == count:
        return values
    if len(values) == 1:
        return unpack(frame, values[0], count, output)
    fix = "put brackets around an array" if count == 1 else "give one value for each"
    raise error(nodes[0].place, f"the left side has {count} and the right side has {len(values)}", fix)


def _declare(frame: Frame, node: s.Declare, output: Output) -> None:
    require_distinct(node.names)
    slips.in_declaration(frame, node)
    kind = expressions.type_name(frame, node.type) if node.type else None
    if node.values:
        values = values_for(frame, node.values, len(node.names), output)
    elif kind and node.mutable:
        frame.count_elements(kind.type, node.place)
        values = [constant(zero_of(kind.type), kind.type, node.place)] * len(node.names)
    else:
        text = node.names[0].text
        fix = f"write `let {text} = ...`, or `var {text}: u32` for zero"
        raise error(node.place, f"`{text}` has no value", fix)
    if kind:
        values = [replace(coerce(frame, value, kind.type), length=kind.length) for value in values]
    for name, value in zip(node.names, values, strict=True):
        _bind(frame, name, value, node.mutable, output)


def _bind(frame: Frame, name: s.Name, value: Value, mutable: bool, output: Output) -> None:
    if value.type == Tuple():
        raise error(value.place, "this function returns nothing", "call it on a line of its own")
    if not mutable and (value.is_constant or arrays.follows_lengths(value)):
        frame.define(name, value)
    else:
        frame.define(name, frame.store(name.text, value, mutable, output))


def _return(frame: Frame, node: s.Return, output: Output) -> None:
    assert frame.result is not None
    values = [expressions.value(frame, item) for item in node.values]
    if isinstance(frame.result, Tuple) and len(values) == len(frame.result.items):
        values = [coerce(frame, value, kind) for value, kind in zip(values, frame.result.items, strict=True)]
    place = node.values[0].place.through(node.values[-1].place) if values else node.place
    value = values[0] if len(values) == 1 else make_tuple(frame, values, place)
    if values and frame.result == Tuple():
        raise error(node.place, "this function has no result type", f"declare it with `-> {value.type}`")
    value = coerce(frame, value, frame.result)
    frame.require_storable(value)
    kinds = frame.result.items if isinstance(frame.result, Tuple) else [frame.result]
    if frame.data_conditions and not frame.is_static and any(isinstance(scalar_of(k), Int) for k in kinds):
        raise error(node.place, "an int result cannot depend on data", "return a word")
    frame.returned.append(value)
    output.append(t.Return(node.place, value.expr))


def _assert(frame: Frame, node: s.Assert, output: Output) -> None:
    test = expressions.condition(frame, node.condition)
    if frame.is_static and test.number != 1:
        output.append(t.Assert(node.place, test.expr, node.message))
    elif test.number is None:
        fix = "assert things about params, constants and lengths"
        raise error(node.condition.place, "`assert` runs at compile time, and this is not known then", fix)
    elif not test.number:
        raise failed_assertion(node.place, node.message)


def _if(frame: Frame, node: s.If, output: Output) -> bool:
    test = expressions.condition(frame, node.condition)
    if test.number is not None:
        body, returns = block(frame, node.then if test.number else node.otherwise)
        output += body
        return returns
    ints = _assigned_ints(frame, [*node.then, *node.otherwise])
    if ints and test.on_data:
        raise _int_changes(ints[0], "under a condition on data")
    before, arms, outcomes = frame.facts, [], []
    for holds, nodes in ((True, node.then), (False, node.otherwise)):
        frame.facts = dict(before)
        with narrowing.assuming(frame, node.condition, test, holds):
            arms.append(block(frame, nodes))
        outcomes.append(frame.facts)
    # An arm that returns still counts: branch-free code goes on with what that arm left.
    frame.facts = joined(*outcomes)
    output.append(t.If(node.place, test.expr, arms[0][0], arms[1][0], test.on_data))
    return arms[0][1] and arms[1][1]


def _target_names(frame: Frame, body: Sequence[s.Node]) -> dict[str, s.Name]:
    names: dict[str, s.Name] = {}
    known = frame.context.target_names
    for node in body:
        if isinstance(node, s.Assign):
            roots = map(scopes.root_of, node.targets)
            names |= {root.text: root for root in roots if isinstance(root, s.Name)}
        elif isinstance(node, s.For | s.While | s.If | s.Section):
            if node not in known:
                known[node] = _target_names(frame, list(s.children(node)))
            names |= known[node]
    return names


def _assigned(frame: Frame, body: Sequence[s.Statement]) -> list[tuple[s.Name, Local]]:
    """The outer variables that `body` may assign, going by their names."""
    found = [(name, frame.find(name.text)) for name in _target_names(frame, body).values()]
    return [(name, local) for name, local in found if isinstance(local, Local) and local.mutable]


def _assigned_ints(frame: Frame, body: Sequence[s.Statement]) -> list[s.Name]:
    if frame.is_static:
        return []
    return [name for name, local in _assigned(frame, body) if isinstance(scalar_of(local.variable.type), Int)]


def _int_changes(name: s.Name, where: str) -> SpecError:
    cause = f"`{name.text}` is an int, which is known at compile time, so it cannot change {where}"
    return error(name.place, cause, f"declare it as a word: `var {name.text}: u32 = ...`")


def _enter_loop(frame: Frame, body: Sequence[s.Statement]) -> None:
    """Forgets whatever an earlier trip may have changed."""
    if ints := _assigned_ints(frame, body):
        raise _int_changes(ints[0], "in a loop that is this long or of run-time length")
    frame.forget_state()
    for _, local in _assigned(frame, body):
        frame.facts[local.variable] = spans.of_type(local.variable.type)


def _while(frame: Frame, node: s.While, output: Output) -> bool:
    _enter_loop(frame, node.body)
    test = expressions.condition(frame, node.condition)
    before = dict(frame.facts)
    with frame.under_condition(on_data=True):
        body, _ = block(frame, node.body)
    frame.facts = joined(before, frame.facts)
    if test.number == 1 and not any(isinstance(inner, t.Return) for inner in t.walk(body)):
        raise error(node.place, "this loop never ends", "give it a condition that becomes false")
    output.append(t.While(node.place, test.expr, body))
    return test.number == 1


def _for(frame: Frame, node: s.For, output: Output) -> bool:
    require_distinct(node.names)
    over, item_at = arrays.each(frame, expressions.range_or_value(frame, node.over), output)
    if over.count.span.high <= 0:
        return False
    if (over.count.number or 0) > limits.EVALUATION_STEPS:
        cause = f"this loop has more than {limits.EVALUATION_STEPS:,} trips"
        raise error(node.over.place, cause, "shorten it")
    if not over.count.is_constant or not over.start.is_constant:
        output.append(_rolled(frame, node, over, item_at))
        return False
    before, returned = dict(frame.facts), len(frame.returned)
    loop = frame.context.attempt(lambda: _rolled(frame, node, over, item_at))
    if isinstance(loop, t.For):
        output.append(loop)
        return False
    frame.facts, frame.returned[returned:] = before, []
    failures = frame.context.failures
    for position in arrays.unrolled(frame, over, loop):
        if _trip(frame, node, item_at(position), output):
            return True
        if frame.context.failures > failures:
            break
    return False


def _rolled(frame: Frame, node: s.For, over: Range, item_at: Callable[[Value], Value]) -> t.For:
    _enter_loop(frame, node.body)
    index = t.Variable(node.names[0].text, spans.int_type(over.span))
    position = Value(t.Read(index.type, node.over.place, index), over.span)
    for value in (position, over.start, over.count):
        frame.require_small(value)
    before = dict(frame.facts)
    body: Output = []
    _trip(frame, node, item_at(position), body)
    frame.facts = joined(before, frame.facts)
    return t.For(node.place, index, over.start.expr, over.step, over.count.expr, tuple(body))


def _trip(frame: Frame, node: s.For, item: Value, output: Output) -> bool:
    with frame.scope():
        items = [item] if len(node.names) == 1 else unpack(frame, item, len(node.names), output)
        for name, value in zip(node.names, items, strict=True):
            _bind(frame, name, value, False, output)
        return _sequence(frame, node.body, output)
