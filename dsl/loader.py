"""Finds a spec, with its imports and the standard library, and checks it."""

import os
from dataclasses import replace
from pathlib import Path

from roundsmith.dsl import library, limits, syntax
from roundsmith.dsl.checker.context import Context
from roundsmith.dsl.checker.defines import Defines
from roundsmith.dsl.checker.includes import merged
from roundsmith.dsl.checker.module import suggestion
from roundsmith.dsl.checker.program import ProgramChecker
from roundsmith.dsl.checker.spec_params import SpecParam
from roundsmith.dsl.checker.vectors import CONSTANT_TIME
from roundsmith.dsl.diagnostics import InputError, Place, Source, error
from roundsmith.dsl.parser import parse
from roundsmith.dsl.text_files import normalised, text_of
from roundsmith.dsl.tree import Program

SUFFIX = ".cipher"
BUILTIN_FOLDER = Path(__file__).with_name("ciphers")
_OTHER_NAMES = {"aes": "rijndael"}


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTIN_FOLDER.glob("*" + SUFFIX))


def mode_names() -> list[str]:
    return sorted(path.stem for path in library.MODES_FOLDER.glob("*" + SUFFIX))


def is_packaged(path: Path) -> bool:
    return path.parent in (BUILTIN_FOLDER, library.MODES_FOLDER)


def _packaged(name: str) -> Path | None:
    name = _OTHER_NAMES.get(name, name)
    if name in mode_names():
        return library.MODES_FOLDER / (name + SUFFIX)
    return BUILTIN_FOLDER / (name + SUFFIX) if name in builtin_names() else None


def locate(spec: str | Path) -> Path:
    """A built-in name wins over a file without the ending, so that a stray `rc6` folder hides nothing."""
    if packaged := _packaged(name := str(spec).lower()):
        return packaged
    path = Path(spec)
    if str(spec).isidentifier() and not path.exists():
        hint = suggestion(name, builtin_names() + mode_names()) if path.suffix == "" else ""
        hint = hint if hint.startswith("did") else "give the path of a .cipher file"
        raise InputError(f"{spec}: no such file or built-in cipher (`roundsmith list` shows them); {hint}")
    return path


def load(spec: str | Path, defines: Defines | None = None, is_constant_time: bool = True) -> Program:
    """The value of a define is a number, or the name of an int constant of the spec, or another spec."""
    path = locate(spec)
    loader = _Loader()
    file = loader.parse(path)
    params = {node.name.text for node in file.declarations if isinstance(node, syntax.Param)}
    taken = {CONSTANT_TIME: 0} if CONSTANT_TIME in params and not is_constant_time else {}
    return loader.check(file, path.stem, {**taken, **(defines or {})})


def load_text(text: str, defines: Defines | None = None, name: str = "spec.cipher") -> Program:
    _require_short(name, len(text))
    loader = _Loader()
    file = loader.with_included(parse(Source(name, normalised(text))))
    return loader.check(file, Path(name).stem, defines or {})


def read_source(path: Path) -> Source:
    name = path.name if is_packaged(path) else str(path)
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


class _Loader:
    def __init__(self) -> None:
        self._files: dict[Path, syntax.File] = {}
        self._folders: dict[Source, Path] = {}
        self._including: list[Path] = []

    def parse(self, path: Path) -> syntax.File:
        source = read_source(path)
        if (key := path.resolve()) not in self._files:
            self._folders[source] = path.parent
            self._including.append(key)
            try:
                self._files[key] = self.with_included(parse(source))
            finally:
                self._including.pop()
        return self._files[key]

    def with_included(self, file: syntax.File) -> syntax.File:
        for node in [node for node in file.declarations if isinstance(node, syntax.Include)]:
            path = self._path(node.path, node.place)
            if path.resolve() in self._including or len(self._including) > limits.NESTING:
                cause = f"the includes go in a circle, or are nested more than {limits.NESTING} deep"
                raise error(node.place, cause, "move what they share to a third file")
            file = merged(file, node, self.parse(path))
        return file

    def check(self, file: syntax.File, stem: str, defines: Defines) -> Program:
        with limits.deep_recursion(Place(file.source, 1, 1)):
            program = ProgramChecker(Context(self._find, SpecParam), file, defines).check(stem)
        return replace(program, sources=tuple(self._files))

    def _find(self, name: str, place: Place | None) -> syntax.File:
        return self.parse(self._path(name, place) if place else locate(name))

    def _path(self, name: str, place: Place) -> Path:
        beside = self._folders.get(place.source, Path()) / name
        if path := beside if os.path.isfile(beside) else _packaged(name := name.removesuffix(SUFFIX)):
            return path
        cause = f"there is no file {beside} and no built-in cipher `{name}`"
        raise error(place, cause, "give the path from the folder of this spec")
