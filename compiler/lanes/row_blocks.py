"""Makes of a loop whose block is one row a function whose trips do a block in every row of a vector.

Its arguments are those of `kernel.py`'s.
"""

from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import INDEPENDENT, INDEX, Block, Function, Module, Op
from roundsmith.compiler.ir.loops import outer_values
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW, join, repeated
from roundsmith.compiler.lanes.arithmetic import Unsupported
from roundsmith.compiler.lanes.blocks import Blocks
from roundsmith.compiler.lanes.hoisting import hoist_invariants
from roundsmith.compiler.lanes.lookups import LaneOptions
from roundsmith.compiler.passes.dead_code import remove_dead_code


def in_rows(module: Module, loop: Op, name: str, how: LaneOptions) -> Function:
    """Raises Unsupported. The function is not added to the module."""
    body, target = loop.blocks[0], how.costs.target
    blocks, outer = Blocks(body, INDEX, how), outer_values(body)
    if 8 * blocks.size != ROW or any(op.blocks for op in body.ops) or any(value.is_vector for value in outer):
        raise Unsupported("blocks that are worked on in vector registers already")
    operations = {op.attr[:2] for op in body.ops if op.lanewise not in ("", "from_scalar")}
    bits = target.vector_bits
    if lacking := sorted(
        name for name, lane in operations if bits == ROW or not target.has(name, lane, bits)
    ):
        raise Unsupported(f"`{lacking[0]}` on more than one block")
    remove_dead_code(made := _Widener(Builder(Module({}, module.tables), name), blocks, bits).function(body))
    hoist_invariants(made.body)
    return made


class _Widener(Rewriter):
    def __init__(self, b: Builder, blocks: Blocks, bits: int) -> None:
        self.b, self.new, self.results, b.flag_bits = b, {}, {}, INDEX
        self.blocks, self.bits, self.count = blocks, bits, bits // ROW

    def function(self, body: Block) -> Function:
        b, blocks = self.b, self.blocks
        b.function.lanes, b.function.is_hot = self.count, True
        b.parameters.extend(self.parameters_of(Block([*body.parameters, *outer_values(body)])))
        counters = [op for op in body.ops if op.lanewise == "from_scalar" and op in blocks.varying]
        steps = [self._step(op.args[0]) for op in counters]
        turns = range(self.count)[:: 1 if blocks.stride > 0 else -1]
        initial = self.values(blocks.carried)
        for op, step in zip(counters, steps, strict=True):
            ahead = b.const(join((step * turn % (1 << INDEX) for turn in turns), ROW), self.bits)
            initial.append(
                b.vector(("add", 32), [self._in_each_row(self._at_first(op.args[0])), ahead], self.bits)
            )

        def trip(*values: Op) -> Values:
            scalars, vectors = values[: len(blocks.carried)], values[len(blocks.carried) :]
            self.new.update(zip([*blocks.carried, *counters], values, strict=True))
            for op in body.ops:
                if op not in counters:
                    self.copy_op(op)
            moves = (
                b.const(repeated(step * self.count % (1 << INDEX), ROW, self.bits), self.bits)
                for step in steps
            )
            moved = (b.vector(("add", 32), pair, self.bits) for pair in zip(vectors, moves, strict=True))
            return [*blocks.stepped(b, scalars, self.count), *moved]

        b.repeat(b.parameters[0], initial, trip, INDEPENDENT)
        return b.finish()

    def _step(self, op: Op) -> int:
        """By which a word goes up from one block to the next."""
        if op not in self.blocks.varying:
            return 0
        if op.opcode == "add" and op.bits == INDEX:
            return sum(map(self._step, op.args))
        if op not in self.blocks.carried or op.bits != INDEX:
            raise Unsupported("a word that is no counter among vectors")
        return self.blocks.steps[op]

    def _at_first(self, op: Op) -> Op:
        if op not in self.new and op.opcode not in ("const", "address"):
            for arg in op.args:
                self._at_first(arg)
            self.copy_op(op)
        return self.value(op)

    def _in_each_row(self, word: Op) -> Op:
        b, lowest = self.b, self.b.const(repeated((1 << INDEX) - 1, ROW, self.bits), self.bits)
        return b.vector(("and", 32), [b.vector(("splat", 32), [word], self.bits), lowest], self.bits)

    def value(self, op: Op) -> Op:
        if op.opcode == "const" and op.is_vector:
            return self.b.const(repeated(op.ones, ROW, self.bits), self.bits)
        return super().value(op)

    def visit(self, op: Op) -> Op | None:
        b, is_access = self.b, op.opcode in ("load", "store")
        if is_access and op.access.region == DATA:
            if 8 * op.access.size != ROW or op.index or op.access.offset % op.access.size:
                raise Unsupported("a part of a block among vectors")
            back = (self.count - 1) * (self.blocks.stride < 0) * self.blocks.size
            access = op.access._replace(offset=op.access.offset - back, size=self.bits // 8)
            if op.opcode == "load":
                return b.load(self.bits, self.value(op.args[0]), access)
            b.store(self.value(op.args[-1]), self.value(op.args[0]), access)
            return None
        if not op.is_vector:
            return super().visit(op)
        args = self.values(op.args)
        if op.opcode == "load" and op not in self.blocks.varying:
            return b.pure("broadcast", self.bits, tuple(args), op.access)
        if op.lanewise == "from_scalar":
            return self._in_each_row(args[0])
        if not op.lanewise:
            raise Unsupported("a look-up among vectors")
        return b.vector(op.attr, args, self.bits)
