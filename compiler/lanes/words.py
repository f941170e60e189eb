"""The IR's operations on words, with a block in each lane. A word wider than a lane is several limbs."""

from collections.abc import Callable, Sequence
from functools import reduce

from roundsmith.compiler.ir.core import Op, mask
from roundsmith.compiler.lanes.arithmetic import Condition, LaneArithmetic, Unsupported

Limbs = list[Op]
BEYOND = "beyond"
"""The opcode of a limb that cannot be computed. That matters only if something needs it."""


class WordArithmetic:
    def __init__(self, math: LaneArithmetic, limbs_of: Callable[[Op], Limbs]) -> None:
        self.math, self.lane, self.limbs_of = math, math.lane, limbs_of

    def limbs(self, word: Op, limb: Callable[[int], Op]) -> Limbs:
        """Asks only for those that can have a bit set."""
        math, made = self.math, []
        for position in range(-(-word.bits // self.lane)):
            try:
                can_be_set = word.ones >> position * self.lane & mask(self.lane)
                made.append(limb(position) if can_be_set else math.zero)
            except Unsupported as lack:
                made.append(math.b.pure(BEYOND, math.bits, (), (str(lack),)))
        return made

    def compute(self, op: Op) -> Limbs:
        return self.limbs(op, lambda position: self._limb(op, position))

    def _limb(self, op: Op, position: int) -> Op:
        math, lane, bits = self.math, self.lane, min(self.lane, op.bits)
        word, low, count = op.args[0], position * lane, op.args[-1].constant
        match op.opcode:
            case "and" | "or" | "xor":
                return math.bitwise(op.opcode, *(self.limbs_of(arg)[position] for arg in op.args))
            case "add" | "sub":
                return self.sum(op.opcode, self.limbs_of(word), self.limbs_of(op.args[1]), position, bits)
            case "mul":
                return self._product(self.limbs_of(word), self.limbs_of(op.args[1]), position, bits)
            case "field":
                width = min(lane, op.attr[1] - low)
                return math.window(self.limbs_of(word), word.ones, op.attr[0] + low, width)
            case "shl" if count is not None:
                if bits < lane:
                    return math.shl(self.limbs_of(word)[0], count, bits)
                return math.window(self.limbs_of(word), word.ones, low - count, lane)
            case "rol" if count is not None:
                if op.bits <= lane:
                    return math.rol(self.limbs_of(word)[0], count, bits)
                return self._funnel(word, word, count, low)
            case "funnel" if op.bits >= lane:
                return self._funnel(word, op.args[1], op.attr[0], low)
            case "shl" | "shr" | "rol" | "ror" if op.bits <= lane:
                return math.shifted_by(
                    op.opcode, self.limbs_of(word)[0], *self._count(op.args[1], bits), bits
                )
            case "bswap":
                return math.swap_bytes(self.limbs_of(word)[-1 - position], bits)
            case "eq" | "lt":
                return math.flag(self._condition(op))
            case "select":
                then, otherwise = (self.limbs_of(arg)[position] for arg in op.args[1:])
                return math.select(self._condition(word), then, otherwise)
        raise Unsupported(f"the operation `{op.opcode}`")

    def _count(self, count: Op, bits: int) -> tuple[Op, int]:
        """With its ones. If a rotation has just brought round the bits that matter, half of it gives them."""
        is_brought_round = count.opcode == "rol" and count.args[1].constant == bits.bit_length() - 1
        if is_brought_round and count.bits == bits and not self.math.has("rol", 32):
            return self.math.shr(self.limbs_of(count.args[0])[0], bits - count.args[1].ones, bits), bits - 1
        return self.limbs_of(count)[0], count.ones

    def _funnel(self, high: Op, lower: Op, count: int, low: int) -> Op:
        limbs, ones = [*self.limbs_of(lower), *self.limbs_of(high)], lower.ones | high.ones << high.bits
        return self.math.window(limbs, ones, high.bits - count + low, self.lane)

    def sum(self, opcode: str, x: Limbs, y: Limbs, position: int, bits: int) -> Op:
        math = self.math
        combine = math.add if opcode == "add" else math.sub
        if position > 1:
            raise Unsupported("a carry across more than two lanes")
        total = combine(x[position], y[position], bits)
        if position == 0 or y[0] is math.zero:
            return total
        carries = math.below(math.add(x[0], y[0], bits), y[0]) if opcode == "add" else math.below(x[0], y[0])
        return combine(total, math.flag(carries), bits)

    def _product(self, x: Limbs, y: Limbs, position: int, bits: int) -> Op:
        math = self.math
        if position > 1:
            raise Unsupported("a product of more than two lanes")
        if position == 0:
            return math.mul(x[0], y[0], bits)
        crossed = [math.mul(a[0], b[1], bits) for a, b in ((x, y), (y, x)) if b[1] is not math.zero]
        return reduce(lambda a, b: math.add(a, b, bits), crossed, math.mul_high(x[0], y[0]))

    def _condition(self, flag: Op) -> Condition:
        math = self.math
        if flag.opcode == "xor" and flag.args[1].constant == 1:
            return self._condition(flag.args[0]).opposite
        if flag.opcode not in ("eq", "lt"):
            return math.equal(self.limbs_of(flag)[0], math.zero).opposite
        left, right = flag.args
        pairs: Sequence[tuple[Op, Op]] = list(zip(self.limbs_of(left), self.limbs_of(right), strict=True))
        if not (left.ones | right.ones) >> self.lane or len(pairs) == 1:
            is_equality = flag.opcode == "eq"
            return math.equal(*pairs[0]) if is_equality else math.below(*pairs[0], left.ones | right.ones)
        if flag.opcode == "lt":
            raise Unsupported("a comparison of words wider than a lane")
        differences = (math.bitwise("xor", *pair) for pair in pairs)
        return math.equal(reduce(lambda a, b: math.bitwise("or", a, b), differences), math.zero)


def is_lanewise(ops: Sequence[Op], lane: int) -> bool:
    """Whether one vector can do all of these, a word to a lane."""
    shapes = {(op.opcode, op.attr, op.args[1].constant if op.opcode in ("shl", "rol") else 0) for op in ops}
    (opcode, _, count), *others = shapes
    is_known = (
        opcode in ("and", "or", "xor", "add", "sub", "field", "bswap", "shl", "rol") and count is not None
    )
    return is_known and not others and all(op.bits == op.args[0].bits == lane for op in ops)


def of_vectors(math: LaneArithmetic, like: Op, operand: Callable[[int], Op]) -> Op:
    """Does in every lane what one of those does. `operand` gives the vector for a position."""
    count, lane = like.args[-1].ones, math.lane
    match like.opcode:
        case "and" | "or" | "xor":
            return math.bitwise(like.opcode, operand(0), operand(1))
        case "add" | "sub":
            return (math.add if like.opcode == "add" else math.sub)(operand(0), operand(1), lane)
        case "field":
            return math.window([operand(0)], mask(lane), *like.attr)
        case "bswap":
            return math.swap_bytes(operand(0), lane)
    return (math.shl if like.opcode == "shl" else math.rol)(operand(0), count, lane)


def is_a_row(ops: Sequence[Op], lane: int) -> bool:
    """Whether they load neighbouring words, a lane each."""
    if any(op.opcode != "load" or op.index or op.args != ops[0].args or op.bits != lane for op in ops):
        return False
    first, size = ops[0].access, lane // 8
    return all(
        op.access == first._replace(offset=first.offset + size * n, size=size) for n, op in enumerate(ops)
    )
