"""Each bit of a straight block's values as an xor of the bits that it cannot look into."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import xor

from roundsmith.compiler.circuits.polynomials import is_affine
from roundsmith.compiler.idioms.tracing import Byte
from roundsmith.compiler.ir.core import Module, Op
from roundsmith.compiler.ir.operations import compute

Form = int
"""A bit for each unknown in the xor. Bit 0 stands for the constant 1."""
Forms = tuple[Form, ...]
"""Of a word's bits, lowest first."""
_MOVES = ("field", "shl", "rol", "bswap", "linear")


def mapped(columns: Sequence[int], given: Forms, bits: int, constant: int = 0) -> Forms:
    """Under the affine map that has this image of each bit."""
    forms = [constant >> bit & 1 for bit in range(bits)]
    for column, form in zip(columns, given, strict=False):
        while column and form:
            forms[(column & -column).bit_length() - 1] ^= form
            column &= column - 1
    return tuple(forms)


def summed(*terms: Forms) -> Forms:
    return tuple(reduce(xor, bits) for bits in zip(*terms, strict=True))


@cache
def columns_of(entries: tuple[int, ...]) -> list[int] | None:
    """None unless the table is affine."""
    count = len(entries).bit_length() - 1
    return [entries[1 << bit] ^ entries[0] for bit in range(count)] if is_affine(entries) else None


def entries_read(module: Module, op: Op) -> tuple[int, ...]:
    """What a look-up gives for each byte as its index. Empty for any other operation."""
    table = module.tables.get(op.access.region) if op.opcode == "load" and op.index else None
    if table is None or op.args[1].ones != 0xFF or op.access[2:] != (table.size, table.size):
        return ()
    start, skipped = divmod(op.access.offset, table.size)
    return table.values[start : start + 256] if not skipped and 0 <= start <= len(table.values) - 256 else ()


class Affine:
    def __init__(self, module: Module) -> None:
        self.module, self.forms = module, dict[Op, Forms]()
        self.unknowns: list[object] = []
        """What each byte's worth of unknowns stands for."""

    def fresh(self, meaning: object) -> Forms:
        self.unknowns.append(meaning)
        return self.byte(len(self.unknowns) - 1)

    def byte(self, number: int) -> Forms:
        return tuple(2 << 8 * number + bit for bit in range(8))

    def of(self, op: Op) -> Forms:
        if op not in self.forms:
            if op.opcode == "const":
                return tuple(op.ones >> bit & 1 for bit in range(op.bits))
            given: list[Byte] = [(op, n) for n in range(-(-op.bits // 8))]
            bits = (form for byte in given for form in self.fresh(byte))
            self.forms[op] = tuple(
                form * (op.ones >> n & 1) for n, form in zip(range(op.bits), bits, strict=False)
            )
        return self.forms[op]

    def as_bytes(self, forms: Forms) -> tuple[list[int], int] | None:
        """The numbers of the whole bytes whose xor this is, and a constant."""
        numbers, rest = [], forms[0] >> 1
        while rest:
            numbers.append(((rest & -rest).bit_length() - 1) // 8)
            rest &= rest - 1
        left = summed(forms, *map(self.byte, numbers))
        return None if max(left) > 1 else (numbers, sum(form << bit for bit, form in enumerate(left)))

    def follow(self, op: Op) -> bool:
        """Whether it is affine in its operands."""
        if op.bits > 0 and (forms := self._forms(op)) is not None:
            self.forms[op] = forms
        return op in self.forms

    def _forms(self, op: Op) -> Forms | None:
        if (entries := entries_read(self.module, op)) and (columns := columns_of(entries)):
            return mapped(columns, self.of(op.args[1]), op.bits, entries[0])
        if op.opcode == "select":
            flag, then, otherwise = map(self.of, op.args)
            changes = summed(then, otherwise)
            return (
                summed(otherwise, tuple(flag[0] * change for change in changes)) if max(changes) < 2 else None
            )
        if op.opcode == "xor" or (op.opcode in ("or", "add") and not op.args[0].ones & op.args[1].ones):
            return summed(*map(self.of, op.args))
        unknown = [arg for arg in op.args if arg.opcode != "const"]
        is_linear = op.opcode in (*_MOVES, "and", "mul") and unknown == [op.args[0]]
        if len(unknown) != 1 or not (
            is_linear or (op.opcode in ("sub", "eq", "lt") and unknown[0].ones.bit_count() == 1)
        ):
            return None

        def image(value: int) -> int:
            return compute(
                op.opcode, op.bits, [value if arg in unknown else arg.ones for arg in op.args], op.attr
            )

        (x,) = unknown
        images = [image(1 << bit) ^ image(0) if x.ones >> bit & 1 else 0 for bit in range(x.bits)]
        can_carry = op.opcode == "mul" and sum(images) != reduce(xor, images)
        return None if can_carry else mapped(images, self.of(x), op.bits, image(0))
