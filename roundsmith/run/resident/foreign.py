"""Calls a resident kernel on Python's buffers. ctypes releases the GIL for each call."""

from __future__ import annotations

import ctypes
import re
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy

from roundsmith.backends.artifact import Artifact
from roundsmith.compiler.ir.core import POINTER
from roundsmith.compiler.ir.exports import Export
from roundsmith.run.resident.in_process import resident

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_SIZE_BITS = 8 * ctypes.sizeof(ctypes.c_size_t)
_C_TYPES = {POINTER: ctypes.c_void_p, 32: ctypes.c_uint32, 64: ctypes.c_uint64}
_blank_bytes: Callable[[None, int], bytes] = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t
)(("PyBytes_FromStringAndSize", ctypes.pythonapi))


class Functions:
    def __init__(self, artifact: Artifact, exports: Mapping[str, Export]) -> None:
        self.artifact = artifact
        self._code = resident(artifact, [artifact.prefix + name for name in exports])
        self._functions: dict[str, Callable[..., int]] = {}
        for name, row in exports.items():
            result = None if row.result == "void" else ctypes.c_int
            kind = ctypes.CFUNCTYPE(
                result, *(_C_TYPES[argument.bits(_SIZE_BITS)] for argument in row.arguments)
            )
            self._functions[name] = kind(self.address(name))

    def address(self, name: str) -> int:
        return self._code.addresses[self.artifact.prefix + name]

    def succeeds(self, name: str, size: int = 0, **roles: int) -> bool:
        """Whether it returns 0, or nothing."""
        return not self._functions[name](*self.artifact.exports.given(name, size, **roles))


class Bytes:
    """A buffer's bytes in one piece. While this lives, their owner cannot move or free them."""

    def __init__(self, buffer: ReadableBuffer, role: str) -> None:
        view = _view(buffer, role)
        self.size = view.nbytes
        contiguous = view if view.c_contiguous and self.size else view.tobytes()
        self._array = numpy.frombuffer(contiguous, numpy.uint8)
        self.address: int = self._array.ctypes.data

    @property
    def view(self) -> memoryview:
        return self._array.data

    def apart_from(self, other: Bytes) -> Bytes:
        """A kernel's input and output are either the same bytes or share none."""
        overlaps = 0 < abs(self.address - other.address) < self.size
        return Bytes(self._array.tobytes(), "data") if overlaps else self

    def clear_of(self, other: Bytes) -> Bytes:
        """For what a kernel may still read after it has written `other`."""
        overlaps = -self.size < self.address - other.address < other.size
        return Bytes(self._array.tobytes(), "data") if overlaps else self


def blank(size: int) -> tuple[bytes, Bytes]:
    """A new `bytes`, which may be filled until someone else has seen it."""
    result = _blank_bytes(None, size)
    return result, Bytes(result, "out")


def writable(buffer: WriteableBuffer, size: int) -> Bytes:
    view = _view(buffer, "out")
    if view.readonly:
        raise TypeError(f"out must be writable, such as a bytearray, and this {type(buffer).__name__} is not")
    if not view.c_contiguous:
        raise ValueError("out must be contiguous, in C order")
    if view.nbytes != size:
        raise ValueError(f"out has {view.nbytes} bytes, and data has {size}")
    return Bytes(view, "out")


def _view(buffer: Any, role: str) -> memoryview:
    try:
        view = memoryview(buffer)
    except TypeError:
        hint = "; encode it first" if isinstance(buffer, str) else ""
        kind = type(buffer).__name__
        raise TypeError(f"{role} must be bytes or another buffer, not {kind}{hint}") from None
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError(f"{role} holds Python objects, not bytes or numbers")
    return view


class State:
    """An eKey or a ctx. It is zeroed when it is collected."""

    def __init__(self, artifact: Artifact) -> None:
        self.size = artifact.ekey_bytes
        memory = ctypes.create_string_buffer(self.size + artifact.ekey_align)
        self.address = ctypes.addressof(memory) + -ctypes.addressof(memory) % artifact.ekey_align
        self._memory = memory
        # Not at exit, when a thread may still be using it.
        weakref.finalize(self, ctypes.memset, memory, 0, len(memory)).atexit = False

    def copy_from(self, other: State) -> None:
        ctypes.memmove(self.address, other.address, self.size)

    def __reduce__(self) -> Any:
        raise TypeError("a key or a state belongs to its process, and cannot be pickled or deep-copied")
