"""The libraries in the race: their packages, their names for each cipher, and how they are held back."""

import os
from dataclasses import dataclass
from pathlib import Path

from pages import ROOT

CACHE = Path(os.environ.get("RACE_CACHE", ROOT / "build" / "race")).absolute()
NEW_GCRYPT = CACHE / "libgcrypt" / "lib" / "libgcrypt.so.20"

BASELINE, UP_TO_AVX2, UP_TO_AVX512 = range(3)
LEVELS = {
    "skylake-32": BASELINE,
    "x86-64": BASELINE,
    "avx2": UP_TO_AVX2,
    "avx512": UP_TO_AVX512,
    "sapphirerapids": UP_TO_AVX512,
}


@dataclass(frozen=True)
class Library:
    title: str
    package: str
    source: str
    flags: tuple[str, ...]
    names: dict[str, str]
    held_by: str


def _names(*lines):
    return dict(pair.split("=") for line in lines for pair in line.split())


def _gcrypt(title, path):
    names = _names(
        "twofish=TWOFISH128 rijndael=AES serpent=SERPENT128 idea=IDEA salsa20=SALSA20 chacha20=CHACHA20",
        "des=DES tdes=3DES blowfish=BLOWFISH sm4=SM4",
    )
    switch = "`GCRYCTL_DISABLE_HWF`; its one switch for AVX-512 also allows VBMI"
    return Library(title, "libgcrypt20-dev", "gcrypt.c", (f'-DLIBRARY="{path}"', "-ldl"), names, switch)


# It has the fastest Twofish, but its C is built with little optimisation, so Debian's races too.
# It comes first, since both then share its newer libgpg-error.
CONDA_GCRYPT = _gcrypt("libgcrypt 1.12", NEW_GCRYPT)
LIBRARIES = (
    CONDA_GCRYPT,
    _gcrypt("libgcrypt", "/usr/lib/x86_64-linux-gnu/libgcrypt.so.20"),
    Library(
        "Crypto++", "libcrypto++-dev", "cryptopp.cpp", ("-lcryptopp",),
        _names(
            "rc6=RC6 mars=MARS twofish=Twofish rijndael=AES serpent=Serpent idea=IDEA rc5=RC5 des=DES",
            "cast256=CAST256 salsa20=Salsa20 chacha20=ChaCha tdes=DES_EDE3 blowfish=Blowfish sm4=SM4",
        ),
        "its `g_has` flags",
    ),
    Library(
        "Botan", "libbotan-2-dev", "botan.cpp", ("-I/usr/include/botan-2", "-lbotan-2"),
        _names(
            "twofish=Twofish rijndael=AES-128 serpent=Serpent idea=IDEA cast256=CAST-256 salsa20=Salsa20",
            "chacha20=ChaCha(20) des=DES tdes=TripleDES blowfish=Blowfish sm4=SM4",
        ),
        "`CPUID::clear_cpuid_bit`",
    ),
    Library(
        "OpenSSL", "libssl-dev", "openssl.c", ("-lcrypto",),
        _names(
            "rijndael=AES-128 idea=IDEA rc5=RC5 chacha20=ChaCha20 des=DES tdes=DES-EDE3 blowfish=BF sm4=SM4"
        ),
        "`OPENSSL_ia32cap`",
    ),
    Library(
        "LibTomCrypt", "libtomcrypt-dev", "tomcrypt.c", ("-ltomcrypt",),
        _names(
            "rc6=rc6 twofish=twofish rijndael=aes rc5=rc5 chacha20=chacha des=des tdes=3des",
            "blowfish=blowfish",
        ),
        "no switch; it is plain C",
    ),
    Library(
        "libsodium", "libsodium-dev", "sodium.c", ("-lsodium",),
        _names("salsa20=salsa20 chacha20=chacha20"),
        "no switch; these ciphers go up to AVX2, and only after `sodium_init`",
    ),
)  # fmt: skip

# The bits to clear in OpenSSL's two words: ecx:edx of CPUID leaf 1, and ecx:ebx of leaf 7.
_AFTER_SKYLAKE = (21, 32 + 1, 32 + 6, 32 + 8, 32 + 9, 32 + 10)
_AVX512 = (16, 17, 30, 31)
_OPENSSL_DENIES = {
    UP_TO_AVX512: ((), _AFTER_SKYLAKE),
    UP_TO_AVX2: ((), (*_AFTER_SKYLAKE, *_AVX512)),
    BASELINE: ([32 + bit for bit in (1, 9, 19, 20, 22, 25, 28)], (*_AFTER_SKYLAKE, *_AVX512, 3, 5, 8)),
}


def environment(level):
    masks = (f"~{sum(1 << bit for bit in bits):#x}" for bits in _OPENSSL_DENIES[level])
    return {"OPENSSL_ia32cap": ":".join(masks)}
