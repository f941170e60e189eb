"""The checker's place inside one function: names in scope, and what is known of each variable."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from roundsmith.dsl import limits, syntax
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import spans
from roundsmith.dsl.checker.context import Context, Reported, TouchesState
from roundsmith.dsl.checker.spans import Span
from roundsmith.dsl.checker.values import Broken, Local, Meaning, Value, constant, integer
from roundsmith.dsl.diagnostics import Place, error
from roundsmith.dsl.types import INT_LIMIT, Int, Type, element_count

if TYPE_CHECKING:
    from roundsmith.dsl.checker.module import Module

Facts = dict[t.Variable, Span]


@dataclass
class Frame:
    module: Module
    is_static: bool
    """Compile-time code, whose indices and ints are checked as it runs."""
    scopes: list[dict[str, Meaning]] = field(default_factory=lambda: [{}])
    facts: Facts = field(default_factory=dict)
    lengths: dict[object, Span] = field(default_factory=dict)
    """Narrowed ints that follow the key or IV length, by their formulas."""
    result: Type | None = None
    returned: list[Value] = field(default_factory=list)
    data_conditions: int = 0

    @property
    def context(self) -> Context:
        return self.module.context

    def count_expression(self, place: Place) -> None:
        self.context.expressions_left -= 1
        if self.context.expressions_left < 0:
            cause = f"unrolled, the spec has more than {limits.CHECKED_EXPRESSIONS:,} expressions"
            raise self.context.stop(place, cause, "keep types and int variables independent of long loops")

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        try:
            yield
        finally:
            for meaning in self.scopes.pop().values():
                if isinstance(meaning, Local):
                    self.facts.pop(meaning.variable, None)

    @contextlib.contextmanager
    def under_condition(self, on_data: bool) -> Iterator[None]:
        self.data_conditions += on_data
        try:
            yield
        finally:
            self.data_conditions -= on_data

    def define(self, name: syntax.Name, meaning: Meaning) -> None:
        if name.text != "_":
            self.scopes[-1][name.text] = meaning

    def find(self, name: str) -> Meaning | None:
        return next((scope[name] for scope in reversed(self.scopes) if name in scope), None)

    def variable_names(self) -> list[str]:
        state = [name for name, node in self.module.definitions.items() if isinstance(node, syntax.State)]
        own = (n for scope in self.scopes for n, found in scope.items() if isinstance(found, Local))
        return [*state, *own]

    def lookup(self, name: syntax.Name) -> Meaning:
        meaning = self.find(name.text) or self.module.lookup(name, (n for s in self.scopes for n in s))
        if isinstance(meaning, Broken):
            raise Reported
        return meaning

    def span_of(self, local: Local) -> Span:
        return self.facts.get(local.variable) or local.span or spans.of_type(local.variable.type)

    def read(self, local: Local, place: Place) -> Value:
        variable = local.variable
        if variable.is_state and self.is_static:
            raise TouchesState(place)
        span = self.span_of(local)
        if isinstance(variable.type, Int):
            if span.low == span.high:
                return integer(span.low, place)
            return Value(t.Read(spans.int_type(span), place, variable), span)
        value = Value(t.Read(variable.type, place, variable), span, length=local.length, parts=local.parts)
        on_data = local.on_data and not value.holds_ints
        return replace(value, on_data=on_data, overflow=local.overflow, joined=local.joined)

    def store(self, name: str, value: Value, mutable: bool, into: list[t.Statement]) -> Local:
        if mutable and not self.is_static and value.is_tuple_with_ints:
            raise error(value.place, "a `var` cannot hold a tuple with ints", "unpack it: `var a, b = ...`")
        variable = self._declare(name, value, into)
        if not mutable:
            known = value.on_data, value.length, value.parts, value.span, value.overflow, value.joined
            return Local(variable, False, *known)
        self.facts[variable] = value.span
        return Local(variable, True, length=value.length)

    def _declare(self, name: str, value: Value, into: list[t.Statement]) -> t.Variable:
        self.require_storable(value)
        variable = t.Variable(name, Int() if isinstance(value.type, Int) else value.type)
        into.append(t.Declare(value.place, variable, value.expr))
        return variable

    def held(self, value: Value, into: list[t.Statement]) -> Value:
        """The value as it is now, in a form that may be used many times."""
        if value.is_constant:
            return value
        return replace(value, expr=t.Read(value.type, value.place, self._declare("", value, into)))

    def after(self, statements: Sequence[t.Statement], value: Value) -> Value:
        if not statements:
            return value
        return replace(value, expr=t.Block(value.type, value.place, tuple(statements), value.expr))

    def evaluate(self, value: Value) -> Value:
        if value.is_constant:
            return value
        return constant(self.context.evaluator.evaluate(value.expr), value.type, value.place)

    def folded(self, value: Value) -> Value:
        """A constant, if nothing outside the expression enters it."""
        read, bound = set(), set()
        for node in t.walk([value.expr]):
            if isinstance(node, t.Call) and not self.module.instances.can_run_now(node.function):
                return value
            if isinstance(node, t.Read):
                read.add(node.variable)
            elif isinstance(node, t.Declare | t.Build):
                bound.add(node.variable if isinstance(node, t.Declare) else node.index)
        return self.evaluate(value) if read <= bound and value.length is None else value

    def require_small(self, value: Value) -> None:
        if not self.is_static and value.has_large_ints:
            cause = f"this int changes at run time, and is not known to stay within ±{INT_LIMIT:,}"
            raise error(value.place, cause, "compute it in words: `u64(x)`")

    def require_storable(self, value: Value) -> None:
        """Run-time code keeps an int only if it is small and the same for all data."""
        if value.holds_ints and value.on_data and not self.is_static:
            fix = f"give it a width: `u32({value.place.text})`"
            raise error(value.place, "an int is known at compile time, and this one depends on data", fix)
        self.require_small(value)

    def writes_state(self, *nodes: t.Node) -> bool:
        instances = self.module.instances.by_function
        return any(isinstance(n, t.Call) and instances[n.function].writes_at for n in t.walk(nodes))

    def count_elements(self, kind: Type, place: Place) -> None:
        """Charges for making a constant without the evaluator."""
        self.context.evaluator.spend(element_count(kind), place)

    def forget_state(self) -> None:
        self.facts = {v: span for v, span in self.facts.items() if not v.is_state or isinstance(v.type, Int)}


def joined(first: Facts, second: Facts) -> Facts:
    return {v: span if span is second[v] else span | second[v] for v, span in first.items() if v in second}
