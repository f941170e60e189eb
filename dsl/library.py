"""The specs that come with the language: functions that every spec can call, and modes."""

import functools
from pathlib import Path

from roundsmith.dsl import syntax
from roundsmith.dsl.diagnostics import Source
from roundsmith.dsl.parser import parse

_FOLDER = Path(__file__).with_name("std")
MODES_FOLDER = _FOLDER / "modes"
"""Whole specs, each generic over another."""


@functools.cache
def functions() -> syntax.File:
    files = [_parsed(path) for path in sorted(_FOLDER.glob("*.cipher"))]
    return syntax.File(files[0].source, tuple(node for file in files for node in file.declarations))


@functools.cache
def wrapper(name: str) -> syntax.File:
    """One that is laid around the entry points of a checked spec, and shares its state."""
    return _parsed(_FOLDER / "wrappers" / f"{name}.cipher")


def _parsed(path: Path) -> syntax.File:
    return parse(Source(f"std/{path.name}", path.read_text("utf-8"), is_library=True))
