"""Puts NEON's own operations in the place of those that it has only in another form.

Needs legal IR, and must come last: no other pass knows what it makes.
"""

from collections.abc import Sequence

from roundsmith.compiler.arm.neon import ROWS
from roundsmith.compiler.ir.core import Function, Module, Op
from roundsmith.compiler.ir.rewriter import Copier
from roundsmith.compiler.ir.vectors import ROW, evaluate, join, repeated, split
from roundsmith.compiler.passes.dead_code import remove_dead_code

_BYTES = ROW // 8
_ZEROING_INDEX = 0x8F
"""The bits of an index that count. With the highest, it is past the end of the table, which gives 0."""
_HALVES_SWAPPED = (*range(8, 16), *range(8))
_XOR = "xor", 32


def with_neon(module: Module, function: Function) -> Function:
    remove_dead_code(lowered := _Lowerer(module, function).run())
    return lowered


class _Lowerer(Copier):
    def _made(self, attr: tuple[object, ...], *args: Op) -> Op:
        return self.b.pure("vector", ROW, args, attr)

    def _all(self, value: int, lane: int) -> Op:
        return self.b.const(repeated(value, lane, ROW), ROW)

    def _picked(self, picks: Sequence[int], *args: Op) -> Op:
        return self._made(("picked_bytes", 8, *picks), args[0], args[-1])

    def visit(self, op: Op) -> Op:
        if not (name := op.lanewise):
            return super().visit(op)
        args, lane = self.values(op.args), op.attr[1]
        if name.startswith("aes"):
            return self._aes(name, *args)
        match name:
            case "shl" | "shr" | "shr_signed" | "rol":
                return self._shifted(op, args[0])
            case "shl_each" | "shr_each":
                counts = args[1] if _is_short(op.args[1], lane) else self._at_most(args[1], lane)
                if name == "shr_each":
                    counts = self._made(("sub", lane), self._all(0, lane), counts)
                return self._made(("signed_shift", lane), args[0], counts)
            case "shuffle_bytes":
                return self._shuffled(*args)
            case "carryless_mul":
                return self._carryless(op.attr[2], *args)
            case "sha_new_terms":
                return self._next_words(*op.args)
        return super().visit(op) if ROWS[name].c else self._moved(op, args)

    def _moved(self, op: Op, args: Sequence[Op]) -> Op:
        """What it does to bytes that hold their own numbers is the list of picks."""
        numbered = (join(range(n * _BYTES, (n + 1) * _BYTES), 8) for n in range(len(args)))
        return self._picked(split(evaluate(op.attr, ROW, *numbered), ROW, 8), *args)

    def _shifted(self, op: Op, x: Op) -> Op:
        name, lane, count = op.attr
        count = count % lane if name == "rol" else min(count, lane - (name == "shr_signed"))
        if count in (0, lane):
            return self._all(0, lane) if count else x
        return (
            self._moved(op, [x]) if name == "rol" and count % 8 == 0 else self._made((name, lane, count), x)
        )

    def _at_most(self, counts: Op, lane: int) -> Op:
        """NEON reads only the lowest byte of a count."""
        return self._made(("min", lane), counts, self._all(lane, lane))

    def _shuffled(self, table: Op, indices: Op) -> Op:
        kept = self._all(_ZEROING_INDEX, 8)
        if indices.opcode == "const":
            picks = split(indices.ones & kept.ones, ROW, 8)
            if max(picks) < _BYTES:
                return self._picked(picks, table)
            indices = self.b.const(join(picks, 8), ROW)
        elif _mask_of(indices) & ~kept.ones:
            indices = self._made(("and", 32), indices, kept)
        return self._made(("table_bytes", 8), table, indices)

    def _aes(self, name: str, state: Op, key: Op) -> Op:
        """ARM's round xors first, so it takes in the key of the round before."""
        way = "_inv" * ("inv" in name)
        halves = state.args if state.attr == _XOR else (state, self._all(0, 8))
        state = self._made((f"aes{way}_boxes", 8), *halves)
        state = state if "last" in name else self._made((f"aes{way}_mix", 8), state)
        return state if key.constant == 0 else self._made(_XOR, state, key)

    def _carryless(self, halves: int, x: Op, y: Op) -> Op:
        """NEON multiplies only like halves. Both mixed products share one swap."""
        if halves & 1 != halves >> 4 & 1:
            if y.opcode == "const":
                y = self.b.const(y.ones >> 64 | y.ones << 64, ROW)
            else:
                y = self.b.pure("opaque", ROW, (self._picked(_HALVES_SWAPPED, y),))
        return self._made(("high_carryless" if halves & 1 else "low_carryless", 64), x, y)

    def _next_words(self, sums: Op, last: Op) -> Op:
        """ARM's instruction also adds the words that lie seven back."""
        for terms, added in (sums.args, sums.args[::-1]) if sums.attr == ("add", 32) else ():
            if added.attr == ("align_bytes", 8, 4) and added.args[0] is last:
                return self._made(("sha_next_words", 32), *self.values([terms, added.args[1], last]))
        zero, last = self._all(0, 8), self.value(last)
        unwanted = self._picked(range(4, 4 + _BYTES), zero, last)
        return self._made(
            ("sha_next_words", 32), self._made(("sub", 32), self.value(sums), unwanted), zero, last
        )


def _mask_of(x: Op) -> int:
    """The bits that can be set."""
    return next((each.ones for each in x.args if each.opcode == "const"), -1) if x.lanewise == "and" else -1


def _is_short(counts: Op, lane: int) -> bool:
    """Whether each is sure to be at most the width of a lane."""
    if counts.lanewise == "sub" and counts.args[0].constant == repeated(lane, lane, ROW):
        counts = counts.args[1]
    return not _mask_of(counts) & ~repeated(lane - 1, lane, ROW)
