"""Last pieces, specs as params, `include`, and the errors of each."""

import hashlib
import hmac
from pathlib import Path

import pytest
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import builtin_names, load, load_text, locate

from .harness import only_error

KEY, TEXT = bytes(range(24)), bytes(range(50, 250))
HASH = "hash H\nstate h: u32\ncompress(b: u32le[4]) { h += b[0] }\n"
STREAM = "stream cipher S\nkeys 8\nstate s, y: u8\nschedule(k: u8) { s = k }\n"
TAG = "tag(a: u64, m: u64) -> u8 { return y }\n"


@pytest.mark.parametrize("name", ["sha1", "sha512", "ripemd160", "sha3-256", "blake2b"])
def test_hmac_over_any_hash(name):
    model = Interpreter(load("hmac", {"hash": name}))
    block, theirs = model.signature.block_bytes, name.replace("-", "_")
    for key_size, size in ((0, 0), (block, block), (block + 1, block - 1), (2 * block, block + 1)):
        key, message = (2 * TEXT)[:key_size], TEXT[:size]
        assert model.digest(message, key) == hmac.digest(key, message, theirs)


def test_cmac_over_a_cipher_of_64_bit_blocks():
    model = Interpreter(load("cmac", {"cipher": "tdes"}))
    for size in (0, 7, 8, 9):
        theirs = CMAC(TripleDES(KEY))
        theirs.update(TEXT[:size])
        assert model.digest(TEXT[:size], KEY) == theirs.finalize()


def test_a_users_cipher_gets_gcm_in_two_lines_or_with_a_define(tmp_path, monkeypatch):
    (folder := tmp_path / "specs").mkdir()
    (folder / "mine.cipher").write_text(locate("sm4").read_text("utf-8"), "utf-8")
    (folder / "sealed.cipher").write_text('stream cipher Mine\ninclude "gcm" with cipher = "mine.cipher"\n')
    monkeypatch.chdir(tmp_path)
    theirs = Cipher(algorithms.SM4(KEY[:16]), modes.GCM(KEY[:12])).encryptor()
    theirs.authenticate_additional_data(b"head")
    expected = theirs.update(TEXT) + theirs.finalize(), theirs.tag
    for program in load(Path("specs/sealed.cipher")), load("gcm", {"cipher": "specs/mine.cipher"}):
        assert Interpreter(program).stream(KEY[:16], KEY[:12], TEXT, b"head") == expected
        assert not program.vectors


def test_a_range_of_key_lengths_reaches_the_param():
    model, inner = Interpreter(load("cmac", {"cipher": "rc5"})), Interpreter(load("rc5"))
    assert model.signature.key_bits == inner.signature.key_bits
    for key in (KEY[: bits // 8] for bits in inner.signature.key_bits[:3]):
        subkey = int.from_bytes(inner.encrypt(key, bytes(8))) << 1
        subkey ^= (subkey >> 64) * (2**64 + 0x1B)
        assert model.digest(bytes(8), key) == inner.encrypt(key, subkey.to_bytes(8))


@pytest.mark.parametrize("length", [0, 111, 112, 127, 128])
def test_a_length_of_128_bits(length):
    assert Interpreter(load("sha512")).digest(TEXT[:length]) == hashlib.sha512(TEXT[:length]).digest()


def test_the_new_words_are_still_free_as_names():
    body = (
        "var mac, limit, include, permutation: u8\nmac = k\nlimit = mac\ninclude = limit\npermutation = 1\n"
    )
    text = f"{STREAM.replace('s = k', body + 's = include + permutation')}keystream() -> u8 {{ return s }}"
    assert Interpreter(load_text(text)).stream(b"\5", b"", bytes(1))[0] == b"\6"


@pytest.mark.parametrize(("name", "most"), [("gcm", 59), ("poly1305", 19), ("ascon-aead128", 59)])
def test_specs_are_short(name, most):
    assert len(locate(name).read_text("utf-8").splitlines()) <= most


def test_list_gives_each_built_in_a_standing(cli):
    rows = {line.split()[0]: line.split()[1:3] for line in cli("list").out.splitlines() if line}
    assert all(rows[name][1] in ("current", "historical", "broken") for name in builtin_names())
    assert [rows[name] for name in ("aes-gcm", "des")] == [["stream", "current"], ["block", "broken"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("aead Ascon\n", "`mac Name` or `permutation Name`"),
        ("keys 8\n", "`mac Name` or `permutation Name`"),
        (HASH + "padding sha3\ndigest() -> u32le { return h }", "pad in `digest(last:"),
        (HASH + "digest() -> u32le { return h }", "does not say how its message is padded"),
        (HASH + "padding md128be\ndigest() -> u32le { return h }", "at least 17 bytes"),
        (HASH + "padding md64be\ndigest(l: u8[16], n: 0..16) -> u32le { return h }", "remove this line"),
        (HASH + "digest(l: u8[16], n: 0..15) -> u32le { return h }", "write `0..16`, or `0..=16`"),
        (HASH + "digest(l: u8[16], n: int) -> u32le { return h }", "write `0..16`, or `0..=16`"),
        (HASH + "digest(l: u8[8], n: 0..8) -> u32le { return h }", "the block size is 8 here"),
        (
            HASH + "fn f(n: 0..4) { }\ndigest(l: u8[16], n: 0..16) -> u32le { return h }",
            "only an entry point",
        ),
        ("permutation P\nstate s: u8\npermute(x: u8) -> u8 { return x }", "has no `state`"),
        (STREAM + "keystream() -> u8 { return y }\nauthenticate(c: u8) { y ^= c }\n" + TAG, "run apart"),
        (
            STREAM + "keystream(i: u8) -> u8 { return s }\nfeedback(p: u8) { y ^= p }\n" + TAG,
            "cannot have feedback",
        ),
        (STREAM + "keystream() -> u8 { return s }\nlimit message = 5", "with a tag has a `limit`"),
        (STREAM + "keystream() -> u8 { return s }\nlimit mesage = 5\n" + TAG, "did you mean `message`"),
        (STREAM + "keystream() -> u8 { return s }\nbegin(l: u8[2], n: 0..2) { }", "add `absorb`"),
        ('hash H\ninclude "gcm"', "gcm.cipher is a stream cipher"),
        ('stream cipher S\ninclude "gcm" with cypher = "rc6"', "did you mean `cipher`"),
        ('stream cipher S\ninclude "gcm" with cipher = 3', "a spec in quotes"),
        ('stream cipher S\ninclude "gcm" with cipher = "sha1"', "is not a block cipher"),
        ('stream cipher S\ninclude "gcm" with cipher = "absent"', "there is no file"),
        ('mac M\nkeys 72\ninclude "cmac"', "does not have the key lengths"),
    ],
)
def test_errors(text, words):
    error = only_error(text)
    assert words in f"{error.cause} {error.fix}"


@pytest.mark.parametrize(
    ("value", "words"),
    [("des", "128-bit blocks"), ("sha1", "not a block cipher"), (5, "is a spec"), ("x", "no such")],
)
def test_a_define_of_the_wrong_spec(value, words):
    with pytest.raises(InputError, match=words):
        load("gcm", {"cipher": value})


def test_circles_are_refused(tmp_path):
    (path := tmp_path / "self.cipher").write_text('mac M\ninclude "self.cipher"\n')
    with pytest.raises(InputError, match="circle"):
        load(path)
    path.write_text(
        'permutation P\nparam p = "self.cipher"\npermute(x: u8) -> u8 { return p.permute([x])[0] }'
    )
    with pytest.raises(InputError, match="circle"):
        load(path)
