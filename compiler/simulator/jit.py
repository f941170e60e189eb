"""Numba decorators whose disk cache notices a change in any file of the simulator."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_FOLDER = Path(__file__).parent
# The simulator allocates nothing, and counting references to its arrays would cost more than its work.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def cached(dispatcher: Function) -> Function:
    """Keeps an @njit function's code on disk until a file in its folder, or one that it builds on, changes.

    Numba's own cache=True watches one file, though the code of every callee is compiled in. It also
    raises where no folder is writable; this compiles in each process instead.
    """
    compiled = cast(Any, dispatcher)
    folders = {_FOLDER, *map(_FOLDER.with_name, ("machines", "x86"))}
    folders.add(Path(inspect.getfile(compiled.py_func)).parent)
    with suppress(RuntimeError):
        disk = FunctionCache(compiled.py_func)
        disk._cache_file._source_stamp = sorted(map(_digest, folders))
        compiled._cache = disk
    return dispatcher


def _one_version(dispatcher: Any) -> Any:
    """Numba would compile a callee again for each constant, and each width of int, that it is called with."""
    resolve = dispatcher.get_call_template

    def with_plain_ints(arguments: Any, keywords: Any) -> Any:
        plain = [types.unliteral(kind) for kind in arguments]
        return resolve(
            tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in plain), keywords
        )

    dispatcher.get_call_template = with_plain_ints
    return dispatcher


def entry(function: Function) -> Function:
    """For a function that Python or other compiled code calls."""
    return cached(cast(Function, _one_version(njit(nogil=True, forceinline=False, **_OPTIONS)(function))))


def inlined(function: Function) -> Function:
    """For a step of the inner loop, which only compiled code calls."""
    return cast(Function, _one_version(njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)))


def outlined(function: Function) -> Function:
    """For a large or rare step of compiled code. Unless told, it would be inlined if its caller is."""
    return cast(
        Function, _one_version(njit(forceinline=False, no_cpython_wrapper=True, **_OPTIONS)(function))
    )
