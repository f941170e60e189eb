"""The operations on words. Each row is all that folding, the verifier, the costs, C and LLVM know of one."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_, xor
from typing import Any, Literal, NamedTuple

from roundsmith.compiler.ir.core import INDEX, BrokenIR, Op, mask

Work = Literal["none", "simple", "shift", "multiply", "divide"]


class Operation(NamedTuple):
    fits: Callable[[list[int], int, Any], bool]
    """Whether it may have these widths of operands, this width and these attributes."""
    work: Work
    """What a target charges for it."""
    compute: Callable[..., int]
    """From its width, its attributes and its operands."""
    ones: Callable[..., int] | None
    """The bits that can be set, from the same but with `Op`s. None if `compute` of theirs gives them."""
    c: str | Callable[..., str] | None
    """A pattern, or what makes one of the `Op`. None if the passes leave none for a back end."""
    llvm: str | Callable[..., Any] | None
    """A method of llvmlite's builder, or what takes the back end's writer, the `Op` and its operands."""
    commutes: bool = False


def rotate(value: int, count: int, bits: int) -> int:
    count %= bits
    return (value << count | value >> (bits - count)) & mask(bits)


def swap_bytes(value: int, bits: int) -> int:
    return int.from_bytes(value.to_bytes(bits // 8, "little"), "big")


def carryless_product(a: int, b: int) -> int:
    return reduce(xor, (a << bit for bit in range(b.bit_length()) if b >> bit & 1), 0)


def field_product(a: int, b: int, modulus: int) -> int:
    """In GF(2^n), whose polynomial is given with its leading term."""
    product = 0
    for bit in f"{a:b}":
        product = min(product << 1, product << 1 ^ modulus) ^ b * int(bit)
    return product


def _pair(types: list[int], bits: int, _: Any) -> bool:
    return bits > 0 and types == [bits, bits]


def _with_count(types: list[int], bits: int, _: Any) -> bool:
    return bits > 0 and types == [bits, INDEX]


def _compared(types: list[int], bits: int, _: Any) -> bool:
    return len(types) == 2 and types[0] == types[1] > 0 and bits > 0


def _is_field(types: list[int], bits: int, attr: Any) -> bool:
    return len(types) == 1 and len(attr) == 2 and 0 < attr[1] <= bits and 0 <= attr[0] <= types[0] - attr[1]


def _up_to(value: int) -> int:
    return (1 << value.bit_length()) - 1


def _ones_of_sum(_: int, __: Any, a: Op, b: Op) -> int:
    either = a.ones | b.ones
    return _up_to(a.ones + b.ones) & -(either & -either) if a.ones & b.ones else either


def _ones_of_product(_: int, __: Any, a: Op, b: Op) -> int:
    return _up_to(a.ones * b.ones) & -((a.ones & -a.ones) * (b.ones & -b.ones))


def _columns(columns: Sequence[int], word: int) -> list[int]:
    return [column for bit, column in enumerate(columns) if word >> bit & 1]


def _needs_mask(field: Op) -> bool:
    return bool(field.attr[1] < field.bits and field.args[0].ones >> sum(field.attr))


def _field_in_c(op: Op) -> str:
    text = "(uint32_t)" if op.bits < op.args[0].bits else ""
    text += f"({{0}} >> {op.attr[0]})" if op.attr[0] else "{0}"
    return f"{text} & {mask(op.attr[1]):#x}u" if _needs_mask(op) else text


def _field_in_llvm(at: Any, op: Op, word: Any) -> Any:
    value = at.resized(at.b.lshr(word, word.type(op.attr[0])) if op.attr[0] else word, op.bits)
    return at.b.and_(value, value.type(mask(op.attr[1]))) if _needs_mask(op) else value


def _shift(move: Callable[[int, int], int], spread: Callable[[int], int], c: str, llvm: str) -> Operation:
    """`spread` gives the ones where the count is not known."""

    def in_llvm(at: Any, op: Op, word: Any, count: Any) -> Any:
        known, kind = op.args[1].constant, word.type
        count = kind(known) if known else at.b.and_(at.resized(count, op.bits), kind(op.bits - 1))
        return getattr(at.b, llvm)(word, count)

    return Operation(
        _with_count, "shift", lambda n, _, a, count: move(a, count % n),
        lambda n, _, a, count: spread(a.ones) if count.constant is None else move(a.ones, count.ones % n),
        lambda op: f"{{0}} {c} {op.args[1].constant or f'({{1}} & {op.bits - 1})'}", in_llvm,
    )  # fmt: skip


def _rotation(sign: int, c: str, llvm: str) -> Operation:
    return Operation(
        _with_count, "shift", lambda n, _, a, count: rotate(a, sign * count, n),
        lambda n, _, a, count: -1 if count.constant is None else rotate(a.ones, sign * count.ones, n),
        c, lambda at, op, a, count: at.intrinsic(llvm, a, a, at.resized(count, op.bits)),
    )  # fmt: skip


def _comparison(holds: Callable[[int, int], bool], sign: str) -> Operation:
    return Operation(
        _compared, "simple", lambda n, _, a, b: int(holds(a, b)), lambda *_: 1, f"{{0}} {sign} {{1}}",
        lambda at, op, a, b: at.resized(at.b.icmp_unsigned(sign, a, b), op.bits), commutes=sign == "==",
    )  # fmt: skip


# fmt: off
OPERATIONS: dict[str, Operation] = {
    "add": Operation(_pair, "simple", lambda n, _, a, b: a + b, _ones_of_sum, "{0} + {1}", "add", True),
    "sub": Operation(_pair, "simple", lambda n, _, a, b: a - b, lambda *_: -1, "{0} - {1}", "sub"),
    "mul": Operation(_pair, "multiply", lambda n, _, a, b: a * b, _ones_of_product, "{0} * {1}", "mul", True),
    "div": Operation(_pair, "divide", lambda n, _, a, b: a // max(1, b),
                     lambda n, _, a, b: _up_to(a.ones // (b.constant or 1)), "{0} / {1}", "udiv"),
    "mod": Operation(_pair, "divide", lambda n, _, a, b: a % max(1, b),
                     lambda n, _, a, b: _up_to(min(a.ones, max(0, b.ones - 1))), "{0} % {1}", "urem"),
    "and": Operation(_pair, "simple", lambda n, _, a, b: a & b, None, "{0} & {1}", "and_", True),
    "or": Operation(_pair, "simple", lambda n, _, a, b: a | b, None, "{0} | {1}", "or_", True),
    "xor": Operation(_pair, "simple", lambda n, _, a, b: a ^ b, lambda n, _, a, b: a.ones | b.ones,
                     lambda op: "~{0}" if op.args[1].constant == mask(op.bits) else "{0} ^ {1}", "xor", True),
    "shl": _shift(int.__lshift__, lambda _: -1, "<<", "shl"),
    "shr": _shift(int.__rshift__, _up_to, ">>", "lshr"),
    "rol": _rotation(1, "rs_rol{bits}({0}, {1})", "fshl"),
    "ror": _rotation(-1, "rs_ror{bits}({0}, {1})", "fshr"),
    "eq": _comparison(int.__eq__, "=="),
    "lt": _comparison(int.__lt__, "<"),
    "field": Operation(_is_field, "simple", lambda n, attr, a: a >> attr[0] & mask(attr[1]), None,
                       _field_in_c, _field_in_llvm),
    "bswap": Operation(lambda types, n, _: types == [n] and n % 8 == 0, "simple",
                       lambda n, _, a: swap_bytes(a, n), None,
                       "rs_bswap{bits}({0})", lambda at, _, a: at.intrinsic("bswap", a)),
    "funnel": Operation(_pair, "shift", lambda n, attr, a, b: (a << n | b) >> (n - attr[0]), None,
                        lambda op: f"{{0}} << {op.attr[0]} | {{1}} >> {op.bits - op.attr[0]}",
                        lambda at, op, a, b: at.intrinsic("fshl", a, b, a.type(op.attr[0]))),
    "select": Operation(lambda types, n, _: types[1:] == [n, n] and types[0] > 0, "simple",
                        lambda n, _, flag, a, b: a if flag else b, lambda n, _, flag, a, b: a.ones | b.ones,
                        None, None),
    "linear": Operation(lambda types, n, attr: types == [len(attr)] and all(0 <= c <= mask(n) for c in attr),
                        "multiply", lambda n, attr, a: reduce(xor, _columns(attr, a), 0),
                        lambda n, attr, a: reduce(or_, _columns(attr, a.ones), 0), None, None),
    "field_mul": Operation(lambda types, n, attr: types == [n, n] and attr[0] >> n == 1, "multiply",
                           lambda n, attr, a, b: field_product(a, b, attr[0]), lambda *_: -1, None, None),
    "reverse_bits": Operation(lambda types, n, _: types == [n] and n % 8 == 0, "simple",
                              lambda n, _, a: int(f"{a:0{n}b}"[::-1], 2), None, None, None),
}
# fmt: on
SHIFTS = frozenset(name for name, row in OPERATIONS.items() if row.fits is _with_count)
BINARY = SHIFTS | {name for name, row in OPERATIONS.items() if row.fits in (_pair, _compared)} - {"funnel"}
_WORK: dict[str, Work] = {name: row.work for name, row in OPERATIONS.items()}
_WORK |= {"advance": "simple", "wide_add": "simple", "wide_sub": "simple", "wide_mul": "multiply"}
_WORK |= {"call": "simple", "loop": "none", "if": "none", "result": "none", "opaque": "none"}


def work_of(op: Op) -> Work:
    """Of anything but a vector's operation or an access."""
    if op.opcode not in _WORK:
        raise BrokenIR(f"{op} has no cost")
    return _WORK[op.opcode]


def compute(opcode: str, bits: int, values: Sequence[int], attr: Any) -> int:
    return OPERATIONS[opcode].compute(bits, attr, *values) & (1 << bits) - 1


def possible_ones(opcode: str, bits: int, args: Sequence[Op], attr: Any) -> int:
    ones = OPERATIONS[opcode].ones
    known = ones(bits, attr, *args) if ones else compute(opcode, bits, [a.ones for a in args], attr)
    return known & mask(bits)
