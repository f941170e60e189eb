"""What all the code that Numba compiles shares: a disk cache that stays true, and short compile times."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def kept_on_disk(dispatcher: Function, folders: Iterable[Path] = ()) -> Function:
    """Keeps an @njit function's code until a file changes in its own folder, or in one of `folders`.

    Numba's own cache=True watches one file, though the code of every callee is compiled in. It also
    raises where no folder is writable; this compiles in each process instead.
    """
    compiled = cast(Any, dispatcher)
    with suppress(RuntimeError):
        disk, own = FunctionCache(compiled.py_func), Path(inspect.getfile(compiled.py_func)).parent
        disk._cache_file._source_stamp = sorted(map(_digest, {own, *folders}))
        compiled._cache = disk
    return dispatcher


def _one_version(dispatcher: Any) -> Any:
    """Numba would compile a callee again for each constant, and each width of int, that it is called with."""
    resolve = dispatcher.get_call_template

    def with_plain_ints(arguments: Any, keywords: Any) -> Any:
        plain = [types.unliteral(kind) for kind in arguments]
        widened = tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in plain)
        return resolve(widened, keywords)

    dispatcher.get_call_template = with_plain_ints
    return dispatcher


def compiled(function: Function, **options: object) -> Function:
    return cast(Function, _one_version(njit(no_cfunc_wrapper=True, error_model="numpy", **options)(function)))


def called_from_python(function: Function) -> Function:
    return kept_on_disk(compiled(function))


def called_from_compiled(function: Function) -> Function:
    return compiled(function, no_cpython_wrapper=True)
