"""Finds a spec, with its imports and the standard library, and checks it."""

import functools
import os
from pathlib import Path

from roundsmith.dsl import limits, syntax
from roundsmith.dsl.checker.context import Context
from roundsmith.dsl.checker.defines import Defines
from roundsmith.dsl.checker.module import suggestion
from roundsmith.dsl.checker.program import ProgramChecker
from roundsmith.dsl.checker.vectors import CONSTANT_TIME
from roundsmith.dsl.diagnostics import InputError, Place, Source, error
from roundsmith.dsl.parser import parse
from roundsmith.dsl.text_files import normalised, text_of
from roundsmith.dsl.tree import Program

SUFFIX = ".cipher"
BUILTIN_FOLDER = Path(__file__).with_name("ciphers")
_LIBRARY_FOLDER = Path(__file__).with_name("std")
_OTHER_NAMES = {"aes": "rijndael"}


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTIN_FOLDER.glob("*" + SUFFIX))


def locate(spec: str | Path) -> Path:
    """A built-in name wins over a file without the ending, so that a stray `rc6` folder hides nothing."""
    name = _OTHER_NAMES.get(str(spec).lower(), str(spec).lower())
    if name in builtin_names():
        return BUILTIN_FOLDER / (name + SUFFIX)
    path = Path(spec)
    if str(spec).isidentifier() and not path.exists():
        hint = suggestion(name, builtin_names()) if path.suffix == "" else ""
        hint = hint if hint.startswith("did") else "give the path of a .cipher file"
        raise InputError(f"{spec}: no such file or built-in cipher (`roundsmith list` shows them); {hint}")
    return path


def load(spec: str | Path, defines: Defines | None = None, is_constant_time: bool = True) -> Program:
    """The value of a define is a number, or the name of an int constant of the spec."""
    path = locate(spec)
    loader = _Loader()
    file = loader.parse(path)
    params = {node.name.text for node in file.declarations if isinstance(node, syntax.Param)}
    taken = {CONSTANT_TIME: 0} if CONSTANT_TIME in params and not is_constant_time else {}
    return loader.check(file, path.stem, {**taken, **(defines or {})})


def load_text(text: str, defines: Defines | None = None, name: str = "spec.cipher") -> Program:
    _require_short(name, len(text))
    return _Loader().check(parse(Source(name, normalised(text))), Path(name).stem, defines or {})


def read_source(path: Path) -> Source:
    name = path.name if path.parent == BUILTIN_FOLDER else str(path)
    try:
        with path.open("rb") as file:
            data = file.read(limits.SOURCE_BYTES + 1)
    except (OSError, ValueError) as failure:
        cause = getattr(failure, "strerror", None) or failure
        raise InputError(f"{name}: cannot read this spec: {cause}; give the path of a .cipher file") from None
    _require_short(name, len(data))
    source = Source(name, text_of(data))
    if "\0" in source.text:
        fix = "give the path of a .cipher file"
        raise error(Place(Source(name, ""), 1, 1), "this is not a text file", fix)
    return source


def _require_short(name: str, size: int) -> None:
    if size > limits.SOURCE_BYTES:
        fix = "compute its tables, or split it"
        raise InputError(f"{name}: a spec may have {limits.SOURCE_BYTES:,} bytes; {fix}")


@functools.cache
def _library() -> syntax.File:
    paths = sorted(_LIBRARY_FOLDER.glob("*" + SUFFIX))
    files = [parse(Source(f"std/{path.name}", path.read_text("utf-8"), is_library=True)) for path in paths]
    return syntax.File(files[0].source, tuple(node for file in files for node in file.declarations))


class _Loader:
    def __init__(self) -> None:
        self._files: dict[Path, syntax.File] = {}
        self._folders: dict[Source, Path] = {}

    def parse(self, path: Path) -> syntax.File:
        source = read_source(path)
        if (key := path.resolve()) not in self._files:
            self._files[key] = parse(source)
            self._folders[source] = path.parent
        return self._files[key]

    def check(self, file: syntax.File, stem: str, defines: Defines) -> Program:
        with limits.deep_recursion(Place(file.source, 1, 1)):
            return ProgramChecker(Context(self._find_import, _library), file, defines).check(stem)

    def _find_import(self, node: syntax.Import) -> syntax.File:
        beside = self._folders.get(node.place.source, Path()) / node.path
        name = node.path.removesuffix(SUFFIX)
        builtin = BUILTIN_FOLDER / (_OTHER_NAMES.get(name, name) + SUFFIX)
        for path in (beside, builtin):
            if os.path.isfile(path):
                return self.parse(path)
        cause = f"there is no file {beside} and no built-in cipher `{name}`"
        raise error(node.place, cause, "give the path from the folder of this spec")
