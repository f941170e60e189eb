"""Stream ciphers, with or without a tag."""

from __future__ import annotations

import operator
import threading
from typing import TYPE_CHECKING

from roundsmith.api.compiled import Compiled, Converter
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.foreign import Bytes, blank

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class InvalidTag(ValueError):
    """The message, its associated data or its tag is not what was sent."""


class StreamCipher(Compiled):
    @property
    def key_bytes(self) -> tuple[int, ...]:
        return tuple(self.iv_bytes)

    @property
    def iv_bytes(self) -> dict[int, tuple[int, ...]]:
        """The lengths of IV for each length of key."""
        lengths = self._signature.iv_bits
        return {key // 8: tuple(bits // 8 for bits in lengths[key]) for key in self._signature.key_bits}

    @property
    def tag_bytes(self) -> int:
        return self._signature.tag_bytes

    def new(self, key: ReadableBuffer, iv: ReadableBuffer) -> Stream:
        return Stream(self, key, iv)

    def encrypt(
        self, key: ReadableBuffer, iv: ReadableBuffer, data: ReadableBuffer, aad: ReadableBuffer = b""
    ) -> bytes:
        """A whole message. Any tag follows the ciphertext."""
        stream = self._opened(key, iv, aad)
        ciphertext = stream.encrypt(data)
        return ciphertext + stream.tag() if self.tag_bytes else ciphertext

    def decrypt(
        self, key: ReadableBuffer, iv: ReadableBuffer, data: ReadableBuffer, aad: ReadableBuffer = b""
    ) -> bytes:
        """Undoes `encrypt`. It returns nothing of a message whose tag is wrong."""
        stream = self._opened(key, iv, aad)
        if not self.tag_bytes:
            return stream.decrypt(data)
        whole = Bytes(data, "data").view
        if len(whole) < self.tag_bytes:
            raise InvalidTag(f"data has {len(whole)} bytes, fewer than its tag of {self.tag_bytes}")
        plaintext = stream.decrypt(whole[: -self.tag_bytes])
        stream.verify(whole[-self.tag_bytes :])
        return plaintext

    def _opened(self, key: ReadableBuffer, iv: ReadableBuffer, aad: ReadableBuffer) -> Stream:
        stream = self.new(key, iv)
        if Bytes(aad, "aad").size:
            stream.associate(aad)
        return stream


class Stream(Converter):
    """One message, in pieces of any length. Calls from several threads take turns."""

    def __init__(self, cipher: StreamCipher, key: ReadableBuffer, iv: ReadableBuffer) -> None:
        self._cipher, self._state, self._lock = cipher, cipher._state(), threading.Lock()
        lengths = cipher.iv_bytes
        self._iv_bytes = lengths[cipher._set_up("KS", "key", key, tuple(lengths), self._state)]
        self.restart(iv)

    def restart(self, iv: ReadableBuffer) -> None:
        """Starts another message with the same key."""
        with self._lock:
            self._cipher._set_up("IV", "IV", iv, self._iv_bytes, self._state)
            self._has_ended = False

    def seek(self, offset: int) -> None:
        if not self._cipher._signature.counter_bits:
            raise TypeError(f"{self._cipher.name} has no counter, so it cannot seek")
        offset = operator.index(offset)
        with self._lock:
            self._require_open()
            if not 0 <= offset < 1 << 64 or not self._succeeds("Seek", offset=offset):
                raise ValueError(f"the keystream of {self._cipher.name} has no byte {offset}")

    def associate(self, aad: ReadableBuffer) -> None:
        """Adds data that the tag covers but that is not encrypted."""
        given = Bytes(aad, "aad")
        with self._lock:
            self._require_tag()
            if not self._cipher._convert("AAD", given, self._state):
                raise ValueError("associated data must come before the message")

    def tag(self) -> bytes:
        """Ends the message."""
        result, destination = blank(self._cipher.tag_bytes)
        if not self._end("Tag", destination):
            raise ValueError(f"{self._cipher.name} refuses to end this message")
        return result

    def verify(self, tag: ReadableBuffer) -> None:
        """Ends the message, and compares in constant time."""
        given, size = Bytes(tag, "tag"), self._cipher.tag_bytes
        if size and given.size != size:
            raise InvalidTag(f"the tag has {given.size} bytes, and {self._cipher.name} gives {size}")
        if not self._end("Verify", given):
            raise InvalidTag("the tag is wrong")

    def _end(self, function: str, tag: Bytes) -> bool:
        with self._lock:
            self._require_tag()
            self._has_ended = True
            return self._succeeds(function, tag=tag.address)

    def _run(self, function: str, source: Bytes, destination: Bytes) -> None:
        with self._lock:
            self._require_open()
            if not self._cipher._convert(function, source, self._state, destination):
                raise OverflowError(f"the counter of {self._cipher.name} runs out; restart with another IV")

    def _succeeds(self, function: str, **roles: int) -> bool:
        return self._cipher._functions.succeeds(function, state=self._state.address, **roles)

    def _require_tag(self) -> None:
        if not self._cipher.tag_bytes:
            raise TypeError(f"{self._cipher.name} has no tag, and takes no associated data")
        self._require_open()

    def _require_open(self) -> None:
        if self._has_ended:
            raise ValueError("the tag has ended this message; restart with another IV")
