"""Regroups pairs of vector operations, in place, so that what is the same for all vectors is done once."""

from collections import Counter

from roundsmith.compiler.ir.core import Block, Function, Op
from roundsmith.compiler.ir.vectors import evaluate, repeated

Term = tuple[int, Op]
"""With its sign."""


def regroup(function: Function) -> Function:
    uses = Counter(function.body.uses())
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        _Regrouping(block, uses).run()
    return function


def _terms(op: Op, lane: int) -> list[Term]:
    sign = {("add", lane): 1, ("sub", lane): -1}.get(op.attr)
    return [(1, op.args[0]), (sign, op.args[1])] if sign else []


def _is_uniform(op: Op) -> bool:
    """Whether it is a constant or a word of the key, and so the same in each interleaved vector."""
    return op.opcode in ("const", "broadcast") or op.lanewise == "splat"


class _Regrouping:
    def __init__(self, block: Block, uses: Counter[Op]) -> None:
        self.block, self.uses = block, uses
        self.constants: dict[int, Op] = {}

    def run(self) -> None:
        ops, self.block.ops = self.block.ops, []
        for op in ops:
            if op.lanewise == "shuffle_bytes":
                self._join_shuffles(op)
            elif op.lanewise:
                self._gather_uniform_terms(op)
            self.block.ops.append(op)

    def _join_shuffles(self, op: Op) -> None:
        inner, picks = op.args
        if inner.attr != op.attr or self.uses[inner] > 1 or {picks.opcode, inner.args[1].opcode} != {"const"}:
            return
        # A pick with its top bit set gives zero, so shuffle the picks with that bit flipped.
        top_bits = repeated(0x80, 8, op.bits)
        joined = evaluate(op.attr, op.bits, inner.args[1].ones ^ top_bits, picks.ones) ^ top_bits
        order = self.constants.setdefault(joined, Op("const", op.bits, (), (joined,), joined))
        op.args = (inner.args[0], order)

    def _gather_uniform_terms(self, op: Op) -> None:
        """As in `1 - x - k`, which becomes `(1 - k) - x`."""
        lane = op.attr[1]
        outer = _terms(op, lane)
        for (sign, inner), other in zip(outer, outer[::-1], strict=True):
            terms = [other, *((sign * own, term) for own, term in _terms(inner, lane))]
            uniform = sorted((term for term in terms if _is_uniform(term[1])), key=lambda term: -term[0])
            if self.uses[inner] > 1 or len(uniform) != 2 or not _is_uniform(other[1]):
                continue
            (first_sign, first), (second_sign, second) = uniform
            shared = Op("vector", op.bits, (first, second), _sum(first_sign * second_sign, lane))
            shared.origin = op.origin
            self.block.ops.append(shared)
            rest = next(term for term in terms if not _is_uniform(term[1]))
            # One of three terms is always added, so these two are not both subtracted.
            (_, added), (last_sign, last) = sorted([rest, (first_sign, shared)], key=lambda term: -term[0])
            op.args, op.attr = (added, last), _sum(last_sign, lane)
            return


def _sum(sign: int, lane: int) -> tuple[str, int]:
    return "add" if sign > 0 else "sub", lane
