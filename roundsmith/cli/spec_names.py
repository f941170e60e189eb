"""Notices a SPEC that is a file's name without its ending."""

import contextlib
import os
import sys

from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import SUFFIX, locate

_GROUPS_OF_LAB = ("block", "stream", "hash", "all")


def mind_the_ending(spec: str, takes_groups: bool = False) -> None:
    """A built-in cipher gets a note, since it would otherwise pass for the user's own spec of that name."""
    if not os.path.isfile(own := spec + SUFFIX):
        return
    is_builtin = takes_groups and spec in _GROUPS_OF_LAB
    with contextlib.suppress(InputError):
        is_builtin = is_builtin or locate(spec).name != os.path.basename(spec)
    if is_builtin:
        print(f"note: {spec} is a built-in name; for the file here, write {own}", file=sys.stderr)
    elif not os.path.isfile(spec):
        raise InputError(f"{spec}: no such file or built-in cipher; did you mean {own}?")
