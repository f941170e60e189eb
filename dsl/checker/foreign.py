"""Habits from other languages that parse, and so show only once names and types are known."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

from roundsmith.dsl import habits, limits, snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import expressions
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Broken, Namespace, Value
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.types import Array, Tuple, Word, scalar_of, with_scalar

_NAME_AND_WIDTH = re.compile(r"([a-z]+)([1-9]\d{0,2})?")


def refuse_call(frame: Frame, node: s.Call) -> None:
    """Of a function or method that the spec does not define, and that is an operator or a range here."""
    callee, arguments = node.callee, node.arguments
    name = callee.name if isinstance(callee, s.Member) else callee
    if not isinstance(name, s.Name) or not (match := _NAME_AND_WIDTH.fullmatch(_plain(name.text))):
        return
    if not (name.text == "range" or match[1] in habits.CALLS):
        return
    if isinstance(callee, s.Member):
        if isinstance(expressions.meaning(frame, callee.base), Namespace):
            return
        arguments = (callee.base, *arguments)
    elif frame.find(name.text) or name.text in frame.module.definitions:
        return
    if name.text == "range" and len(arguments) in habits.RANGES:
        code = habits.RANGES[len(arguments)].format(*(argument.place.text for argument in arguments))
        raise error(node.place, "a range is written with `..`", f"write `{_in_place_of(frame, node, code)}`")
    if name.text != "range" and len(arguments) == 2:
        _refuse_operator(frame, node, name.text, arguments, habits.CALLS[match[1]], match[2])


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _refuse_operator(
    frame: Frame, node: s.Call, name: str, arguments: Sequence[s.Expr], form: str, bits: str | None
) -> None:
    word = expressions.value(frame, arguments[0])
    in_library = isinstance(node.callee, s.Name) and frame.module.defines(name)
    if in_library and isinstance(word.type, Array):
        return
    left, right = map(snippets.operand, arguments)
    if bits and str(scalar_of(word.type)) != f"u{bits}":
        left = snippets.converted(f"u{bits}", left)
    fix = f"write `{_in_place_of(frame, node, form.format(left, right))}`"
    if "<<<" in form or ">>>" in form:
        if word.holds_ints and not bits:
            fix = f"put the word on the left and the count on the right: `{form.format('x', 'n')}`"
        elif isinstance(word.type, Array):
            fix += " to rotate each word; `rotate_left` and `rotate_right` move the elements"
    cause = f"`{name}` moves the elements of an array" if in_library else f"`{name}` is not defined"
    raise error(node.place, f"{cause}; this takes an operator", fix)


def _in_place_of(frame: Frame, node: s.Expr, code: str) -> str:
    match frame.module.file.parents.get(node):
        case s.Binary() | s.Unary():
            return f"({code})"
        case s.Index(base=base) | s.Member(base=base) if base is node:
            return f"({code})"
    return code


def refuse_joined_words(frame: Frame, node: s.Binary, left: Value, right: Value) -> None:
    """`++` on nothing but words, which is how a paper makes one word of several."""
    if node.op != "++" or not (isinstance(left.type, Word) and isinstance(right.type, Word)):
        return
    values = [left, right]
    while isinstance(outer := frame.module.file.parents.get(node), s.Binary) and outer.op == "++":
        node = outer
        values.append(expressions.value(frame, outer.right))
    sizes = [value.type.bits for value in values if isinstance(value.type, Word)]
    if len(sizes) < len(values):
        return
    codes, whole = [value.place.text for value in values], sum(sizes)
    array = f"[{', '.join(codes)}]"
    if whole > limits.WORD_BITS:
        fix = f"a word has at most {limits.WORD_BITS} bits; for an array write `{array}`"
    elif len(set(sizes)) == 1:
        fix = f"for one word, highest first, write `join_be({array})`, or `{array}` for an array"
    else:
        wide = [snippets.converted(Word(whole), code) for code in codes]
        shifted = [f"({code} << {sum(sizes[n:])})" for n, code in enumerate(wide[:-1], 1)]
        fix = f"for one word, highest first, write `{' | '.join([*shifted, wide[-1]])}`"
    raise error(node.place, "`++` joins arrays, and these are words", fix)


def refuse_undeclared(frame: Frame, node: s.Assign, values: Sequence[Value]) -> None:
    new = [
        (target, value)
        for target, value in zip(node.targets, values, strict=True)
        if isinstance(target, s.Name)
        and not frame.find(target.text)
        and not frame.module.defines(target.text)
    ]
    if node.op or not new:
        return
    name, value = new[0]
    close = difflib.get_close_matches(name.text, frame.variable_names(), 1)
    *outer, function = _around(frame, node)
    names = {target.text for target, _ in new}
    uses = [inner for inner in s.walk(function) if isinstance(inner, s.Name) and inner.text in names]
    in_reach = {inner for statement in _rest_of_scope(frame, node) for inner in s.walk(statement)}
    if len(new) == len(node.targets) and (not outer or in_reach.issuperset(uses)):
        changes = any(_is_assigned(frame, use) for use in uses if use not in node.targets)
        fix = f"declare it: write `{'var' if changes else 'let'} {name.text}`"
    else:
        kind = with_scalar(value.type, Word(32)) if value.holds_ints else value.type
        fix = f"declare it at the top of the function: write `var {name.text}: {kind}`"
    # An attempt is checked again, and must then meet this error again.
    if not frame.context.is_attempt:
        frame.scopes[0].update(dict.fromkeys(names, Broken()))
    hint = f"; or did you mean `{close[0]}`?" if close else ""
    raise error(name.place, f"`{name.text}` is not defined", fix + hint)


def _around(frame: Frame, node: s.Node) -> Iterator[s.Node]:
    parents = frame.module.file.parents
    while node in parents:
        node = parents[node]
        yield node


def _body_with(frame: Frame, node: s.Node) -> tuple[s.Node, Sequence[s.Node]]:
    """What holds a statement, and the statements from this one to the end of its body."""
    owner = frame.module.file.parents[node]
    assert isinstance(owner, s.Function | s.For | s.While | s.Section | s.If)
    bodies = (owner.then, owner.otherwise) if isinstance(owner, s.If) else (owner.body,)
    return owner, next(body[body.index(node) :] for body in bodies if node in body)


def _rest_of_scope(frame: Frame, node: s.Node) -> list[s.Node]:
    owner, rest = _body_with(frame, node)
    return [*rest, *(_rest_of_scope(frame, owner)[1:] if isinstance(owner, s.Section) else ())]


def _is_assigned(frame: Frame, node: s.Node) -> bool:
    parent = frame.module.file.parents[node]
    if isinstance(parent, s.Index) and parent.base is node:
        return _is_assigned(frame, parent)
    return isinstance(parent, s.Assign) and node in parent.targets


def is_result(frame: Frame, node: s.Node) -> bool:
    """Whether a statement is the last that a function with a result runs."""
    owner, rest = _body_with(frame, node)
    if len(rest) > 1 or isinstance(owner, s.For | s.While):
        return False
    return frame.result != Tuple() if isinstance(owner, s.Function) else is_result(frame, owner)


def refuse_backwards(node: s.Expr) -> None:
    """Only if both ends are written as numbers: no param or loop index can then make the range run."""
    if not isinstance(node, s.Range) or any(isinstance(inner, s.Name) for inner in s.walk(node)):
        return
    start, stop = snippets.literal(node.start), snippets.literal(node.stop)
    step = snippets.literal(node.step) if node.step else 1
    if start is None or stop is None or step is None or step <= 0 or start <= stop + node.inclusive:
        return
    high, low, down = (
        node.start.place.text,
        node.stop.place.text,
        snippets.operand(node.step) if node.step else 1,
    )
    both = f"reverse({low}..={high})" if step == 1 else f"{high}..={low} step -{down}"
    fix = f"write `{both}` to go down to {low}"
    if not node.inclusive:
        fix += f", or `{high}..{low} step -{down}` to stop before it"
    raise error(node.place, "this range is empty, since a range counts upwards", fix)
