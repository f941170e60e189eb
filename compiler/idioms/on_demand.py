"""Copies a straight block with some of its values made another way, each value when it is first wanted."""

from collections.abc import Callable, Mapping

from roundsmith.compiler.ir.core import Block, Function, Module, Op
from roundsmith.compiler.ir.rewriter import Rewriter

Maker = Callable[[Rewriter], Op]


class TooEarly(Exception):
    """A new way needs a load that a store must come before."""


class OnDemand(Rewriter):
    def __init__(
        self, module: Module, function: Function, makers: Mapping[Block, Mapping[Op, Maker]]
    ) -> None:
        super().__init__(module, function)
        self.blocks, self.waiting = makers, set[Op]()
        self.makers = {op: maker for each in makers.values() for op, maker in each.items()}

    def copy_block(self, block: Block) -> list[Op]:
        if block not in self.blocks:
            return super().copy_block(block)
        written = {op.access.region for op in block.ops if op.opcode == "store"}
        in_order = [op for op in block.ops if op.opcode in ("load", "store") and op.access.region in written]
        self.waiting = set(block.ops).difference(in_order)
        for op in in_order:
            self.copy_op(op)
        return self.values(block.results)

    def value(self, op: Op) -> Op:
        if op in self.waiting:
            self.waiting.remove(op)
            origin = self.b.origin
            self.copy_op(op)
            self.b.origin = origin
        elif op not in self.new and op.opcode == "load":
            raise TooEarly
        return super().value(op)

    def visit(self, op: Op) -> Op | None:
        return self.makers[op](self) if op in self.makers else super().visit(op)
