"""Where the text of a function declares each name, and so what its value can depend on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import parts
from roundsmith.dsl.checker.values import Namespace

if TYPE_CHECKING:
    from roundsmith.dsl.checker.module import Module

Declarer = s.Declare | s.For | s.Comprehension | s.Function


def around(file: s.File, node: s.Node) -> Iterator[s.Node]:
    """From the inside out."""
    while node in file.parents:
        node = file.parents[node]
        yield node


def declarer(file: s.File, name: s.Name) -> Declarer | None:
    """None for a name that is top-level, built in or not defined."""
    inner: s.Node = name
    for outer in around(file, name):
        for body in bodies(outer):
            if inner in body and (found := _last_declaration(body[: body.index(inner)], name.text)):
                return found
        names: Sequence[s.Name]
        match outer:
            case s.For() if inner is not outer.over:
                names = outer.names
            case s.Comprehension() if inner is not outer.over:
                names = [outer.name]
            case s.Function():
                names = [*outer.generics, *(parameter.name for parameter in outer.parameters)]
            case _:
                inner = outer
                continue
        if any(each.text == name.text for each in names):
            return outer
        inner = outer
    return None


def bodies(node: s.Node) -> tuple[Sequence[s.Node], ...]:
    if isinstance(node, s.If):
        return node.then, node.otherwise
    return (node.body,) if isinstance(node, s.Function | s.For | s.While | s.Section) else ()


def body_from(file: s.File, node: s.Node) -> tuple[s.Node, Sequence[s.Node]]:
    """What holds a statement, and the statements from this one to the end of its body."""
    owner = file.parents[node]
    return owner, next(body[body.index(node) :] for body in bodies(owner) if node in body)


def rest_of_scope(file: s.File, node: s.Node) -> list[s.Node]:
    owner, rest = body_from(file, node)
    return [*rest, *(rest_of_scope(file, owner)[1:] if isinstance(owner, s.Section) else ())]


def root_of(target: s.Expr) -> s.Expr:
    while isinstance(target, s.Index):
        target = target.base
    return target


def _last_declaration(body: Sequence[s.Node], name: str) -> s.Declare | None:
    for node in reversed(body):
        if isinstance(node, s.Declare) and any(each.text == name for each in node.names):
            return node
        if isinstance(node, s.Section) and (found := _last_declaration(node.body, name)):
            return found
    return None


def is_fixed(module: Module, root: s.Expr, settings_too: bool = False) -> bool:
    """Whether no loop, variable or caller can give `root` another value, nor any param or key length.

    With `settings_too`, params and key lengths count as fixed.
    """
    pending: list[tuple[s.Node, bool]] = [(root, False)]
    seen = set(pending)
    while pending:
        node, only_shape = pending.pop()
        if settings_too and isinstance(node, s.Name) and not declarer(module.file, node):
            continue
        if (sources := _sources(module, node, only_shape)) is None:
            return False
        pending += set(sources) - seen
        seen.update(sources)
    return True


def _sources(module: Module, node: s.Node, only_shape: bool) -> list[tuple[s.Node, bool]] | None:
    """What `node` is made of, each with whether only its shape counts. None if it can vary by itself."""
    match node:
        case s.Call(callee=s.Name(text="len") as callee, arguments=[array]) if (
            "len" not in module.definitions and not declarer(module.file, callee)
        ):
            return [(array, True)]
        case s.Member(base=s.Name() as base) if base.text in module.definitions and not declarer(
            module.file, base
        ):
            owner = module.lookup(base)
            if not isinstance(owner, Namespace) or isinstance(owner.module, parts.Part):
                return None
            found = owner.module.definitions.get(node.name.text)
            return [] if found and not owner.module.settings_behind(found) else None
        case s.Member():
            return None
        case s.Name():
            return _sources_of_name(module, node, only_shape)
    return [(child, False) for child in s.children(node)]


def _sources_of_name(module: Module, name: s.Name, only_shape: bool) -> list[tuple[s.Node, bool]] | None:
    match found := declarer(module.file, name):
        case None if name.text in module.definitions:
            definition = module.definitions[name.text]
            return None if module.settings_behind(definition) else []
        case None:
            return None if name.text in ("key_bits", "iv_bits") else []
        case s.Declare(type=s.Expr() as kind) if only_shape:
            return [(kind, False)]
        case s.Declare() if only_shape or not found.mutable:
            return [(part, only_shape) for part in (*found.values, found.type) if part]
        case s.Function() if only_shape:
            return [(each.value, False) for each in found.parameters if each.name.text == name.text] or None
    return None
