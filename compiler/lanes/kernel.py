"""Makes of a loop over independent blocks a function whose trips each do one block in every lane.

Its arguments are the number of trips, the loop's other parameters, and the values that the loop only reads.
"""

from collections.abc import Sequence
from functools import partial

from roundsmith.compiler.ir.builder import Builder, Values, parameter
from roundsmith.compiler.ir.core import INDEPENDENT, INDEX, POINTER, Access, Block, Function, Module, Op, mask
from roundsmith.compiler.ir.loops import outer_values
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import join, split
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic, Unsupported
from roundsmith.compiler.lanes.blocks import Blocks
from roundsmith.compiler.lanes.lookups import Index, LaneOptions, Lookups
from roundsmith.compiler.lanes.transposes import interleaved, separated
from roundsmith.compiler.lanes.words import BEYOND, Limbs, WordArithmetic
from roundsmith.compiler.passes.dead_code import remove_dead_code


def in_lanes(
    module: Module, loop: Op, name: str, lane: int, how: LaneOptions, given: Values = ()
) -> Function:
    """Raises Unsupported. The function is not added to the module. With `given`, those are its arguments."""
    body = loop.blocks[0]
    blocks = Blocks(body, lane, how, tile=how.costs.target.vector_bits // 8)
    widener = Widener(Builder(Module({}, module.tables), name), blocks, lane, how)
    initial = loop.args if given else body.parameters
    return finished(widener.function(body, given or [*initial, *outer_values(body)], initial))


def finished(function: Function) -> Function:
    remove_dead_code(function)
    for op in function.body.walk():
        if op.opcode == BEYOND:
            raise Unsupported(*op.attr)
    return function


class Widener(Rewriter):
    """What is the same for every block is copied as it is, and spread over the lanes where it is used."""

    def __init__(self, b: Builder, blocks: Blocks, lane: int, how: LaneOptions) -> None:
        self.b, self.new, self.results = b, {}, {}
        self.blocks, self.varying, self.lane, b.flag_bits = blocks, blocks.varying, lane, INDEX
        self.math = LaneArithmetic(self.b, how.costs.target, lane)
        self.words = WordArithmetic(self.math, self.limbs_of)
        self.lookups = Lookups(self.math, how)
        self.limbs: dict[Op, Limbs] = {}
        self.yields: dict[Op, list[Limbs]] = {}
        self.stores: list[Op] = []

    def function(self, body: Block, given: Values, initial: Values) -> Function:
        b = self.b
        b.function.lanes, b.function.is_hot = self.math.count, True
        b.parameters.extend(self.parameters_of(Block([*given])))
        b.repeat(b.parameters[0], self.values(initial[1:]), partial(self._trip, body), INDEPENDENT)
        return b.finish()

    def _trip(self, body: Block, *values: Op) -> Values:
        self.new.update(zip(self.blocks.carried, values, strict=True))
        self.limbs[body.parameters[0]] = self.words.limbs(body.parameters[0], self._beyond)
        for counter in (value for value in self.blocks.carried if value.bits != POINTER):
            self.limbs[counter] = self.counted(counter)
        for op in body.ops:
            self.copy_op(op)
        self.write(self.stores)
        return self.blocks.stepped(self.b, values, self.math.count)

    def _beyond(self, position: int) -> Op:
        raise Unsupported("a value that lanes cannot hold")

    def counted(self, counter: Op) -> Limbs:
        """Each lane is as many steps ahead as its block is."""
        math, words = self.math, 8 * self.blocks.tile // self.lane
        turns = range(math.count)[:: 1 if self.blocks.stride > 0 else -1]
        image = join((turn for turn in turns for _ in range(words)), self.lane)
        vectors = [self.b.const(part, math.bits) for part in split(image, words * math.bits, math.bits)]
        ahead = [
            turn * self.blocks.steps[counter] & mask(counter.bits)
            for turn in split(separated(math, vectors)[0].ones, math.bits, self.lane)
        ]
        limbs = (join((n >> low for n in ahead), self.lane) for low in range(0, counter.bits, self.lane))
        distances = [self.b.const(limb, math.bits) for limb in limbs]
        first, bits = self.spread(self.new[counter]), min(self.lane, counter.bits)
        return self.words.limbs(counter, lambda n: self.words.sum("add", first, distances, n, bits))

    def limbs_of(self, op: Op) -> Limbs:
        return self.limbs[op] if op in self.limbs else self.spread(self.value(op))

    def spread(self, word: Op) -> Limbs:
        b, math, lane = self.b, self.math, self.lane

        def limb(position: int) -> Op:
            if word.constant is not None:
                return math.constant(word.ones >> position * lane)
            if word.opcode == "load" and 8 * word.access.size >= lane and math.has("broadcast"):
                offset = word.access.offset + position * lane // 8
                access = word.access._replace(offset=offset, size=lane // 8)
                return b.pure("broadcast", math.bits, word.args, access)
            return math.splat(b.field(word, position * lane, lane, max(INDEX, lane)))

        return self.words.limbs(word, limb)

    def copy_op(self, op: Op) -> None:
        self.b.origin = op.origin
        if op.opcode == "loop":
            self._loop(op)
        elif op not in self.varying:
            super().copy_op(op)
        elif op.opcode == "store":
            self.stores.append(op)
        elif op.bits > 0:
            self.limbs[op] = self._lanes_of(op)
            for limb in self.limbs[op]:
                limb.name = limb.name or op.name * (limb.opcode != "const")

    def _lanes_of(self, op: Op) -> Limbs:
        if op.opcode == "result" and op.args[0].opcode == "loop":
            return self.yields[op.args[0]][op.attr[0]]
        if op.opcode != "load":
            return self.words.compute(op)
        if op.access.region == DATA:
            return self.read(op)
        return self.words.limbs(op, lambda position: self._look_up(op, position))

    def _loop(self, op: Op) -> None:
        """An inner loop carries the limbs of what varies, but for those that are always zero."""
        body, math = op.blocks[0], self.math
        moves_apart = any(carried.bits == POINTER for carried in self.varying.intersection(body.parameters))
        if moves_apart or any(inner.opcode == "store" for inner in body.walk()):
            raise Unsupported("output from an inner loop")

        def shaped(values: Values) -> list[Limbs]:
            rest = iter(values)
            return [
                self.words.limbs(old, lambda _: next(rest)) if old in self.varying else [next(rest)]
                for old in body.parameters
            ]

        def flattened(values: Values) -> list[Op]:
            parts = []
            for old, value in zip(body.parameters, values, strict=True):
                if old in self.varying:
                    limbs = self.limbs_of(value)
                    lane = self.lane
                    parts += [limb for n, limb in enumerate(limbs) if old.ones >> n * lane & mask(lane)]
                else:
                    parts.append(self.value(value))
            return parts

        def trip() -> Values:
            for old, limbs in zip(body.parameters, shaped(parameters), strict=True):
                if old in self.varying:
                    self.limbs[old] = limbs
                else:
                    self.new[old], limbs[0].ones = limbs[0], old.ones
            for inner in body.ops:
                self.copy_op(inner)
            return [self.value(body.results[0]), *flattened(body.results[1:])]

        initial = flattened(op.args)
        parameters = [parameter(value.bits, value.name) for value in initial]
        made = math.b.nested(parameters, trip)
        self.yields[op] = shaped(math.b.structured("loop", tuple(initial), (made,)))
        self.results[op] = [limbs[0] for limbs in self.yields[op]]

    def _look_up(self, op: Op, position: int) -> Op:
        (base, *_), index, size = op.args, op.index, self.lane // 8
        if base in self.varying or index is None or index.ones >> self.lane:
            raise Unsupported("a look-up")
        loose = exact = self.limbs_of(index)[0]
        if index.opcode == "field" and index.ones == mask(index.attr[1]) and sum(index.attr) <= self.lane:
            loose = self.math.shr(self.limbs_of(index.args[0])[0], index.attr[0])
        start = position * size
        access = op.access._replace(offset=op.access.offset + start, size=min(size, op.access.size - start))
        return self.lookups.find(self.value(base), access, Index(exact, loose, index.ones + 1))

    def _accesses(self, blocks: int, tile: int) -> list[Access]:
        size, count, block = self.math.bits // 8, self.math.count, self.blocks.size
        start = (blocks - (count - 1) * (self.blocks.stride < 0)) * block + tile
        step = size if self.blocks.tile == block else block
        return [Access(DATA, start + at, 0, size) for at in range(0, block * count, step)]

    def _vectors(self, load: Op, tile: int) -> list[Op]:
        pointer, blocks, _ = self.blocks.where(load)
        return [self.b.load(self.math.bits, self.new[pointer], each) for each in self._accesses(blocks, tile)]

    def read(self, op: Op) -> Limbs:
        self.blocks.require_unwritten(op, self.stores)
        offset, size, lane, words = self.blocks.where(op)[2], op.access.size, self.lane, list[Op]()
        for tile in self.blocks.tiles:
            words[8 * tile // lane :] = separated(self.math, self._vectors(op, tile))
        ones = mask(8 * self.blocks.size)
        window = self.math.window
        return self.words.limbs(
            op, lambda n: window(words, ones, 8 * offset + n * lane, min(lane, 8 * size - n * lane))
        )

    def write(self, stores: Sequence[Op]) -> None:
        """Input that is only xored into the output need not be transposed."""
        math, lane, outputs = self.math, self.lane, self.blocks.outputs(stores)
        words = [math.zero] * (8 * self.blocks.size // lane)
        for store, (value, _) in zip(stores, outputs, strict=True):
            low, width = 8 * self.blocks.where(store)[2], 8 * store.access.size
            for n in range(low // lane, -(-(low + width) // lane)):
                start = max(0, n * lane - low)
                piece = math.window(self.limbs_of(value), value.ones, start, min(lane, width))
                if low % lane + width > lane and low % lane:
                    raise Unsupported("output across two lanes")
                words[n] = math.bitwise("or", words[n], math.shl(piece, low % lane))
        made: list[tuple[Op, Access]] = []
        for tile in self.blocks.tiles:
            vectors = interleaved(math, words[8 * tile // lane : 8 * (tile + self.blocks.tile) // lane])
            if xored := outputs[0][1]:
                pairs = zip(vectors, self._vectors(xored, tile), strict=True)
                vectors = [math.op("xor", 32, *pair) for pair in pairs]
            made += zip(vectors, self._accesses(0, tile), strict=True)
        for vector, access in made:
            self.b.store(vector, self.new[stores[0].args[0]], access)
