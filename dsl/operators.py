"""What each operator means on words, bools and ints."""

import operator
from collections.abc import Callable

from roundsmith.dsl import limits
from roundsmith.dsl.tree import BinaryOp, UnaryOp
from roundsmith.dsl.types import Bool, Type, Word

BinaryFunction = Callable[[int, int], int]

OPERATORS: dict[str, BinaryOp] = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "**": "pow",
    "^": "xor", "&": "and", "|": "or", "<<": "shl", ">>": "shr", "<<<": "rol", ">>>": "ror",
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip


class NoValue(Exception):
    """An operation on ints that has no result. The arguments are the cause and the fix."""


def unary(op: UnaryOp, kind: Type) -> Callable[[int], int]:
    mask = kind.mask if isinstance(kind, Word) else 1 if isinstance(kind, Bool) else -1
    return (lambda a: -a & mask) if op == "neg" else (lambda a: a ^ mask)


def binary(op: BinaryOp, left: Type) -> BinaryFunction:
    if op in _ANY_TYPE:
        return _ANY_TYPE[op]
    return _on_words(op, left.bits) if isinstance(left, Word) else _ON_INTS[op]


def _on_words(op: BinaryOp, bits: int) -> BinaryFunction:
    mask = (1 << bits) - 1
    functions: dict[BinaryOp, BinaryFunction] = {
        "add": lambda a, b: (a + b) & mask,
        "sub": lambda a, b: (a - b) & mask,
        "mul": lambda a, b: (a * b) & mask,
        "div": lambda a, b: a // b if b else mask,
        "mod": lambda a, b: a % b if b else a,
        "shl": lambda a, b: (a << b) & mask if 0 <= b < bits else _shifted_out(b),
        "shr": lambda a, b: a >> b if 0 <= b < bits else _shifted_out(b),
        "rol": lambda a, b: (a << (b % bits) | a >> (bits - b % bits)) & mask,
        "ror": lambda a, b: (a >> (b % bits) | a << (bits - b % bits)) & mask,
    }
    return functions[op]


def _shifted_out(count: int) -> int:
    _count(count)
    return 0


def _count(count: int) -> int:
    if count < 0:
        raise NoValue("a shift count or exponent cannot be negative", "make it 0 or more")
    return count


def _room_for(bits: int) -> None:
    if bits > limits.INT_BITS:
        raise NoValue(f"this int would have more than {limits.INT_BITS} bits", "use words, which wrap")


def _divisor(value: int) -> int:
    if value == 0:
        raise NoValue("this divides an int by zero", "guard it with `if`")
    return value


def _multiply(a: int, b: int) -> int:
    _room_for(a.bit_length() + b.bit_length())
    return a * b


def _shift_left(a: int, b: int) -> int:
    _room_for(a.bit_length() + _count(b))
    return a << b


def _power(a: int, b: int) -> int:
    _room_for(max(1, (abs(a) - 1).bit_length()) * _count(b))
    return int(a**b)


def _add(a: int, b: int) -> int:
    _room_for((total := a + b).bit_length())
    return total


_ANY_TYPE: dict[BinaryOp, BinaryFunction] = {
    "xor": operator.xor, "and": operator.and_, "or": operator.or_, "eq": lambda a, b: 1 if a == b else 0,
    "ne": lambda a, b: 1 if a != b else 0, "lt": lambda a, b: 1 if a < b else 0,
    "le": lambda a, b: 1 if a <= b else 0, "gt": lambda a, b: 1 if a > b else 0,
    "ge": lambda a, b: 1 if a >= b else 0,
}  # fmt: skip

_ON_INTS: dict[BinaryOp, BinaryFunction] = {
    "add": _add, "sub": lambda a, b: _add(a, -b), "mul": _multiply, "div": lambda a, b: a // _divisor(b),
    "mod": lambda a, b: a % _divisor(b), "pow": _power, "shl": _shift_left,
    "shr": lambda a, b: a >> _count(b),
}  # fmt: skip
