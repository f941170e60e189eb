"""Errors about a name that is not a variable where it is used.

A declaration in the wrong block compiles, since it may hide a name, so each fix says where it goes.
"""

import difflib
from collections.abc import Sequence

from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import expressions, scopes
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Broken, Value
from roundsmith.dsl.diagnostics import SpecError, error
from roundsmith.dsl.types import Word, with_scalar

_KEYWORDS = {s.For: "`for`", s.While: "`while`", s.If: "`if`", s.Section: "`section`"}


def not_assignable(frame: Frame, node: s.Expr) -> SpecError:
    fix = _to_variable(frame, node) if isinstance(node, s.Name) else None
    cause = f"`{node.place.text}` cannot be assigned to: only a `var` and `state` can"
    return error(node.place, cause, fix or "assign to a `var`")


def _to_variable(frame: Frame, name: s.Name) -> str | None:
    file, text = frame.module.file, name.text
    *_, function = scopes.around(file, name)
    found = scopes.declarer(file, name)
    if isinstance(found, s.Declare):
        return f"change the `let` on line {found.place.line} to `var`"
    copy = f"add `var {text} = {text}` {_before(file, name, found or function)}"
    if isinstance(found, s.For):
        if isinstance(found.over, s.Range):
            return f"`step` or `while` changes how a loop counts; for a copy that lasts one trip, {copy}"
        in_place = "to change an array, loop over its indices and assign to its elements"
        return f"{in_place}; for a copy that lasts one trip, {copy}"
    if isinstance(found, s.Function):
        if found.is_entry:
            return copy
        return f"{copy}; that is a copy, so return it if the caller is to see the change"
    if isinstance(frame.module.definitions.get(text), s.Const | s.Param):
        in_state = "to keep a change, copy it into `state` of another name and use that"
        return f"{in_state}; for a copy that lasts one call, {copy}"
    return None


def _before(file: s.File, node: s.Node, owner: s.Node) -> str:
    """Names the statement, directly in the body of `owner`, that holds `node`."""
    statement = next(outer for outer in scopes.around(file, node) if file.parents[outer] is owner)
    keyword = next((word for kind, word in _KEYWORDS.items() if isinstance(statement, kind)), "statement")
    return f"before the {keyword} on line {statement.place.line}"


def refuse_undeclared(frame: Frame, node: s.Assign, values: Sequence[Value]) -> None:
    pairs = zip(node.targets, values, strict=True)
    new = [(name, value) for name, value in pairs if isinstance(name, s.Name) and _is_unknown(frame, name)]
    if node.op or not new:
        return
    name, value = new[0]
    file = frame.module.file
    close = difflib.get_close_matches(name.text, frame.variable_names(), 1)
    *outer, function = scopes.around(file, node)
    names = {target.text for target, _ in new}
    uses = [inner for inner in s.walk(function) if isinstance(inner, s.Name) and inner.text in names]
    in_reach = {inner for statement in scopes.rest_of_scope(file, node) for inner in s.walk(statement)}
    if len(new) == len(node.targets) and (not outer or in_reach.issuperset(uses)):
        changes = any(_is_assigned(file, use) for use in uses if use not in node.targets)
        fix = f"declare it: write `{'var' if changes else 'let'} {name.text}`"
    else:
        fix = f"declare it at the top of the function: {_declaration(name, value)}"
    _report_once(frame, *names)
    hint = f"; or did you mean `{close[0]}`?" if close else ""
    raise error(name.place, f"`{name.text}` is not defined", fix + hint)


def refuse_out_of_reach(frame: Frame, name: s.Name) -> None:
    """A name that was given a value only in a block that has ended, or in code that was not checked."""
    file = frame.module.file
    if not _is_unknown(frame, name):
        return
    if ended := _ended_declarations(file, name):
        fix = _hoisting(frame, name, ended)
        _report_once(frame, name.text)
        raise error(name.place, f"`{name.text}` is not defined outside the block that declares it", fix)
    for node in _earlier(file, name):
        if isinstance(node, s.Assign) and not node.op and (target := _among(node.targets, name)):
            if name in s.walk(node):
                return
            value = _guess(frame, node.values, node.targets, target)
            _report_once(frame, name.text)
            fix = f"declare it at the top of the function: {_declaration(name, value)}"
            raise error(target.place, f"`{name.text}` is not defined", fix)


def _is_unknown(frame: Frame, name: s.Name) -> bool:
    return not frame.find(name.text) and not frame.module.defines(name.text)


def _report_once(frame: Frame, *names: str) -> None:
    # An attempt is checked again, and must then meet this error again.
    if not frame.context.is_attempt:
        frame.scopes[0].update(dict.fromkeys(names, Broken()))


def _earlier(file: s.File, name: s.Name) -> list[s.Node]:
    """The statements of its function that start before `name`, in order."""
    *_, root = name, *scopes.around(file, name)
    found = [n for n in s.walk(root) if isinstance(n, s.Statement) and n.place.offset < name.place.offset]
    return sorted(found, key=lambda node: node.place.offset)


def _among(nodes: Sequence[s.Expr], name: s.Name) -> s.Name | None:
    return next((node for node in nodes if isinstance(node, s.Name) and node.text == name.text), None)


def _ended_declarations(file: s.File, name: s.Name) -> list[s.Declare]:
    declarations = (node for node in _earlier(file, name) if isinstance(node, s.Declare))
    return [node for node in declarations if _among(node.names, name) and name not in s.walk(node)]


def _hoisting(frame: Frame, name: s.Name, ended: Sequence[s.Declare]) -> str:
    first = ended[0]
    if first.type:
        declaration = f"write `var {name.text}: {first.type.place.text}`"
    else:
        declaration = _declaration(name, _guess(frame, first.values, first.names, _among(first.names, name)))
    lines = sorted({node.place.line for node in ended})
    where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
    then = f"then on {where} assign to it, with no `let` or `var`, which would hide it"
    return f"declare it at the top of the function: {declaration}; {then}"


def _guess(
    frame: Frame, values: Sequence[s.Expr], targets: Sequence[s.Expr], target: s.Expr | None
) -> Value | None:
    """What `target` is given, if that can be checked from here."""
    # The value may use the name itself, so a guess makes no further guess.
    if len(values) != len(targets) or frame.context.is_attempt:
        return None
    found = frame.context.attempt(lambda: expressions.value(frame, values[targets.index(target)]))
    return found if isinstance(found, Value) else None


def _declaration(name: s.Name, value: Value | None) -> str:
    if value is None:
        return f"write `var {name.text}: T`, with its type for `T`"
    return f"write `var {name.text}: {with_scalar(value.type, Word(32)) if value.holds_ints else value.type}`"


def _is_assigned(file: s.File, node: s.Node) -> bool:
    parent = file.parents[node]
    if isinstance(parent, s.Index) and parent.base is node:
        return _is_assigned(file, parent)
    return isinstance(parent, s.Assign) and node in parent.targets
