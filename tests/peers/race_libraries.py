"""The libraries in the race: their packages, and their names for each spec. None is held back."""

import os
from dataclasses import dataclass
from pathlib import Path

from pages import ROOT

CACHE = Path(os.environ.get("RACE_CACHE", ROOT / "build" / "race")).absolute()
NEWEST = CACHE / "conda"
NEWEST_PACKAGES = ("openssl", "libsodium", "libgcrypt-lib>=1.12")


@dataclass(frozen=True)
class Library:
    title: str
    package: str
    """Debian's."""
    source: str
    flags: tuple[str, ...]
    names: dict[str, str]
    is_from_conda: bool = False


def _names(*lines):
    return dict(pair.split("=") for line in lines for pair in line.split())


def _gcrypt(title, folder):
    names = _names(
        "twofish=TWOFISH128 rijndael=AES serpent=SERPENT128 idea=IDEA salsa20=SALSA20 chacha20=CHACHA20",
        "des=DES tdes=3DES blowfish=BLOWFISH sm4=SM4 aes-gcm=AES chacha20-poly1305=CHACHA20",
        "poly1305=POLY1305 sha256=SHA256 sha512=SHA512 sha3-256=SHA3-256",
    )
    flags = f'-DLIBRARY="{folder}/libgcrypt.so.20"', "-ldl"
    return Library(title, "libgcrypt20-dev", "gcrypt.c", flags, names, folder == NEWEST / "lib")


# Without conda-forge's, these find Debian's.
_NEWEST_FIRST = f"-I{NEWEST}/include", f"-L{NEWEST}/lib", f"-Wl,-rpath,{NEWEST}/lib"
# The newer libgcrypt has the fastest Twofish, but its C is built with little optimisation, so Debian's races
# too. It comes first, since both then share its newer libgpg-error.
LIBRARIES = (
    _gcrypt("libgcrypt", NEWEST / "lib"),
    _gcrypt("Debian's libgcrypt", "/usr/lib/x86_64-linux-gnu"),
    Library(
        "Crypto++", "libcrypto++-dev", "cryptopp.cpp", ("-lcryptopp",),
        _names(
            "rc6=RC6 mars=MARS twofish=Twofish rijndael=AES serpent=Serpent idea=IDEA rc5=RC5 des=DES",
            "cast256=CAST256 salsa20=Salsa20 chacha20=ChaCha tdes=DES_EDE3 blowfish=Blowfish sm4=SM4",
            "aes-gcm=GCM chacha20-poly1305=ChaCha20Poly1305 poly1305=Poly1305 sha256=SHA256 sha512=SHA512",
            "sha3-256=SHA3_256",
        ),
    ),
    Library(
        "Botan", "libbotan-2-dev", "botan.cpp", ("-I/usr/include/botan-2", "-lbotan-2"),
        _names(
            "twofish=Twofish rijndael=AES-128 serpent=Serpent idea=IDEA cast256=CAST-256 salsa20=Salsa20",
            "chacha20=ChaCha(20) des=DES tdes=TripleDES blowfish=Blowfish sm4=SM4 aes-gcm=AES-128/GCM",
            "chacha20-poly1305=ChaCha20Poly1305 poly1305=Poly1305 sha256=SHA-256 sha512=SHA-512",
            "sha3-256=SHA-3(256)",
        ),
    ),
    Library(
        "OpenSSL", "libssl-dev", "openssl.c", (*_NEWEST_FIRST, "-lcrypto"),
        _names(
            "rijndael=AES-128 idea=IDEA rc5=RC5 chacha20=ChaCha20 des=DES tdes=DES-EDE3 blowfish=BF sm4=SM4",
            "aes-gcm=AES-128-GCM chacha20-poly1305=ChaCha20-Poly1305 poly1305=POLY1305 sha256=SHA2-256",
            "sha512=SHA2-512 sha3-256=SHA3-256",
        ),
    ),
    Library(
        "libsodium", "libsodium-dev", "sodium.c", (*_NEWEST_FIRST, "-lsodium"),
        _names(
            "salsa20=salsa20 chacha20=chacha20 chacha20-poly1305=chacha20poly1305 poly1305=poly1305",
            "sha256=sha256 sha512=sha512 aegis128l=aegis128l",
        ),
    ),
    Library(
        "ipsec-mb", "libipsec-mb-dev", "ipsec.c", ("-lIPSec_MB",),
        _names("rijndael=AES aes-gcm=AES chacha20-poly1305=ChaCha poly1305=Poly sha256=256 sha512=512"),
    ),
    Library(
        "LibTomCrypt", "libtomcrypt-dev", "tomcrypt.c", ("-ltomcrypt",),
        _names("rc6=rc6 twofish=twofish rc5=rc5 des=des tdes=3des blowfish=blowfish"),
    ),
)  # fmt: skip
