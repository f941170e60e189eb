"""What kernels in planes of bytes and of bits share.

A trip has three parts. A loop brings the blocks' words to the stack, a group of lanes at a time. The rounds
then work on all groups at once, and another loop writes the output.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from roundsmith.compiler.ir.builder import Values, parameter
from roundsmith.compiler.ir.core import INDEPENDENT, INDEX, POINTER, Access, Block, Function, Module, Op, mask
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.lanes.arithmetic import Unsupported
from roundsmith.compiler.lanes.blocks import Blocks
from roundsmith.compiler.lanes.kernel import Widener, finished
from roundsmith.compiler.lanes.logic import cover_logic
from roundsmith.compiler.lanes.lookups import LaneOptions
from roundsmith.compiler.lookups.ordering import shorten_lives
from roundsmith.compiler.lookups.tables import Entries, entries_of

LANE = 32
Planes = list[Op]


class Slicer(Rewriter, ABC):
    """Needs a legal function that is just the loop over blocks. What all blocks share is copied as it is."""

    groups: int
    spills = 1.0
    """How much slower it is than its operations alone say."""

    def __init__(self, module: Module, source: Function, how: LaneOptions) -> None:
        super().__init__(module, source)
        self.loop = next(op for op in source.body.ops if op.blocks)
        self.body, self.costs, self.b.flag_bits = self.loop.blocks[0], how.costs, INDEX
        self.blocks = Blocks(self.body, LANE, how, allows_branches=True)
        self.varying, target = self.blocks.varying, how.costs.target
        self.bits = target.vector_bits or (2 * LANE if target.has("xor", LANE, 2 * LANE) else LANE)
        self.size = self.bits // 8
        self.widener = Widener(self.b, self.blocks, LANE, how) if target.vector_bits else None
        self.moved = self.bits if self.widener else LANE
        """The bits that go between the data and the stack at a time."""
        if self.widener:
            self.widener.new = self.new
        self.planes: dict[Op, Planes] = {}
        self.yields: dict[Op, list[Planes]] = {}
        self.preparations: list[Callable[[], None]] = []
        """What a call does once, before its first trip."""
        self.once_written: set[str] = set()
        """Buffers whose loads can wait until they are used."""

    @abstractmethod
    def computed(self, op: Op) -> Planes: ...

    @abstractmethod
    def planes_like(self, value: Op, model: Op) -> Planes:
        """Of any value, in the form that `model` has."""

    @abstractmethod
    def ones_of_planes(self, op: Op) -> list[int]:
        """For each, whether it can be other than 0."""

    @abstractmethod
    def taken_in(self, op: Op, buffer: Op, offset: int) -> Planes:
        """From its limbs in memory, each with a vector for each group."""

    @abstractmethod
    def laid_out(self, value: Op, buffer: Op, offset: int) -> None: ...

    def run(self) -> Function:
        b = self.b
        b.function.lanes = self.groups * self.bits // LANE
        b.parameters.extend(self.parameters_of(self.source.body))
        b.repeat(b.parameters[0], self.values(self.loop.args[1:]), self._trip, INDEPENDENT)

        def prepare() -> None:
            for preparation in self.preparations:
                preparation()

        b.block.ops[:0] = b.nested([], prepare).ops
        function = finished(b.finish())
        if self.widener:
            cover_logic(function, self.costs.target)
        shorten_lives(function, self.once_written)
        return function

    def area(self, hint: str, size: int) -> Op:
        buffer = self.b.buffer(size, hint)
        self.once_written.add(buffer.attr[0])
        return buffer

    def at(self, buffer: Op, offset: int) -> tuple[Op, Access]:
        return buffer, Access(buffer.attr[0], offset, 0, self.size)

    def entries(self, op: Op) -> Entries:
        if op.args[0] in self.varying:
            raise Unsupported("a look-up")
        return entries_of(op, self.b.module, self.source)

    @cached_property
    def sites(self) -> int:
        """How many look-ups the code has that are not affine."""
        return sum(not self.entries(op).is_affine for op in self.blocks.lookups)

    def _trip(self, *values: Op) -> Values:
        b, body, blocks = self.b, self.body, self.blocks
        data = [op for op in body.walk() if op.opcode in ("load", "store") and op.access.region == DATA]
        if not set(data) <= set(body.ops):
            raise Unsupported("data in an inner loop")
        stores = [op for op in data if op.opcode == "store"]
        for position, op in enumerate(data):
            if op.opcode == "load":
                blocks.require_unwritten(op, [store for store in data[:position] if store in stores])
        outputs = blocks.outputs(stores)
        needed = {value for value, _ in outputs}
        for op in reversed(body.ops):
            if op in needed or (op.blocks and op not in data):
                needed.update(() if op in data else op.args, *(block.uses() for block in op.blocks))
        if (
            any(op.bits == POINTER for op in needed.intersection(self.varying))
            or body.parameters[0] in needed
        ):
            raise Unsupported("a value that lanes cannot hold")
        inputs = [op for op in (*blocks.carried, *data) if op in needed]
        buffer, offsets = self._room(inputs, "input")
        self._each_group(values, buffer, partial(self._read, inputs, buffer.attr[0], offsets))
        self.planes |= {op: self.taken_in(op, buffer, at) for op, at in zip(inputs, offsets, strict=True)}
        self._copy_ops([op for op in body.ops if (op in needed or op.blocks) and op not in inputs])
        results = [value for value, _ in outputs]
        buffer, offsets = self._room(results, "output")
        for value, offset in zip(results, offsets, strict=True):
            self.laid_out(value, buffer, offset)
        self._each_group(values, buffer, partial(self._write, stores, buffer.attr[0], offsets))
        return blocks.stepped(b, values, b.function.lanes)

    def _room(self, values: Sequence[Op], hint: str) -> tuple[Op, list[int]]:
        offsets = [0]
        for value in values:
            offsets.append(offsets[-1] + value.bits // LANE * self.groups * self.size)
        return self.area(hint, offsets.pop()), offsets

    def _each_group(self, values: Values, buffer: Op, work: Callable[[Op], None]) -> None:
        def trip(place: Op, *carried: Op) -> Values:
            self.new.update(zip(self.blocks.carried, carried, strict=True))
            work(place)
            return [
                self.b.advance(place, self.moved // 8),
                *self.blocks.stepped(self.b, carried, self.moved // LANE),
            ]

        self.b.origin = self.loop.origin
        self.b.repeat(self.b.const(self.groups * self.bits // self.moved, INDEX), [buffer, *values], trip)

    def _limbs(self, op: Op, region: str, offset: int) -> list[Access]:
        step = self.groups * self.size
        return [Access(region, offset + n * step, 0, self.moved // 8) for n in range(op.bits // LANE)]

    def _read(self, inputs: Sequence[Op], region: str, offsets: Sequence[int], place: Op) -> None:
        b, widener = self.b, self.widener
        for op, offset in zip(inputs, offsets, strict=True):
            if widener:
                limbs = widener.read(op) if op.opcode == "load" else widener.counted(op)
            else:
                word = (
                    b.load(op.bits, self.new[op.args[0]], op.access) if op.opcode == "load" else self.new[op]
                )
                limbs = [b.field(word, low, LANE, LANE) for low in range(0, op.bits, LANE)]
            for limb, access in zip(limbs, self._limbs(op, region, offset), strict=True):
                b.store(limb, place, access)

    def _write(self, stores: Sequence[Op], region: str, offsets: Sequence[int], place: Op) -> None:
        b, words = self.b, []
        for (value, xored), offset in zip(self.blocks.outputs(stores), offsets, strict=True):
            limbs = [b.load(self.moved, place, access) for access in self._limbs(value, region, offset)]
            if self.widener:
                self.widener.limbs[value] = limbs
                continue
            word = b.const(0, value.bits)
            for n, limb in enumerate(limbs):
                word = b.or_(word, b.shl(b.resize(limb, value.bits), LANE * n))
            words.append(
                b.xor(word, b.load(xored.bits, self.new[xored.args[0]], xored.access)) if xored else word
            )
        if self.widener:
            self.widener.write(stores)
        for word, store in zip(words, stores, strict=False):
            b.store(word, self.new[store.args[0]], store.access)

    def _copy_ops(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.b.origin = op.origin
            if op.blocks:
                self._structured(op)
            elif op not in self.varying:
                self.copy_op(op)
            elif op.opcode == "result" and op.args[0].blocks:
                self.planes[op] = self.yields[op.args[0]][op.attr[0]]
            else:
                self.planes[op] = self.computed(op)

    def _structured(self, op: Op) -> None:
        """A loop or a branch hands on the planes that can be other than 0."""
        b, is_loop, zeros = self.b, op.opcode == "loop", self.b.const(0, self.bits)
        results = [each for each in self.body.walk() if each.opcode == "result" and each.args[0] is op]
        models = op.blocks[0].parameters if is_loop else sorted(results, key=lambda each: each.attr[0])
        if any(model.bits == POINTER and model in self.varying for model in models):
            raise Unsupported("data in an inner loop")

        def flattened(values: Values) -> list[Op]:
            parts = []
            for model, value in zip(models, values, strict=True):
                if model in self.varying:
                    pairs = zip(self.planes_like(value, model), self.ones_of_planes(model), strict=True)
                    parts += [plane for plane, ones in pairs if ones]
                else:
                    parts.append(self.value(value))
            return parts

        def shaped(values: Values) -> list[Planes]:
            rest = iter(values)
            shapes = (self.ones_of_planes(model) if model in self.varying else [1] for model in models)
            return [[next(rest) if ones else zeros for ones in shape] for shape in shapes]

        def inside(block: Block, parameters: list[Op]) -> Values:
            for old, planes in zip(block.parameters, shaped(parameters) if is_loop else (), strict=True):
                if old in self.varying:
                    self.planes[old] = planes
                else:
                    self.new[old], planes[0].ones = planes[0], old.ones
            self._copy_ops(block.ops)
            return [*self.values(block.results[:is_loop]), *flattened(block.results[is_loop:])]

        args = flattened(op.args) if is_loop else self.values(op.args)
        parameters = [parameter(value.bits, value.name) for value in args if is_loop]
        blocks = tuple(b.nested(parameters, partial(inside, block, parameters)) for block in op.blocks)
        self.yields[op] = shaped(b.structured(op.opcode, tuple(args), blocks))
        self.results[op] = [planes[0] for planes in self.yields[op]]


def ones_by(width: int, op: Op) -> list[int]:
    return [op.ones >> low & mask(width) for low in range(0, op.bits, width)]
