"""Adjusts a function to x86, in place: a register for tables in PIC, short displacements, and no `shld`."""

from bisect import bisect_left
from collections import defaultdict

from roundsmith.compiler.ir.core import INDEX, POINTER, READS, Access, Block, Function, Module, Op, mask
from roundsmith.compiler.ir.regions import DATA

_SHORT = 128
_WORTH_MOVING = 4


def prepare(module: Module, function: Function, pic: bool, bits: int, splits_funnels: bool = False) -> None:
    if splits_funnels:
        _split_funnels(function.body)
    if pic and bits == 32:
        _compute_literals(function.body)
    pic = pic or bits == 64
    _locate_tables(function.body, module)
    reads = (op for op in function.body.walk() if op.opcode in (*READS, "locate"))
    table_loads = [op for op in reads if op.access.region in module.tables]
    if pic and table_loads:
        function.body.ops.insert(0, base := Op("table_base", POINTER))
        for op in table_loads:
            op.args = (base, *op.args[1:])
    if function.is_hot:
        _centre_pointers(function.body, module)


def _split_funnels(block: Block) -> None:
    """On today's cores two shifts are never slower than `shld`, and on AMD's they are much quicker."""
    ops, block.ops = block.ops, []
    for op in ops:
        if op.opcode == "funnel":
            (high, low), (count,) = op.args, op.attr
            up = Op(
                "shl",
                op.bits,
                (high, Op("const", INDEX, (), (count,), count)),
                (),
                high.ones << count & mask(op.bits),
            )
            down = Op("field", op.bits, (low,), (op.bits - count, count), low.ones >> op.bits - count)
            for part in up, down:
                part.origin, part.block = op.origin, op.block
            op.opcode, op.args, op.attr = "or", (up, down), ()
            block.ops += [up, down]
        block.ops.append(op)
        for inner in op.blocks:
            _split_funnels(inner)


def _compute_literals(body: Block) -> None:
    """A constant vector would need the tables' register too. In MMX, each has one word twice."""
    made: dict[Op, Op] = {}
    first: list[Op] = []

    def computed(value: Op) -> Op:
        if value.opcode == "const" and value.bits == 2 * INDEX and value not in made:
            high, low = divmod(value.ones, 1 << INDEX)
            assert high == low
            word = Op("vector", value.bits, (Op("const", INDEX, (), (low,), low),), ("from_scalar", INDEX))
            made[value] = Op("vector", value.bits, (word, word), ("zip_low", INDEX))
            first.extend((word, made[value]))
        return made.get(value, value)

    for op in body.walk():
        op.args = tuple(map(computed, op.args))
        for block in op.blocks:
            block.results = list(map(computed, block.results))
    body.ops[:0] = first


def _locate_tables(block: Block, module: Module) -> None:
    """A table's address that is a value is found as that of a load would be."""
    ops, block.ops = block.ops, []

    def located(value: Op) -> Op:
        if value.opcode != "address" or value.attr[0] not in module.tables:
            return value
        block.ops.append(Op("locate", POINTER, (value,), Access(value.attr[0], 0, 0, 4)))
        return block.ops[-1]

    for op in ops:
        op.args = op.args if op.opcode in READS else tuple(map(located, op.args))
        block.ops.append(op)
        for inner in op.blocks:
            _locate_tables(inner, module)


def _centre_pointers(block: Block, module: Module) -> None:
    unmoved = {DATA, *module.tables}
    for op in list(block.ops):
        for inner in op.blocks:
            if op.opcode != "loop" or not op.attr:
                _centre_pointers(inner, module)
                continue
            inside = {*inner.parameters, *inner.walk()}
            by_base: dict[Op, list[Op]] = defaultdict(list)
            for access in inner.walk():
                is_scalar = access.opcode in ("load", "store") and not access.is_vector
                is_access = is_scalar and access.access.region not in unmoved
                if is_access and access.args[0] not in inside and access.args[0].opcode != "address":
                    by_base[access.args[0]].append(access)
            for base, accesses in by_base.items():
                if moved := _moved(base, accesses):
                    block.ops.insert(block.ops.index(op), moved)


def _moved(base: Op, accesses: list[Op]) -> Op | None:
    offsets = sorted(access.access.offset for access in accesses)

    def short(distance: int) -> int:
        return bisect_left(offsets, distance + _SHORT) - bisect_left(offsets, distance - _SHORT)

    distance = max(sorted({offset + _SHORT for offset in offsets}), key=short)
    if short(distance) < short(0) + _WORTH_MOVING:
        return None
    moved = Op("advance", POINTER, (base, Op("const", INDEX, (), (distance,), distance)))
    moved.name = base.name
    for access in accesses:
        access.args = (moved, *access.args[1:])
        access.attr = access.access._replace(offset=access.access.offset - distance)
    return moved
