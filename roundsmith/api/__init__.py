"""The Python API: a spec, compiled for this computer and called in this process."""

from __future__ import annotations

import operator
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from roundsmith.api.chaining import Chain
from roundsmith.backends.interface import describe_lengths
from roundsmith.build import load_spec
from roundsmith.check.soundness import require_sound
from roundsmith.compiler.elaborate.modes import MODES
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.foreign import Bytes, Functions, State, blank, writable
from roundsmith.run.resident.host import host_functions, host_options

if TYPE_CHECKING:
    from typing import TypedDict, Unpack

    from _typeshed import ReadableBuffer, WriteableBuffer

    class _Settings(TypedDict, total=False):
        target: str
        defines: Mapping[str, int | str] | None
        constant_time: bool
        modes: Sequence[str]


_SpecName = str | os.PathLike[str]
_NOUNS = {"block": "a block cipher", "stream": "a stream cipher", "hash": "a hash"}


class InvalidTag(ValueError):
    """The message, its associated data or its tag is not what was sent."""


class _Compiled:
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
        if given.size not in allowed or not self._functions.succeeds(
            function, given.address, 8 * given.size, state.address
        ):
            raise ValueError(
                f"the {role} has {given.size} bytes, and {self.name} takes {describe_lengths(allowed)}"
            )
        return given.size

    def _convert(self, function: str, source: Bytes, state: State, destination: Bytes, unit: int) -> bool:
        source = source.apart_from(destination)
        return all(
            self._functions.succeeds(
                function, source.address + start, size // unit, state.address, destination.address + start
            )
            for start, size in source.pieces(unit)
        )


class BlockCipher(_Compiled):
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


class _Converter(ABC):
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


class BlockKey(_Converter):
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
        self._cipher._convert(function, source, self._state, destination, self._cipher.block_bytes)

    def _require_blocks(self, function: str, source: Bytes) -> None:
        cipher = self._cipher
        if function == "Dec" and not cipher._signature.decrypts:
            raise TypeError(f"the spec of {cipher.name} has no `decrypt`")
        if source.size % cipher.block_bytes:
            raise ValueError(
                f"data has {source.size} bytes, and {cipher.name} takes whole blocks of {cipher.block_bytes}"
            )


class Message(_Converter):
    """One message in CTR or CBC, in pieces. Calls from several threads take turns."""

    def __init__(self, key: BlockKey, mode: str, start: Bytes) -> None:
        cipher = key._cipher
        if MODES[mode][0] not in cipher._functions.artifact.mode_functions:
            raise TypeError(f"{cipher.name} was loaded without {mode}; give `load` modes=[{mode!r}]")
        if start.size != cipher.block_bytes:
            role = "counter" if mode == "ctr" else "IV"
            raise ValueError(
                f"the {role} has {start.size} bytes, and {cipher.name} takes {cipher.block_bytes}"
            )
        self._key, self._mode, self._lock = key, mode, threading.Lock()
        self._chain = Chain(cipher._functions, key._state, start)

    def _run(self, function: str, source: Bytes, destination: Bytes) -> None:
        source = source.apart_from(destination)
        with self._lock:
            if self._mode == "ctr":
                self._chain.ctr(source, destination)
            else:
                self._key._require_blocks(function, source)
                self._chain.cbc(f"CBC{function}", source, destination)


class StreamCipher(_Compiled):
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


