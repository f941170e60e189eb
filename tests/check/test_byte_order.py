"""A slip in the order of bytes or words is found and named."""

from dataclasses import replace

import pytest
from tools import ROOT

from roundsmith.check import check_model
from roundsmith.check.byte_order import byte_order_hint
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text, locate
from roundsmith.dsl.signature import Vector

SM4 = (ROOT / "docs" / "examples" / "sm4.cipher").read_text("utf-8")
BOTH_WAYS = "the input and result of `encrypt`, the input and result of `decrypt`"


def hint(text, vectors=None):
    program = load_text(text)
    findings = check_model(Interpreter(program), program.signature, vectors or program.vectors).findings
    assert findings[0].failing
    return byte_order_hint(program, findings[0].failing).partition(" passes with ")[2]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("u32be", "u32le", f"`u32be` for `u32le` in the input of `schedule`, {BOTH_WAYS}"),
        ("key: u32be", "key: u32le", "`u32be` for `u32le` in the input of `schedule`"),
        ("decrypt(block: u32be", "decrypt(block: u32le", "`u32be` for `u32le` in the input of `decrypt`"),
        (
            "return reverse(x)",
            "return x",
            "the order of the 32-bit words reversed in the result of `encrypt`, the result of `decrypt`",
        ),
        ("<<< 13", "<<< 12", ""),
    ],
)
def test_a_slip_in_a_block_cipher(old, new, said):
    assert hint(SM4.replace(old, new)) == said


def test_two_kinds_of_slip_at_once():
    found = hint(SM4.replace("key: u32be", "key: u32le").replace("return reverse(x)", "return x"))
    assert found.startswith("`u32be` for `u32le` in the input of `schedule`; and the order of the 32-bit")


def test_vectors_that_are_printed_backwards_and_start_with_zeros():
    model, pairs = (
        Interpreter(load_text(SM4)),
        [(bytes(16), bytes(16)), (bytes(range(16)), b"sixteen of them.")],
    )
    vectors = [Vector("f:1", text[::-1], model.encrypt(key, text)[::-1], key[::-1]) for key, text in pairs]
    assert hint(SM4, vectors) == f"all the bytes reversed in the input of `schedule`, {BOTH_WAYS}"


def test_a_spec_that_takes_bytes():
    text = locate("rijndael").read_text("utf-8")
    vector = load_text(text).vectors[0]
    swapped = b"".join(vector.ciphertext[n : n + 4][::-1] for n in range(0, 16, 4))
    found = hint(text, [replace(vector, ciphertext=swapped)])
    assert found.endswith("in the result of `encrypt`, the input of `decrypt`")
    assert found.startswith(("the bytes of each 32-bit word reversed", "`u32be` for `u32le`"))


def test_a_slip_in_a_stream_cipher():
    found = hint(locate("salsa20").read_text("utf-8").replace("u32le", "u32be"))
    assert found.startswith("`u32le` for `u32be` in the input of `schedule`")
    assert found.endswith("the result of `keystream`")


def test_a_slip_in_a_hash_and_its_padding():
    found = hint(locate("sha1").read_text("utf-8").replace("32be", "32le").replace("md64be", "md64le"))
    assert (
        found
        == "`u32be` for `u32le` in the input of `compress`, the result of `digest`; and `padding md64be`"
    )
