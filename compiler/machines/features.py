"""The table of CPU features, and how a running program learns whether it has a set of them."""

from collections import Counter
from collections.abc import Set
from typing import Literal, NamedTuple


class Feature(NamedTuple):
    """An extension that the compiler can use and that some CPU lacks."""

    leaf: int
    register: str
    bit: int
    spelling: str
    """That of gcc and LLVM."""
    kind: Literal["base", "scalar", "vector"]
    """A C compiler is told of a scalar one in every function, and of a vector one only beside vectors."""
    in_qemu: bool = True
    saved_state: int = 0
    """What the system must save, as XGETBV gives it."""
    denial: str = ""
    """What `check` takes from qemu's CPU, to see that a library does without this."""
    extension: str = ""
    """Its name after a `+` in a target, if it can be added to one."""
    beside: str = "SSE2"
    """A feature that such a target must have."""


def _late(register: str, bit: int, spelling: str, beside: str) -> Feature:
    """One that came after AVX2, and that neither qemu nor Valgrind runs rightly."""
    name = spelling.removeprefix("avx512")
    return Feature(7, register, bit, spelling, "vector", False, 0, "", name, beside)


FEATURES = {
    "CMOV": Feature(1, "edx", 15, "cmov", "base", denial="cmov"),
    "MMX": Feature(1, "edx", 23, "mmx", "base", denial="mmx"),
    "SSE": Feature(1, "edx", 25, "sse", "base"),
    "SSE2": Feature(1, "edx", 26, "sse2", "base"),
    "SSSE3": Feature(1, "ecx", 9, "ssse3", "vector"),
    "SSE4_1": Feature(1, "ecx", 19, "sse4.1", "vector"),
    "SSE4_2": Feature(1, "ecx", 20, "sse4.2", "vector"),
    "MOVBE": Feature(1, "ecx", 22, "movbe", "scalar"),
    "AES": Feature(1, "ecx", 25, "aes", "vector", denial="aes", extension="aes"),
    "PCLMULQDQ": Feature(1, "ecx", 1, "pclmul", "vector", denial="pclmulqdq", extension="pclmulqdq"),
    "AVX": Feature(1, "ecx", 28, "avx", "vector", saved_state=0x06, denial="xsave"),
    "BMI1": Feature(7, "ebx", 3, "bmi", "scalar"),
    "AVX2": Feature(7, "ebx", 5, "avx2", "vector", denial="avx2"),
    "BMI2": Feature(7, "ebx", 8, "bmi2", "scalar", denial="bmi2"),
    "AVX512F": Feature(7, "ebx", 16, "avx512f", "vector", in_qemu=False, saved_state=0xE6),
    "AVX512DQ": Feature(7, "ebx", 17, "avx512dq", "vector", in_qemu=False),
    "AVX512BW": Feature(7, "ebx", 30, "avx512bw", "vector", in_qemu=False),
    "AVX512VL": Feature(7, "ebx", 31, "avx512vl", "vector", in_qemu=False),
    "VAES": _late("ecx", 9, "vaes", "AVX2"),
    "VPCLMULQDQ": _late("ecx", 10, "vpclmulqdq", "AVX2"),
    "SHA": _late("ebx", 29, "sha", "SSE2"),
    "GFNI": _late("ecx", 8, "gfni", "SSE2"),
    "AVX512_VBMI": _late("ecx", 1, "avx512vbmi", "AVX512F"),
    "AVX512_IFMA": _late("ebx", 21, "avx512ifma", "AVX512F"),
}
"""By their names in `iced_x86.CpuidFeature`, which machine files use."""
OPTIONAL_FEATURES = frozenset(FEATURES)
EXTENSIONS = {row.extension: name for name, row in FEATURES.items() if row.extension}
WITH_ANY_EXTENSION = frozenset({"SSE3", "SSSE3", "SSE4_1"})
"""No CPU has one of the extensions without these."""
XGETBV_BIT = 27
"""In ecx, after CPUID's leaf 1."""
_FOR_VECTORS = {"SSE", "SSE2", "SSE3", *(name for name, row in FEATURES.items() if row.kind == "vector")}


def without_mmx(features: frozenset[str], bits: int) -> frozenset[str]:
    """On x86-32 the XMM registers go with MMX's, which leaves code that any caller can afford."""
    return features - {"MMX", *(_FOR_VECTORS if bits == 32 else ())}


class Probe(NamedTuple):
    """After CPUID with `leaf` in eax and 0 in ecx, `register` must have all of `bits`."""

    leaf: int
    register: str
    bits: int


class Requirements(NamedTuple):
    """Test them in this order, and stop at the first that fails, since the next may not be possible."""

    highest_leaf: int
    """CPUID 0 must give at least this in eax."""
    probes: tuple[Probe, ...]
    saved_state: int
    """Unless it is 0, XGETBV with 0 in ecx must give all these bits in eax."""


def requirements(features: Set[str]) -> Requirements:
    """Of the features, only those count that the compiler can use and that some CPU lacks."""
    rows = [row for name, row in FEATURES.items() if name in features]
    state, bits = max((row.saved_state for row in rows), default=0), Counter[tuple[int, str]]()
    for row in rows:
        bits[row.leaf, row.register] |= 1 << row.bit
    if state:
        bits[1, "ecx"] |= 1 << XGETBV_BIT
    probes = tuple(Probe(*place, bits[place]) for place in sorted(bits, key=lambda place: place[0]))
    return Requirements(max((probe.leaf for probe in probes), default=0), probes, state)
