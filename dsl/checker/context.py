"""What the whole check of one spec shares: errors, budgets and finished work."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from roundsmith.dsl import limits, syntax
from roundsmith.dsl.checker.values import Value
from roundsmith.dsl.diagnostics import Diagnostic, Place, SpecError
from roundsmith.dsl.evaluator import Evaluator
from roundsmith.dsl.signature import Signature

if TYPE_CHECKING:
    from roundsmith.dsl.checker.module import Module
    from roundsmith.dsl.checker.parts import Template

T = TypeVar("T")


class Reported(SpecError):
    """A failure whose cause is already in the list of errors."""

    def __init__(self) -> None:
        super().__init__([])


class TouchesState(Exception):
    """Code that was taken for compile-time code uses state."""

    def __init__(self, place: Place) -> None:
        self.place = place


@dataclass
class Context:
    find: Callable[[str, Place | None], syntax.File]
    """A spec by its name or path, as the file at that place gives it, or else `-D`."""
    spec_param: Callable[[Module, syntax.Param, str | None], Template]
    evaluator: Evaluator = field(default_factory=Evaluator)
    errors: dict[str, Diagnostic] = field(default_factory=dict)
    failures: int = 0
    shared_constants: dict[Hashable, Value] = field(default_factory=dict)
    checked_functions: set[syntax.Function] = field(default_factory=set)
    target_names: dict[syntax.Node, dict[str, syntax.Name]] = field(default_factory=dict)
    settings_behind: dict[syntax.Definition, set[str]] = field(default_factory=dict)
    fixed_ranges: dict[syntax.Range, bool] = field(default_factory=dict)
    ranges_that_run: set[syntax.Range] = field(default_factory=set)
    seen_declarations: set[syntax.Declare] = field(default_factory=set)
    slips: dict[syntax.Node, Diagnostic] = field(default_factory=dict)
    signatures: dict[syntax.File, Signature] = field(default_factory=dict)
    """Of the specs that params stand for."""
    is_attempt: bool = False
    call_depth: int = 0
    expressions_left: int = limits.CHECKED_EXPRESSIONS
    is_stopped: bool = False

    @property
    def must_stop(self) -> bool:
        return self.is_stopped or self.evaluator.steps_left < 0 or len(self.errors) >= limits.ERRORS

    def stop(self, place: Place, cause: str, fix: str) -> SpecError:
        """An error past which checking would only waste time."""
        self.is_stopped = True
        return SpecError([Diagnostic(place, cause, fix)])

    def record(self, failure: SpecError) -> None:
        self.failures += 1
        for diagnostic in failure.diagnostics:
            self.errors.setdefault(str(diagnostic.place), diagnostic)

    @contextlib.contextmanager
    def recovering(self) -> Iterator[None]:
        """Notes an error and goes on, unless this is an attempt."""
        try:
            yield
        except SpecError as failure:
            if self.is_attempt or self.must_stop:
                raise
            self.record(failure)

    @contextlib.contextmanager
    def attempting(self, is_attempt: bool = True) -> Iterator[None]:
        outer, self.is_attempt = self.is_attempt, is_attempt
        try:
            yield
        finally:
            self.is_attempt = outer

    @contextlib.contextmanager
    def nested(self, place: Place, what: str) -> Iterator[None]:
        """One more function or definition that is waiting for another to be checked."""
        if self.call_depth >= limits.CALL_DEPTH:
            cause = f"{what} are nested more than {limits.CALL_DEPTH} deep"
            raise self.stop(place, cause, "end the chain sooner, or use a loop")
        self.call_depth += 1
        try:
            yield
        finally:
            self.call_depth -= 1

    def attempt(self, check: Callable[[], T]) -> T | SpecError:
        """The result, or the first error, which is not recorded."""
        try:
            with self.attempting():
                return check()
        except SpecError as failure:
            if self.must_stop:
                raise
            return failure