class Stream(_Converter):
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
            if not 0 <= offset < 1 << 64 or not self._succeeds("Seek", offset, self._state.address):
                raise ValueError(f"the keystream of {self._cipher.name} has no byte {offset}")

    def associate(self, aad: ReadableBuffer) -> None:
        """Adds data that the tag covers but that is not encrypted."""
        given = Bytes(aad, "aad")
        with self._lock:
            self._require_tag()
            for start, size in given.pieces():
                if not self._succeeds("AAD", given.address + start, size, self._state.address):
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
            return self._succeeds(function, self._state.address, tag.address)

    def _run(self, function: str, source: Bytes, destination: Bytes) -> None:
        with self._lock:
            self._require_open()
            if not self._cipher._convert(function, source, self._state, destination, 1):
                raise OverflowError(f"the counter of {self._cipher.name} runs out; restart with another IV")

    def _succeeds(self, function: str, *arguments: int) -> bool:
        return self._cipher._functions.succeeds(function, *arguments)

    def _require_tag(self) -> None:
        if not self._cipher.tag_bytes:
            raise TypeError(f"{self._cipher.name} has no tag, and takes no associated data")
        self._require_open()

    def _require_open(self) -> None:
        if self._has_ended:
            raise ValueError("the tag has ended this message; restart with another IV")


class Hash(_Compiled):
    @property
    def digest_bytes(self) -> int:
        return self._signature.digest_bytes

    def new(self, data: ReadableBuffer = b"") -> Hasher:
        state = self._state()
        self._functions.succeeds("Init", state.address)
        hasher = Hasher(self, state)
        hasher.update(data)
        return hasher

    def digest(self, data: ReadableBuffer) -> bytes:
        return self.new(data).digest()


class Hasher:
    """Like an object of `hashlib`. Calls from several threads take turns."""

    def __init__(self, algorithm: Hash, state: State) -> None:
        self._hash, self._state, self._lock = algorithm, state, threading.Lock()
        self.name, self.digest_size, self.block_size = (
            algorithm.name,
            algorithm.digest_bytes,
            algorithm.block_bytes,
        )

    def update(self, data: ReadableBuffer) -> None:
        given = Bytes(data, "data")
        with self._lock:
            for start, size in given.pieces():
                self._hash._functions.succeeds("Update", given.address + start, size, self._state.address)

    def copy(self) -> Hasher:
        with self._lock:
            return Hasher(self._hash, self._hash._state(self._state))

    __copy__ = copy

    def digest(self) -> bytes:
        """Of the data so far; more may follow."""
        (result, destination), last = blank(self.digest_size), self.copy()
        self._hash._functions.succeeds("Final", last._state.address, destination.address)
        return result

    def hexdigest(self) -> str:
        return self.digest().hex()


@overload
def load(spec: _SpecName, kind: Literal["block"], **settings: Unpack[_Settings]) -> BlockCipher: ...
@overload
def load(spec: _SpecName, kind: Literal["stream"], **settings: Unpack[_Settings]) -> StreamCipher: ...
@overload
def load(spec: _SpecName, kind: Literal["hash"], **settings: Unpack[_Settings]) -> Hash: ...
@overload
def load(
    spec: _SpecName, kind: None = None, **settings: Unpack[_Settings]
) -> BlockCipher | StreamCipher | Hash: ...
def load(
    spec: _SpecName,
    kind: str | None = None,
    *,
    target: str = "native",
    defines: Mapping[str, int | str] | None = None,
    constant_time: bool = False,
    modes: Sequence[str] = (),
) -> BlockCipher | StreamCipher | Hash:
    """Compiles a built-in spec or a `.cipher` file. With `kind`, it refuses a spec of another kind."""
    if kind is not None and kind not in _NOUNS:
        raise ValueError(f"there is no kind {kind!r}; use {', '.join(map(repr, _NOUNS))}")
    options = host_options(target, defines or {}, constant_time)
    options = replace(options, modes=tuple(modes.split(",") if isinstance(modes, str) else modes))
    loaded = load_spec(spec if isinstance(spec, str) else Path(spec), options)
    signature = loaded.program.signature
    if kind not in (None, signature.kind):
        raise InputError(f"{signature.name} is {_NOUNS[signature.kind]}, not {_NOUNS[str(kind)]}")
    require_sound(loaded)
    functions = host_functions(loaded, options)
    if signature.kind == "hash":
        return Hash(functions)
    return BlockCipher(functions) if signature.kind == "block" else StreamCipher(functions)
