"""Keeps the 16 bytes around the library's AES rounds in one vector, from their load to their store.

Needs IR straight from elaboration, in which such a round is an `aes` of 32 bytes. It leaves none.
"""

from collections.abc import Sequence
from functools import reduce

from roundsmith.compiler.ir.core import INDEX, Access, Block, Function, Module, Op
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW, join
from roundsmith.compiler.passes.dead_code import remove_dead_code

_BYTES = ROW // 8
Byte = tuple[Op, int]
"""A word, and the number of a byte in it."""


def keep_in_rows(module: Module, function: Function) -> None:
    if any(op.opcode == "aes" for op in function.body.walk()):
        remove_dead_code(_Packer(module, function).run())


def _traced(byte: Byte) -> Byte:
    """Looks through the operations that only move it."""
    op, n = byte
    count = op.args[1].constant if op.opcode == "shl" else None
    if op.opcode == "field" and op.attr[0] % 8 == 0 and 8 * n + 8 <= op.attr[1]:
        return _traced((op.args[0], n + op.attr[0] // 8))
    if op.opcode == "and" and (op.args[1].constant or 0) >> 8 * n & 0xFF == 0xFF:
        return _traced((op.args[0], n))
    if op.opcode == "bswap":
        return _traced((op.args[0], op.bits // 8 - 1 - n))
    if count is not None and count % 8 == 0 and count <= 8 * n:
        return _traced((op.args[0], n - count // 8))
    sources = [arg for arg in op.args if arg.ones >> 8 * n & 0xFF] if op.opcode in ("or", "xor") else []
    return _traced((sources[0], n)) if len(sources) == 1 else byte


class _Packer(Rewriter):
    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(module, function)
        self.rounds: dict[Op, Op] = {}
        self.buffers: dict[Op, Op] = {}
        self.fresh: set[Op] = set()
        """The loads of this block that would still give the same."""
        self.rows: dict[Op, list[Op]] = {}
        """For a store that is part of a row, nothing; but for the last, all of them."""

    def copy_block(self, block: Block) -> list[Op]:
        self.fresh = set()
        self._find_rows([op for op in block.ops if op.blocks or op.opcode in ("load", "store", "call")])
        results = super().copy_block(block)
        self.fresh = set()
        return results

    def _find_rows(self, accesses: Sequence[Op]) -> None:
        """A store may wait for the rest of its row if only loads from elsewhere in the row come between."""
        row: list[Op] = []
        for op in accesses:
            is_plain = op.opcode in ("load", "store") and not op.index
            start = row[0].access.offset if row else 0
            end = start + sum(store.access.size for store in row)
            if op.opcode == "load" and (not row or op.access.region != row[0].access.region):
                continue
            if op.opcode == "load" and is_plain and end <= op.access.offset and op.access.region == "data":
                continue
            if not (op.opcode == "store" and is_plain):
                row = []
                continue
            continues = row and (op.args[0], *op.access[:2]) == (row[0].args[0], row[0].access.region, end)
            row = [*row, op] if continues else [op]
            if sum(store.access.size for store in row) == _BYTES:
                if all(self._has_round(_traced((store.args[-1], 0))) for store in row):
                    self.rows |= dict.fromkeys(row, []) | {op: row}  # noqa: RUF024
                row = []

    def _has_round(self, byte: Byte, depth: int = 3) -> bool:
        op, n = byte
        deeper = op.args if op.opcode == "xor" and depth else ()
        return op.opcode == "aes" or any(self._has_round(_traced((arg, n)), depth - 1) for arg in deeper)

    def visit(self, op: Op) -> Op | None:
        b = self.b
        if op.opcode == "aes":
            halves = op.args[:_BYTES], op.args[_BYTES:]
            operands = [self._packed([(arg, 0) for arg in half]) for half in halves]
            self.rounds[op] = b.vector((op.attr[0], ROW), operands, ROW)
            # Whatever wants single bytes loads them. If nothing does, the buffer is dead.
            self.buffers[op] = buffer = b.buffer(_BYTES, "round")
            b.store(self.rounds[op], buffer, Access(buffer.attr[0], 0, 0, _BYTES))
            return None
        if op.opcode == "field" and op.args[0].opcode == "aes":
            buffer, (low, width) = self.buffers[op.args[0]], op.attr
            size = (low + width - 1) // 8 - low // 8 + 1
            whole = b.load(8 * size, buffer, Access(buffer.attr[0], low // 8, 0, size))
            return b.field(whole, low % 8, width, op.bits)
        if op in self.rows and not self.rows[op]:
            return None
        if op in self.rows:
            first = self.rows[op][0]
            pieces = [(store.args[-1], n) for store in self.rows[op] for n in range(store.access.size)]
            row = self._packed(pieces)
            b.store(row, self.value(first.args[0]), first.access._replace(size=_BYTES))
        if op.opcode == "load":
            self.fresh.add(op)
        elif op.opcode in ("store", "call"):
            self.fresh = {
                x for x in self.fresh if op.opcode == "store" and x.access.region != op.access.region
            }
        return None if op in self.rows else super().visit(op)

    def _packed(self, given: Sequence[Byte]) -> Op:
        b, row = self.b, [_traced(byte) for byte in given]
        first, skipped = row[0]
        if all(op.opcode == "const" for op, _ in row):
            return b.const(join((op.ones >> 8 * n for op, n in row), 8), ROW)
        if first in self.rounds and row == [(first, n) for n in range(_BYTES)]:
            return self.rounds[first]
        if all(op in self.fresh and n < op.access.size for op, n in row):
            shifted = ((op, op.access.offset + n - i) for i, (op, n) in enumerate(row))
            places = [(op.args, op.access.region, op.access.scale, offset) for op, offset in shifted]
            if len(set(places)) == 1 and first.access.region not in b.module.tables:
                access = first.access._replace(offset=first.access.offset + skipped, size=_BYTES)
                return b.load(ROW, self.value(first.args[0]), access, first.index and self.value(first.index))
        if all(op.opcode == "xor" for op, _ in row):
            sides = [self._packed([(op.args[side], n) for op, n in row]) for side in (0, 1)]
            return b.vector(("xor", 32), sides, ROW)
        fields = (b.field(self.value(op), 8 * n, 8, INDEX) for op, n in given)
        pieces = [b.shl(byte, 8 * (i % 4)) for i, byte in enumerate(fields)]
        vector = b.vector(("from_scalar", 32), [reduce(b.or_, pieces[:4])], ROW)
        for lane in range(1, 4):
            word = reduce(b.or_, pieces[4 * lane : 4 * lane + 4])
            vector = b.vector(("insert", 32, lane), [vector, word], ROW)
        return vector
