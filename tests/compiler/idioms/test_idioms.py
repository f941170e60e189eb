"""Work is found by what it computes, in specs that are not built in. A near miss is left alone."""

import random

import calls
import pytest
from tools import ROOT, missing

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow


def made(text, target, **options):
    """The kernel's operations on vectors, its functions, the loaded code, and the reference."""
    spec = Spec(load_text(text))
    built = build(spec, Options(target, "obj", **options))
    functions = built.parts[0].module.functions
    used = {op.lanewise for each in functions.values() if each.is_hot for op in each.body.walk()}
    try:
        kernel = run.load(built.artifact)
    except run.CannotRun as obstacle:
        missing(str(obstacle))
    assert not built.leaks
    return used, functions, kernel, Interpreter(spec.program)


def data(size):
    return random.Random(size).randbytes(size)


AES = """block cipher Toy
keys 256
state K: u8[2][16]
schedule(key: u8[32]) { K = [key[0..16], key[16..32]] }
"""
IN_BYTES = """
fn xtime(a: u8) -> u8 { return if (a & 0x80) != 0 { (a << 1) ^ 0x1b } else { a << 1 } }
fn mix(s: u8[16]) -> u8[16] {
    var o: u8[16]
    for c in 0..4 { for r in 0..4 {
        let a = rotate_left(s[4*c..4*c + 4], r)
        o[4*c + r] = xtime(a[0] ^ a[1]) ^ a[1] ^ a[2] ^ a[3]
    } }
    return o
}
encrypt(s: u8[16]) -> u8[16] { return mix(aes_shift_rows(AES_SBOX[s ^ K[0]])) ^ K[1] }"""
IN_TABLES = """
const T = [join_be([gf_mul(s, 2, 0x11B), s, s, gf_mul(s, 3, 0x11B)]) for s in AES_SBOX]
encrypt(block: u32be[4]) -> u32be[4] {
    let s = block ^ regroup_be[32](K[0])
    return [xor_sum([T[u8(s[(c + n) % 4] >> (24 - 8*n))] >>> (8*n) for n in 0..4]) for c in 0..4]
}"""


@pytest.mark.parametrize(
    ("text", "target", "is_found"),
    [
        (IN_BYTES, "zen3", True),
        (IN_TABLES, "x86-64+aes", True),
        (IN_BYTES.replace("0x1b", "0x1d"), "avx2", False),
    ],
    ids=["bytes", "tables", "another field"],
)
def test_a_round_of_aes(text, target, is_found):
    used, _, kernel, model = made(AES + text, target)
    assert ("aes_round" in used) == is_found
    assert calls.encrypt(kernel, data(32), data(16 * 37)) == model.encrypt(data(32), data(16 * 37))


CHAINED = """mac Toy
keys 256
state K: u8[2][16]
state C: u8[16]
schedule(key: u8[32]) { K = [key[0..16], key[16..32]] }
compress(M: u8[16]) { C = aes_last_round(aes_round(C ^ M ^ K[0], K[1]), KEY) }
tag(last: u8[16], n: 0..16) -> u8[16] { return C ^ last }"""


@pytest.mark.parametrize(
    ("key", "is_put_off"), [("K[0]", True), ("[7; 16]", True), ("M", False), ("K[0]); K[0] = (M", False)]
)
def test_a_chain_does_not_wait_for_the_xor_after_its_last_round(key, is_put_off):
    used, functions, kernel, model = made(CHAINED.replace("KEY", key), "avx2")
    assert ("aes_inv_last_round" in used) == is_put_off
    ops = [op for each in functions.values() if each.is_hot for op in each.body.walk()]
    (block,) = {op.args[0].lanewise for op in ops if op.lanewise == "aes_round"}
    assert block == ("aes_last_round" if is_put_off else "xor")
    message = data(16 * 9 + 5)
    assert calls.digest(kernel, [message[:16], message[16:]], data(32)) == model.digest(message, data(32))


SHA256 = next(ROOT.glob("dsl/**/sha256.cipher")).read_text().partition("# From NIST")[0]


@pytest.mark.parametrize(
    ("old", "new", "is_found"),
    [
        ("(x & y) ^ (~x & z)", "z ^ (x & (y ^ z))", True),
        ("p << 96, 3", "p << 128, 4", True),
        ("x >>> 25", "x >>> 26", False),
    ],
)
def test_rounds_of_sha_256(old, new, is_found):
    assert old in SHA256
    used, _, kernel, model = made(SHA256.replace(old, new), "x86-64+sha")
    assert ("sha_rounds" in used) == is_found
    assert calls.digest(kernel, data(150)) == model.digest(data(150))


def test_a_message_schedule_goes_in_vectors():
    used, _, kernel, model = made(SHA256.replace("x >>> 17", "x >>> 15"), "avx2")
    assert "add" in used and "sha_rounds" not in used
    assert calls.digest(kernel, data(150)) == model.digest(data(150))


BINARY = """mac Toy
keys 128
state H, Y: u128
schedule(key: u128le) { H = key }
compress(block: u128le) { Y = gf_mul(Y ^ block, H, 2**128 + MODULUS) AFTER }
tag(last: u128le, n: 0..16) -> u128le { return Y ^ last }"""
PRIME = """mac Toy
keys 128
state r: u128
state a: uBITS
schedule(key: u128le) { r = key & CLAMP }
compress(block: u128le) { a = uBITS(mod_mul(u140(a) + u140(block) + TOP, u140(r), 2**BITS - LESS)) }
tag(last: u128le, n: 0..16) -> u144le { return u144(a) + u144(last) }"""


