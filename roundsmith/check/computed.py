"""Makes a vector file for a new cipher, from the interpreter's answers."""

import random
from collections.abc import Iterator, Mapping

from roundsmith import __version__
from roundsmith.check.samples import spread, stream_length
from roundsmith.dsl.signature import Model, Signature

MARK = "Computed from the spec"

_MOST_LENGTHS = 8

_Record = dict[str, bytes | int]


def computed_vectors(model: Model, signature: Signature, params: Mapping[str, int], seed: int = 0) -> str:
    """In NIST's format, which `read_vectors` reads."""
    make = {"block": _block_records, "stream": _stream_records, "hash": _hash_records}[signature.kind]
    settings = "".join(f", {name} = {value}" for name, value in sorted(params.items()))
    lines = [
        f"# {signature.name}{settings}",
        f"# {MARK} by Roundsmith {__version__}, seed {seed}. These are not independent answers:",
        "# they show that code agrees with the spec, not that the spec is the cipher that was meant.",
    ]
    for count, record in enumerate(make(model, signature, random.Random(seed))):
        values = {name: value.hex() if isinstance(value, bytes) else value for name, value in record.items()}
        lines += ["", f"COUNT = {count}", *(f"{name} = {value}".rstrip() for name, value in values.items())]
    return "\n".join(lines) + "\n"


def _patterns(rng: random.Random, *sizes: int) -> Iterator[list[bytes]]:
    """Zeros, ones, a count, one bit in each value in turn, and random bytes."""
    yield [bytes(size) for size in sizes]
    yield [b"\xff" * size for size in sizes]
    yield [bytes(index % 256 for index in range(size)) for size in sizes]
    for chosen in range(len(sizes)):
        yield [(b"\x80" * (index == chosen) + bytes(size))[:size] for index, size in enumerate(sizes)]
    for _ in range(3):
        yield [rng.randbytes(size) for size in sizes]


def _block_records(model: Model, signature: Signature, rng: random.Random) -> Iterator[_Record]:
    for bits in spread(signature.key_bits, _MOST_LENGTHS, rng):
        for key, plaintext in _patterns(rng, bits // 8, signature.block_bytes):
            yield {"KEY": key, "PLAINTEXT": plaintext, "CIPHERTEXT": model.encrypt(key, plaintext)}


def _stream_records(model: Model, signature: Signature, rng: random.Random) -> Iterator[_Record]:
    size = min(max(64, 2 * signature.block_bytes) + 3, stream_length(signature) or 1 << 64)
    for bits in spread(signature.key_bits, _MOST_LENGTHS, rng):
        for iv_bits in spread(signature.iv_bits[bits], 2, rng):
            for index, (key, iv, plaintext) in enumerate(_patterns(rng, bits // 8, iv_bits // 8, size)):
                aad = rng.randbytes(3 * index) if signature.tag_bytes else b""
                ciphertext, tag = model.stream(key, iv, plaintext, aad)
                record: _Record = {"KEY": key, "IV": iv, "PLAINTEXT": plaintext, "CIPHERTEXT": ciphertext}
                yield record | ({"AAD": aad, "TAG": tag} if tag else {})


def _hash_records(model: Model, signature: Signature, rng: random.Random) -> Iterator[_Record]:
    for size in range(2 * signature.block_bytes + 2):
        message = rng.randbytes(size)
        yield {"Len": 8 * size, "Msg": message or b"\0", "MD": model.digest(message)}
