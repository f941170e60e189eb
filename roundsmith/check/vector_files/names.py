"""Decides which of the ciphers that a vector file names is the spec's."""

import re
from collections.abc import Collection

_ALIASES = {
    "aes": "rijndael", "3des": "tdes", "tripledes": "tdes", "desede3": "tdes", "tripledes3key": "tdes",
    "hastypuddingcipher": "hpc", "sha160": "sha1", "sha2256": "sha256", "sha2512": "sha512",
    "rmd160": "ripemd160", "rabbitwithiv": "rabbit", "bf": "blowfish", "chachatls": "chacha20",
}  # fmt: skip
_KEY_SIZE = re.compile(r"(?i)(?:-|(?<=aes))(128|192|256)(/ECB)?$")
_PARAMETERS = re.compile(r"\(.*\)$")
MODE_NAMES = r"CBC|CFB|OFB|CTR|CTS|GCM|CCM|EAX|OCB|SIV|XTS|WRAP"
_MODE = re.compile(rf"(?:.*/|(?=[\w-]+\())((?:{MODE_NAMES}|HMAC|CMAC))\d*\b", re.IGNORECASE)
_PLAIN_MODE = re.compile(r"([^/]+)/(?:CBC|CTR)(?:/NoPadding)?|(?:CBC|CTR|CTR-BE)\(([^,]+)\)", re.IGNORECASE)
_MENTION = re.compile(rf"(?<![A-Za-z])T?(ECB|{MODE_NAMES})(?:(?![a-z])|(?=var|inv|perm|sub))")


def mode_of(name: str) -> str:
    """The mode in `AES/CBC` or `CTR-BE(AES-128)`; empty for ECB."""
    match = _MODE.match(name)
    return match[1].upper() if match else ""


def cipher_under_mode(name: str) -> str:
    """`AES` in `AES/CBC`; empty where the name adds padding, stolen ciphertext or a narrower counter."""
    match = _PLAIN_MODE.fullmatch(name)
    return (match[1] or match[2]) if match else ""


def mode_mentioned(text: str) -> str:
    """The one mode in a heading or a file's name, such as `test data for CBC` or `TCBCvartext.rsp`."""
    words = re.sub(rf"(?<![A-Za-z])({MODE_NAMES})(?![a-z])", lambda m: m[1].upper(), text, flags=re.I)
    modes = set(_MENTION.findall(words))
    return modes.pop() if len(modes) == 1 else ""


def ciphers_meant(named: Collection[str], spec_name: str) -> set[str]:
    """The names that stand for the spec's cipher. A lone name does, since a spec may be called anything."""
    names = {name for name in named if name and not mode_of(name)}
    exact = {name for name in names if _plain(name) == _plain(spec_name)}
    sized = {name for name in names if _plain(_without_size(name)) == _plain(spec_name)}
    tuned = {name for name in names if _plain(_PARAMETERS.sub("", name)) == _plain(spec_name)}
    lone = len({_plain(_without_size(name)) for name in names}) == 1
    return exact | sized or (tuned if len(tuned) == 1 else names if lone else set())


def is_same_cipher(name: str, spec_name: str) -> bool:
    return _plain(spec_name) in map(_plain, (name, _without_size(name), _PARAMETERS.sub("", name)))


def without_mode(name: str) -> str:
    """`AES-128` in `AES-128/GCM(8)` or `CTR-BE(AES-128,4)`."""
    inner = re.search(r"\(([^,()]+)", name)
    return name.partition("/")[0] if "/" in name or not inner else inner[1]


def as_one_name(name: str) -> str:
    """For a spec that is itself a mode: `AES-GCM` of `AES-128/GCM(16)`, `HMAC-SHA-256` of `HMAC(SHA-256)`."""
    if not (mode := mode_of(name)):
        return name
    inner = _without_size(without_mode(name)).rstrip("-")
    return f"{mode}-{inner}" if mode.endswith("MAC") else f"{inner}-{mode}"


def _without_size(name: str) -> str:
    return _KEY_SIZE.sub("", name)


def _plain(name: str) -> str:
    letters = re.sub(r"/ecb$|[^a-z0-9]", "", name.lower().replace("+", "plus"))
    return _ALIASES.get(letters, letters)
