"""The bytes or the number that a field of a vector file holds."""

import re
from dataclasses import replace

from roundsmith.check.vector_files.records import Field
from roundsmith.dsl.diagnostics import error

LONGEST_VALUE = 1 << 24

_HEX_PREFIX = re.compile(r"\b0[xX]")
_NOT_HEX = re.compile(r"[^\s0-9a-fA-F]")
_TOKEN = re.compile(r'\s*(?:r(\d{1,9})\s+)?(?:"([^"]*)"|(?:0x)?((?:[0-9a-fA-F]{2})+)(?!\S))')


def hex_bytes(field: Field) -> bytes:
    digits = ""
    for part in field.parts:
        text = _HEX_PREFIX.sub("  ", part.text)
        if wrong := _NOT_HEX.search(text):
            place = replace(part, column=part.column + wrong.start(), length=1)
            problem = f"{field.name} holds {wrong[0]!r}, which is not a hex digit"
            raise error(place, problem, "use 0-9 and a-f")
        digits += "".join(text.split())
    if len(digits) % 2:
        cause = f"{field.name} has an odd number of hex digits ({len(digits)})"
        raise error(field.parts[0], cause, "write two digits for each byte; is one missing?")
    return bytes.fromhex(digits)


def quoted_or_hex(field: Field) -> bytes:
    """Hex or quoted text, where `r16` before either repeats it."""
    text, pieces, size, position = field.text.rstrip(), [], 0, 0
    while match := _TOKEN.match(text, position):
        piece = match[2].encode() if match[3] is None else bytes.fromhex(match[3])
        pieces.append(repeated(piece, int(match[1] or 1), field, size))
        size, position = size + len(pieces[-1]), match.end()
    return b"".join(pieces) if position == len(text) else hex_bytes(field)


def repeated(piece: bytes, count: int, field: Field, after: int = 0) -> bytes:
    if after + count * len(piece) > LONGEST_VALUE:
        cause = f"{field.name} is longer than {LONGEST_VALUE:,} bytes"
        raise error(field.parts[0], cause, "delete this test")
    return piece * count if piece else piece


def number(field: Field) -> int:
    if not re.fullmatch(r"[0-9]{1,30}|0[xX][0-9a-fA-F]{1,24}", field.text):
        raise error(field.parts[0], f"{field.name} is not a whole number", "write it in decimal digits")
    return int(field.text, 16 if "x" in field.text.lower() else 10)
