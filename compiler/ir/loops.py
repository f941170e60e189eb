"""What can be told about a loop over blocks: how its parameters step, and what differs between its trips."""

from collections.abc import Iterable, Mapping

from roundsmith.compiler.ir.core import INDEPENDENT, Block, Function, Op, mask, signed
from roundsmith.compiler.ir.regions import DATA

_USUAL_TRIPS = 8


def independent_loop(function: Function) -> Op | None:
    """The first that has not been interleaved."""
    return next((op for op in function.body.walk() if op.opcode == "loop" and op.attr == INDEPENDENT), None)


def blocks_a_trip(function: Function, loop: Op) -> int:
    """Interleaving notes its copies after the kind of a loop over blocks. Other loops have 0."""
    return function.lanes * (*loop.attr[1:], 1)[0] if loop.attr else 0


def step_of(body: Block, carried: Op) -> int | None:
    """What each trip adds to a parameter, if that is all that happens to it."""
    following = body.results[1 + body.parameters.index(carried)]
    if following is carried:
        return 0
    if following.opcode not in ("add", "advance") or following.args[0] is not carried:
        return None
    step = following.args[1]
    return None if step.constant is None else signed(step.ones, step.bits)


def trips_of(loop: Op) -> int:
    """Exact where it can be, and otherwise a guess."""
    return exact_trips(loop) or _USUAL_TRIPS


def executed(block: Block, callees: Mapping[str, Function] | None = None) -> int:
    """Operations, with the longer arm of each branch. Without `callees`, a call is one."""
    total = len(block.ops)
    for op in block.ops:
        inner = (callees[op.attr[0]].body,) if callees and op.opcode == "call" else op.blocks
        trips = trips_of(op) if op.opcode == "loop" else 1
        total += trips * max((executed(each, callees) for each in inner), default=0)
    return total


def exact_trips(loop: Op) -> int | None:
    """Of a loop that counts between constants."""
    body = loop.blocks[0]
    for carried, first, following in zip(body.parameters, loop.args, body.results[1:], strict=True):
        step = step_of(body, carried)
        stops = [
            op.args[1].constant
            for op in body.results[0].args
            if op.opcode == "eq" and op.args[0] is following
        ]
        if step and first.constant is not None and stops and stops[0] is not None:
            return max(1, signed(stops[0] - first.ones & mask(first.bits), first.bits) // step)
    return None


def varying_in(body: Block, allows_branches: bool = False, known: Iterable[Op] = ()) -> set[Op] | None:
    """The values that can differ from one block to another.

    None unless all blocks take the same path, and each writes nothing but its own output.
    """
    varying, count = {*body.parameters, *known}, -1
    while count < len(varying):
        count = len(varying)
        for op in body.walk():
            if op.opcode == "loop":
                inner = op.blocks[0]
                for carried, *sources in zip(inner.parameters, op.args, inner.results[1:], strict=True):
                    varying.update([carried] * any(source in varying for source in sources))
            elif op.opcode == "result" and op.args[0].opcode == "loop":
                varying.update([op] * (op.args[0].blocks[0].parameters[op.attr[0]] in varying))
            elif op.opcode == "result" and op.args[0].opcode == "if":
                varying.update(op for arm in op.args[0].blocks if arm.results[op.attr[0]] in varying)
            elif not varying.isdisjoint(op.args):
                varying.add(op)
    for op in body.walk():
        is_shared_store = op.opcode == "store" and op.access.region != DATA
        has_own_trips = op.opcode == "loop" and op.blocks[0].results[0] in varying
        branches = op.opcode == "if" and (op in varying or not allows_branches)
        if is_shared_store or op.opcode == "call" or has_own_trips or branches:
            return None
    return varying


def outer_values(body: Block) -> list[Op]:
    """Those that it uses and does not make, other than constants and addresses."""
    inside = {*body.parameters, *body.walk()}
    inside.update(carried for op in body.walk() for block in op.blocks for carried in block.parameters)
    return [v for v in dict.fromkeys(body.uses()) if v not in inside and v.opcode not in ("const", "address")]


def widest_step(functions: Iterable[Function]) -> int:
    """The most blocks that one trip of a kernel does."""
    return max([1, *(blocks_a_trip(f, op) for f in functions for op in f.body.walk() if op.opcode == "loop")])
