"""The trials of a hash."""

import random
from collections.abc import Iterator, Sequence

from roundsmith.backends.artifact import Artifact
from roundsmith.check.samples import BLOCKS, cut, cuttings, long_count
from roundsmith.check.trial import LONG, PLACEMENTS, Trial, sizes
from roundsmith.check.wording import shown
from roundsmith.dsl.signature import Model, Vector
from roundsmith.run.engines.script import Buffer

_LENGTH_FIELD = 8


def trials(artifact: Artifact, model: Model, vectors: Sequence[Vector], seed: int) -> Iterator[Trial]:
    rng, block = random.Random(seed), artifact.signature.block_bytes
    for vector in vectors:
        trial = Trial(artifact, "vectors", f"{vector.origin}: message {shown(vector.plaintext)}")
        _hashes(trial, trial.state(), [vector.plaintext] if vector.plaintext else [], vector.ciphertext)
        yield trial

    # Padding takes another block once the length field no longer fits.
    edges = {n * block + step for n in (1, 2) for step in (-_LENGTH_FIELD - 1, -_LENGTH_FIELD, -1, 0, 1)}
    for size in [*sorted(size for size in {0, 1, *edges} if size >= 0), BLOCKS * block + 5]:
        message = rng.randbytes(size)
        digest, context = model.digest(message), f"message {shown(message)}"
        trial = Trial(artifact, "random inputs", context)
        _hashes(trial, trial.state(), [message] if message else [], digest)
        yield trial

    trial = Trial(artifact, "any pieces", context)
    for pieces in cuttings(message, block, rng):
        _hashes(trial, trial.state(), pieces, digest)
    yield trial

    trial = Trial(artifact, "length 0", context)
    _hashes(trial, trial.state(), [b"", message[:1], b"", message[1:], b""], digest)
    yield trial

    trial = Trial(artifact, "second Init", context)
    state = trial.state()
    _absorb(trial, state, [message[: block + 1]])
    _hashes(trial, state, [message], digest)
    _hashes(trial, state, [message], digest)
    yield trial

    trial = Trial(artifact, "memcpy", context)
    state = trial.state()
    _absorb(trial, state, [message[: block + 1]])
    state = trial.moved(state)
    _update(trial, state, message[block + 1 :])
    trial.expect("the digest from a copy of ctx", [trial.ending(state)], digest)
    yield trial

    trial = Trial(artifact, "Wipe", context)
    state = trial.state()
    _absorb(trial, state, [message])
    trial.wipes(state)
    trial.wipes(trial.state())
    yield trial

    for check, placement in PLACEMENTS:
        trial = Trial(artifact, check, context, placement)
        state = trial.state()
        _hashes(trial, state, [message[: block + 1], message[block + 1 :]], digest)
        trial.wipes(state)
        yield trial


def long_input(artifact: Artifact, model: Model, seed: int) -> Trial:
    """Too long for the model, so the kernel is compared with itself."""
    rng, block, trial = random.Random(seed), artifact.signature.block_bytes, Trial(artifact, LONG, "")
    message = rng.randbytes(long_count(block) * block + 5)
    pieces = cut(message, range(1, len(message) // 10), rng)
    whole, in_pieces = (_digest(trial, trial.state(), each) for each in ([message], pieces))
    trial.expect(f"the digest of {len(message)} bytes, against pieces,", [whole], [in_pieces])
    return trial


def _update(trial: Trial, state: Buffer, piece: bytes) -> None:
    trial.call("Update", input=trial.input("in", piece), state=state)


def _absorb(trial: Trial, state: Buffer, pieces: Sequence[bytes]) -> None:
    trial.call("Init", state=state)
    for piece in pieces:
        _update(trial, state, piece)


def _digest(trial: Trial, state: Buffer, pieces: Sequence[bytes]) -> int:
    _absorb(trial, state, pieces)
    return trial.ending(state)


def _hashes(trial: Trial, state: Buffer, pieces: Sequence[bytes], digest: bytes) -> None:
    subject = f"the digest of {sizes([len(piece) for piece in pieces])} bytes"
    trial.expect(subject, [_digest(trial, state, pieces)], digest)
