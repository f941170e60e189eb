"""What a cipher looks like from outside: its sizes, its test vectors and a model of its behaviour."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

Kind = Literal["block", "stream", "hash"]


@dataclass(frozen=True)
class Signature:
    name: str
    kind: Kind
    block_bytes: int
    """One block of a block cipher, one step of keystream, or one compressed block of a hash."""
    key_bits: tuple[int, ...] = ()
    """Every key length, ascending."""
    iv_bits: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For a stream cipher, the IV lengths that go with each key length."""
    decrypts: bool = True
    """False for a block cipher whose spec has no `decrypt`; its kernel has no Dec."""
    counter_bits: int = 0
    """The width of the block counter; a stream cipher that has one has Seek."""
    tag_bytes: int = 0
    digest_bytes: int = 0


@dataclass(frozen=True)
class Vector:
    """One known answer. A hash's message is its `plaintext` and its digest is its `ciphertext`."""

    origin: str
    """Where the record stands, as `file:line`."""
    plaintext: bytes
    ciphertext: bytes
    key: bytes = b""
    iv: bytes = b""
    aad: bytes = b""
    tag: bytes = b""
    excerpts: tuple[tuple[int, bytes], ...] = ()
    """Pieces of the ciphertext of an all-zero message, each with its offset."""


class Model(Protocol):
    """The right answers for one cipher. Only the methods of its kind may be called."""

    def encrypt(self, key: bytes, blocks: bytes) -> bytes: ...

    def decrypt(self, key: bytes, blocks: bytes) -> bytes: ...

    def stream(
        self, key: bytes, iv: bytes, plaintext: bytes, aad: bytes = b"", offset: int = 0
    ) -> tuple[bytes, bytes]:
        """The ciphertext and the tag (empty without one). `offset` needs a counter."""

    def digest(self, message: bytes) -> bytes: ...
