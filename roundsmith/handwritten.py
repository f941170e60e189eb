"""A NASM file from the user, in place of a build's."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from roundsmith.backends.artifact import Artifact
from roundsmith.build import Spec, build
from roundsmith.dsl import limits
from roundsmith.dsl.diagnostics import bad_input
from roundsmith.dsl.text_files import text_of
from roundsmith.options import Options

_MOST_BYTES = 64 << 20


def artifact_of_asm(path: str | Path, spec: Spec, options: Options) -> Artifact:
    """The sizes of eKey and the stack are those in the header beside the file, if there is one.

    Otherwise eKey is the spec's, and only a file that speaks of unwind tables is held to a build's promises.
    """
    source = _read(Path(path))
    # C is the quickest output, and for a plain kernel has the same interface.
    is_plain = "," not in options.target and options.abi == "sysv" and not options.cet
    artifact = build(spec, replace(options, emit="c" if is_plain else "obj", interleave=None)).artifact
    header = ""
    with contextlib.suppress(OSError):
        header = text_of(Path(path).with_suffix(".h").read_bytes())
    pattern = rf"^#define {artifact.prefix}_(\w+)_BYTES +([1-9]\d{{0,6}})\b"
    sizes = {name: int(size) for name, size in re.findall(pattern, header, re.M)}
    ekey_bytes = sizes.get("EKEY", artifact.ekey_bytes)
    stack_bytes = sizes.get("STACK", limits.STACK_BYTES if b".eh_frame" in source else 0)
    # NASM's messages name the stem, and would take one that starts with `-` for an option.
    stem = Path(path).stem.lstrip("-@") or artifact.stem
    artifact = replace(artifact, ekey_bytes=ekey_bytes, ekey_fields=(), stack_bytes=stack_bytes)
    artifact = replace(artifact, is_constant_time=options.constant_time, clears=options.constant_time)
    return replace(artifact, emit="nasm", stem=stem, content=source)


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
    raise bad_input(path, cause, "give the path of a .asm file")
