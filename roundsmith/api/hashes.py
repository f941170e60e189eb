"""Hashes, in the manner of `hashlib`."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from roundsmith.api.compiled import Compiled
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.foreign import Bytes, State, blank

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Hash(Compiled):
    @property
    def digest_bytes(self) -> int:
        return self._signature.digest_bytes

    def new(self, data: ReadableBuffer = b"") -> Hasher:
        state = self._state()
        self._functions.succeeds("Init", state=state.address)
        hasher = Hasher(self, state)
        hasher.update(data)
        return hasher

    def digest(self, data: ReadableBuffer) -> bytes:
        return self.new(data).digest()


class Hasher:
    """Like an object of `hashlib`. Calls from several threads take turns."""

    def __init__(self, algorithm: Hash, state: State) -> None:
        self._hash, self._state, self._lock = algorithm, state, threading.Lock()
        self.name, self.digest_size = algorithm.name, algorithm.digest_bytes
        self.block_size = algorithm.block_bytes

    def update(self, data: ReadableBuffer) -> None:
        given = Bytes(data, "data")
        with self._lock:
            self._hash._convert("Update", given, self._state)

    def copy(self) -> Hasher:
        with self._lock:
            return Hasher(self._hash, self._hash._state(self._state))

    __copy__ = copy

    def digest(self) -> bytes:
        """Of the data so far; more may follow."""
        (result, destination), last = blank(self.digest_size), self.copy()
        self._hash._functions.succeeds("Final", state=last._state.address, digest=destination.address)
        return result

    def hexdigest(self) -> str:
        return self.digest().hex()
