"""A NASM file from the user, in place of a build's."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from roundsmith.backends.artifact import Artifact
from roundsmith.build import Options, Spec, build
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.text_files import text_of

_MOST_BYTES = 64 << 20


def artifact_of_asm(path: str | Path, spec: Spec, options: Options) -> Artifact:
    """The size of eKey is that in the header beside the file, if there is one, and otherwise the spec's."""
    source = _read(Path(path))
    # C is the quickest output, and for a plain kernel has the same interface.
    is_plain = "," not in options.target and options.abi == "sysv" and not options.cet
    artifact = build(spec, replace(options, emit="c" if is_plain else "obj", interleave=None)).artifact
    ekey_bytes = artifact.ekey_bytes
    with contextlib.suppress(OSError):
        header = text_of(Path(path).with_suffix(".h").read_bytes())
        if found := re.search(rf"^#define {artifact.prefix}_EKEY_BYTES +([1-9]\d{{0,6}})\b", header, re.M):
            ekey_bytes = int(found[1])
    # NASM's messages name the stem, and would take one that starts with `-` for an option.
    stem = Path(path).stem.lstrip("-@") or artifact.stem
    return replace(artifact, emit="nasm", stem=stem, content=source, ekey_bytes=ekey_bytes)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(_MOST_BYTES + 1)
    except OSError as failure:
        cause = f"cannot read this file: {failure.strerror}"
    else:
        if len(source) <= _MOST_BYTES and "\0" not in (text := text_of(source)):
            return text.encode()
        cause = "this is not NASM source"
    raise InputError(f"{path}: error: {cause}\n    fix: give the path of a .asm file")
