"""Habits from other languages that parse, and so show only once names and types are known."""

import re
from collections.abc import Sequence

from roundsmith.dsl import habits, limits, snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import expressions, scopes
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Namespace, Value
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.types import Array, Tuple, Word, scalar_of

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


def is_result(frame: Frame, node: s.Node) -> bool:
    """Whether a statement is the last that a function with a result runs."""
    owner, rest = scopes.body_from(frame.module.file, node)
    if len(rest) > 1 or isinstance(owner, s.For | s.While):
        return False
    return frame.result != Tuple() if isinstance(owner, s.Function) else is_result(frame, owner)
