"""Block ciphers, and messages in their modes."""

from __future__ import annotations

import ctypes
import threading
from typing import TYPE_CHECKING

from roundsmith.api.compiled import Compiled, Converter
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.foreign import Bytes, Functions, State

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class BlockCipher(Compiled):
    """Encrypts each block by itself (ECB): a part to build a mode from, and no way to hide a message."""

    @property
    def key_bytes(self) -> tuple[int, ...]:
        return tuple(bits // 8 for bits in self._signature.key_bits)

    def new(self, key: ReadableBuffer) -> BlockKey:
        return BlockKey(self, key)

    def encrypt(self, key: ReadableBuffer, data: ReadableBuffer) -> bytes:
        return self.new(key).encrypt(data)

    def decrypt(self, key: ReadableBuffer, data: ReadableBuffer) -> bytes:
        return self.new(key).decrypt(data)


class BlockKey(Converter):
    """An expanded key. Any number of threads may use it at once."""

    def __init__(self, cipher: BlockCipher, key: ReadableBuffer) -> None:
        self._cipher, self._state = cipher, cipher._state()
        cipher._set_up("KS", "key", key, cipher.key_bytes, self._state)

    def ctr(self, counter: ReadableBuffer) -> Message:
        """`counter` is a big-endian block. No value that it takes may be used twice with one key."""
        return Message(self, "ctr", Bytes(counter, "counter"))

    def cbc(self, iv: ReadableBuffer) -> Message:
        return Message(self, "cbc", Bytes(iv, "iv"))

    def _run(self, function: str, source: Bytes, destination: Bytes) -> None:
        self._require_blocks(function, source)
        self._cipher._convert(function, source, self._state, destination)

    def _require_blocks(self, function: str, source: Bytes) -> None:
        cipher = self._cipher
        if function == "Dec" and not cipher._signature.decrypts:
            raise TypeError(f"the spec of {cipher.name} has no `decrypt`")
        if source.size % cipher.block_bytes:
            wanted = f"{cipher.name} takes whole blocks of {cipher.block_bytes}"
            raise ValueError(f"data has {source.size} bytes, and {wanted}")


class Message(Converter):
    """One message in CTR or CBC, in pieces. Calls from several threads take turns."""

    def __init__(self, key: BlockKey, mode: str, start: Bytes) -> None:
        cipher = key._cipher
        if mode not in cipher._functions.artifact.modes:
            raise TypeError(f"{cipher.name} was loaded without {mode}; give `load` modes=[{mode!r}]")
        if start.size != cipher.block_bytes:
            role = "counter" if mode == "ctr" else "IV"
            wanted = f"{cipher.name} takes {cipher.block_bytes}"
            raise ValueError(f"the {role} has {start.size} bytes, and {wanted}")
        self._key, self._mode, self._lock = key, mode, threading.Lock()
        self._chain = _Chain(cipher._functions, key._state, start)

    def _run(self, function: str, source: Bytes, destination: Bytes) -> None:
        source = source.apart_from(destination)
        with self._lock:
            if self._mode == "ctr":
                self._chain.ctr(source, destination)
            else:
                self._key._require_blocks(function, source)
                self._chain.cbc(f"CBC{function}", source, destination)


class _Chain:
    """A counter or an IV, which each call moves on."""

    def __init__(self, functions: Functions, key: State, start: Bytes) -> None:
        self._functions, self._key, self._size = functions, key, start.size
        self._block = ctypes.create_string_buffer(bytes(start.view), start.size)
        self._spare = b""
        """The keystream that is left of the last block."""

    def cbc(self, function: str, source: Bytes, destination: Bytes) -> None:
        self._call(function, source.address, destination.address, source.size)

    def ctr(self, source: Bytes, destination: Bytes) -> None:
        head = min(len(self._spare), source.size)
        whole = (source.size - head) // self._size * self._size
        self._use_spare(source.view[:head], destination.address)
        self._call("CTR", source.address + head, destination.address + head, whole)
        if head + whole < source.size:
            stream = ctypes.create_string_buffer(self._size)
            self._call("CTR", ctypes.addressof(stream), ctypes.addressof(stream), self._size)
            self._spare = stream.raw
            self._use_spare(source.view[head + whole :], destination.address + head + whole)

    def _use_spare(self, text: memoryview, destination: int) -> None:
        ctypes.memmove(destination, bytes(a ^ b for a, b in zip(text, self._spare, strict=False)), len(text))
        self._spare = self._spare[len(text) :]

    def _call(self, function: str, source: int, destination: int, size: int) -> None:
        chain = ctypes.addressof(self._block)
        self._functions.passes(function, source, destination, size, state=self._key.address, chain=chain)
