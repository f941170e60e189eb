"""Makes operations, folding constants, applying the rules and sharing equal values as it goes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from roundsmith.compiler.ir import core
from roundsmith.compiler.ir.core import (
    INDEX,
    NOTHING,
    POINTER,
    Access,
    Block,
    Function,
    Module,
    Op,
    Table,
    mask,
)
from roundsmith.compiler.ir.operations import OPERATIONS, SHIFTS, compute, possible_ones
from roundsmith.compiler.ir.rules import RULES, constant_of
from roundsmith.compiler.ir.vectors import LANEWISE, evaluate

Operand = Op | int
Values = Sequence[Op]

_LOADS_REMEMBERED = 200
_SAFE_OFFSET = 1 << 24


class Builder:
    def __init__(self, module: Module, name: str, parameters: Sequence[tuple[str, int]] = ()) -> None:
        self.module = module
        self.function = Function(name, Block([parameter(bits, hint) for hint, bits in parameters]))
        self.block = self.function.body
        self.origin = core.NOWHERE
        self.op_count = 0
        self.flag_bits = 1
        """The width of a comparison's result. From `legalize` on, it must be a machine's."""
        self._floating: dict[Hashable, Op] = {}
        self._known: dict[Hashable, Op] = {}
        self._memory: dict[str, dict[Hashable, tuple[Op, Op]]] = {}

    @property
    def parameters(self) -> list[Op]:
        return self.function.body.parameters

    def finish(self, *results: Op) -> Function:
        self.function.body.results = list(results)
        self.module.functions[self.function.name] = self.function
        return self.function

    def const(self, value: int, bits: int) -> Op:
        value &= mask(bits)
        if (op := self._floating.get((value, bits))) is None:
            op = self._floating[value, bits] = Op("const", bits, (), (value,), value)
        return op

    def address(self, name: str) -> Op:
        """Of a table, or of a buffer if the name starts with `$`."""
        return self._floating.setdefault(name, Op("address", POINTER, (), (name,)))

    def table(self, size: int, values: Sequence[int], hint: str) -> Op:
        return self.address(self.module.table_name(Table(size, tuple(values)), hint))

    def buffer(self, size: int, hint: str) -> Op:
        name = core.unique_name("$" + (core.identifier(hint) or "array"), self.function.buffers)
        self.function.buffers[name] = size
        return self.address(name)

    def note_way(self, name: str, op: Op) -> None:
        self.function.ways[
            core.Way(name, op.access.region if isinstance(op.attr, Access) else "", op.origin.place)
        ] += 1

    def append(self, op: Op) -> Op:
        op.origin = self.origin
        self.block.ops.append(op)
        self.op_count += 1
        return op

    def pure(
        self, opcode: str, bits: int, args: tuple[Op, ...], attr: Any = (), ones: int | None = None
    ) -> Op:
        """An operation that no rule applies to."""
        key = opcode, bits, args, attr
        if (op := self._known.get(key)) is None:
            op = self._known[key] = self.append(Op(opcode, bits, args, attr, ones))
        return op

    def compute(self, opcode: str, bits: int, args: tuple[Op, ...], attr: Any = ()) -> Op:
        if OPERATIONS[opcode].commutes:
            if args[0].opcode == "const":
                args = args[::-1]
            elif known := self._known.get((opcode, bits, args[::-1], attr)):
                return known
        elif opcode in SHIFTS and args[1].opcode == "const":
            args = args[0], self.const(args[1].ones % bits, INDEX)
        if known := self._known.get((opcode, bits, args, attr)):
            return known
        if all(arg.opcode == "const" for arg in args):
            return self.const(compute(opcode, bits, [arg.ones for arg in args], attr), bits)
        op = Op(opcode, bits, args, attr, possible_ones(opcode, bits, args, attr))
        if not op.ones:
            return self.const(0, bits)
        for rule in RULES[opcode]:
            if (simpler := rule(self, op)) is not None:
                return simpler
        self._known[opcode, bits, args, attr] = op
        return self.append(op)

    def binary(self, opcode: str, left: Op, right: Operand) -> Op:
        """Shift and rotate counts are taken modulo the width; a divisor must not be 0."""
        if isinstance(right, int):
            right = self.const(right % left.bits, INDEX) if opcode in SHIFTS else self.const(right, left.bits)
        return self.compute(opcode, self.flag_bits if opcode in ("eq", "lt") else left.bits, (left, right))

    def add(self, left: Op, right: Operand) -> Op:
        return self.binary("add", left, right)

    def sub(self, left: Op, right: Operand) -> Op:
        return self.binary("sub", left, right)

    def mul(self, left: Op, right: Operand) -> Op:
        return self.binary("mul", left, right)

    def and_(self, left: Op, right: Operand) -> Op:
        return self.binary("and", left, right)

    def or_(self, left: Op, right: Operand) -> Op:
        return self.binary("or", left, right)

    def xor(self, left: Op, right: Operand) -> Op:
        return self.binary("xor", left, right)

    def eq(self, left: Op, right: Operand) -> Op:
        return self.binary("eq", left, right)

    def lt(self, left: Op, right: Operand) -> Op:
        return self.binary("lt", left, right)

    def ne(self, left: Op, right: Operand) -> Op:
        return self.xor(self.eq(left, right), 1)

    def ge(self, left: Op, right: Operand) -> Op:
        return self.xor(self.lt(left, right), 1)

    def negate(self, value: Op) -> Op:
        return self.sub(self.const(0, value.bits), value)

    def invert(self, value: Op) -> Op:
        return self.xor(value, -1)

    def shl(self, value: Op, count: int) -> Op:
        return self.binary("shl", value, count) if count < value.bits else self.const(0, value.bits)

    def shr(self, value: Op, count: int) -> Op:
        return self.field(value, count, value.bits - count, value.bits)

    def rol(self, value: Op, count: int) -> Op:
        return self.binary("rol", value, count)

    def bswap(self, value: Op) -> Op:
        return self.compute("bswap", value.bits, (value,))

    def field(self, value: Op, low: int, width: int, bits: int) -> Op:
        """`width` bits of `value` from bit `low` up, as a word of `bits`."""
        width = min(width, bits, value.bits - low)
        return self.compute("field", bits, (value,), (low, width)) if width > 0 else self.const(0, bits)

    def resize(self, value: Op, bits: int) -> Op:
        return value if value.bits == bits else self.field(value, 0, bits, bits)

    def select(self, condition: Op, then: Op, otherwise: Op) -> Op:
        return self.compute("select", then.bits, (condition, then, otherwise))

    def wide(self, opcode: str, args: Values) -> list[Op]:
        """The lower limb and the upper."""
        whole, bits = self.pure(opcode, NOTHING, tuple(args)), args[0].bits
        most = mask(bits)
        if opcode != "wide_sub":
            x, y, *others = (arg.ones for arg in args)
            most = x * y >> bits if opcode == "wide_mul" else y + others[1] + 1
        upper = mask(min(bits, max(1, most.bit_length())))
        return [self.pure("result", bits, (whole,), (i,), ones) for i, ones in enumerate((mask(bits), upper))]

    def vector(self, attr: tuple[Any, ...], args: Values, bits: int) -> Op:
        """`attr` is a name in `vectors.py`, the bits of a lane, and any immediate."""
        operation = LANEWISE[attr[0]]
        if operation.gives_mask:
            return self.pure("mask", args[0].bits // attr[1], tuple(args), attr)
        if all(arg.opcode == "const" for arg in args):
            return self.const(evaluate(attr, bits, *(arg.ones for arg in args)), bits)
        if attr[0] == "add" and args[0].attr == attr and args[1].opcode == args[0].args[1].opcode == "const":
            return self.vector(
                attr, [args[0].args[0], self.vector(attr, [args[0].args[1], args[1]], bits)], bits
            )
        if operation.commutes and (known := self._known.get(("vector", bits, tuple(args[::-1]), attr))):
            return known
        return self.pure("vector", bits, tuple(args), attr)

    def advance(self, pointer: Op, distance: Operand) -> Op:
        """A constant distance is signed; any other is not."""
        distance = self.const(distance, INDEX) if isinstance(distance, int) else distance
        if distance.constant is not None and (earlier := constant_of(pointer, "advance")) is not None:
            return self.advance(pointer.args[0], earlier + distance.constant)
        return pointer if distance.constant == 0 else self.pure("advance", POINTER, (pointer, distance))

    def load(self, bits: int, base: Op, access: Access, index: Op | None = None, ones: int = -1) -> Op:
        """What is in memory must fit in `bits`, and in `ones`."""
        args, access = self._addressed(base, access, index)
        ones &= mask(min(bits, 8 * access.size))
        if base.opcode == "address" and (table := self.module.tables.get(base.attr[0])):
            if not access.scale:
                element, skipped = divmod(access.offset, table.size)
                # Only code that never runs can reach outside the table.
                entry = table.values[element] if 0 <= element < len(table.values) else 0
                return self.const(entry >> 8 * skipped & ones, bits)
            return self.pure("load", bits, args, access, ones)
        remembered = self._memory.setdefault(access.region, {})
        if (args, access) in remembered:
            return self.resize(remembered[args, access][1], bits)
        op = self.append(Op("load", bits, args, access, ones))
        remembered[args, access] = op, op
        return op

    def store(self, value: Op, base: Op, access: Access, index: Op | None = None) -> None:
        args, access = self._addressed(base, access, index)
        remembered = self._memory.get(access.region, {})
        if (args, access) in remembered and remembered[args, access][1] is value:
            return
        op = self.append(Op("store", NOTHING, (*args, value), access))
        entries = list(remembered.items())[-_LOADS_REMEMBERED:]
        self._memory[access.region] = {key: old for key, old in entries if not core.may_overlap(old[0], op)}
        if not value.ones >> 8 * access.size:
            self._memory[access.region][args, access] = op, value

    def _addressed(self, base: Op, access: Access, index: Op | None) -> tuple[tuple[Op, ...], Access]:
        """Moves what is constant in the index into the access, where that cannot change the address."""
        offset, scale = access.offset, access.scale
        if (distance := constant_of(base, "advance")) is not None:
            base, offset = base.args[0], offset + core.signed(distance, INDEX)
        while index is not None and index.constant is None:
            step = constant_of(index, "add")
            count = constant_of(index, "shl")
            is_small = step is not None and abs(core.signed(step, INDEX)) < _SAFE_OFFSET
            if step is not None and is_small and index.args[0].ones < 1 << 31:
                offset += core.signed(step, INDEX) * scale
            elif count is not None and scale << count <= 8 and index.args[0].ones << count < 1 << 31:
                scale <<= count
            else:
                return (base, index), access._replace(offset=offset, scale=scale)
            index = index.args[0]
        return (base,), access._replace(offset=offset + (index.ones * scale if index else 0), scale=0)

    def call(self, name: str, args: Values, bits: int = NOTHING) -> Op:
        self._memory = {}
        return self.append(Op("call", bits, tuple(args), (name,)))

    def run(self, name: str, args: Values) -> None:
        self.call(name, args)

    def branch(
        self, condition: Op, then: Callable[[], Values | None], otherwise: Callable[[], Values | None]
    ) -> list[Op]:
        """Jumps on `condition`, which must not be secret. Each arm gives its values of the results."""
        if condition.constant is not None:
            return list((then if condition.constant else otherwise)() or ())
        return self.structured("if", (condition,), (self.nested([], then), self.nested([], otherwise)))

    def when(self, condition: Op, then: Callable[[], object]) -> None:
        def arm() -> None:
            then()

        self.branch(condition, arm, lambda: None)

    def loop(
        self, initial: Values, body: Callable[..., Values], ones: Sequence[int] = (), mark: Any = ()
    ) -> list[Op]:
        """Runs `body` at least once. It gives whether to go on, and then the next values."""
        parameters = [parameter(value.bits, value.name) for value in initial]
        for carried, known in zip(parameters, ones, strict=False):
            carried.ones &= known
        block = self.nested(parameters, lambda: body(*parameters))
        return self.structured("loop", tuple(initial), (block,), mark)

    def repeat(self, count: Op, initial: Values, body: Callable[..., Values], mark: Any = ()) -> list[Op]:
        """Runs `body` `count` times, which may be 0. It gives the next values."""
        return self.branch(
            self.ne(count, 0), lambda: self.count_down(count, initial, body, mark), lambda: initial
        )

    def count_down(self, count: Op, initial: Values, body: Callable[..., Values], mark: Any = ()) -> list[Op]:
        """As `repeat`, for a count that is not 0."""

        def trip(left: Op, *values: Op) -> Values:
            following = body(*values)
            left = self.add(left, -1)
            return [self.ne(left, 0), left, *following]

        return self.loop([count, *initial], trip, (), mark)[1:]

    def nested(self, parameters: list[Op], body: Callable[[], Values | None]) -> Block:
        outer, known = self.block, len(self._known)
        self.block, self._memory = Block(parameters), {}
        block = self.block
        block.results = list(body() or ())
        while len(self._known) > known:
            self._known.popitem()
        self.block, self._memory = outer, {}
        return block

    def structured(
        self, opcode: str, args: tuple[Op, ...], blocks: tuple[Block, ...], mark: Any = ()
    ) -> list[Op]:
        op = self.append(Op(opcode, NOTHING, args, mark))
        op.blocks = blocks
        yields = zip(*(block.results[opcode == "loop" :] for block in blocks), strict=True)
        kinds = ((values[0].bits, values[0].ones | values[-1].ones) for values in yields)
        return [self.pure("result", bits, (op,), (n,), ones) for n, (bits, ones) in enumerate(kinds)]


def parameter(bits: int, name: str = "") -> Op:
    op = Op("parameter", bits)
    op.name = name
    return op
