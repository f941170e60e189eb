"""Covers the bitwise operations of a function, in place, with as few instructions as it can find."""

from collections import Counter
from itertools import product

from roundsmith.compiler.ir.core import Block, Function, Op, mask
from roundsmith.compiler.ir.vectors import evaluate
from roundsmith.compiler.machines.target import Target
from roundsmith.compiler.passes.dead_code import remove_dead_code

_GATES = ("and", "not_and", "or", "xor")
_COLUMNS = (0xF0, 0xCC, 0xAA)
_CUTS_KEPT = 12
_REFINEMENTS = 2

Cut = tuple[Op, ...]
"""At most three values, of which a gate's result is a function."""


def cover_logic(function: Function, target: Target) -> None:
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        if target.has("truth_table", 32, target.vector_bits):
            _Mapping(block).apply()
        else:
            _absorb_inversions(block)
    remove_dead_code(function)


def _is_all_ones(op: Op) -> bool:
    return op.constant == mask(op.bits)


def _absorb_inversions(block: Block) -> None:
    for op in block.ops:
        for first, second in (op.args, op.args[::-1]) if op.lanewise == "and" else ():
            if first.lanewise == "xor" and _is_all_ones(first.args[1]):
                op.attr, op.args = ("not_and", 32), (first.args[0], second)
                break


class _Mapping:
    """Technology mapping onto three-input tables: by area flow, and then by the exact area of each choice."""

    def __init__(self, block: Block) -> None:
        gates = [op for op in block.ops if op.lanewise in _GATES]
        uses, flow = Counter(block.uses()), dict[Op, float]()
        self.cuts: dict[Op, list[Cut]] = {}
        self.chosen: dict[Op, Cut] = {}
        for gate in gates:
            sides = ([()] if _is_all_ones(arg) else [(arg,), *self.cuts.get(arg, ())] for arg in gate.args)
            merged = {frozenset(a + b): tuple(dict.fromkeys(a + b)) for a, b in product(*sides)}
            cuts = [cut for cut in merged.values() if len(cut) <= 3]
            cuts.sort(key=lambda cut: sum(flow.get(leaf, 0) for leaf in cut))
            self.cuts[gate], self.chosen[gate] = cuts[:_CUTS_KEPT], cuts[0]
            flow[gate] = (1 + sum(flow.get(leaf, 0) for leaf in cuts[0])) / max(1, uses[gate])
        self.references = uses - Counter(arg for gate in gates for arg in gate.args)
        needed = {gate for gate in gates if self.references[gate]}
        for gate in reversed(gates):
            if gate in needed:
                needed.update(self.chosen[gate])
                self.references.update(self.chosen[gate])
        for gate in gates * _REFINEMENTS:
            if self.references[gate]:
                self._count(self.chosen[gate], -1)
                self.chosen[gate] = min(self.cuts[gate], key=self._area)
                self._count(self.chosen[gate], 1)

    def _count(self, cut: Cut, change: int) -> int:
        """Takes or drops a reference to each leaf. Gives the gates that this makes needed, or not needed."""
        area, pending = 0, list(cut)
        while pending:
            leaf = pending.pop()
            self.references[leaf] += change
            if leaf in self.chosen and self.references[leaf] == (change > 0):
                area += 1
                pending += self.chosen[leaf]
        return area

    def _area(self, cut: Cut) -> int:
        self._count(cut, 1)
        return self._count(cut, -1)

    def apply(self) -> None:
        changes = []
        for gate, cut in self.chosen.items():
            if self.references[gate] and set(cut) != {arg for arg in gate.args if not _is_all_ones(arg)}:
                table = _truth(gate, dict(zip(cut, _COLUMNS, strict=False)))
                changes.append((gate, (*cut, cut[-1], cut[-1])[:3], table))
        for gate, args, table in changes:
            gate.args, gate.attr = args, ("truth_table", 32, table)


def _truth(op: Op, known: dict[Op, int]) -> int:
    if op not in known:
        operands = [] if _is_all_ones(op) else [_truth(arg, known) for arg in op.args]
        known[op] = evaluate(op.attr, 32, *operands) & 0xFF if operands else 0xFF
    return known[op]
