"""Reads and writes `name:key=value:key=value`. A value may be a list with commas, to be swept."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable

Parameter = bool | int | float | str
Parameters = tuple[tuple[str, Parameter], ...]


def split(text: str) -> tuple[str, list[Parameters]]:
    """The name, and every combination of the values. A colon with no `key=` after it belongs to a path."""
    name, *settings = re.split(r":(?=[\w-]+=)", text)
    pairs = (setting.partition("=") for setting in settings)
    axes = [[(key.replace("-", "_"), _value(word)) for word in words.split(",")] for key, _, words in pairs]
    return name, list(itertools.product(*axes))


def joined(name: str, parameters: Iterable[tuple[str, Parameter]]) -> str:
    return name + "".join(f":{key}={value}" for key, value in parameters)


def _value(word: str) -> Parameter:
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(kind(word)):
                return kind(word)
    return {"true": True, "false": False}.get(word.lower(), word)
