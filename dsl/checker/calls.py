"""Calls: of built-ins, of types, and of functions, whose generics come from their arguments."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from roundsmith.dsl import limits, snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import arithmetic, arrays, expressions, foreign, slips, spans
from roundsmith.dsl.checker.context import TouchesState
from roundsmith.dsl.checker.conversions import coerce, convert, elementwise, numbers, unify
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import (
    Builtin,
    Callee,
    Checked,
    Joined,
    Meaning,
    Range,
    TypeName,
    Value,
    a,
    integer,
    known_int,
    require_fixed_length,
)
from roundsmith.dsl.diagnostics import Diagnostic, Place, SpecError, error
from roundsmith.dsl.types import Array, Bool, Int, Tuple, Type, Word, scalar_of, shape_of, with_scalar

BUILTINS = ("len", "min", "max", "reverse", "u", "le", "be")
_ENDS_WITH_PERMUTATION = {"invert": 1, "scatter_bits": 2}
"""Functions of the library, with their counts of arguments."""


def call(frame: Frame, node: s.Call) -> Meaning:
    foreign.refuse_call(frame, node)
    callee = expressions.meaning(frame, node.callee)
    if isinstance(callee, Callee):
        arguments = [expressions.value(frame, argument) for argument in node.arguments]
        name = callee.definition.name.text
        if not callee.module.file.source.is_library or frame.module.file.source.is_library:
            return _call_function(frame, callee, arguments, node.place)
        takes_permutation = len(arguments) == _ENDS_WITH_PERMUTATION.get(name)
        if takes_permutation:
            slips.require_permutation(frame, name, arguments[-1])
        try:
            if takes_permutation and frame.is_static and not arguments[-1].is_constant:
                arguments[-1] = _checked_when_known(frame, callee, arguments[-1])
            result = _call_function(frame, callee, arguments, node.place)
        except SpecError as failure:
            raise SpecError(_at_caller(d, node) for d in failure.diagnostics) from None
        slips.in_library_call(frame, node, name, arguments)
        if name in ("join_le", "join_be"):
            return replace(result, joined=Joined(node.place, name, arguments[0]))
        return result
    if isinstance(callee, Checked):
        return _call_checked(
            frame, callee, [expressions.value(frame, each) for each in node.arguments], node.place
        )
    if not isinstance(callee, Builtin | TypeName):
        fix = "index an array with `[...]`, and multiply with `*`"
        raise error(node.callee.place, f"`{node.callee.place.text}` is not a function", fix)
    if isinstance(callee, Builtin) and callee.name in ("min", "max"):
        return _extreme(frame, callee.name, node)
    if len(node.arguments) != 1:
        raise _wrong_count(node.callee.place.text, 1, len(node.arguments), node.place)
    if isinstance(callee, TypeName):
        if isinstance(word := scalar_of(callee.type), Word):
            slips.in_conversion(frame, node, word)
        return _convert(frame, callee, expressions.value(frame, node.arguments[0]), node.place)
    return _builtin(frame, callee.name, node.arguments[0], node.place)


def _call_checked(frame: Frame, callee: Checked, arguments: list[Value], place: Place) -> Value:
    function = callee.function
    if len(arguments) != callee.arity:
        raise _wrong_count(function.name, callee.arity, len(arguments), place)
    if frame.module.instances.adopt(function).touches_state and frame.is_static:
        raise TouchesState(place)
    for argument in arguments if function.name != "schedule" else ():
        require_fixed_length(argument)
    given = _fitted(frame, arguments, [parameter.type for parameter in function.parameters])
    call = t.Call(function.result, place, function, tuple(argument.expr for argument in given))
    frame.forget_state()
    return Value(call, spans.of_type(function.result), on_data=True)


def _fitted(frame: Frame, arguments: Sequence[Value], kinds: Sequence[Type]) -> list[Value]:
    fitted = [coerce(frame, argument, kind) for argument, kind in zip(arguments, kinds, strict=False)]
    for argument, kind in zip(fitted, kinds, strict=True):
        if not argument.is_constant:
            frame.require_storable(argument)
        wanted = spans.of_type(kind)
        if (
            isinstance(kind, Int)
            and wanted != spans.UNBOUNDED
            and not argument.span.within(wanted.low, wanted.high)
        ):
            cause = f"this must be from {wanted.low} to {wanted.high}, and may not be"
            raise error(
                argument.place, cause, f"write `{snippets.masked(argument.place.text, wanted.high + 1)}`"
            )
    return fitted


def _checked_when_known(frame: Frame, user: Callee, table: Value) -> Value:
    """For a table that compile-time code makes as it runs."""
    test = user.module.member(s.Name(table.place, "is_permutation"))
    assert isinstance(test, Callee)
    before: list[t.Statement] = []
    table = frame.held(table, before)
    cause = f"`{user.definition.name.text}` takes a permutation, and this table repeats a value"
    before.append(t.Assert(table.place, _call_function(frame, test, [table], table.place).expr, cause))
    return frame.after(before, table)


def word_type(bits: int, place: Place) -> Word:
    if not 1 <= bits <= limits.WORD_BITS:
        raise error(place, f"a word has 1 to {limits.WORD_BITS} bits", "use an array of narrower words")
    return Word(bits)


def _at_caller(diagnostic: Diagnostic, node: s.Call) -> Diagnostic:
    if not diagnostic.place.source.is_library:
        return diagnostic
    cause = f"`{node.callee.place.text}` cannot take these arguments: {diagnostic.cause}"
    line = diagnostic.place.source.line(diagnostic.place.line).strip()
    fix = "the manual's page on the library says what it takes"
    return Diagnostic(node.place, cause, fix, (f"in the library: {line}",))


def _wrong_count(name: str, wanted: int, given: int, place: Place) -> SpecError:
    cause = f"`{name}` takes {wanted} argument{'s' * (wanted != 1)}, and this call has {given}"
    return error(place, cause, "add what is missing" if given < wanted else "remove the rest")


def _builtin(frame: Frame, name: str, argument: s.Expr, place: Place) -> Meaning:
    if name == "u":
        return TypeName(word_type(known_int(expressions.value(frame, argument), "a width"), argument.place))
    if name in ("le", "be"):
        return replace(expressions.type_name(frame, argument), order="little" if name == "le" else "big")
    over = expressions.range_or_value(frame, argument)
    positions = over if isinstance(over, Range) else arrays.positions_of(frame, over)
    if name == "len":
        if isinstance(over, Value) and frame.writes_state(over.expr):
            cause = "`len` does not run this, and it writes state"
            raise error(argument.place, cause, "name it with `let` first")
        return positions.count
    backwards = arrays.reversed_range(frame, positions)
    if isinstance(over, Range):
        return backwards
    return arrays.slice_of(frame, over, backwards, place)


def _extreme(frame: Frame, name: str, node: s.Call) -> Value:
    if len(node.arguments) < 2:
        raise _wrong_count(name, 2, len(node.arguments), node.place)
    before: list[t.Statement] = []
    best, *others = unify(frame, [expressions.value(frame, argument) for argument in node.arguments])
    if isinstance(best.type, Array):
        cause = f"`{name}` takes words or ints, and this is {a(best.type)}"
        raise error(best.place, cause, "use a comprehension")
    pick = min if name == "min" else max
    for other in others:
        best, other = frame.held(best, before), frame.held(other, before)
        test = arithmetic.binary(frame, "<" if name == "min" else ">", best, other, node.place)
        span = spans.between(pick(best.span.low, other.span.low), pick(best.span.high, other.span.high))
        best = replace(arithmetic.choose(frame, test, best, other, node.place), span=span)
    return frame.after(before, best)


def _convert(frame: Frame, target: TypeName, value: Value, place: Place) -> Value:
    word = scalar_of(target.type)
    if target.order or isinstance(word, Tuple) or isinstance(scalar_of(value.type), Tuple):
        fix = "use `join_le` or `join_be` for bytes"
        raise error(place, f"{a(value.type)} cannot be converted like this", fix)
    if isinstance(word, Word):
        converted = convert(frame, value, word)
        return coerce(frame, converted, target.type) if isinstance(target.type, Array) else converted
    if not isinstance(word, Int):
        raise error(place, "nothing converts to a bool", f"compare it: `{value.place.text} != 0`")
    if value.holds_ints:
        return value
    if not (value.is_constant or frame.is_static):
        raise error(place, "an int is known at compile time, and this word is not", "keep it as a word")
    ints = elementwise(
        frame, place, [value], lambda item: Value(t.Convert(Int(), place, item.expr), item.span)
    )
    return frame.folded(ints)


def _call_function(frame: Frame, callee: Callee, arguments: list[Value], place: Place) -> Value:
    definition = callee.definition
    if len(arguments) != len(definition.parameters):
        raise _wrong_count(definition.name.text, len(definition.parameters), len(arguments), place)
    inner = Frame(callee.module, is_static=False)
    inner.scopes[0].update(_generics(frame, callee, arguments, place))
    kinds = [expressions.parameter_type(inner, p.value, definition.is_entry) for p in definition.parameters]
    for argument, kind in zip(arguments, kinds, strict=True):
        if not kind.length:
            require_fixed_length(argument)
    arguments = _fitted(frame, arguments, [kind.type for kind in kinds])
    return frame.module.instances.call(frame, callee, inner.scopes[0], kinds, arguments, place)


def _generics(frame: Frame, callee: Callee, arguments: Sequence[Value], place: Place) -> dict[str, Meaning]:
    definition = callee.definition
    names = [name.text for name in definition.generics]
    if len(callee.generics) > len(names):
        wanted, given_count = len(names), len(callee.generics)
        cause = f"`{definition.name.text}` has {wanted} generics, and this call gives {given_count}"
        raise error(place, cause, "call it with `(...)` alone")
    bound: dict[str, Meaning] = {
        name: given if isinstance(given, TypeName) else integer(known_int(given, "a generic"), place)
        for name, given in zip(names, callee.generics, strict=False)
    }
    # Words go first, since an int can still become whatever they settle.
    pairs = sorted(zip(definition.parameters, arguments, strict=True), key=lambda pair: pair[1].holds_ints)
    for parameter, argument in pairs:
        for name, found in _match(parameter.value, argument.type, place):
            if name in names:
                bound.setdefault(name, found)
    for name in names:
        if name not in bound:
            raise _unsettled(frame, definition, name, arguments, place)
    return {name: bound[name] for name in names}


def _unsettled(
    frame: Frame, definition: s.Function, name: str, arguments: Sequence[Value], place: Place
) -> SpecError:
    """A width is offered only where the spec shows it: an example would be taken for advice."""
    function = definition.name.text
    shown = ", ".join(f"{p.name.text}: {p.value.place.text}" for p in definition.parameters)
    cause = f"the arguments do not settle `{name}` in `{function}({shown})`"
    for parameter, argument in zip(definition.parameters, arguments, strict=True):
        as_words = with_scalar(argument.type, Word(1))
        if name in dict(_match(parameter.value, as_words, place)):
            if argument.holds_ints:
                cause += ", since an int has no width"
                return error(argument.place, cause, _width_fix(frame, argument))
            if isinstance(scalar_of(argument.type), Bool):
                fix = f"write `{snippets.converted('u1', argument.place.text)}`"
                return error(argument.place, cause, fix)
    for parameter, argument in zip(definition.parameters, arguments, strict=True):
        pattern, depth = parameter.value, 0
        while isinstance(pattern, s.Index):
            pattern, depth = pattern.base, depth + 1
        mentions = any(isinstance(n, s.Name) and n.text == name for n in s.walk(parameter.value))
        if mentions and depth != len(shape_of(argument.type)):
            fix = f"give a `{parameter.value.place.text}` here; this is {a(argument.type)}"
            return error(argument.place, cause, fix)
    names = [generic.text for generic in definition.generics]
    stated = ", ".join(names[: names.index(name) + 1])
    return error(place, cause, f"state it: `{function}[{stated}](...)`, with what you mean for {stated}")


def _width_fix(frame: Frame, ints: Value) -> str:
    """An untyped table that holds every value of some width shows that width."""
    code, bits = ints.place.text, ints.span.high.bit_length()
    for name in re.findall(r"\w+", code):
        table = frame.module.definitions.get(name)
        if frame.find(name) or not isinstance(table, s.Const) or table.type or ints.is_constant:
            continue
        found = frame.context.attempt(functools.partial(frame.module.member, table.name))
        if not (isinstance(found, Value) and isinstance(found.expr, t.Const) and found.holds_ints):
            continue
        is_full = found.span.low == 0 and len(set(numbers(found.expr.value))) == 2**bits
        if bits and is_full and found.span == ints.span:
            word = Word(bits)
            declared = f"const {name}: {with_scalar(found.type, word)}"
            as_word = f"`{name}` holds every value of a {word}: write `{snippets.converted(word, code)}`"
            return f"{as_word}, or on line {table.place.line} say `{declared}`"
    return f"convert it: `{snippets.converted('uN', code)}`, with the width that you mean for N"


def _match(pattern: s.Expr, kind: Type, place: Place) -> list[tuple[str, Meaning]]:
    lengths: list[s.Expr] = []
    while isinstance(pattern, s.Index):
        lengths.insert(0, pattern.items[0])
        pattern = pattern.base
    if len(lengths) > len(shape_of(kind)):
        return []
    found: list[tuple[str, Meaning]] = []
    for length in lengths:
        assert isinstance(kind, Array)
        if isinstance(length, s.Name):
            found.append((length.text, integer(kind.length, place)))
        kind = kind.element
    match pattern:
        case s.Name():
            found.append((pattern.text, TypeName(Int() if isinstance(kind, Int) else kind)))
        case s.Call(callee=s.Name(text="u"), arguments=[s.Name(text=width)]) if isinstance(kind, Word):
            found.append((width, integer(kind.bits, place)))
    return found
