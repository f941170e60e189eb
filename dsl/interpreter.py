"""The reference for every back end: a spec's entry points, run on bytes."""

import functools
from collections.abc import Iterator
from typing import Any

from roundsmith.dsl import limits
from roundsmith.dsl import tree as t
from roundsmith.dsl.evaluator import Evaluator, Variables, frozen, zero_of
from roundsmith.dsl.types import Array, Type, Word, element_count, scalar_of

_KEYS_REMEMBERED = 64


def byte_size(kind: Type) -> int:
    word = scalar_of(kind)
    assert isinstance(word, Word)
    return element_count(kind) * word.bits // 8


def from_bytes(data: bytes, kind: Type, order: t.ByteOrder) -> t.Constant:
    """Short data is padded with zeros."""
    if not isinstance(kind, Array):
        return int.from_bytes(data.ljust(byte_size(kind), b"\0"), order)
    size = byte_size(kind.element)
    return tuple(from_bytes(data[i * size : (i + 1) * size], kind.element, order) for i in range(kind.length))


def to_bytes(value: Any, kind: Type, order: t.ByteOrder) -> bytes:
    if isinstance(kind, Array):
        return b"".join(to_bytes(item, kind.element, order) for item in value)
    return int(value).to_bytes(byte_size(kind), order)


class Interpreter:
    """Implements `signature.Model`."""

    def __init__(self, program: t.Program, most_steps: int = limits.EVALUATION_STEPS) -> None:
        """`most_steps` is for one run of an entry point."""
        self.most_steps, self.steps_taken = most_steps, 0
        self.program = program
        self.signature = program.signature
        self._evaluator = Evaluator()
        self._keyed_state = functools.lru_cache(_KEYS_REMEMBERED)(self._schedule)

    def encrypt(self, key: bytes, blocks: bytes) -> bytes:
        return self._ecb("encrypt", key, blocks)

    def decrypt(self, key: bytes, blocks: bytes) -> bytes:
        return self._ecb("decrypt", key, blocks)

    def stream(
        self, key: bytes, iv: bytes, plaintext: bytes, aad: bytes = b"", offset: int = 0
    ) -> tuple[bytes, bytes]:
        variant = self._use_key(key)
        if 8 * len(iv) not in self.signature.iv_bits[8 * len(key)]:
            raise ValueError(f"{self.signature.name} takes no IV of {8 * len(iv)} bits with this key")
        if variant.iv_bits_variable:
            self._evaluator.state[variant.iv_bits_variable] = 8 * len(iv)
        entries = variant.entries
        self._run(entries.get("start"), iv)
        if absorb := entries.get("absorb"):
            for piece in _pieces(aad, byte_size(absorb.function.parameters[0].type)):
                self._run(absorb, piece)
        self._run(entries.get("begin"))
        counter, skipped = divmod(offset, self.signature.block_bytes)
        output = bytearray()
        for piece in _pieces(bytes(skipped) + plaintext, self.signature.block_bytes):
            if self.signature.counter_bits and counter >> self.signature.counter_bits:
                raise ValueError(f"the counter of {self.signature.name} has run out")
            keystream = self._run(entries["keystream"], counter)
            output += bytes(a ^ b for a, b in zip(piece, keystream, strict=False))
            self._run(entries.get("feedback"), piece)
            counter += 1
        return bytes(output[skipped:]), self._run(entries.get("tag"), len(aad), len(plaintext))

    def digest(self, message: bytes) -> bytes:
        variant, size = self.program.variants[0], self.signature.block_bytes
        assert self.program.padding
        self._clear(variant)
        self._run(variant.entries.get("start"))
        length = (8 * len(message)).to_bytes(8, self.program.padding)
        for block in _pieces(message + b"\x80" + bytes(-(len(message) + 9) % size) + length, size):
            self._run(variant.entries["compress"], block)
        return self._run(variant.entries["digest"])

    def _ecb(self, name: str, key: bytes, blocks: bytes) -> bytes:
        if len(blocks) % self.signature.block_bytes:
            raise ValueError(f"{len(blocks)} bytes are not whole blocks of {self.signature.block_bytes}")
        entry = self._use_key(key).entries[name]
        return b"".join(self._run(entry, block) for block in _pieces(blocks, self.signature.block_bytes))

    def _use_key(self, key: bytes) -> t.Variant:
        variant, state = self._keyed_state(key)
        self._evaluator.state = dict(state)
        return variant

    def _schedule(self, key: bytes) -> tuple[t.Variant, Variables]:
        variant = next((v for v in self.program.variants if 8 * len(key) in v.key_bits), None)
        if variant is None:
            raise ValueError(f"{self.signature.name} takes no key of {8 * len(key)} bits")
        self._clear(variant)
        if variant.key_bits_variable:
            self._evaluator.state[variant.key_bits_variable] = 8 * len(key)
        self._run(variant.entries["schedule"], key)
        return variant, {variable: frozen(value) for variable, value in self._evaluator.state.items()}

    def _clear(self, variant: t.Variant) -> None:
        self._evaluator.state = {variable: zero_of(variable.type) for variable in variant.state}

    def _run(self, entry: t.Entry | None, *inputs: bytes | int) -> bytes:
        """Does nothing for an entry that the spec lacks, and drops inputs that it does not take."""
        if entry is None:
            return b""
        function = entry.function
        pairs = zip(inputs, function.parameters, strict=False)
        arguments = [
            from_bytes(x, p.type, entry.input_order) if isinstance(x, bytes) else x for x, p in pairs
        ]
        self._evaluator.steps_left = self.most_steps
        with limits.deep_recursion(function.place):
            result = self._evaluator.call(function, arguments)
        self.steps_taken += self.most_steps - self._evaluator.steps_left
        return b"" if result == () else to_bytes(result, function.result, entry.output_order)


def _pieces(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))
