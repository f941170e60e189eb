"""What the objects of every kind of spec share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from roundsmith.backends.interface import describe_lengths
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.foreign import Bytes, Functions, State, blank, writable

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


class Compiled:
    def __init__(self, functions: Functions) -> None:
        self._functions, self._signature = functions, functions.artifact.signature
        self.name = self._signature.name
        self.target = functions.artifact.triple or functions.artifact.target
        self.block_bytes = self._signature.block_bytes

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} for {self.target}>"

    def _state(self, original: State | None = None) -> State:
        state = State(self._functions.artifact)
        if original:
            state.copy_from(original)
        return state

    def _set_up(
        self, function: str, role: str, value: ReadableBuffer, allowed: Sequence[int], state: State
    ) -> int:
        """Calls KS or IV, and returns the value's size."""
        given = Bytes(value, role)
        roles = {role.lower(): given.address, f"{role.lower()}_bits": 8 * given.size, "state": state.address}
        if given.size not in allowed or not self._functions.succeeds(function, **roles):
            lengths = describe_lengths(allowed)
            raise ValueError(f"the {role} has {given.size} bytes, and {self.name} takes {lengths}")
        return given.size

    def _convert(self, function: str, source: Bytes, state: State, destination: Bytes | None = None) -> bool:
        source, out = (source.apart_from(destination), destination.address) if destination else (source, 0)
        return self._functions.passes(function, source.address, out, source.size, state=state.address)


class Converter(ABC):
    def encrypt(self, data: ReadableBuffer) -> bytes:
        return self._to_bytes("Enc", data)

    def decrypt(self, data: ReadableBuffer) -> bytes:
        return self._to_bytes("Dec", data)

    def encrypt_into(self, data: ReadableBuffer, out: WriteableBuffer) -> None:
        """`out` has the size of `data`, and may be `data` itself."""
        self._run("Enc", source := Bytes(data, "data"), writable(out, source.size))

    def decrypt_into(self, data: ReadableBuffer, out: WriteableBuffer) -> None:
        self._run("Dec", source := Bytes(data, "data"), writable(out, source.size))

    def _to_bytes(self, function: str, data: ReadableBuffer) -> bytes:
        source = Bytes(data, "data")
        result, destination = blank(source.size)
        self._run(function, source, destination)
        return result

    @abstractmethod
    def _run(self, function: str, source: Bytes, destination: Bytes) -> None: ...
