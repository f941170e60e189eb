"""The language's operators in terms of the IR's, which leave some operands undefined.

A scalar is a Python int while it is known. An int that is not known is a signed word of INDEX bits.
"""

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op, mask
from roundsmith.compiler.ir.layout import bits_of
from roundsmith.dsl import operators
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Int, Type, Word

Scalar = Op | int

NEVER_RUN = 0
"""Stands for a value that the checker has ruled out, such as an index past the end.

Unrolling `for i in 0..8 { if i < len(key) { ... } }` makes such arms, and only the run-time test skips them.
"""


def as_op(b: Builder, value: Scalar, kind: Type) -> Op:
    return b.const(value, bits_of(kind)) if isinstance(value, int) else value


def settled(op: Op, kind: Type) -> Scalar:
    if op.constant is None:
        return op
    return op.constant - (op.constant >> (INDEX - 1) << INDEX) if isinstance(kind, Int) else op.constant


def unary(b: Builder, node: t.Unary, value: Scalar) -> Scalar:
    if isinstance(value, int):
        return operators.unary(node.op, node.type)(value)
    return settled(b.negate(value) if node.op == "neg" else b.invert(value), node.type)


def convert(b: Builder, node: t.Convert, value: Scalar) -> Scalar:
    bits = bits_of(node.type)
    if isinstance(value, int):
        return value & mask(bits) if isinstance(node.type, Word) else value
    result = b.resize(value, bits)
    if bits > INDEX and _may_be_negative(node.operand.type):
        result = b.sub(b.xor(result, 1 << (INDEX - 1)), 1 << (INDEX - 1))
    return settled(result, node.type)


def binary(b: Builder, node: t.Binary, left: Scalar, right: Scalar) -> Scalar:
    kind, op = node.left.type, node.op
    if isinstance(left, int) and isinstance(right, int):
        try:
            return operators.binary(op, kind)(left, right)
        except operators.NoValue:
            return NEVER_RUN
    x = as_op(b, left, kind)
    if op in ("shl", "shr"):
        sign = _sign(b, x, kind) if op == "shr" else b.const(0, x.bits)
        return settled(b.xor(_shift(b, op, b.xor(x, sign), right), sign), node.type)
    if op in ("rol", "ror"):
        return settled(b.binary(op, x, _rotation(b, right, node.right.type, x.bits)), node.type)
    y = as_op(b, right, kind)
    if op in ("div", "mod"):
        divide = _divide_ints if isinstance(kind, Int) else _divide_words
        return settled(divide(b, node, x, y), node.type)
    if op in ("lt", "le", "gt", "ge"):
        if _may_be_negative(kind) or _may_be_negative(node.right.type):
            x, y = b.xor(x, 1 << (INDEX - 1)), b.xor(y, 1 << (INDEX - 1))
        x, y = (x, y) if op in ("lt", "ge") else (y, x)
        return settled(b.lt(x, y) if op in ("lt", "gt") else b.ge(x, y), node.type)
    return settled(b.ne(x, y) if op == "ne" else b.binary(op, x, y), node.type)


def positive_part(b: Builder, value: Op, kind: Type) -> Op:
    return b.and_(value, b.invert(_sign(b, value, kind)))


def confined(b: Builder, index: Scalar, length: int) -> Scalar:
    """`index` if it is below `length`, and otherwise something that is."""
    if isinstance(index, int) or index.ones < length:
        return index
    if length.bit_count() == 1:
        return b.and_(index, length - 1)
    return b.select(b.lt(index, length), index, b.const(0, index.bits))


def _may_be_negative(kind: Type) -> bool:
    return isinstance(kind, Int) and (kind.low is None or kind.low < 0)


def _sign(b: Builder, value: Op, kind: Type) -> Op:
    """All ones for a negative int."""
    return b.negate(b.shr(value, INDEX - 1)) if _may_be_negative(kind) else b.const(0, value.bits)


def _shift(b: Builder, op: str, value: Op, count: Scalar) -> Op:
    if isinstance(count, int):
        count = count if count >= 0 else NEVER_RUN
        return b.shl(value, count) if op == "shl" else b.shr(value, count)
    shifted = b.binary(op, value, _modulo(b, count, value.bits))
    is_in_range = count.ones < value.bits
    return shifted if is_in_range else b.select(b.lt(count, value.bits), shifted, b.const(0, value.bits))


def _modulo(b: Builder, count: Op, bits: int) -> Op:
    if bits.bit_count() != 1 and count.ones >= bits:
        count = b.binary("mod", count, bits)
    return b.resize(count, INDEX)


def _rotation(b: Builder, count: Scalar, kind: Type, bits: int) -> Scalar:
    if isinstance(count, int):
        return count
    if bits.bit_count() == 1 or not _may_be_negative(kind):
        return _modulo(b, count, bits)
    divisor = b.const(bits, INDEX)
    return b.sub(count, b.mul(_floor_divide(b, count, _sign(b, count, kind), divisor), divisor))


def _floor_divide(b: Builder, dividend: Op, sign: Op, divisor: Op) -> Op:
    return b.xor(b.binary("div", b.xor(dividend, sign), divisor), sign)


def _divide_ints(b: Builder, node: t.Binary, x: Op, y: Op) -> Op:
    negative_divisor = _may_be_negative(node.right.type)
    if not negative_divisor and (not _may_be_negative(node.left.type) or (node.op == "mod" and _is_power(y))):
        return b.binary(node.op, x, y)
    flip = _sign(b, y, node.right.type)
    dividend, divisor = b.sub(b.xor(x, flip), flip), b.sub(b.xor(y, flip), flip)
    quotient = _floor_divide(b, dividend, _sign(b, dividend, Int()), divisor)
    return quotient if node.op == "div" else b.sub(x, b.mul(quotient, y))


def _is_power(value: Op) -> bool:
    return value.constant is not None and value.constant.bit_count() == 1


def _divide_words(b: Builder, node: t.Binary, x: Op, y: Op) -> Op:
    is_zero = b.eq(y, 0)
    result = b.binary(node.op, x, b.or_(y, b.resize(is_zero, y.bits)))
    return b.select(is_zero, b.const(-1, x.bits) if node.op == "div" else x, result)
