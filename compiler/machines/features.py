"""How a running program learns whether the CPU, and the system, have a set of features."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

_BITS = {
    (1, "edx"): {"CMOV": 15, "MMX": 23},
    (1, "ecx"): {"SSSE3": 9, "SSE4_1": 19, "SSE4_2": 20, "MOVBE": 22, "AES": 25, "AVX": 28},
    (7, "ebx"): {"BMI1": 3, "AVX2": 5, "BMI2": 8}
    | {"AVX512F": 16, "AVX512DQ": 17, "AVX512BW": 30, "AVX512VL": 31},
}
OPTIONAL_FEATURES = frozenset(name for known in _BITS.values() for name in known)
_HAS_XGETBV = 1 << 27
_SAVED_STATE = {"AVX": 0x06, "AVX512F": 0xE6}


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
    state = max((bits for name, bits in _SAVED_STATE.items() if name in features), default=0)
    probes = []
    for (leaf, register), known in _BITS.items():
        bits = sum(1 << bit for name, bit in known.items() if name in features)
        if bits:
            probes.append(Probe(leaf, register, bits | _HAS_XGETBV * (bool(state) and register == "ecx")))
    return Requirements(max((probe.leaf for probe in probes), default=0), tuple(probes), state)
