"""Makes the small look-ups within one byte take the whole byte as their index, so that they fuse."""

from collections import defaultdict

from roundsmith.compiler.ir.core import INDEX, Function, Module, Op
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.passes.fuse.analysis import BYTE
from roundsmith.compiler.passes.fuse.linear import look_up

_NIBBLE = 4


def _byte_mates(module: Module, function: Function) -> set[Op]:
    """The look-ups of a kernel that share a byte of their index's word with another."""
    by_byte: dict[tuple[Op, int], list[Op]] = defaultdict(list)
    for op in function.body.walk() if function.is_hot else ():
        table = module.tables.get(op.access.region) if op.opcode == "load" else None
        if table and op.access.size == table.size and op.index and op.index.opcode == "field":
            low, width = op.index.attr
            if width <= _NIBBLE and low % BYTE + width <= BYTE:
                by_byte[op.index.args[0], low // BYTE].append(op)
    return {op for ops in by_byte.values() if len({op.index for op in ops}) > 1 for op in ops}


def index_by_bytes(module: Module, function: Function) -> Function:
    mates = _byte_mates(module, function)
    return _ByBytes(module, function, mates).run() if mates else function


class _ByBytes(Rewriter):
    def __init__(self, module: Module, function: Function, mates: set[Op]) -> None:
        super().__init__(module, function)
        self.mates = mates

    def visit(self, op: Op) -> Op | None:
        if op not in self.mates or not op.index:
            return super().visit(op)
        access, (low, _), ones = op.access, op.index.attr, op.index.ones
        entries = self.b.module.tables[access.region].values
        places = (access.offset + (byte >> low % BYTE & ones) * access.scale for byte in range(1 << BYTE))
        # An index that the checker has bounded more tightly than its bits do reaches no missing entry.
        values = tuple(entries[place // access.size % len(entries)] & op.ones for place in places)
        index = self.b.field(self.value(op.index.args[0]), low - low % BYTE, BYTE, INDEX)
        return look_up(self.b, index, values, op.bits, access.region)
