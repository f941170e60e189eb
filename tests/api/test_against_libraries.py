"""Today's primitives against OpenSSL, libsodium and hashlib, at every length around each padding boundary."""

import functools
import hashlib
import hmac
import random

import nacl.bindings as sodium
import pytest
from builds import IN_LIBRARIES
from cryptography.hazmat.primitives.ciphers import algorithms
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.cmac import CMAC
from cryptography.hazmat.primitives.poly1305 import Poly1305

import roundsmith
from roundsmith.check.samples import cut

pytestmark = pytest.mark.slow


def openssl_cmac(key, message):
    mac = CMAC(algorithms.AES(key))
    mac.update(message)
    return mac.finalize()


AEADS = {
    "aes-gcm": lambda key, iv, text, aad: AESGCM(key).encrypt(iv, text, aad),
    "chacha20-poly1305": lambda key, iv, text, aad: ChaCha20Poly1305(key).encrypt(iv, text, aad),
    "aegis128l": lambda key, iv, text, aad: sodium.crypto_aead_aegis128l_encrypt(text, aad, iv, key),
}
MACS = {
    "poly1305": Poly1305.generate_tag,
    "siphash": lambda key, message: sodium.crypto_shorthash_siphash24(message, key),
    "hmac-sha256": functools.partial(hmac.digest, digest="sha256"),
    "cmac": openssl_cmac,
}
HASHES = {"sha512": "sha512", "sha3-256": "sha3_256", "blake2b": "blake2b"}


def lengths(block):
    return [*range(2 * block + 2), 37 * block, 37 * block + 1]


def pieces(data, block, rng):
    return cut(data, range(2 * block + 2), rng)


def test_the_list_is_that_of_this_file():
    assert {*AEADS, *MACS, *HASHES, "shake128", "keccak-f1600"} - {"cmac"} == set(IN_LIBRARIES)


@pytest.mark.parametrize("name", AEADS)
def test_authenticated_encryption(name):
    cipher, rng = roundsmith.load(name, "stream"), random.Random(name)
    sizes = lengths(max(32, cipher.block_bytes))
    for size, aad_size in zip(sizes, rng.sample(sizes, len(sizes)), strict=True):
        key = rng.randbytes(rng.choice(cipher.key_bytes))
        # OpenSSL's binding takes no other IVs.
        ivs = [n for n in cipher.iv_bytes[len(key)] if 8 <= n <= 128]
        iv = rng.randbytes(12 if 12 in ivs and size % 2 else rng.choice(ivs))
        text, aad, stream = rng.randbytes(size), rng.randbytes(aad_size), cipher.new(key, iv)
        sealed = AEADS[name](key, iv, text, aad)
        assert cipher.seal(key, iv, text, aad) == sealed
        assert cipher.open(key, iv, sealed, aad) == text
        for piece in pieces(aad, 16, rng):
            stream.associate(piece)
        assert b"".join(map(stream.encrypt, pieces(text, cipher.block_bytes, rng))) + stream.tag() == sealed
        stream.restart(iv)
        stream.associate(aad)
        assert b"".join(map(stream.decrypt_unverified, pieces(sealed[:size], 16, rng))) == text
        stream.verify(sealed[size:])
        with pytest.raises(roundsmith.InvalidTag):
            cipher.open(key, iv, sealed, aad + b"\0")


@pytest.mark.parametrize("name", MACS)
def test_macs(name):
    mac, rng = roundsmith.load(name, "mac"), random.Random(name)
    for size in lengths(mac.block_bytes):
        key = rng.randbytes(size if size in mac.key_bytes else rng.choice(mac.key_bytes))
        message, state = rng.randbytes(size), mac.new(key)
        for piece in pieces(message, mac.block_bytes, rng):
            state.update(piece)
        assert state.tag() == MACS[name](key, message)
        mac.verify(key, message, MACS[name](key, message))
        with pytest.raises(roundsmith.InvalidTag):
            mac.verify(key, message + b"\0", MACS[name](key, message))
    # Sums of all ones are where a reduction goes wrong.
    for key in (b"\xff" * mac.key_bytes[-1], b"\x01".ljust(mac.key_bytes[-1], b"\0")):
        for message in (b"\xff" * 80, b"\xff" * 16 + b"\xfb" + b"\xfe" * 15 + b"\x01" * 16):
            assert mac.tag(key, message) == MACS[name](key, message)


@pytest.mark.parametrize("name", HASHES)
def test_hashes(name):
    algorithm, rng = roundsmith.load(name, "hash"), random.Random(name)
    for size in lengths(algorithm.block_bytes):
        message, hasher = rng.randbytes(size), algorithm.new()
        for piece in pieces(message, algorithm.block_bytes, rng):
            hasher.update(piece)
        assert hasher.digest() == hashlib.new(HASHES[name], message).digest()


def test_output_of_any_length():
    shake, rng = roundsmith.load("shake128", "hash"), random.Random(0)
    sizes = lengths(shake.block_bytes)
    for size, wanted in zip(sizes, reversed(sizes), strict=True):
        message, hasher = rng.randbytes(size), shake.new()
        for piece in pieces(message, shake.block_bytes, rng):
            hasher.update(piece)
        expected = hashlib.shake_128(message).digest(wanted)
        assert hasher.digest(wanted) == expected
        assert b"".join(hasher.squeeze(len(each)) for each in pieces(expected, 100, rng)) == expected
    hasher.squeeze(0)
    with pytest.raises(ValueError, match="has ended the input"):
        hasher.update(b"late")
    with pytest.raises(TypeError, match="any length"):
        shake.digest(b"")


def test_keccak_on_many_states():
    """One padded block of SHAKE128 is a state whose permutation starts with its output."""
    keccak, rng = roundsmith.load("keccak-f1600", "permutation"), random.Random(0)
    messages = [rng.randbytes(167) for _ in range(19)]
    for count in range(len(messages) + 1):
        output = keccak.permute(b"".join(message + b"\x9f" + bytes(32) for message in messages[:count]))
        rates = [output[at : at + 168] for at in range(0, len(output), 200)]
        assert rates == [hashlib.shake_128(message).digest(168) for message in messages[:count]]
