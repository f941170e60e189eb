"""What a cipher looks like from outside: its sizes, its test vectors and a model of its behaviour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Family = Literal["block", "stream", "hash"]
"""How data goes through: as independent blocks, under a keystream, or into one result."""
Kind = Literal["block", "stream", "hash", "mac", "permutation"]
NOUNS: dict[Kind, str] = {
    "block": "a block cipher", "stream": "a stream cipher", "hash": "a hash", "mac": "a MAC",
    "permutation": "a permutation",
}  # fmt: skip
TEXT_NAMES: dict[Kind, tuple[str, str]] = {
    "block": ("plaintext", "ciphertext"), "stream": ("plaintext", "ciphertext"),
    "hash": ("message", "digest"), "mac": ("message", "tag"), "permutation": ("input", "output"),
}  # fmt: skip
"""Of what goes in, and of what comes out."""
HEADER_FIX = (
    "make the first line `block cipher Name`, `stream cipher Name`, `hash Name`, `mac Name` or "
    "`permutation Name`; authenticated encryption is a stream cipher with a `tag`"
)
_FAMILIES: dict[Kind, Family] = {
    "block": "block", "stream": "stream", "hash": "hash", "mac": "hash", "permutation": "block",
}  # fmt: skip
_USUAL_BITS = 128
_USUAL_OUTPUT_BYTES = 32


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
    """The width of a stream cipher's block counter."""
    tag_bytes: int = 0
    """Of a stream cipher."""
    digest_bytes: int = 0
    """Of a hash's digest, or of a MAC's tag."""
    squeeze_bytes: int = 0
    """One step of a hash whose output has any length."""
    tweak_bytes: int = 0
    limits: Mapping[str, int] = field(default_factory=dict)
    """The most bytes of `message` and of `aad`, where the spec or its counter sets an end."""
    can_seal: bool = False
    """Whether it has a tag, and a state that the stack has room for."""

    @property
    def family(self) -> Family:
        return _FAMILIES[self.kind]

    @property
    def can_seek(self) -> bool:
        return bool(self.counter_bits and not self.tag_bytes)

    @property
    def ending_bytes(self) -> int:
        """Of the tag or the digest. Where the caller chooses, a usual length."""
        return _USUAL_OUTPUT_BYTES if self.squeeze_bytes else self.tag_bytes + self.digest_bytes

    def most_bytes(self, what: str = "message") -> int:
        return self.limits.get(what, 1 << 128)

    @property
    def most_blocks(self) -> int:
        return self.most_bytes() // self.block_bytes


@dataclass(frozen=True)
class Vector:
    """One known answer. Whatever its kind, what goes in is `plaintext` and what comes out is `ciphertext`."""

    origin: str
    """Where the record stands, as `file:line`."""
    plaintext: bytes
    ciphertext: bytes
    key: bytes = b""
    iv: bytes = b""
    """Also the tweaks of all blocks, or the block that a mode starts from."""
    aad: bytes = b""
    tag: bytes = b""
    excerpts: tuple[tuple[int, bytes], ...] = ()
    """Pieces of the ciphertext of an all-zero message, each with its offset."""
    mode: str = ""
    """Of a block cipher, as `--modes` names it."""


class Model(Protocol):
    """The right answers for one cipher. Only the methods of its kind may be called."""

    def encrypt(self, key: bytes, blocks: bytes, tweaks: bytes = b"") -> bytes:
        """A permutation too, with an empty key."""

    def decrypt(self, key: bytes, blocks: bytes, tweaks: bytes = b"") -> bytes: ...

    def in_mode(
        self, mode: str, key: bytes, chain: bytes, text: bytes, decrypts: bool = False
    ) -> tuple[bytes, bytes]:
        """The output, and the counter or the IV after the last whole block."""

    def stream(
        self, key: bytes, iv: bytes, plaintext: bytes, aad: bytes = b"", offset: int = 0
    ) -> tuple[bytes, bytes]:
        """The ciphertext and the tag (empty without one). `offset` needs a counter."""

    def digest(self, message: bytes, key: bytes = b"", size: int | None = None) -> bytes:
        """A MAC's tag too. `size` is for a hash whose output has any length."""


def usual_bits(lengths: Sequence[int]) -> int:
    """128, or else the next longer length, or else the longest; 0 of none."""
    return next((bits for bits in lengths if bits >= _USUAL_BITS), max(lengths, default=0))
