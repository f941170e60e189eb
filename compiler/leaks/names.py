"""Finds the spec's own words for a leak, since the compiler numbers, fuses and invents tables."""

import re
from collections.abc import Iterator
from functools import lru_cache

from roundsmith.compiler.ir.regions import DATA, DIGEST, KEY, MESSAGE, TAG
from roundsmith.dsl.diagnostics import Place

_ADDED = re.compile(r"_(fused|\d+)$")
_INVENTED = frozenset({"table", DATA, DIGEST, KEY, MESSAGE, TAG})
"""A spec may use these too, for something else."""


def code_at(place: Place) -> str:
    """The whole line, without its comment and indentation."""
    return " ".join(place.source.line(place.line).partition("#")[0].split())


def name_in_spec(region: str, place: Place | None) -> str:
    """Empty unless the region is state, or was named after something that the spec has."""
    if region.startswith("state."):
        return region.removeprefix("state.")
    if place is None:
        return ""
    stems, on_line = list(_stems(region.removeprefix("$"))), _words(code_at(place))
    if name := next((stem for stem in stems if stem in on_line), ""):
        return name
    if region.startswith("$") or _INVENTED.intersection(stems):
        return ""
    # A fused look-up can stand on the line that uses its result.
    elsewhere = _words(place.source.text).intersection(stems)
    return min(elsewhere) if len(elsewhere) == 1 else ""


def _stems(name: str) -> Iterator[str]:
    """Longest first, since the spec's own name may end in a number."""
    yield name
    while added := _ADDED.search(name):
        yield (name := name[: added.start()])


@lru_cache(maxsize=16)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"#.*", "", text)))
