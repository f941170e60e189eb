"""The report says why a kernel for a target with vectors is not in lanes."""

import pytest

from roundsmith.analyze.page import page_of
from roundsmith.analyze.review import review_of
from roundsmith.analyze.text import review_text
from roundsmith.build import Spec
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

MIXING = "for _ in 0..12 { x = [x[1], (x[0] <<< 3) + (x[1] ^ K)] }"
BY_DATA = "for _ in 0..12 { x = [x[1], (x[0] <<< x[1]) + K] }"
STREAM = (
    "stream cipher T\nkeys 32\nstate s: u32\nschedule(key: u32le) { s = key }\n"
    "keystream() -> u32le { s = s * s + 1; return s }"
)


def block(bits, forwards, backwards=MIXING):
    words = f"u{bits}le[2]"
    return (
        f"block cipher T\nkeys {bits}\nstate K: u{bits}\nschedule(key: u{bits}le) {{ K = key }}\n"
        f"encrypt(b: {words}) -> {words} {{ var x = b\n{forwards}\nreturn x }}\n"
        f"decrypt(b: {words}) -> {words} {{ var x = b\n{backwards}\nx[0] ^= 1\nreturn x }}"
    )


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        (block(24, MIXING), Options("avx2"), "a block of 6 bytes"),
        (block(24, MIXING), Options("avx512", "llvm"), "a block of 6 bytes"),
        (block(32, BY_DATA), Options("x86-64"), "on 32-bit words"),
        (STREAM, Options("avx2"), "the one before"),
        (block(32, MIXING), Options("avx2"), None),
        (block(24, MIXING), Options("pentium2"), None),
    ],
    ids=range(6),
)
def test_the_reason_is_in_the_text_the_json_and_the_page(text, options, said):
    review = review_of(Spec(load_text(text)), options)
    assert (review.as_json()["why_scalar"] is None) == (said is None)
    for shown in (review_text(review), page_of(review)):
        reasons = [line for line in shown.splitlines() if "Not in lanes: " in line]
        assert [said in line for line in reasons] == [True] * bool(said)


def test_the_reason_is_that_of_the_function_that_is_timed():
    spec = Spec(load_text(block(32, MIXING, BY_DATA)))
    assert review_of(spec, Options("x86-64")).why_scalar is None
    assert review_of(spec, Options("x86-64"), decrypt=True).why_scalar


def test_a_kernel_for_each_key_length():
    text = block(24, MIXING.replace("12", "key_bits / 8")).replace("keys 24", "keys 96, 192")
    text = text.replace("key: u24le) { K = key }", "key: u24le[key_bits / 24]) { K = key[0] }")
    assert "6 bytes" in review_of(Spec(load_text(text)), Options("avx2")).why_scalar
