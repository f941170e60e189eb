"""The frame of a pass: copies a function through a builder, so that its result is simplified as well."""

from collections.abc import Sequence
from functools import partial

from roundsmith.compiler.ir.builder import Builder, parameter
from roundsmith.compiler.ir.core import Block, Function, Module, Op
from roundsmith.compiler.ir.operations import OPERATIONS


class Rewriter:
    """A pass overrides `visit` for the operations that it changes."""

    def __init__(self, module: Module, function: Function) -> None:
        self.source = function
        self.b = Builder(module, function.name)
        self.b.function.take_traits_of(function)
        self.new: dict[Op, Op] = {}
        self.results: dict[Op, list[Op]] = {}

    def run(self) -> Function:
        self.b.parameters.extend(self.parameters_of(self.source.body))
        return self.b.finish(*self.copy_block(self.source.body))

    def value(self, op: Op) -> Op:
        if op.opcode == "const":
            return self.b.const(op.ones, op.bits)
        return self.b.address(op.attr[0]) if op.opcode == "address" else self.new[op]

    def values(self, ops: Sequence[Op]) -> list[Op]:
        return [self.value(op) for op in ops]

    def parameters_of(self, block: Block) -> list[Op]:
        for old in block.parameters:
            self.new[old] = parameter(old.bits, old.name)
            self.new[old].ones = old.ones
        return self.values(block.parameters)

    def copy_block(self, block: Block) -> list[Op]:
        for op in block.ops:
            self.copy_op(op)
        return self.values(block.results)

    def copy_op(self, op: Op) -> None:
        self.b.origin = op.origin
        if (result := self.visit(op)) is not None:
            self.new[op] = result
            if op.name and not result.name and result.opcode != "const":
                result.name = op.name

    def visit(self, op: Op) -> Op | None:
        b = self.b
        if op.opcode == "result":
            return self.results[op.args[0]][int(op.attr[0])]
        args = self.values(op.args)
        if op.opcode in OPERATIONS:
            return b.compute(op.opcode, op.bits, tuple(args), op.attr)
        match op.opcode:
            case "load":
                return b.load(op.bits, args[0], op.access, args[1] if op.index else None, op.ones)
            case "store":
                b.store(args[-1], args[0], op.access, args[1] if op.index else None)
            case "vector" | "mask":
                return b.vector(op.attr, args, op.bits)
            case "advance":
                return b.advance(*args)
            case "call":
                return b.call(op.attr[0], args, op.bits)
            case "if":
                then, otherwise = op.blocks
                self.results[op] = b.branch(
                    args[0], partial(self.copy_block, then), partial(self.copy_block, otherwise)
                )
            case "loop":
                body = b.nested(self.parameters_of(op.blocks[0]), lambda: self.copy_block(op.blocks[0]))
                b.origin = op.origin
                self.results[op] = b.structured("loop", tuple(args), (body,), op.attr)
            case "wide_add" | "wide_sub" | "wide_mul":
                self.results[op] = b.wide(op.opcode, args)
            case _:
                return b.pure(op.opcode, op.bits, tuple(args), op.attr, op.ones)
        return None


class Copier(Rewriter):
    """Copies each operation as it is, and simplifies nothing."""

    def visit(self, op: Op) -> Op:
        copy = Op(op.opcode, op.bits, tuple(self.values(op.args)), op.attr, op.ones)
        copy.block = op.block
        copies = (self.b.nested(self.parameters_of(old), partial(self.copy_block, old)) for old in op.blocks)
        copy.blocks = tuple(copies)
        self.b.origin = op.origin
        return self.b.append(copy)
