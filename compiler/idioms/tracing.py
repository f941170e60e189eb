"""Where a byte comes from, through the operations that only move it."""

from roundsmith.compiler.ir.core import Op

Byte = tuple[Op, int]
"""A word, and the number of a byte in it."""


def bytes_of(*words: Op) -> list[Byte]:
    return [(word, n) for word in words for n in range(word.bits // 8)]


def traced(byte: Byte) -> Byte:
    op, n = byte
    count = op.args[1].constant if op.opcode in ("shl", "rol") else None
    if op.opcode == "field" and op.attr[0] % 8 == 0 and 8 * n + 8 <= op.attr[1]:
        return traced((op.args[0], n + op.attr[0] // 8))
    if op.opcode == "and" and (op.args[1].constant or 0) >> 8 * n & 0xFF == 0xFF:
        return traced((op.args[0], n))
    if op.opcode == "bswap":
        return traced((op.args[0], op.bits // 8 - 1 - n))
    if count is not None and (count | op.bits) % 8 == 0 and (op.opcode == "rol" or count <= 8 * n):
        return traced((op.args[0], (n - count // 8) % (op.bits // 8)))
    cannot_carry = op.opcode in ("or", "xor") or (
        op.opcode == "add" and not op.args[0].ones & op.args[1].ones
    )
    sources = [arg for arg in op.args if arg.ones >> 8 * n & 0xFF] if cannot_carry else []
    return traced((sources[0], n)) if len(sources) == 1 else byte


def known_value(byte: Byte) -> int | None:
    op, n = byte
    ones = op.ones >> 8 * n & 0xFF
    return ones if op.opcode == "const" or not ones else None
