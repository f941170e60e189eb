"""The rewrites that the builder applies to each operation as it is made.

A rule gives an equal, simpler value, or None. Constants are already on the right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from roundsmith.compiler.ir.core import Op, mask
from roundsmith.compiler.ir.operations import compute

if TYPE_CHECKING:
    from roundsmith.compiler.ir.builder import Builder

Rule = Callable[["Builder", Op], "Op | None"]
RULES: dict[str, list[Rule]] = defaultdict(list)


def rule(*opcodes: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for opcode in opcodes:
            RULES[opcode].append(function)
        return function

    return register


def constant_of(op: Op, opcode: str) -> int | None:
    """The right side of `op`, if it has this opcode and that side is a constant."""
    return op.args[1].constant if op.opcode == opcode else None


@rule("add", "sub", "or", "xor", "shl", "shr", "rol", "ror")
def zero_changes_nothing(b: Builder, op: Op) -> Op | None:
    return op.args[0] if op.args[1].constant == 0 else None


@rule("sub", "xor", "and", "or", "add", "eq", "lt")
def equal_sides(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if x is not y:
        return None
    if op.opcode == "add":
        return b.shl(x, 1)
    return x if op.opcode in ("and", "or") else b.const(op.opcode == "eq", op.bits)


@rule("sub")
def subtracting_a_constant_adds(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return b.add(x, -y.constant) if y.constant is not None else None


@rule("add", "sub")
def negation_flips_the_sign(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if y.opcode == "sub" and y.args[0].constant == 0:
        return b.binary("sub" if op.opcode == "add" else "add", x, y.args[1])
    return None


@rule("add", "mul", "and", "or", "xor")
def constants_gather(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if y.constant is None or (inner := constant_of(x, op.opcode)) is None:
        return None
    return b.binary(op.opcode, x.args[0], compute(op.opcode, op.bits, (inner, y.constant), ()))


@rule("xor")
def xor_cancels(b: Builder, op: Op) -> Op | None:
    for x, y in (op.args, op.args[::-1]):
        if x.opcode == "xor" and y in x.args:
            return x.args[x.args[0] is y]
    return None


@rule("mul", "div", "mod")
def power_of_two_shifts(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if not y.constant or y.constant.bit_count() != 1:
        return None
    count = y.constant.bit_length() - 1
    if op.opcode == "mod":
        return b.field(x, 0, count, op.bits)
    return b.shl(x, count) if op.opcode == "mul" else b.shr(x, count)


@rule("div", "mod")
def zero_divisor_is_never_reached(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return b.binary(op.opcode, x, 1) if y.constant == 0 else None


@rule("mod")
def small_dividend_stays(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return x if y.constant and x.ones < y.constant else None


@rule("and")
def low_mask_is_a_field(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if y.constant is None:
        return None
    kept = x.ones & y.constant
    if kept == x.ones:
        return x
    width = kept.bit_length()
    return b.field(x, 0, width, op.bits) if x.ones & mask(width) == kept else None


@rule("or")
def constant_covers_all(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return y if y.constant is not None and not x.ones & ~y.constant else None


@rule("shr")
def constant_shift_is_a_field(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return None if y.constant is None else b.field(x, y.constant, op.bits - y.constant, op.bits)


@rule("ror")
def constant_rotation_goes_left(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    return None if y.constant is None else b.rol(x, -y.constant)


@rule("shl", "rol")
def counts_gather(b: Builder, op: Op) -> Op | None:
    """Other rotations are left to `fuse`, which knows whether the first is needed anyway."""
    x, y = op.args
    if y.constant is None or (inner := constant_of(x, op.opcode)) is None:
        return None
    if op.opcode == "shl":
        return b.shl(x.args[0], inner + y.constant)
    return x.args[0] if inner + y.constant == op.bits else None


@rule("shl")
def shifting_back_masks(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if x.opcode == "field" and y.constant == x.attr[0]:
        return b.and_(b.resize(x.args[0], op.bits), mask(x.attr[1]) << x.attr[0])
    return None


@rule("shl", "shr", "rol", "ror")
def count_is_already_reduced(b: Builder, op: Op) -> Op | None:
    x, count = op.args
    if op.bits.bit_count() != 1 or count.opcode != "field" or count.attr[0]:
        return None
    whole = b.resize(count.args[0], count.bits)
    is_enough = 1 << count.attr[1] >= op.bits
    return b.binary(op.opcode, x, whole) if is_enough and whole is not count else None


@rule("or", "xor", "add")
def two_shifts_rotate(b: Builder, op: Op) -> Op | None:
    for high, low in (op.args, op.args[::-1]):
        count = constant_of(high, "shl")
        is_rest = count and low.opcode == "field" and low.attr == (op.bits - count, count)
        if count and is_rest and low.args[0] is high.args[0]:
            return b.rol(high.args[0], count)
    return None


@rule("field")
def field_is_no_wider_than_its_ones(b: Builder, op: Op) -> Op | None:
    (x,), (low, width) = op.args, op.attr
    if low == 0 and x.bits == op.bits and x.ones <= mask(width):
        return x
    needed = op.ones.bit_length()
    return b.field(x, low, needed, op.bits) if needed < width else None


@rule("field")
def field_of_a_field(b: Builder, op: Op) -> Op | None:
    (x,), (low, width) = op.args, op.attr
    if x.opcode != "field":
        return None
    return b.field(x.args[0], x.attr[0] + low, min(width, x.attr[1] - low), op.bits)


@rule("field")
def field_of_moved_bits(b: Builder, op: Op) -> Op | None:
    (x,), (low, width) = op.args, op.attr
    if (count := constant_of(x, "shl")) is not None and low >= count:
        return b.field(x.args[0], low - count, width, op.bits)
    if (count := constant_of(x, "rol")) is not None:
        start = (low - count) % x.bits
        if start + width <= x.bits and count % 8 == 0:
            return b.field(x.args[0], start, width, op.bits)
    if x.opcode == "bswap" and low % 8 + width <= 8:
        return b.field(x.args[0], x.bits - 8 - low // 8 * 8 + low % 8, width, op.bits)
    return None


@rule("field")
def field_ignores_other_bits(b: Builder, op: Op) -> Op | None:
    (x,), (low, width) = op.args, op.attr
    window = mask(width) << low
    # A word that `fuse` has made of xors is worth keeping whole.
    if x.opcode in ("or", "add") or constant_of(x, "xor") is not None:
        carries = x.opcode == "add" and x.args[0].ones & x.args[1].ones
        for kept, other in (x.args, x.args[::-1]):
            if not other.ones & (mask(low + width) if carries else window):
                return b.field(kept, low, width, op.bits)
    if (kept_bits := constant_of(x, "and")) is not None and kept_bits & window == window:
        # With the mask, the field is a whole byte, which takes one instruction.
        is_a_byte = low % 8 == 0 and width < 8 and kept_bits >> low & 0xFF == mask(width)
        return None if is_a_byte else b.field(x.args[0], low, width, op.bits)
    return None


@rule("bswap")
def swapping_twice(b: Builder, op: Op) -> Op | None:
    (x,) = op.args
    return x if op.bits == 8 else x.args[0] if x.opcode == "bswap" else None


@rule("lt", "eq")
def ones_settle_a_comparison(b: Builder, op: Op) -> Op | None:
    x, y = op.args
    if op.opcode == "lt" and x.constant is not None and x.constant >= y.ones:
        return b.const(0, op.bits)
    if y.constant is None:
        return None
    if op.opcode == "lt":
        return b.const(y.constant > 0, op.bits) if x.ones < y.constant or y.constant == 0 else None
    if y.constant & ~x.ones:
        return b.const(0, op.bits)
    return b.resize(b.xor(x, 1 - y.constant), op.bits) if x.ones == 1 else None


@rule("select")
def select_is_settled(b: Builder, op: Op) -> Op | None:
    condition, x, y = op.args
    if condition.constant is not None or x is y:
        return y if condition.constant == 0 else x
    if constant_of(condition, "xor") == 1:
        return b.select(condition.args[0], y, x)
    if x.opcode == "select" and x.args[0] is condition:
        return b.select(condition, x.args[1], y)
    if y.opcode == "select" and y.args[0] is condition:
        return b.select(condition, x, y.args[2])
    return None


@rule("select")
def select_with_zero_masks(b: Builder, op: Op) -> Op | None:
    condition, x, y = op.args
    if y.constant == 0:
        flag = b.resize(condition, op.bits)
        return b.and_(x, flag if x.ones == 1 else b.negate(flag))
    return b.and_(y, b.add(b.resize(condition, op.bits), -1)) if x.constant == 0 else None


@rule("funnel")
def funnel_of_one_word(b: Builder, op: Op) -> Op | None:
    (high, low), (count,) = op.args, op.attr
    if high is low:
        return b.rol(high, count)
    if not low.ones >> (op.bits - count):
        return b.shl(high, count)
    return b.shr(low, op.bits - count) if not high.ones & mask(op.bits - count) else None
