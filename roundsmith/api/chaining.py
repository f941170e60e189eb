"""Passes a message through CTR or CBC in several calls."""

from __future__ import annotations

import ctypes

from roundsmith.run.resident.foreign import MOST_BYTES, Bytes, Functions, State


class Chain:
    """A counter or an IV, which each call moves on."""

    def __init__(self, functions: Functions, key: State, start: Bytes) -> None:
        self._functions, self._key, self._size = functions, key, start.size
        self._block = ctypes.create_string_buffer(bytes(start.view), start.size)
        self._spare = b""
        """The keystream that is left of the last block."""

    def cbc(self, function: str, source: Bytes, destination: Bytes) -> None:
        self._call(function, source.address, destination.address, source.size, self._size)

    def ctr(self, source: Bytes, destination: Bytes) -> None:
        head = min(len(self._spare), source.size)
        whole = (source.size - head) // self._size * self._size
        self._use_spare(source.view[:head], destination.address)
        self._call("CTR", source.address + head, destination.address + head, whole, 1)
        if head + whole < source.size:
            stream = ctypes.create_string_buffer(self._size)
            self._call("CTR", ctypes.addressof(stream), ctypes.addressof(stream), self._size, 1)
            self._spare = stream.raw
            self._use_spare(source.view[head + whole :], destination.address + head + whole)

    def _use_spare(self, text: memoryview, destination: int) -> None:
        ctypes.memmove(destination, bytes(a ^ b for a, b in zip(text, self._spare, strict=False)), len(text))
        self._spare = self._spare[len(text) :]

    def _call(self, function: str, source: int, destination: int, size: int, unit: int) -> None:
        step, key, block = (
            MOST_BYTES // self._size * self._size,
            self._key.address,
            ctypes.addressof(self._block),
        )
        for start in range(0, size, step):
            count = min(step, size - start) // unit
            self._functions.succeeds(function, source + start, count, key, destination + start, block)
