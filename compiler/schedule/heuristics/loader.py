"""Finds a heuristic by its name, its file or its entry point, and gives it its parameters."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from roundsmith.compiler.machines.document import suggestion
from roundsmith.compiler.schedule.heuristics.blame import blame, guarded, place_of
from roundsmith.compiler.schedule.heuristics.builtin import BUILTIN
from roundsmith.compiler.schedule.heuristics.parameters import Parameter, Parameters, joined, split
from roundsmith.compiler.schedule.heuristics.strategy import HOOKS, Strategy, strategy_of
from roundsmith.compiler.schedule.heuristics.view import Heuristic
from roundsmith.dsl.diagnostics import InputError, bad_input

ENTRY_POINTS = "roundsmith.heuristics"
_MODULE = "roundsmith_heuristic"
_Functions = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Recipe:
    """A heuristic with its parameters, in a form that another process can make it from."""

    name: str
    parameters: Parameters = ()
    source: bytes | None = None
    """The content of its file."""
    function: Heuristic | None = None

    def __str__(self) -> str:
        return joined(self.name, self.parameters)

    def maker(self, seed: int = 0) -> Callable[[], Strategy]:
        """A built-in heuristic starts each kernel afresh. A parameter `seed` overrules `seed`."""
        is_builtin = self.name in BUILTIN and self.function is None
        functions = {"make": BUILTIN[self.name]} if is_builtin else self._functions()
        accepted = {name: _keywords(function, 0 if is_builtin else 2) for name, function in functions.items()}
        defaults = {key: value for each in accepted.values() for key, value in each.items()} | {"seed": 0}
        if isinstance(self.function, Strategy):
            seed += self.function.seed
        given: dict[str, Any] = {"seed": seed} | dict(self.parameters)
        for key, value in self.parameters:
            counts = is_builtin and functions["make"].__annotations__.get(key) is int
            self._check(key, value, defaults, counts)
        taken = {name: {key: given[key] for key in keys if key in given} for name, keys in accepted.items()}
        if is_builtin:
            return lambda: replace(strategy_of(functions["make"](**taken["make"])), seed=given["seed"])
        wrapped: _Functions = {name: guarded(each, name, taken[name]) for name, each in functions.items()}
        return lambda: Strategy(**wrapped, seed=given["seed"])

    def _check(self, key: str, value: Parameter, defaults: dict[str, object], counts: bool) -> None:
        if key not in defaults:
            cause, fix = f"it has no parameter `{key}`", suggestion(key, defaults)
        elif (counts or key == "seed") and not (isinstance(value, int) and value >= counts):
            cause, fix = f"`{key}` cannot be {value!r}", f"give a whole number, {int(counts)} or more"
        elif isinstance(value, str) and isinstance(defaults[key], int | float):
            cause, fix = f"`{key}` cannot be {value!r}", f"give a value like its default, {defaults[key]}"
        else:
            return
        raise bad_input(f"--scheduler {self}", cause, fix)

    def _functions(self) -> _Functions:
        found: Any = self.function or (self._installed() if self.source is None else self._executed())
        functions = {name: getattr(found, name, None) for name in ("pick", *HOOKS)}
        if functions["pick"] is None and callable(found):
            return {"pick": found}
        if not callable(functions["pick"]):
            cause = "it has no function `pick`"
            raise bad_input(self.name, cause, "add `def pick(ready, state):`")
        # A file may import something that happens to have a hook's name, such as the module `select`.
        return {name: function for name, function in functions.items() if callable(function)}

    def _executed(self) -> ModuleType:
        # Dataclasses look their module up by its name.
        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        module.__file__ = self.name
        try:
            exec(compile(self.source or b"", self.name, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as failure:
            raise blame(failure, self.name, 1, "its file must run without an error") from None
        return module

    def _installed(self) -> object:
        entry = next(iter(entry_points(group=ENTRY_POINTS, name=self.name)), None)
        if entry is None:
            fix = f"use {', '.join(heuristic_names())} or a .py file"
            raise InputError(f"--scheduler {self.name}: there is no such heuristic; {fix}")
        try:
            return entry.load()
        except (Exception, SystemExit) as failure:
            raise blame(failure, _file_that_raised(failure, entry.module), 1, "it must import") from None

    def text(self) -> str | None:
        """The code of a heuristic that is not built in; None where that does not settle what it does."""
        if self.function is not None:
            return None
        if self.name in BUILTIN or self.source is not None:
            return (self.source or b"").decode(errors="replace")
        try:
            return Path(place_of(self._functions()["pick"])[0]).read_text("utf-8", "replace")
        except OSError:
            return None


def heuristic_names() -> list[str]:
    """The built-in ones, then the installed ones."""
    return list(dict.fromkeys([*BUILTIN, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def recipes_of(scheduler: str | Heuristic) -> list[Recipe]:
    """One for each combination, where parameters have several values."""
    if not isinstance(scheduler, str):
        named = scheduler.pick if isinstance(scheduler, Strategy) else scheduler
        return [Recipe(getattr(named, "__name__", type(named).__name__), function=scheduler)]
    name, combinations = split(scheduler)
    recipe = Recipe(name, source=_read(name) if name.endswith(".py") else None)
    return [replace(recipe, parameters=parameters) for parameters in combinations]


def recipe_of(scheduler: str | Heuristic) -> Recipe:
    first, *others = recipes_of(scheduler)
    if others:
        raise InputError(f"--scheduler {scheduler}: give each parameter one value; only `lab` sweeps a list")
    return first


def load_heuristic(scheduler: str | Heuristic) -> Callable[[], Heuristic]:
    """Gives a maker, so that a built-in heuristic starts each kernel afresh."""
    return recipe_of(scheduler).maker()


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as failure:
        cause = getattr(failure, "strerror", failure)
        raise InputError(f"{path}: cannot read this heuristic: {cause}; check the path") from None


def _keywords(function: Callable[..., Any], skipped: int) -> dict[str, object]:
    """The parameters after the first `skipped`, with their defaults."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
    except (TypeError, ValueError):
        return {}
    return {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def _file_that_raised(failure: BaseException, module: str) -> str:
    trace = failure.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__") != module:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename if trace else getattr(failure, "filename", None) or module
