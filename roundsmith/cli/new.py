"""`roundsmith new`."""

import contextlib
import re
import shlex
from pathlib import Path
from string import Template
from typing import Annotated

from roundsmith.cli.arguments import argument, option
from roundsmith.dsl.diagnostics import InputError, bad_input
from roundsmith.dsl.loader import SUFFIX

_KINDS = ("block", "tweakable", "stream", "aead", "hash", "xof", "mac", "permutation")
_TEMPLATES = Path(__file__).with_name("templates")


def new(
    name: Annotated[str, argument("NAME", "The cipher's name, or the path of its file.")],
    kind: Annotated[str, option("KIND", f"What to start from: {', '.join(_KINDS)}.")] = "block",
) -> None:
    if kind not in _KINDS:
        raise InputError(f"--kind {kind}: there is no such kind; use {', '.join(_KINDS)}")
    path = Path(name.removesuffix(SUFFIX) + SUFFIX)
    stem = path.name.removesuffix(SUFFIX)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", stem):
        fix = "use a letter, then up to 63 letters, digits, `_`, `.` and `-`"
        raise bad_input(name, "a cipher's name starts its C names, and this one cannot", fix)
    cipher = re.sub(r"[.-]", "_", stem[0].upper() + stem[1:])
    _create(path, Template((_TEMPLATES / (kind + SUFFIX)).read_text("utf-8")).substitute(name=cipher))
    print(f"wrote {path}; next, try:")
    for command in ("check", "trace", "analyze", "build"):
        print(f"    roundsmith {command} {shlex.quote(str(path))}")


def _create(path: Path, text: str) -> None:
    with contextlib.suppress(FileExistsError):  # A file in the folder's place fails below, and says so.
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        raise bad_input(path, "this exists already, and is left as it is", "choose another name") from None
    try:
        with file:
            file.write(text)
    except OSError as failure:
        path.unlink()
        raise InputError(f"{path}: error: cannot write this file: {failure.strerror}") from None
