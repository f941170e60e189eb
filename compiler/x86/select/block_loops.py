"""Reshapes a kernel's loop over blocks, in place, for a 32-bit core whose window is small.

Needs legal, interleaved IR. Neither change touches the work on a block.
"""

from collections.abc import Iterator

from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import (
    INDEPENDENT,
    INDEX,
    NOTHING,
    POINTER,
    READS,
    Block,
    Function,
    Module,
    Op,
)
from roundsmith.compiler.ir.loops import step_of
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.machines import Core, Machine

_STRETCHES_IN_L1 = 8
_OPERATIONS_A_CYCLE_SAVED = 200
"""Beyond this, a miss costs under 1% of the work on its line."""


def preload_long_texts(function: Function, machine: Machine) -> None:
    """A text that cannot be in L1 goes in stretches, and each stretch's lines are fetched together first.

    Their misses then overlap each other. In the kernel, each would stop a core whose window it outlasts.
    """
    pipeline = machine.pipeline
    if machine.core is not Core.OUT_OF_ORDER or machine.window >= machine.issue_width * pipeline.l2_latency:
        return
    # The prover follows a chain of blocks through one loop, and not through two that nest.
    for loop in (loop for _, loop in _loops_over_blocks(function.body) if loop.attr[:1] == INDEPENDENT):
        body = loop.blocks[0]
        read = {op.args[0] for op in body.ops if op.opcode == "load" and op.access[:3] == (DATA, 0, 0)}
        for position, step in _pointers(body).items():
            work = len(body.ops) * pipeline.line_bytes / step
            if body.parameters[position] in read and work < _OPERATIONS_A_CYCLE_SAVED * pipeline.l2_latency:
                _in_stretches(loop, position, step, machine)
                return


def _in_stretches(loop: Op, text: int, step: int, machine: Machine) -> None:
    """The loop becomes the outer one, so that its results stay its own."""
    b, cache, line = _builder(), machine.pipeline.l1_data_bytes, machine.pipeline.line_bytes
    trips = max(1, cache // _STRETCHES_IN_L1 // step)

    def stretch(left: Op, *carried: Op) -> list[Op]:
        def preloaded() -> list[Op]:
            b.append(Op("preload", NOTHING, (carried[text - 1],), (-(-trips * step // line), line)))
            return [b.const(trips, INDEX)]

        (now,) = b.branch(b.lt(left, max(trips, cache // 2 // step)), lambda: [left], preloaded)
        _, *following = b.structured("loop", (now, *carried), loop.blocks, loop.attr)
        return [b.ne(rest := b.sub(left, now), 0), rest, *following]

    b.loop(loop.args, stretch)
    loop.blocks, loop.attr = b.block.ops[0].blocks, ()


def count_once(function: Function) -> None:
    """One offset, which rises to 0, replaces the count. The pointers become the ends of the texts."""
    for block, loop in list(_loops_over_blocks(function.body)):
        body, pointers = loop.blocks[0], _pointers(loop.blocks[0])
        if len(steps := set(pointers.values())) == 1 and _only_counts(body, pointers):
            _count_once(block, loop, list(pointers), *steps)


def _count_once(block: Block, loop: Op, pointers: list[int], step: int) -> None:
    b, body = _builder(), loop.blocks[0]
    length = b.mul(loop.args[0], step)
    ends = {position: b.advance(loop.args[position], length) for position in pointers}
    loop.args = b.negate(length), *loop.args[1:]
    offset, following = body.parameters[0], body.results[1]
    offset.ones, offset.name = following.ones, "offset"
    following.args = offset, b.const(step, INDEX)
    moved = {body.parameters[position]: end for position, end in ends.items()}
    for pointer, end in moved.items():
        end.name = f"end of {pointer.name or 'text'}"
    for op in body.ops:
        if op.opcode in (*READS, "store") and op.args[0] in moved:
            op.args, op.attr = (moved[op.args[0]], offset, *op.args[1:]), op.access._replace(scale=1)
    for op in block.ops:
        if op.opcode == "result" and op.args[0] is loop and op.attr[0] in ends:
            op.opcode, op.args, op.attr = "advance", (ends[op.attr[0]], b.const(0, INDEX)), ()
    place = block.ops.index(loop)
    block.ops[place:place] = b.block.ops


def _only_counts(body: Block, pointers: dict[int, int]) -> bool:
    """The count does nothing else, and each pointer is only the base of accesses that have no index."""
    uses = body.uses()
    bases = [op.args[0] for op in body.ops if op.opcode in ("load", "store") and not op.index]
    stepped = [(body.parameters[n], body.results[1 + n]) for n in pointers]
    return (
        step_of(body, body.parameters[0]) == -1
        and (uses.count(body.parameters[0]), uses.count(body.results[1])) == (1, 2)
        and all((uses.count(now), uses.count(then)) == (bases.count(now) + 1, 1) for now, then in stepped)
    )


def _loops_over_blocks(block: Block) -> Iterator[tuple[Block, Op]]:
    """Those that hold no other block, each with the block that it is in."""
    for op in block.ops:
        if op.opcode == "loop" and op.attr and not any(inner.blocks for inner in op.blocks[0].ops):
            yield block, op
        for inner in op.blocks:
            yield from _loops_over_blocks(inner)


def _pointers(body: Block) -> dict[int, int]:
    """The step of each that moves forward, by its place among the parameters."""
    steps = {n: step_of(body, each) or 0 for n, each in enumerate(body.parameters) if each.bits == POINTER}
    return {position: step for position, step in steps.items() if step > 0}


def _builder() -> Builder:
    b = Builder(Module(), "")
    b.flag_bits = INDEX
    return b
