"""Reports a heuristic's faults as its own, at their line."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from roundsmith.compiler.schedule.heuristics.view import State
from roundsmith.dsl.diagnostics import InputError, bad_input

Item = TypeVar("Item")


def guarded(
    function: Callable[..., Item], name: str, parameters: Mapping[str, object]
) -> Callable[[Sequence[Item], State], Item]:
    """`name` is `pick` or that of a hook."""
    (file, line), items = place_of(function), "ready" if name == "pick" else "options"

    def call(offered: Sequence[Item], state: State) -> Item:
        try:
            picked = function(offered, state, **parameters)
        except (Exception, SystemExit) as failure:
            raise blame(failure, file, line, f"it is called as `{name}({items}, state)`") from None
        if not any(picked is item for item in offered):
            cause = f"`{name}` returned {_shown(picked)}, which is not an item of `{items}`"
            raise bad_input(f"{file}:{line}", cause, f"return one, as in `return {items}[0]`")
        return picked

    return call


def place_of(function: object) -> tuple[str, int]:
    while isinstance(function, functools.partial):
        function = function.func
    for each in (function, type(function).__call__):
        if callable(each) and (code := getattr(inspect.unwrap(each), "__code__", None)):
            return code.co_filename, code.co_firstlineno
    return "the heuristic", 1


def blame(failure: BaseException, file: str, line: int, hint: str) -> InputError:
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == file]
    line = (frames[-1].lineno if frames else getattr(failure, "lineno", None)) or line
    excerpt = f"\n    {frames[-1].line}" if frames and frames[-1].line else ""
    cause = f"{type(failure).__name__}: {failure}"
    return bad_input(f"{file}:{line}", f"{cause}{excerpt}", f"mend the heuristic; {hint}")


def _shown(anything: object) -> str:
    try:
        return f"{anything!r:.60}"
    except Exception:
        return f"a {type(anything).__name__}"
