"""Phrases that several checks share."""

from collections.abc import Sequence

_SHOWN_BYTES = 64


def lengths(bits: Sequence[int]) -> str:
    if len(bits) > 5:
        return f"{len(bits)} lengths from {bits[0]} to {bits[-1]}"
    return " or ".join(filter(None, (", ".join(map(str, bits[:-1])), str(bits[-1]))))


def shown(data: bytes) -> str:
    return (data.hex() or "(empty)") if len(data) <= _SHOWN_BYTES else f"{data[:_SHOWN_BYTES].hex()}..."


def keyed(key: bytes, iv: bytes | None = None) -> str:
    return f"key {key.hex() or '(empty)'}" + ("" if iv is None else f", IV {iv.hex() or '(empty)'}")


def difference(actual: bytes, expected: bytes, unit: int = 0, given: bytes = b"") -> str:
    """The first block of `unit` bytes that differs, with its input; with no unit, both values."""
    if not unit or len(actual) != len(expected):
        return f"is {shown(actual)}, not {shown(expected)}"
    index = next(i for i, (a, b) in enumerate(zip(actual, expected, strict=True)) if a != b) // unit
    block = slice(index * unit, (index + 1) * unit)
    source = f" (input {shown(given[block])})" if given else ""
    return f"block {index}{source} is {shown(actual[block])}, not {shown(expected[block])}"
