"""A spec as it is written. Types are expressions here; the checker tells them from values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from roundsmith.dsl.diagnostics import Place, Source
from roundsmith.dsl.signature import Kind


@dataclass(frozen=True, eq=False)
class Node:
    place: Place


class Expr(Node):
    pass


class Statement(Node):
    pass


@dataclass(frozen=True, eq=False)
class Name(Expr):
    text: str


@dataclass(frozen=True, eq=False)
class Number(Expr):
    value: int


@dataclass(frozen=True, eq=False)
class Bytes(Expr):
    value: bytes
    is_hex: bool


@dataclass(frozen=True, eq=False)
class Group(Expr):
    """Parentheses: a tuple if there is more than one item."""

    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class ArrayLiteral(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Repeat(Expr):
    item: Expr
    count: Expr


@dataclass(frozen=True, eq=False)
class Comprehension(Expr):
    item: Expr
    name: Name
    over: Expr
    flattens: bool = False
    """The item is the comprehension of the next `for` clause, whose rows are joined."""


@dataclass(frozen=True, eq=False)
class Range(Expr):
    start: Expr
    stop: Expr
    inclusive: bool
    step: Expr | None


@dataclass(frozen=True, eq=False)
class Unary(Expr):
    op: str
    operand: Expr


@dataclass(frozen=True, eq=False)
class Binary(Expr):
    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True, eq=False)
class Choice(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False)
class Call(Expr):
    callee: Expr
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Index(Expr):
    base: Expr
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Member(Expr):
    base: Expr
    name: Name


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    mutable: bool
    names: tuple[Name, ...]
    type: Expr | None
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    targets: tuple[Expr, ...]
    op: str | None
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    expr: Expr


@dataclass(frozen=True, eq=False)
class For(Statement):
    names: tuple[Name, ...]
    over: Expr
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class While(Statement):
    condition: Expr
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class If(Statement):
    condition: Expr
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Section(Statement):
    name: str
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Return(Statement):
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Assert(Statement):
    condition: Expr
    message: str


@dataclass(frozen=True, eq=False)
class Setting(Node):
    """`name = value`, or a parameter's `name: type`."""

    name: Name
    value: Expr


@dataclass(frozen=True, eq=False)
class Definition(Node):
    """A declaration that gives a name a meaning."""

    name: Name


@dataclass(frozen=True, eq=False)
class Param(Definition):
    value: Expr


@dataclass(frozen=True, eq=False)
class Const(Definition):
    type: Expr | None
    value: Expr


@dataclass(frozen=True, eq=False)
class Alias(Definition):
    type: Expr


@dataclass(frozen=True, eq=False)
class State(Definition):
    type: Expr


@dataclass(frozen=True, eq=False)
class Import(Definition):
    path: str
    settings: tuple[Setting, ...]


@dataclass(frozen=True, eq=False)
class Function(Definition):
    generics: tuple[Name, ...]
    parameters: tuple[Setting, ...]
    result: Expr | None
    body: tuple[Statement, ...]
    is_entry: bool


@dataclass(frozen=True, eq=False)
class Header(Node):
    kind: Kind
    name: str
    prefix: str


@dataclass(frozen=True, eq=False)
class Lengths(Node):
    keyword: str
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Padding(Node):
    scheme: Name


@dataclass(frozen=True, eq=False)
class Vector(Node):
    when: tuple[Setting, ...]
    fields: tuple[Setting, ...]


@dataclass(frozen=True, eq=False)
class File:
    source: Source
    declarations: tuple[Node, ...]

    @cached_property
    def parents(self) -> dict[Node, Node]:
        return {child: node for root in self.declarations for node in walk(root) for child in children(node)}

    @cached_property
    def loop_names(self) -> frozenset[str]:
        names = [name for node in self.parents if isinstance(node, For) for name in node.names]
        names += [node.name for node in self.parents if isinstance(node, Comprehension)]
        return frozenset(name.text for name in names)


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))


def children(node: Node) -> Iterator[Node]:
    for value in vars(node).values():
        if isinstance(value, Node):
            yield value
        elif isinstance(value, tuple):
            yield from value
