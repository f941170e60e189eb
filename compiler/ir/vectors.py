"""The operations on vectors, each in lanes of a given width.

A vector is a word of 64 to 512 bits, whose lowest lane comes first in memory. A mask has a bit a lane.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from roundsmith.compiler.ir import aes, sha
from roundsmith.compiler.ir.core import mask, signed
from roundsmith.compiler.ir.operations import carryless_product, rotate

ROW = 128
"""Most shuffles stay within each row of this many bits."""


class VectorOperation(NamedTuple):
    operands: str
    """A letter each: `v` a vector, `k` a mask, `s` a scalar, and last `i`, which is an attribute.

    `w` is a vector twice as wide as the result, and `h` one half as wide.
    """
    meaning: Callable[..., int]
    """Takes the bits of a vector, those of a lane, and the operands."""
    llvm: Callable[..., Any] | None = None
    """Takes a `Site` of the LLVM back end, and the operands. None if only an intrinsic says it."""
    commutes: bool = False
    gives_mask: bool = False


def split(value: int, bits: int, element: int) -> list[int]:
    return [value >> low & mask(element) for low in range(0, bits, element)]


def join(lanes: Iterable[int], element: int) -> int:
    return sum((lane & mask(element)) << position * element for position, lane in enumerate(lanes))


def repeated(lane: int, element: int, bits: int) -> int:
    return join([lane] * (bits // element), element)


def evaluate(attr: Sequence[Any], bits: int, *operands: int) -> int:
    """`attr` is the operation's name, the bits of its lanes, and any immediate."""
    return LANEWISE[attr[0]].meaning(bits, attr[1], *operands, *attr[2:])


def _by_lane(
    operands: str, lane: Callable[..., int], llvm: Callable[..., Any] | None = None, **flags: bool
) -> VectorOperation:
    """`lane` takes the bits of a lane, and then one lane of each operand."""

    def meaning(bits: int, n: int, *values: int) -> int:
        count, widths = bits // n, [{"v": n, "k": 1}.get(letter, 0) for letter in operands]
        columns = (split(v, count * w, w) if w else [v] * count for v, w in zip(values, widths, strict=True))
        return join(map(lane, [n] * count, *columns), 1 if flags.get("gives_mask") else n)

    return VectorOperation(operands, meaning, llvm, **flags)


def _by_row(operands: str, row: Callable[..., Iterable[int]], is_fixed: bool = True) -> VectorOperation:
    """`row` takes and gives lists of lanes. A fixed shuffle moves them whatever they hold."""

    def meaning(bits: int, n: int, *values: int) -> int:
        def one_row(width: int, *parts: int) -> int:
            pairs = zip(parts, operands, strict=True)
            return join(row(*(split(v, width, n) if letter == "v" else v for v, letter in pairs)), n)

        return _by_lane(operands, one_row).meaning(bits, min(bits, ROW), *values)

    return VectorOperation(operands, meaning, _shuffled if is_fixed else None)


def _shuffled(at: Any, *operands: Any) -> Any:
    return at.shuffle(*operands)


def _zipped(a: Sequence[int], b: Sequence[int]) -> list[int]:
    return [lane for pair in zip(a, b, strict=True) for lane in pair]


def _four_of(first: Sequence[int], second: Sequence[int], order: int) -> list[int]:
    picks = split(order, 8, 2)
    return [first[picks[0]], first[picks[1]], second[picks[2]], second[picks[3]]]


def _looked_up(bits: int, _: int, a: int, b: int, c: int, table: int) -> int:
    terms = ((a if n & 4 else ~a) & (b if n & 2 else ~b) & (c if n & 1 else ~c) for n in range(8))
    return sum(term & mask(bits) for n, term in enumerate(terms) if table >> n & 1)


def reordered_table(table: int, order: Sequence[int]) -> int:
    """The immediate of `truth_table` that computes the same when its operands are given in `order`."""
    a, b, c = ((0xF0, 0xCC, 0xAA)[order.index(operand)] for operand in range(3))
    return _looked_up(8, 8, a, b, c, table)


def _permuted(bits: int, n: int, indices: int, *tables: int) -> int:
    entries = [entry for table in tables for entry in split(table, bits, n)]
    return join((entries[index % len(entries)] for index in split(indices, bits, n)), n)


def _permuted_where(bits: int, n: int, indices: int, low: int, high: int, where: int) -> int:
    return evaluate(("blend", n), bits, indices, _permuted(bits, n, indices, low, high), where)