def filled(text, **blanks):
    for name, value in blanks.items():
        text = text.replace(name, str(value))
    return text


CLAMP = 0x0FFFFFFC0FFFFFFC0FFFFFFC0FFFFFFF
CHAINS = {
    "low terms": (filled(BINARY, MODULUS=0x87, AFTER=""), "zen3", True),
    "POLYVAL's field": (filled(BINARY, MODULUS=0xC2 << 120 | 1, AFTER=""), "avx2", True),
    "three-input xors": (filled(BINARY, MODULUS=0x87, AFTER=""), "icelake", True),
    "a key that changes": (filled(BINARY, MODULUS=0x87, AFTER="; H += 1"), "avx2", False),
    "no clamp": (filled(PRIME, BITS=130, LESS=5, TOP=1 << 128, CLAMP=(1 << 128) - 1), "avx2", True),
    "another prime": (filled(PRIME, BITS=129, LESS=25, TOP=0, CLAMP=CLAMP), "avx2", True),
    "IFMA": (filled(PRIME, BITS=130, LESS=5, TOP=1 << 128, CLAMP=CLAMP), "icelake", True),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_horner_chain(name):
    text, target, is_found = CHAINS[name]
    _, functions, kernel, model = made(text, target)
    assert any(function.endswith("_wide") for function in functions) == is_found
    # All ones make every limb as large as it can be.
    for key, message in [(data(16), data(16 * 107 + 5)), (b"\xff" * 16, b"\xff" * 16 * 75)]:
        assert calls.digest(kernel, [message[:48], message[48:]], key) == model.digest(message, key)


SEALED = """stream cipher Toy
keys 128
ivs 96
state K: u8[16]
state H, Y: u128
state N: u96
schedule(key: u128le) { K, H = bytes_le(key), key <<< 9 }
start(iv: u96le) { N = iv }
keystream(i: u32) -> u8[16] {
    var s = bytes_le((u128(N) << 32) | u128(i))
    for _ in 0..8 { s = aes_round(s, K) }
    return s
}
absorb(a: u128le) { authenticate(a) }
authenticate(c: u128le) { Y = gf_mul(Y ^ c, H, 2**128 + 0x87) }
tag(aad: u64, message: u64) -> u128le { return Y ^ u128(message) }"""


def test_a_cipher_shares_a_loop_with_its_mac():
    _, functions, kernel, model = made(SEALED, "avx2")
    assert any(name.endswith("_stitched") for name in functions)
    key, iv, text = data(16), data(12), data(2053)
    sealed, tag = calls.stream(kernel, key, iv, text)
    assert (sealed, tag) == model.stream(key, iv, text)
    assert calls.stream(kernel, key, iv, sealed, decrypting=True) == (text, tag)


SHIFTED = """stream cipher Toy
keys 72
ivs 8
state s: u1[72]
fn clock() -> u1 {
    let z = s[0] ^ (s[9] & s[TAP]) ^ s[31]
    s = s[1..72] ++ [z ^ s[17] ^ 1]
    return z
}
schedule(key: u72le) { s = split_le[1](key) }
start(iv: u8) { s[0..8] ^= split_le[1](iv) }
keystream() -> u8 { return join_le([clock() for _ in 0..8]) }"""


@pytest.mark.parametrize(("tap", "bytes_a_trip"), [(40, 4), (55, 2), (60, 1)])
def test_a_shift_register_is_stepped_as_far_as_its_youngest_tap_allows(tap, bytes_a_trip):
    _, functions, kernel, model = made(filled(SHIFTED, TAP=tap), "x86-64", interleave=1)
    ops = (op for each in functions.values() if each.is_hot for op in each.body.walk())
    assert max(op.args[1].constant or 0 for op in ops if op.opcode == "advance") == bytes_a_trip
    key, text = data(9), data(45)
    assert calls.stream(kernel, key, b"a", [text[:3], text[3:]]) == model.stream(key, b"a", text)


def test_a_single_block_has_its_words_in_lanes():
    text = next(ROOT.glob("dsl/**/chacha20.cipher")).read_text().partition("\nvector")[0]
    _, functions, kernel, model = made(text.replace("<<< 12", "<<< 13").replace("= 20", "= 4"), "avx2")
    narrow = (op for each in functions.values() for op in each.body.walk() if op.bits == 128)
    assert any(op.lanewise == "shuffle_first_four" for op in narrow)
    assert calls.stream(kernel, data(32), data(12), data(70)) == model.stream(data(32), data(12), data(70))


def test_the_library_s_steps_make_a_round_and_mix_a_key():
    text = AES.replace("key[16..32]", "aes_inv_mix_columns(key[16..32])")
    steps = "aes_inv_mix_columns(aes_inv_shift_rows(aes_inv_sub_bytes(s ^ K[0]))) ^ K[1]"
    used, functions, kernel, model = made(f"{text}encrypt(s: u8[16]) -> u8[16] {{ return {steps} }}", "avx2")
    assert {name for name in used if name and name.startswith("aes")} == {"aes_inv_round"}
    assert "aes_inv_round" in {op.lanewise for op in functions["schedule"].body.walk()}
    assert calls.encrypt(kernel, data(32), data(16 * 21)) == model.encrypt(data(32), data(16 * 21))
