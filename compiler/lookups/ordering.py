"""Orders the planes of a sliced kernel, in place, so that few wait in registers.

They are made a word at a time. Here a load waits until it is used, as does what only adds it to a plane. An
operation that is the only user of a value follows that value at once.
"""

from collections import Counter, defaultdict
from collections.abc import Set

from roundsmith.compiler.ir.core import READS, Block, Function, Op
from roundsmith.compiler.ir.operations import OPERATIONS


def shorten_lives(function: Function, once_written: Set[str]) -> None:
    """In `once_written` regions, nothing that has been loaded is stored to again in the same block."""
    uses = Counter(function.body.uses())
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        _order(block, uses, once_written)


def _order(block: Block, uses: Counter[Op], once_written: Set[str]) -> None:
    unplaced, waiting, ordered = set(block.ops), dict[Op, None](), list[Op]()
    made_here = set(block.ops)
    users: dict[Op, list[Op]] = defaultdict(list)
    for op in block.ops:
        for arg in op.args:
            users[arg].append(op)

    def place(op: Op) -> None:
        unplaced.remove(op)
        waiting.pop(op, None)
        for used in (*op.args, *(value for inner in op.blocks for value in inner.uses())):
            if used in waiting:
                place(used)
        ordered.append(op)

    for op in block.ops:
        own = [arg for arg in op.args if arg in made_here]
        is_load = op.opcode in READS and op.access.region in once_written
        is_keying = _is_plain(op) and own and all(arg in waiting and _is_loaded(arg) for arg in own)
        if op in unplaced and (is_load or is_keying):
            waiting[op] = None
            continue
        while op in unplaced:
            place(op)
            for user in users[op] if uses[op] == 1 else ():
                is_ready = all(arg not in unplaced or arg in waiting for arg in user.args)
                op = user if is_ready and _is_plain(user) else op
    for op in list(waiting):
        place(op)
    block.ops = ordered


def _is_plain(op: Op) -> bool:
    return op.opcode == "vector" or op.opcode in OPERATIONS


def _is_loaded(op: Op) -> bool:
    """As it is, or with one of its words repeated."""
    return op.opcode in READS or (len(set(op.args)) == 1 and op.args[0].opcode in READS)
