"""The reference is held to vectors, and its decryption to its encryption."""

from dataclasses import replace

import pytest

from roundsmith.check import check_model

from ..run.toys import MODELS, BlockModel, model_of, vectors_for


def check(model, vectors):
    return check_model(model, model.signature, vectors)


@pytest.mark.parametrize("name", MODELS)
def test_a_right_model_passes(name):
    assert check(MODELS[name], vectors_for(name)).exit_status == 0


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("block", {"ciphertext": bytes(16)}, "key 0001020304050607: encrypt: block 0"),
        ("counter", {"ciphertext": bytes(16)}, "IV 0001020304050607: block 0"),
        ("counter", {"excerpts": ((1 << 33, bytes(4)),)}, "the keystream from byte 8589934592"),
        ("tagged", {"excerpts": ((9, bytes(4)),), "tag": b"", "plaintext": b""}, "the keystream from byte 9"),
        ("tagged", {"tag": bytes(4)}, "the tag is"),
        ("hash", {"ciphertext": bytes(4)}, "the digest is"),
    ],
)
def test_a_wrong_answer_is_named(name, change, message):
    right = vectors_for(name)[0]
    (failure,) = check(model_of(name), [right, replace(right, origin="my.rsp:9", **change)]).having("failed")
    assert failure.detail.startswith("interpreter: my.rsp:9: ")
    assert message in failure.detail
    assert "1 of 2 fail" in failure.detail


def test_a_wrong_decryption_fails_with_and_without_vectors():
    class Forgetful(BlockModel):
        def decrypt(self, key, blocks, tweaks):
            return super().decrypt(key[:8], blocks)

    long_key = replace(vectors_for("block")[0], key=bytes(range(16)))
    vector = replace(long_key, ciphertext=BlockModel().encrypt(long_key.key, long_key.plaintext))
    assert [f.status for f in check(Forgetful(), [vector]).findings] == ["failed", "failed"]
    assert [f.status for f in check(Forgetful(), []).findings] == ["not run", "failed"]
