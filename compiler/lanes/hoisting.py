"""Moves what every trip of a vector kernel would compute alike to before its loop, in place."""

from collections import Counter

from roundsmith.compiler.ir.core import READS, Block, Op
from roundsmith.compiler.ir.loops import outer_values
from roundsmith.compiler.ir.regions import DATA

_TABLE_PARTS_KEPT = 20


def hoist_invariants(block: Block) -> None:
    """The kernel must write nothing but its output."""
    for op in list(block.ops):
        for inner in op.blocks:
            if op.attr:
                position = block.ops.index(op)
                block.ops[position:position] = [*_taken_from(inner), *_table_parts(inner)]
            else:
                hoist_invariants(inner)


def _taken_from(body: Block) -> list[Op]:
    changing = set(body.parameters)
    for op in body.ops:
        touches_data = op.opcode in (*READS, "store") and op.access.region == DATA
        stays = op.blocks or op.opcode == "mask" or (touches_data)
        if stays or any(arg in changing for arg in op.args):
            changing.add(op)
    taken: set[Op] = set()
    for op in reversed(body.ops):
        # Loading it from the frame would cost as much as loading it from where it is.
        is_cheap = op.opcode in READS and op.opcode != "gather" and op.access.size >= 4
        if op not in changing and (op in taken or (op.is_vector and not is_cheap)):
            taken.update((op, *op.args))
    moved = [op for op in body.ops if op in taken]
    body.ops = [op for op in body.ops if op not in taken]
    return moved


def _table_parts(body: Block) -> list[Op]:
    """Permutes are bound by their loads, so as much of a table in `eKey` as fits stays in registers."""
    outer = set(outer_values(body))
    # The second half can come straight from memory.
    permutes = (op for op in body.walk() if op.lanewise.startswith("permute_two"))
    halves = Counter(op.args[1] for op in permutes if op.attr[1] == 32)
    parts = [op for op, uses in halves.most_common() if op.opcode == "load" and uses > 1 and op not in outer]
    kept = [op for op in parts if outer.issuperset(op.args)][:_TABLE_PARTS_KEPT]
    for block in (body, *(block for op in body.walk() for block in op.blocks)):
        block.ops = [op for op in block.ops if op not in kept]
    return kept
