"""Leaves the library's AES rounds whole, for a target that has an instruction for each."""

from collections.abc import Sequence

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.memory import Value
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.ir.aes import ROUNDS
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import Op
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Word


def as_instruction(b: Builder, function: t.Function, arguments: Sequence[Value]) -> Value | None:
    """None unless this is a call of one. `lanes/rows.py` must replace the operation before any pass runs."""
    if not function.is_library or function.name not in ROUNDS:
        return None
    given = memory.leaves(tuple(memory.read(b, argument) for argument in arguments))
    operands = tuple(as_op(b, byte, Word(8)) for byte in given if isinstance(byte, Op | int))
    result = b.pure("aes", 128, operands, (function.name,))
    return tuple([b.field(result, low, 8, 8) for low in range(0, 128, 8)])
