"""What an expression can mean to the checker."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from roundsmith.dsl import syntax
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import spans
from roundsmith.dsl.checker.spans import Span
from roundsmith.dsl.diagnostics import Place, error
from roundsmith.dsl.types import Int, Tuple, Type, scalar_of

if TYPE_CHECKING:
    from roundsmith.dsl.checker.module import Module
    from roundsmith.dsl.checker.parts import Part


@dataclass(frozen=True)
class Overflow:
    """Arithmetic that may have another result in a wider word. It serves only to word a fix."""

    place: Place
    words: tuple[Place, ...]
    """The operands to convert, for all of it to be done in the wider word."""
    exact: Span
    """Of the result, if nothing wrapped around."""
    may_empty: bool
    """It has a shift that may push out every bit."""


@dataclass(frozen=True)
class Joined:
    """A call that makes one word of several. It serves only to word a fix."""

    place: Place
    function: str
    pieces: Value


@dataclass(frozen=True)
class Value:
    expr: t.Expr
    span: Span
    """Of every element, for an array."""
    on_data: bool = False
    length: Value | None = None
    """The run-time length of an array that is sized by a key or IV."""
    wraps_at: Place | None = None
    """Arithmetic that can wrap around, and that nothing since has masked or converted."""
    parts: tuple[Span, ...] = ()
    """The span of each item of a tuple."""
    overflow: Overflow | None = None
    joined: Joined | None = None

    @property
    def type(self) -> Type:
        return self.expr.type

    @property
    def place(self) -> Place:
        return self.expr.place

    @property
    def is_constant(self) -> bool:
        return isinstance(self.expr, t.Const)

    @property
    def holds_ints(self) -> bool:
        return isinstance(scalar_of(self.type), Int)

    @property
    def is_tuple_with_ints(self) -> bool:
        return isinstance(self.type, Tuple) and any(scalar_of(item) == Int() for item in self.type.items)

    @property
    def has_large_ints(self) -> bool:
        if isinstance(self.type, Tuple):
            pairs = zip(self.type.items, self.parts, strict=False)
            return any(scalar_of(item) == Int() and not span.is_small for item, span in pairs)
        return self.holds_ints and not self.span.is_small

    @property
    def number(self) -> int | None:
        known = self.expr.value if isinstance(self.expr, t.Const) else None
        return known if isinstance(known, int) else None


@dataclass(frozen=True)
class Local:
    """A variable, which may also be state."""

    variable: t.Variable
    mutable: bool
    on_data: bool = True
    length: Value | None = None
    parts: tuple[Span, ...] = ()
    span: Span | None = None
    """Of one that never changes. It is not among the frame's facts, which every branch copies."""
    overflow: Overflow | None = None
    joined: Joined | None = None


@dataclass(frozen=True)
class TypeName:
    type: Type
    order: t.ByteOrder | None = None
    length: Value | None = None


@dataclass(frozen=True)
class Range:
    start: Value
    step: int
    count: Value
    span: Span


@dataclass(frozen=True)
class Callee:
    definition: syntax.Function
    module: Module
    generics: tuple[Value | TypeName, ...] = ()


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True)
class Namespace:
    """An import or a spec that is a param, or one instance of its state."""

    module: Module | Part


@dataclass(frozen=True)
class Instances:
    items: tuple[Namespace, ...]


@dataclass(frozen=True)
class Checked:
    """An entry point of a spec that is a param. It takes and gives bytes."""

    function: t.Function
    arity: int
    """It may leave the last arguments unused."""


class Broken:
    """A name whose declaration had an error, which is not reported again at each use."""


Meaning = Value | Local | TypeName | Range | Callee | Builtin | Namespace | Instances | Checked | Broken


def constant(value: t.Constant, kind: Type, place: Place, name: str = "") -> Value:
    if isinstance(kind, Tuple):
        assert isinstance(value, tuple)
        return Value(t.Const(kind, place, value), spans.UNBOUNDED, parts=tuple(map(spans.of_constant, value)))
    span = spans.of_constant(value)
    return Value(t.Const(spans.int_type(span) if isinstance(kind, Int) else kind, place, value, name), span)


def integer(value: int, place: Place) -> Value:
    return constant(value, Int(), place)


def known_int(value: Value, what: str) -> int:
    if not isinstance(value.type, Int):
        raise error(value.place, f"{what} must be an int, and this is {a(value.type)}", _TO_INT)
    if value.number is None:
        fix = "make it from numbers, params, constants and the indices of loops with fixed bounds"
        raise error(value.place, f"{what} must be known at compile time", fix)
    return value.number


def require_fixed_length(value: Value) -> None:
    if value.length:
        fix = "take a slice of a fixed length, or loop over `0..len(...)`"
        raise error(value.place, "the length of this array is not known at compile time", fix)


def a(kind: Type) -> str:
    if kind == Tuple():
        return "nothing"
    return f"an {kind}" if str(kind).startswith("int") else f"a {kind}"


_TO_INT = "use a number, a param or a loop index; `int(x)` converts a constant word"
