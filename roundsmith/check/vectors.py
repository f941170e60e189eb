"""Reads a file of test vectors, and keeps the records that a cipher can be tested with."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from roundsmith.check import names, values
from roundsmith.check.computed import MARK
from roundsmith.check.modes import ModeVector
from roundsmith.check.records import Record, split_records
from roundsmith.check.wording import lengths
from roundsmith.compiler.elaborate.modes import MODES
from roundsmith.dsl.diagnostics import InputError, Source, error
from roundsmith.dsl.signature import Signature, Vector
from roundsmith.report.wording import counted

_EXCERPT = re.compile(r"stream\[(\d{1,30})\.\.(\d{1,30})\]")
_DERIVED = re.compile(r"iterated \d+ times|xor-digest|decrypted|encrypted")
_UNDERSTOOD = {
    "block": {"iv", "key", "key1", "key2", "key3", "input", "output"},
    "stream": {"key", "iv", "aad", "tag", "seek", "input", "output"},
    "hash": {"len", "digestsize", "input", "output"},
}
_PLAIN_TESTS = ("", "encrypt", "verify")
_FARTHEST_WITHOUT_SEEK = 1 << 20


@dataclass(frozen=True)
class Skipped:
    origin: str
    reason: str


@dataclass(frozen=True)
class VectorFile:
    path: str
    vectors: tuple[Vector, ...]
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...] = ()

    def summary(self) -> list[str]:
        """How many records are used, then one line for each reason to skip and each note."""
        total = len(self.vectors) + len(self.skipped)
        lines = [f"{self.path}: {len(self.vectors)} of {counted(total, 'record')} used"]
        for reason, count in Counter(skip.reason for skip in self.skipped).items():
            first = next(skip for skip in self.skipped if skip.reason == reason)
            lines.append(f"{count} skipped, from line {first.origin.rpartition(':')[2]}: {reason}")
        return [*lines, *self.notes]


class _Unusable(Exception):
    """A sound record that does not apply to this spec."""


def read_vectors(path: str | Path, signature: Signature, modes: Collection[str] = ()) -> VectorFile:
    """`modes` are those of `--modes`. Records in any other are skipped."""
    text = _read_text(Path(path))
    records = split_records(Source(str(path), text))
    if not records:
        raise InputError(
            f"{path}: error: this file has no test vectors\n"
            "    fix: give a NIST, NESSIE, eSTREAM, Botan or Crypto++ file, or write records of\n"
            "    `KEY = hex`, `PLAINTEXT = hex` and `CIPHERTEXT = hex` lines (for a hash, `Msg` and `MD`)"
        )
    built = {mode.upper() for mode in modes if signature.kind == "block"}
    records = [_with_mode_apart(record, built, Path(path).name) for record in records]
    meant = names.ciphers_meant({record.cipher for record in records}, signature.name)
    vectors, skipped, notes = [], [], dict[str, None]()
    if f"# {MARK}" in text:
        notes["these were computed from a spec, so they show that it is unchanged, not that it is right"] = (
            None
        )
    for record in records:
        try:
            _require_plain_test(record, signature, meant)
            vectors.append(vector := _Reader(record, signature, built).vector())
        except _Unusable as reason:
            skipped.append(Skipped(record.origin, str(reason)))
        else:
            notes |= dict.fromkeys(_notes(record, signature, vector))
    result = VectorFile(str(path), tuple(vectors), tuple(skipped), tuple(notes))
    if not vectors:
        reasons = [f"    note: {line}" for line in result.summary()[1:9]]
        fix = f"    fix: give a file of single tests of {signature.name} alone, or change the spec's sizes"
        raise InputError(
            "\n".join([f"{path}: error: no record here can test {signature.name}", *reasons, fix])
        )
    return result


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as cause:
        raise InputError(
            f"{path}: error: cannot read this file: {cause.strerror}\n    fix: give the path of a vector file"
        ) from cause
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: error: this is not a text file\n    fix: unpack it, or save it as UTF-8")
    # Files that were joined have a BOM in the middle, and DOS ended text with Ctrl-Z.
    return re.sub(r"\r*\n|\r", "\n", re.sub("[\ufeff\u200b\x1a]", "", text))


def _with_mode_apart(record: Record, built: set[str], file_name: str) -> Record:
    """Takes a mode that is built out of the cipher's name. The name counts before a heading or the file's."""
    mode, cipher = names.mode_of(record.cipher), names.cipher_under_mode(record.cipher)
    if mode in built and cipher and "iv" in record.fields:
        return replace(record, cipher=cipher, mode=mode)
    if record.cipher.upper().endswith("/ECB"):
        return replace(record, mode="ECB")
    return replace(record, mode=record.mode or names.mode_mentioned(file_name))


def _other_mode(mode: str, signature: Signature) -> _Unusable:
    can_be_built = signature.kind == "block" and mode.lower() in MODES
    return _Unusable(f"another mode, {mode}" + f"; add --modes {mode.lower()}" * can_be_built)


def _require_plain_test(record: Record, signature: Signature, meant: set[str]) -> None:
    if mode := names.mode_of(record.cipher):
        if mode.lower() in MODES and not (names.cipher_under_mode(record.cipher) and "iv" in record.fields):
            raise _Unusable(f"another mode, {mode} with padding, a narrower counter or no IV")
        raise _other_mode(mode, signature)
    if record.cipher and record.cipher not in meant:
        raise _Unusable(f"another cipher, {record.cipher}")
    if record.test == "monte carlo" or record.test.endswith("mct"):
        raise _Unusable("a Monte Carlo test")
    if record.test in ("fail", "notverify"):
        raise _Unusable("a forgery")
    if record.test not in _PLAIN_TESTS:
        raise _Unusable(f"another kind of test, `{record.test}`")
    has_key = "key" in record.fields or "key1" in record.fields
    if signature.kind == "hash" and has_key:
        raise _Unusable("a key, which a hash does not take")
    output = record.fields.get("output")
    if signature.kind != "hash" and output and output.name.lower() in ("md", "digest"):
        raise _Unusable("a test of a hash")
    for role, field in record.fields.items():
        is_excerpt = signature.kind == "stream" and _EXCERPT.fullmatch(role)
        if not (role in _UNDERSTOOD[signature.kind] or is_excerpt or _DERIVED.fullmatch(role)):
            raise _Unusable(f"the field `{field.name}`, which means nothing for {signature.name}")


def _notes(record: Record, signature: Signature, vector: Vector) -> list[str]:
    notes = [f"`{field.name}` is not tested" for role, field in record.fields.items() if _is_extra(role)]
    if record.cipher and not names.is_same_cipher(record.cipher, signature.name):
        notes.append(f"the file is for {record.cipher}, and the spec is called {signature.name}")
    if isinstance(vector, ModeVector) and not record.mode:
        notes.append(
            f"an IV with no mode is taken for {vector.mode}; a line `[CBC]` or `[CTR]` above names one"
        )
    return notes


def _is_extra(role: str) -> bool:
    """`decrypted` and `encrypted` only repeat the record, whose two directions are both tested."""
    return bool(_DERIVED.fullmatch(role)) and not role.endswith("crypted")


class _Reader:
    def __init__(self, record: Record, signature: Signature, modes: set[str]) -> None:
        self.record, self.fields, self.signature, self.modes = record, record.fields, signature, modes

    def vector(self) -> Vector:
        return {"block": self._block, "stream": self._stream, "hash": self._hash}[self.signature.kind]()

    def _block(self) -> Vector:
        if "iv" in self.fields:
            return self._in_a_mode()
        plaintext, ciphertext = self._texts()
        key = self._key()
        if not plaintext or len(plaintext) % self.signature.block_bytes:
            raise _Unusable(f"{len(plaintext)} bytes are not whole {self.signature.block_bytes}-byte blocks")
        return Vector(self.record.origin, plaintext, ciphertext, key)

    def _in_a_mode(self) -> ModeVector:
        mode, size = self.record.mode, self.signature.block_bytes
        if mode == "ECB" or not (mode or self.modes):
            raise _Unusable("an IV, so another mode than ECB" + "; add --modes cbc or ctr" * (not mode))
        if mode and mode not in self.modes:
            raise _other_mode(mode, self.signature)
        ciphertext = self._required("output", "CIPHERTEXT")
        is_keystream = "input" not in self.fields and self._is_keystream()
        plaintext = bytes(len(ciphertext)) if is_keystream else self._required("input", "PLAINTEXT")
        is_whole = len(ciphertext) % size == 0
        mode = mode or ("CBC" if "CBC" in self.modes and (is_whole or "CTR" not in self.modes) else "CTR")
        if mode == "CBC" and is_whole and 0 < len(ciphertext) - len(plaintext) <= size:
            raise _Unusable("CBC with padding")
        if not is_keystream:
            plaintext, ciphertext = self._texts()
        key, iv = self._key(), self._optional("iv")
        if len(iv) != size:
            raise _Unusable(f"an IV of {8 * len(iv)} bits, where {mode} takes a block of {8 * size}")
        if not plaintext or (mode == "CBC" and not is_whole):
            raise _Unusable(f"{len(plaintext)} bytes are not whole {size}-byte blocks")
        return ModeVector(self.record.origin, plaintext, ciphertext, key, iv, mode=mode)

    def _stream(self) -> Vector:
        signature, excerpts = self.signature, self._excerpts()
        iv, aad, tag = self._optional("iv"), self._optional("aad"), self._optional("tag")
        offset = values.number(self.fields["seek"]) if "seek" in self.fields else 0
        plaintext = ciphertext = b""
        if "input" in self.fields or not self._is_keystream():
            plaintext, ciphertext = self._texts()
        elif "output" in self.fields:
            ciphertext = self._optional("output")
            plaintext = bytes(len(ciphertext))
        key = self._key()
        if 8 * len(iv) not in (allowed := signature.iv_bits[8 * len(key)]):
            raise _Unusable(f"an IV of {8 * len(iv)} bits, where the spec takes {lengths(allowed)}")
        if (tag or aad) and not signature.tag_bytes:
            raise _Unusable("a tag or associated data, which the spec lacks")
        if tag and len(tag) != signature.tag_bytes:
            raise _Unusable(f"a tag of {8 * len(tag)} bits, where the spec has {8 * signature.tag_bytes}")
        if (offset or excerpts) and (tag or aad):
            raise _Unusable("a tag over a message that the record does not hold")
        if offset:
            excerpts.append((offset, bytes(a ^ b for a, b in zip(plaintext, ciphertext, strict=True))))
            plaintext = ciphertext = b""
        counted_bytes = min(signature.block_bytes << signature.counter_bits, 1 << 64)
        reach = counted_bytes if signature.counter_bits else _FARTHEST_WITHOUT_SEEK
        if any(start + len(piece) > reach for start, piece in excerpts):
            raise _Unusable(f"keystream past byte {reach:,}")
        if signature.counter_bits and len(plaintext) > reach:
            raise _Unusable("a message that outlasts the counter")
        return Vector(self.record.origin, plaintext, ciphertext, key, iv, aad, tag, tuple(excerpts))

    def _is_keystream(self) -> bool:
        """Botan leaves out an all-zero `In`; eSTREAM gives only excerpts."""
        output = self.fields.get("output")
        return output.name.lower() == "out" if output else bool(self._excerpts())

    def _hash(self) -> Vector:
        message, digest = self._required("input", "Msg"), self._required("output", "MD")
        if length := self.fields.get("len"):
            bits = values.number(length)
            if bits % 8:
                raise _Unusable("a message that is not whole bytes")
            if bits and bits != 8 * len(message):
                cause = f"{length.name} says {bits} bits, but the message has {8 * len(message)}"
                raise error(length.parts[0], cause, "give the length in bits; is the message cut short?")
            message = message[: bits // 8]
        if len(digest) != self.signature.digest_bytes:
            size = counted(len(digest), "byte")
            raise _Unusable(f"a digest of {size}, where the spec has {self.signature.digest_bytes}")
        return Vector(self.record.origin, message, digest)

    def _key(self) -> bytes:
        allowed = self.signature.key_bits
        if "key1" in self.fields:
            key = b"".join(self._required(f"key{i}", f"KEY{i}") for i in (1, 2, 3))
        else:
            key = self._required("key", "KEY")
            # NIST's `KEYs` is one DES key used three times.
            if self.fields["key"].name.lower() == "keys" and 8 * len(key) not in allowed:
                key *= 3
        if 8 * len(key) not in allowed:
            raise _Unusable(f"a key of {8 * len(key)} bits, where the spec takes {lengths(allowed)}")
        return key

    def _texts(self) -> tuple[bytes, bytes]:
        plaintext, ciphertext = self._required("input", "PLAINTEXT"), self._required("output", "CIPHERTEXT")
        if len(plaintext) != len(ciphertext):
            given, made = self.fields["input"], self.fields["output"]
            cause = (
                f"{made.name} has {counted(len(ciphertext), 'byte')}, but {given.name} has {len(plaintext)}"
            )
            raise error(made.parts[0], cause, "make them the same length; is one cut short?")
        return plaintext, ciphertext

    def _excerpts(self) -> list[tuple[int, bytes]]:
        excerpts = []
        for role, field in self.fields.items():
            if match := _EXCERPT.fullmatch(role):
                piece, size = values.hex_bytes(field), int(match[2]) + 1 - int(match[1])
                if len(piece) != size:
                    cause = f"{field.name} has {counted(len(piece), 'byte')}, not {size}"
                    raise error(field.parts[0], cause, "correct the range; is a line missing?")
                excerpts.append((int(match[1]), piece))
        return excerpts

    def _required(self, role: str, usual_name: str) -> bytes:
        if role not in self.fields:
            cause = f"this record has no {usual_name}"
            raise error(self.record.place, cause, f"add `{usual_name} = hex`, or delete the record")
        return self._optional(role)

    def _optional(self, role: str) -> bytes:
        decode = values.cryptopp_bytes if self.record.cryptopp else values.hex_bytes
        return decode(self.fields[role]) if role in self.fields else b""
