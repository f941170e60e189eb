"""The trials of CTR and CBC, whose answers are put together from the model's ECB."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from roundsmith.backends.artifact import Artifact
from roundsmith.check.modes import ModeVector, counter, xor
from roundsmith.check.samples import BLOCKS, most_blocks, sample_keys
from roundsmith.check.trial import EVERY_LENGTH, IN_PLACE, PLACEMENTS, TRACED, USUAL, Placement, Trial
from roundsmith.check.wording import keyed
from roundsmith.dsl.signature import Model
from roundsmith.run.engines.script import Buffer

_LONG_PIECE = 5003

_Cipher = Callable[[bytes], bytes]
"""Of whole blocks."""


@dataclass(frozen=True)
class _Message:
    function: str
    start: bytes
    """The counter or the IV."""
    given: bytes
    expected: bytes

    def cut(self, begin: int, end: int) -> _Message:
        """`begin` is at the start of a block."""
        return _Message(self.function, self.after(begin), self.given[begin:end], self.expected[begin:end])

    def after(self, length: int) -> bytes:
        size = len(self.start)
        if self.function == "CTR":
            return counter(int.from_bytes(self.start) - -length // size, size)
        ciphertext = self.expected if self.function == "CBCEnc" else self.given
        return (self.start + ciphertext[:length])[-size:]


def mode_trials(artifact: Artifact, model: Model, seed: int) -> Iterator[Trial]:
    """Each length of key has kernels of its own, but only the first is tried at every length of text."""
    if not artifact.exports.of_modes:
        return
    rng, size, step = random.Random(seed), artifact.signature.block_bytes, artifact.widest_step
    for number, key in enumerate(sample_keys(artifact.signature, seed)):
        encrypt = functools.cache(functools.partial(model.encrypt, key))
        most = 2 * step + 1 if number else most_blocks(step)
        counts = sorted({1, 2, step - 1, step, step + 1, most - 1, most}) if number else range(most + 1)
        for message in _messages(artifact, encrypt, functools.partial(model.decrypt, key), most, rng):
            lengths = [size * count for count in counts]
            if message.function == "CTR":
                lengths += [*range(1, size), *(end - rng.randrange(size) for end in lengths if end)]
            for check, placement in EVERY_LENGTH:
                name = message.function if placement is USUAL else check
                yield _trial(artifact, name, key, placement, (message.cut(0, n) for n in lengths))
            ends = sorted(size * rng.randrange(most + 1) for _ in range(4))
            pieces = itertools.starmap(message.cut, itertools.pairwise([0, *ends, most * size]))
            yield _trial(artifact, message.function, key, USUAL, pieces)
            for check, placement in () if number else (*IN_PLACE, *PLACEMENTS):
                longest = size * min(most, max(BLOCKS - 2, 2 * step - 1) if check == TRACED else most)
                whole = message.cut(0, longest - (message.function == "CTR"))
                yield _trial(artifact, check, key, placement, [message.cut(0, size), whole])
        if "CTR" in artifact.exports.of_modes and not number:
            yield _trial(artifact, "CTR carries", key, USUAL, _carries(encrypt, size, step, rng))


def known_answer(artifact: Artifact, vector: ModeVector) -> Trial:
    forwards, backwards = (vector.plaintext, vector.ciphertext), (vector.ciphertext, vector.plaintext)
    ways = [("CTR", forwards), ("CTR", backwards)]
    if vector.mode == "CBC":
        ways = [("CBCDec", backwards)] * artifact.signature.decrypts + [("CBCEnc", forwards)]
    messages = [_Message(function, vector.iv, *texts) for function, texts in ways]
    trial = _trial(artifact, "vectors", vector.key, USUAL, messages)
    trial.context = f"{vector.origin}: {trial.context}"
    return trial


def in_one_call_and_in_pieces(trial: Trial, function: str, text: bytes, ekey: Buffer, start: bytes) -> None:
    """For a text that is too long for the model."""
    size, reads = len(start), []
    for piece_bytes in (len(text), _LONG_PIECE * size):
        chain = _chain(trial, function, start)
        pieces = (text[at : at + piece_bytes] for at in range(0, len(text), piece_bytes))
        reads.append([trial.transform(function, piece, ekey, chain=chain) for piece in pieces])
    trial.expect(f"{trial.symbol(function)} of {len(text)} bytes, against pieces:", reads[0], reads[1], size)


def _messages(
    artifact: Artifact, encrypt: _Cipher, decrypt: _Cipher, blocks: int, rng: random.Random
) -> Iterator[_Message]:
    size = artifact.signature.block_bytes
    start, plaintext = rng.randbytes(size), rng.randbytes(blocks * size)
    if "CTR" in artifact.exports.of_modes:
        yield _counted(encrypt, start, plaintext)
    if "CBCEnc" in artifact.exports.of_modes:
        chain = [start]
        for offset in range(0, len(plaintext), size):
            chain.append(encrypt(xor(chain[-1], plaintext[offset : offset + size])))
        yield _Message("CBCEnc", start, plaintext, b"".join(chain[1:]))
    if "CBCDec" in artifact.exports.of_modes:
        # A `decrypt` that does not undo `encrypt` is the spec's fault, which another check reports.
        ciphertext = rng.randbytes(blocks * size)
        yield _Message("CBCDec", start, ciphertext, xor(decrypt(ciphertext), (start + ciphertext)[:-size]))


def _carries(encrypt: _Cipher, size: int, step: int, rng: random.Random) -> Iterator[_Message]:
    """Out of every byte: within a call, at its end, and after a partial block."""
    for low_bytes in range(1, size + 1):
        # The kernel counts in the lowest word, so only those carries can fall between its lanes.
        reach = step + 1 if low_bytes <= 4 or low_bytes == size else 2
        wrap = (rng.getrandbits(8 * size) | (1 << 8 * low_bytes) - 1) + 1
        message = _counted(encrypt, counter(wrap - reach, size), rng.randbytes(2 * reach * size))
        for begin in sorted({0, reach // 2, reach - 1}):
            for end in (reach * size - 1, reach * size, reach * size + 1, 2 * reach * size):
                yield message.cut(begin * size, end)


def _counted(encrypt: _Cipher, start: bytes, plaintext: bytes) -> _Message:
    size, first = len(start), int.from_bytes(start)
    stream = b"".join(encrypt(counter(first + n, size)) for n in range(len(plaintext) // size))
    return _Message("CTR", start, plaintext, xor(plaintext, stream))


def _trial(
    artifact: Artifact, check: str, key: bytes, placement: Placement, messages: Iterable[_Message]
) -> Trial:
    trial, size = Trial(artifact, check, keyed(key), placement), artifact.signature.block_bytes
    ekey = None
    for message in messages:
        function, length = message.function, len(message.given)
        ekey = ekey or trial.keyed(key, artifact.exports.before(function, is_least=True)[0])
        chain = _chain(trial, function, message.start)
        output = trial.transform(function, message.given, ekey, chain=chain)
        subject = f"{trial.symbol(function)} of {length} bytes from {chain.name} {message.start.hex()}:"
        trial.expect(subject, [output], message.expected, size, message.given)
        trial.expect(f"{subject} the new {chain.name}", [trial.read(chain)], message.after(length))
    return trial


def _chain(trial: Trial, function: str, start: bytes) -> Buffer:
    return trial.input(trial.artifact.exports[function].arguments[-1].name, start)
