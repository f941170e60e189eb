"""A loop over independent blocks, as one that does several at once must know it."""

from collections.abc import Sequence

from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import POINTER, Block, Op
from roundsmith.compiler.ir.loops import step_of, varying_in
from roundsmith.compiler.ir.regions import DATA, TWEAKS
from roundsmith.compiler.lanes.arithmetic import Unsupported
from roundsmith.compiler.lanes.lookups import LaneOptions


class Blocks:
    def __init__(
        self, body: Block, lane: int, how: LaneOptions, allows_branches: bool = False, tile: int = 0
    ) -> None:
        """With `tile`, a block of whole lanes may have any size from that many bytes."""
        # A look-up by the key alone is alike for all blocks, but only lanes can hide it.
        varying = varying_in(body, allows_branches, _by_what_is_loaded(body) if how.is_constant_time else ())
        steps = [step_of(body, each) for each in body.parameters]
        self.steps = {c: step for c, step in zip(body.parameters, steps, strict=True) if step is not None}
        strides = {step for carried, step in self.steps.items() if carried.bits == POINTER}
        if varying is None:
            raise Unsupported("rounds that branch, or write to an array in memory")
        if any(op.opcode == "load" and op.access.region == TWEAKS for op in body.walk()):
            raise Unsupported("a tweak for each block")
        if None in steps or len(strides) != 1:
            raise Unsupported("blocks that do not go in step")
        self.varying, self.stride, self.size = varying, min(strides), abs(min(strides))
        self.carried = body.parameters[1:]
        self.lookups = [op for op in body.walk() if op.opcode == "load" and op.index and op in varying]
        is_tiled = 0 < tile < self.size and 8 * self.size % lane == 0
        self.tile = self.size if self.size.bit_count() == 1 else tile
        """The bytes of each block that are transposed together."""
        if not is_tiled and (self.size.bit_count() != 1 or 8 * self.size < lane):
            raise Unsupported(f"a block of {self.size} bytes; it must be {lane // 8} times a power of two")

    @property
    def tiles(self) -> list[int]:
        """Where each starts. The last may overlap the one before."""
        return [min(start, self.size - self.tile) for start in range(0, self.size, self.tile)]

    def stepped(self, b: Builder, values: Values, count: int) -> list[Op]:
        """What is carried, so many blocks later."""
        moves = ((b.advance if old.bits == POINTER else b.add, self.steps[old]) for old in self.carried)
        return [move(value, step * count) for (move, step), value in zip(moves, values, strict=True)]

    def where(self, op: Op) -> tuple[Op, int, int]:
        """Of input or output: the pointer, how many blocks on from it, and the offset in that block."""
        blocks, offset = divmod(op.access.offset, self.size)
        if op.index or op.args[0] not in self.steps or offset + op.access.size > self.size:
            raise Unsupported("data at a varying place")
        return op.args[0], blocks, offset

    def require_unwritten(self, load: Op, stores: Sequence[Op]) -> None:
        is_ahead = self.where(load)[1] * self.stride >= 0
        overlaps = (-load.access.size < load.access.offset - s.access.offset < s.access.size for s in stores)
        if not is_ahead or any(overlaps):
            raise Unsupported("input that may be output already")

    def outputs(self, stores: Sequence[Op]) -> list[tuple[Op, Op | None]]:
        """What each store computes, and the input that it only xors with that, if all of them have one."""
        covered = sorted(self.where(s)[2] + i for s in stores for i in range(s.access.size))
        if covered != list(range(self.size)) or {self.where(s)[:2] for s in stores} != {
            (stores[0].args[0], 0)
        }:
            raise Unsupported("output that is not one whole block")
        xored = [pair for store in stores if (pair := self._xored_input(store))]
        is_xor = len(xored) == len(stores) and len({self.where(load)[:2] for _, load in xored}) == 1
        return [*xored] if is_xor else [(store.args[-1], None) for store in stores]

    def _xored_input(self, store: Op) -> tuple[Op, Op] | None:
        value = store.args[-1]
        for load, other in (value.args, value.args[::-1]) if value.opcode == "xor" else ():
            is_input = load.opcode == "load" and load.access.region == DATA
            is_as_long = is_input and load.access.size == store.access.size
            if is_as_long and self.where(load)[2] == self.where(store)[2]:
                return other, load
        return None


def _by_what_is_loaded(body: Block) -> list[Op]:
    loads = [op for op in body.walk() if op.opcode == "load"]
    state = [op for op in loads if op.args[0].opcode != "address"]
    loaded = varying_in(Block([], body.ops), True, state) or set()
    return [op for op in loads if op.index in loaded]
