"""Gives a kernel with secret look-ups a function that does many blocks at once, in the cheapest safe way.

Needs word IR. That function is legal already, and later passes leave it alone. A few blocks still take the
old loop, for `hiding` to make safe.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from roundsmith.compiler.ir.core import Block, Function, Module, Op, Way
from roundsmith.compiler.ir.loops import independent_loop, outer_values, trips_of
from roundsmith.compiler.ir.rewriter import Copier, Rewriter
from roundsmith.compiler.lanes.arithmetic import Unsupported
from roundsmith.compiler.lanes.blocks import Blocks
from roundsmith.compiler.lanes.lookups import LaneOptions
from roundsmith.compiler.lanes.widen import Caller, lane_trials, lanes_name
from roundsmith.compiler.lookups.bit_planes import BitSlicer
from roundsmith.compiler.lookups.byte_planes import ByteSlicer
from roundsmith.compiler.lookups.hiding import Hider
from roundsmith.compiler.lookups.sliced import LANE
from roundsmith.compiler.passes.dead_code import remove_dead_code
from roundsmith.compiler.passes.fuse.forms import Map
from roundsmith.compiler.passes.fuse.linear import by_distances

Lowering = Callable[[Module, Function], Function]
_WORTH_SLICING = 1.25
_OPERATIONS_A_CYCLE = 2.5
_CYCLES_TO_START = 300
"""For the copy, and for clearing the stack."""
_LOOKUPS_TOGETHER = 8


class _Trial(NamedTuple):
    cycles: float
    """For each block."""
    function: Function
    module: Module
    """With its helpers and tables."""


def slice_kernel(
    module: Module, function: Function, secrets: Set[Op], how: LaneOptions, legal: Lowering, fused: Lowering,
    why_scalar: dict[str, str],
) -> Function:  # fmt: skip
    """`legal` and `fused` are those passes."""
    loop, costs = independent_loop(function), how.costs
    if loop is None or any(op.args[:1] == (loop,) for op in function.body.walk()):
        return function
    hider, ops = Hider(module, function, secrets, costs), list(loop.blocks[0].walk())
    has_lookups = not hider.lookups.isdisjoint(ops)
    if any(op.opcode == "vector" or op in hider.divisions for op in ops) or not (
        has_lookups or any(op.opcode == "linear" for op in ops)
    ):
        return function
    lacks: list[str] = []
    trials = list(_trials(module, _outlined(function, loop), how, legal, fused, has_lookups, lacks))
    scalar = _operations(loop.blocks[0], hider) / _OPERATIONS_A_CYCLE
    if not trials or _WORTH_SLICING * min(trial.cycles for trial in trials) > scalar:
        if has_lookups:
            lack = f"this target's lanes cannot take {lacks[0]}" if lacks else ""
            why_scalar[function.name] = (
                "lanes are not estimated to be quicker than scalar code" if trials else lack
            )
        return function
    cycles, best, made = min(trials, key=lambda trial: trial.cycles)
    module.functions |= {name: f for name, f in made.functions.items() if name not in module.functions}
    module.functions[best.name] = best
    module.tables |= made.tables
    one_step = cycles * best.lanes + _CYCLES_TO_START
    return Caller(module, function, loop, best, math.ceil(one_step / scalar)).run()


def _outlined(function: Function, loop: Op) -> Function:
    """With the arguments that `Caller` gives."""
    body = loop.blocks[0]
    first = [Op("parameter", carried.bits) for carried in body.parameters]
    for new, old in zip(first, body.parameters, strict=True):
        new.name = old.name
    own = Op("loop", loop.bits, tuple(first), loop.attr)
    own.blocks = loop.blocks
    outer = Block([*first, *outer_values(body)], [own])
    return replace(function, name=lanes_name(function.name), body=outer, is_exported=False)


def _trials(
    module: Module, outlined: Function, how: LaneOptions, legal: Lowering, fused: Lowering, has_lookups: bool,
    lacks: list[str],
) -> Iterator[_Trial]:  # fmt: skip
    def lowered(first: Lowering) -> tuple[Module, Function]:
        scratch = Module({}, dict(module.tables))
        remove_dead_code(source := first(scratch, Copier(scratch, outlined).run()))
        remove_dead_code(source := legal(scratch, source))
        if target.bits == 64 and len(source.body.parameters) > target.most_arguments:
            raise Unsupported("a loop that reads more values than a call can pass in registers")
        return Module({}, scratch.tables), source

    @contextlib.contextmanager
    def attempt() -> Iterator[None]:
        try:
            yield
        except Unsupported as lack:
            lacks.append(str(lack))

    target = how.costs.target
    with attempt():
        scratch, source = lowered(lambda scratch, function: _WithoutMaps(scratch, function).run())
        for slicer in (ByteSlicer, BitSlicer) if has_lookups else (BitSlicer,):
            with attempt():
                made = Module({}, dict(scratch.tables))
                function = slicer(made, source, how).run()
                yield _Trial(slicer.spills * how.costs.cycles_a_block(function), function, made)
    if target.vector_bits and (not has_lookups or target.has("permute_two", 32, target.vector_bits)):
        with attempt():
            made, source = lowered(fused)
            loop = next(op for op in source.body.ops if op.blocks)
            for function in lane_trials(made, loop, source.name, how, source.body.parameters):
                loads = Blocks(loop.blocks[0], LANE, how, tile=target.vector_bits // 8).lookups
                function.ways.update(Way("permutes", op.access.region, op.origin.place) for op in loads)
                yield _Trial(how.costs.cycles_a_block(function), function, made)


class _WithoutMaps(Rewriter):
    """A linear map becomes shifts and masks, which in planes of bits are no work."""

    def visit(self, op: Op) -> Op | None:
        if op.opcode != "linear":
            return super().visit(op)
        return by_distances(self.b, self.value(op.args[0]), Map(False, op.attr, op.ones), op.bits)


def _operations(block: Block, hider: Hider) -> float:
    """About what one block takes once its look-ups are hidden."""
    total, lookups = 0.0, [op for op in block.ops if op in hider.lookups]
    for group in hider.by_table(lookups):
        count = min(len(group), _LOOKUPS_TOGETHER)
        total += hider.way(group[0], count)[1] * len(group) / count
    for op in block.ops:
        trips = trips_of(op) if op.opcode == "loop" else 1
        total += sum(trips * _operations(inner, hider) for inner in op.blocks)
        total += op.bits if op.opcode == "linear" or op in hider.entries else 1
    return total