def _picked_rows(bits: int, _: int, a: int, b: int, order: int) -> int:
    rows = split(a | b << bits, 2 * bits, ROW)
    return join((rows[pick] for pick in split(order, 8, 4)), ROW)


def _shuffled_rows(bits: int, _: int, a: int, b: int, order: int) -> int:
    return join(_four_of(split(a, bits, ROW), split(b, bits, ROW), order), ROW)


def _inserted(_: int, n: int, a: int, scalar: int, place: int) -> int:
    return a & ~(mask(n) << n * place) | (scalar & mask(n)) << n * place


def _carryless(_: int, a: int, b: int, halves: int) -> int:
    return carryless_product(split(a, ROW, 64)[halves & 1], split(b, ROW, 64)[halves >> 4 & 1])


def _affine(inner: Sequence[int]) -> Callable[..., int]:
    """Byte 7 - i of each 64 bits of `matrices` has the bits of `inner[byte]` that go into bit i."""

    def meaning(bits: int, _: int, a: int, matrices: int, constant: int) -> int:
        rows = [split(matrix, 64, 8)[::-1] for matrix in split(matrices, bits, 64)]
        parities = (
            [(row & inner[x]).bit_count() for row in rows[n // 8]] for n, x in enumerate(split(a, bits, 8))
        )
        return join((join(each, 1) ^ constant for each in parities), 8)

    return meaning


# fmt: off
LANEWISE: dict[str, VectorOperation] = {
    "add": _by_lane("vv", lambda n, a, b: a + b, lambda at, a, b: at.b.add(a, b), commutes=True),
    "sub": _by_lane("vv", lambda n, a, b: a - b, lambda at, a, b: at.b.sub(a, b)),
    "sub_to_zero": _by_lane("vv", lambda n, a, b: max(0, a - b), lambda at, a, b: at.call("usub.sat", a, b)),
    "min": _by_lane("vv", lambda n, a, b: min(a, b), lambda at, a, b: at.call("umin", a, b), commutes=True),
    "mul": _by_lane("vv", lambda n, a, b: a * b, lambda at, a, b: at.b.mul(a, b), commutes=True),
    "mul_high": _by_lane("vv", lambda n, a, b: a * b >> n, commutes=True),
    "mul_halves": _by_lane("vv", lambda n, a, b: (a & mask(n // 2)) * (b & mask(n // 2)),
                           lambda at, *ab: at.b.mul(*(at.b.and_(x, at.all(mask(at.lane // 2))) for x in ab)),
                           commutes=True),
    "and": _by_lane("vv", lambda n, a, b: a & b, lambda at, a, b: at.b.and_(a, b), commutes=True),
    "or": _by_lane("vv", lambda n, a, b: a | b, lambda at, a, b: at.b.or_(a, b), commutes=True),
    "xor": _by_lane("vv", lambda n, a, b: a ^ b, lambda at, a, b: at.b.xor(a, b), commutes=True),
    "not_and": _by_lane("vv", lambda n, a, b: ~a & b, lambda at, a, b: at.b.and_(at.b.xor(a, at.all(-1)), b)),
    "truth_table": VectorOperation("vvvi", _looked_up),
    # A count of the lane's width or more shifts every bit out.
    "shl": _by_lane("vi", lambda n, a, count: a << count, lambda at, a, count: at.shift("shl", a, count)),
    "shr": _by_lane("vi", lambda n, a, count: a >> count, lambda at, a, count: at.shift("lshr", a, count)),
    "shr_signed": _by_lane("vi", lambda n, a, count: signed(a, n) >> count,
                           lambda at, a, count: at.shift("ashr", a, min(count, at.lane - 1))),
    "shl_each": _by_lane("vv", lambda n, a, count: a << min(count, n)),
    "shr_each": _by_lane("vv", lambda n, a, count: a >> min(count, n)),
    "rol": _by_lane("vi", lambda n, a, count: rotate(a, count, n),
                    lambda at, a, count: at.call("fshl", a, a, at.all(count % at.lane))),
    "rol_each": _by_lane("vv", lambda n, a, b: rotate(a, b, n), lambda at, a, b: at.call("fshl", a, a, b)),
    "ror_each": _by_lane("vv", lambda n, a, b: rotate(a, -b, n), lambda at, a, b: at.call("fshr", a, a, b)),
    "equal": _by_lane("vv", lambda n, a, b: -(a == b),
                      lambda at, a, b: at.b.sext(at.b.icmp_unsigned("==", a, b), at.kind), commutes=True),
    "greater_signed": _by_lane("vv", lambda n, a, b: -(signed(a, n) > signed(b, n)),
                               lambda at, a, b: at.b.sext(at.b.icmp_signed(">", a, b), at.kind)),
    "where_equal": _by_lane("vv", lambda n, a, b: a == b, lambda at, a, b: at.b.icmp_unsigned("==", a, b),
                            commutes=True, gives_mask=True),
    "where_below": _by_lane("vv", lambda n, a, b: a < b, lambda at, a, b: at.b.icmp_unsigned("<", a, b),
                            gives_mask=True),
    "where_any": _by_lane("vv", lambda n, a, b: a & b != 0,
                          lambda at, a, b: at.b.icmp_unsigned("!=", at.b.and_(a, b), at.all(0)),
                          commutes=True, gives_mask=True),
    "where_none": _by_lane("vv", lambda n, a, b: a & b == 0,
                           lambda at, a, b: at.b.icmp_unsigned("==", at.b.and_(a, b), at.all(0)),
                           commutes=True, gives_mask=True),
    "where_negative": _by_lane("v", lambda n, a: a >> n - 1,
                               lambda at, a: at.b.icmp_signed("<", a, at.all(0)), gives_mask=True),
    "blend": _by_lane("vvk", lambda n, a, b, k: b if k else a, lambda at, a, b, k: at.b.select(k, b, a)),
    "blend_by_sign": _by_lane("vvv", lambda n, a, b, signs: b if signs >> n - 1 else a),
    "splat": _by_lane("s", lambda n, scalar: scalar, lambda at, scalar: at.splat(scalar)),
    "from_scalar": VectorOperation("s", lambda _, n, a: a & mask(n),
                                   lambda at, a: at.insert(at.all(0), a, 0)),
    "insert": VectorOperation("vsi", _inserted, lambda at, *operands: at.insert(*operands)),
    "zip_low": _by_row("vv", lambda a, b: _zipped(a, b)[: len(a)]),
    "zip_high": _by_row("vv", lambda a, b: _zipped(a, b)[len(a) :]),
    "shuffle_bytes": _by_row("vv", lambda a, picks: (0 if n & 0x80 else a[n & 15] for n in picks), False),
    # An immediate has two bits for each of four lanes of the result.
    "shuffle_first_four": _by_row("vi", lambda a, order: _four_of(a, a, order) + a[4:]),
    "shuffle_last_four": _by_row("vi", lambda a, order: a[:4] + _four_of(a[4:], a[4:], order)),
    "shuffle_pairs": _by_row("vvi", _four_of),
    "shuffle_rows": VectorOperation("vvi", _shuffled_rows, _shuffled),
    "pick_rows": VectorOperation("vvi", _picked_rows, _shuffled),
    # The indices come first. Where the mask of the last is clear, a lane keeps its index.
    "permute": VectorOperation("vv", _permuted),
    "permute_two": VectorOperation("vvv", _permuted),
    "permute_two_where": VectorOperation(
        "vvvk", _permuted_where, lambda at, a, b, c, k: at.b.select(k, at.other("permute_two", a, b, c), a)),
    # The bytes of each row of `a` above those of `b`, from this many up.
    "align_bytes": _by_row("vvi", lambda a, b, count: (b + a)[count : count + len(a)]),
    "lower_half": VectorOperation("w", lambda bits, _, a: a & mask(bits), lambda at, a: at.half(a, 0)),
    "upper_half": VectorOperation("w", lambda bits, _, a: a >> bits, lambda at, a: at.half(a, 1)),
    "join_halves": VectorOperation("hh", lambda _, n, a, b: a | b << n, lambda at, a, b: at.joined(a, b)),
    # Bits 0 and 4 of the immediate pick a half of each operand.
    "carryless_mul": _by_lane("vvi", _carryless),
    "add_low_product": _by_lane("vvv", lambda n, total, a, b: total + (a * b & mask(52))),
    "add_high_product": _by_lane("vvv", lambda n, old, a, b: old + ((a & mask(52)) * (b & mask(52)) >> 52)),
    "affine": VectorOperation("vvi", _affine(range(256))),
    "affine_of_inverse": VectorOperation("vvi", _affine(aes.INVERSES)),
    "sha_rounds": _by_row("vvv", sha.two_rounds, False),
    "sha_upper_words": _by_row("vvv", sha.upper_words, False),
    "sha_lower_words": _by_row("vvv", sha.lower_words, False),
    "sha_old_terms": _by_row("vv", sha.old_terms, False),
    "sha_new_terms": _by_row("vv", sha.new_terms, False),
    **{name: _by_lane("vv", lambda n, a, key, f=f: f(a, key)) for name, f in aes.ROUNDS.items()},
}
# fmt: on
