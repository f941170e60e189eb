"""Every built-in spec, on the interpreter."""

import functools
import hashlib
import random

import pytest
from builds import shares_builds, spec_of
from tools import SHARED_VECTORS, needs_shared_vectors

from roundsmith.check import check_model, read_vectors
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import builtin_names, load, locate

from .auditor import audit

pytestmark = [pytest.mark.slow, shares_builds]
LONGEST_SAMPLED = 300
# The auditor is slow, so these are specs with short key schedules.
AUDITED = "chacha20 des dragon hermes8 mag mars mir1 phelix rabbit rc5 rc6 ripemd160 salsa20 sha1 sha256"


@functools.cache
def model_of(name):
    return Interpreter(spec_of(name).program)


def assert_passes(model, vectors):
    """Answers only: `check_model` would add a round trip on many keys."""
    assert vectors
    for vector in vectors:
        if model.signature.kind == "block":
            assert model.encrypt(vector.key, vector.plaintext, vector.iv) == vector.ciphertext, vector.origin
            assert model.decrypt(vector.key, vector.ciphertext, vector.iv) == vector.plaintext, vector.origin
        else:
            (finding,) = check_model(model, model.signature, [vector]).findings
            assert finding.status == "passed", finding.detail


@pytest.mark.parametrize("name", builtin_names())
def test_own_vectors(name):
    assert_passes(model_of(name), model_of(name).program.vectors)
    assert locate(name).read_text("utf-8").startswith("# ")


@needs_shared_vectors
@pytest.mark.parametrize(
    "name", sorted({path.stem for path in SHARED_VECTORS.glob("*/*.rsp")} & {*builtin_names()})
)
def test_sample_of_the_shared_file(name):
    model = model_of(name)
    vectors = read_vectors(SHARED_VECTORS / model.signature.kind / f"{name}.rsp", model.signature).vectors
    last_of_each_size = {(len(v.key), len(v.iv)): v for v in vectors if len(v.plaintext) <= LONGEST_SAMPLED}
    ends = {min(last_of_each_size), max(last_of_each_size)}
    assert_passes(model, [last_of_each_size[size] for size in ends])


@pytest.mark.parametrize("name", AUDITED.split())
def test_checked_tree_keeps_its_promises(name):
    model, rng = model_of(name), random.Random(name)
    signature = model.signature
    key = rng.randbytes(min(signature.key_bits, default=0) // 8)
    iv = rng.randbytes(signature.iv_bits.get(8 * len(key), [0])[0] // 8)
    if signature.kind == "block":
        block = rng.randbytes(signature.block_bytes)
        assert audit(model.program, key, block) == model.encrypt(key, block)
    elif signature.kind == "stream":
        zeros = bytes(signature.block_bytes)
        assert audit(model.program, key, zeros, iv) == model.stream(key, iv, zeros)[0]
    else:
        assert audit(model.program, b"", b"\x80") == model.digest(b"")


@pytest.mark.parametrize("name", ["sha1", "sha256"])
@pytest.mark.parametrize("length", [0, 55, 56, 63, 64, 119, 120])
def test_padding_at_its_edges(name, length):
    message = random.Random(length).randbytes(length)
    assert model_of(name).digest(message) == hashlib.new(name, message).digest()


def test_phelix_with_a_short_tag():
    model = Interpreter(load("phelix", {"tag_bits": 96}))
    assert [len(vector.tag) for vector in model.program.vectors] == [12]
    assert_passes(model, model.program.vectors)
