"""Leaves calls of the library whole, where a later pass or an instruction does better than their bodies."""

from collections.abc import Sequence

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.memory import Value
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.idioms.rows import inversely_mixed, row_of
from roundsmith.compiler.ir.aes import ROUNDS
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.vectors import ROW
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Word

_WIDEST_INLINED = 64


def as_field_operation(b: Builder, function: t.Function, arguments: Sequence[Value]) -> Value | None:
    """None unless this is `gf_mul` or `reverse_bits`, of wide words that are not known."""
    if (
        not function.is_library
        or not isinstance(kind := function.result, Word)
        or kind.bits <= _WIDEST_INLINED
    ):
        return None
    match function.name, arguments:
        case "gf_mul", [Op() as x, Op() as y, int(modulus)]:
            return b.compute("field_mul", kind.bits, (x, y), (modulus,))
        case "reverse_bits", [Op() as x] if kind.bits % 8 == 0:
            return b.compute("reverse_bits", kind.bits, (x,))
    return None


def as_instruction(b: Builder, function: t.Function, arguments: Sequence[Value]) -> Value | None:
    """None unless this is an AES round or its mixing. The pass `pack` makes vectors of its operands."""
    # In a kernel, the mixing is part of a round that is yet to be found.
    only_mixes = function.name == "aes_inv_mix_columns" and not b.function.is_hot
    if not function.is_library or not (only_mixes or function.name in ROUNDS):
        return None
    given = (memory.leaves(memory.read(b, argument)) for argument in arguments)
    rows = [row_of(b, [as_op(b, x, Word(8)) for x in each if isinstance(x, Op | int)]) for each in given]
    result = inversely_mixed(b, *rows) if only_mixes else b.vector((function.name, ROW), rows, ROW)
    return tuple([b.field(result, low, 8, 8) for low in range(0, ROW, 8)])
