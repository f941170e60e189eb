"""Seal, lengths of 64 bits, wide arithmetic and the other kinds of spec, in machine code."""

import mmap
import random
import struct

import pytest
from small_specs import small_block_cipher, small_starter

import roundsmith
from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.check import check_artifact
from roundsmith.compiler.elaborate import api_builder
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

COUNTED = """stream cipher Counted
keys 64
ivs 8, 24
limit message = 700, aad = 300
state K, Y: u64
schedule(key: u64le) { K = key }
start(iv: u8[iv_bits / 8]) { for byte in iv { Y = Y*3 + u64(byte) } }
keystream(i: u8) -> u64le { return (K + u64(i)) * K }
absorb(a: u24le) { Y = (Y ^ u64(a)) * K }
begin(last: u24le, n: 0..=3, bytes: u64) { absorb(last + u24(n)); Y += bytes }
authenticate(c: u40be) { Y = (Y <<< 3) + u64(c) }
tag(last: u40be, n: 0..=5, aad: u64, message: u64) -> u64le {
    authenticate(~last)
    return Y + u64(n) + message
}
"""


def failures(spec, options):
    report = check_artifact(build(spec, options).artifact, Interpreter(spec.program), spec.program.vectors)
    assert report.having("passed")
    return [finding.detail for finding in report.having("failed")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [Options("x86-64", "obj", abi="win64"), Options("pentium2", "llvm"), Options("x86-64,avx2", "obj")],
)
def test_a_cipher_that_authenticates_its_ciphertext(options):
    assert failures(Spec(load_text(COUNTED)), options) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tweakable", "aead", "xof", "mac", "permutation"])
def test_a_long_text_goes_in_stretches(kind, monkeypatch):
    monkeypatch.setattr(api_builder, "MOST_BYTES_A_CALL", 50)
    assert failures(small_starter(kind), Options("x86-64", "obj")) == []


@pytest.mark.slow
def test_a_length_past_32_bits_is_not_cut(tmp_path):
    """Pages that are only read take no memory."""
    zeros = mmap.mmap(-1, (1 << 32) + 5, mmap.MAP_PRIVATE, mmap.PROT_READ)
    (path := tmp_path / "count.cipher").write_text(
        "hash Count\nstate h: u32\ncompress(b: u8[4096]) { h += u32(b[0]) + 1 }\n"
        "digest(l: u8[4096], n: 0..4096, bytes: u64) -> u64le[2] { return [u64(h), bytes] }"
    )
    assert roundsmith.load(path, "hash").digest(zeros) == struct.pack("<2Q", 1 << 20, len(zeros))


@pytest.mark.parametrize(
    ("bits", "expression"),
    [
        (136, "mod_mul(a, b, 2**130 - 5)"),
        (256, "mod_add(mod_mul(a, a, 2**255 - 19), b, 2**255 - 19)"),
        (128, "a % (2**127 - 1) + b % (2**96 - 2**23)"),
        (72, "mod_mul(a, b, 2**64 + 13)"),
        (128, "gf_mul(reverse_bits(a), b, 2**128 + 0x87)"),
        (72, "gf_mul(a, b, 2**72 + 2**71 + 0x61F)"),
    ],
)
@pytest.mark.parametrize("target", ["pentium2", "x86-64"])
def test_wide_arithmetic(bits, expression, target):
    word = f"le(u({bits}))"
    program = load_text(
        f"permutation P\npermute(x: {word}[2]) -> {word}[2] {{ let a, b = x; return [{expression}, b] }}"
    )
    rng = random.Random(bits)
    primes = 2**130 - 5, 2**255 - 19, 2**127 - 1, 2**96 - 2**23
    edges = [0, 1, 2**bits - 1, *(p + step for p in primes for step in (-1, 0, 1) if p < 2**bits)]
    values = [each for a in edges for b in edges for each in (a, b)] + [
        rng.getrandbits(bits) for _ in range(40)
    ]
    text = b"".join(value.to_bytes(bits // 8, "little") for value in values)
    (answer,) = run.answers(
        build(Spec(program), Options(target, "obj")).artifact, "Permute", [run.Message([text])]
    )
    assert answer.output == Interpreter(program).encrypt(b"", text)


@pytest.mark.parametrize(("word", "count"), [("u32le", 11), ("u64be", 5)])
def test_a_block_of_any_size_goes_in_lanes(word, count):
    spec = small_block_cipher(word, count, rounds=6)
    built = build(spec, Options("avx2", "obj", interleave=1, only=frozenset({"KS", "Enc"})))
    assert built.artifact.widest_step > 1
    text = random.Random(0).randbytes(21 * spec.program.signature.block_bytes)
    (answer,) = run.answers(built.artifact, "Enc", [run.Message([text], bytes(range(8)))])
    assert answer.output == Interpreter(spec.program).encrypt(bytes(range(8)), text)


def test_a_state_too_large_for_the_stack_has_no_seal():
    text = COUNTED.replace("state K, Y: u64", "state K, Y: u64\nstate T: u64[20000]")
    header = build(Spec(load_text(text)), Options(emit="c")).artifact.header
    assert ("CountedSeal(" in header, "CountedVerify(" in header) == (False, True)
