"""Bitslicing: a block in each bit of a register. A table is a circuit, and moving bits is only renaming."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import product

from roundsmith.compiler.circuits.network import Network
from roundsmith.compiler.circuits.tables import network_for
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import INDEX, Access, Function, Module, Op
from roundsmith.compiler.ir.operations import SHIFTS, compute
from roundsmith.compiler.ir.vectors import ROW, join
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic, Unsupported
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lanes.lookups import LaneOptions
from roundsmith.compiler.lookups.byte_planes import to_planes, to_words
from roundsmith.compiler.lookups.gates import Gates
from roundsmith.compiler.lookups.helpers import ARGUMENT, call_helper, name_for
from roundsmith.compiler.lookups.sliced import LANE, Planes, Slicer, ones_by

_GATES_WORTH_A_CALL, _MOST_INLINED_GATES = 24, {False: 90, True: 150}
_ROOM_FOR_GATES = {False: 2400, True: 8000}
"""In all kernels, on words and on vectors. Past that, even a small circuit is called."""
_ROOM_IF_SERIAL, _MANY_REGISTERS = 10_000, 16
_MOST_ENTRIES, _MOST_GATES = 1 << 13, 3000
_MOST_SPREAD_BYTES = 640
_MOVES = ("field", "bswap", "funnel")


class BitSlicer(Slicer):
    groups, spills = LANE, 1.5

    def __init__(self, module: Module, source: Function, how: LaneOptions) -> None:
        super().__init__(module, source, how)
        # Where instructions run one at a time, nothing hides the saves and moves around a call.
        # With many registers few are saved, and RISC-V reaches the far end of a large frame only slowly.
        is_serial = self.costs.machine.issue_width == 1 and self.costs.target.word_registers < _MANY_REGISTERS
        self.most_inlined = _MOST_INLINED_GATES[is_serial]
        self.room = (_ROOM_IF_SERIAL if is_serial else _ROOM_FOR_GATES[self.bits >= ROW]) / how.kernels
        self.gates = Gates(self.b, self.bits)
        self.math = LaneArithmetic(self.b, self.costs.target, LANE, self.bits) if self.bits > LANE else None
        self.loads: dict[object, list[Op]] = defaultdict(list)
        """By their region, and those of constant tables by their index too."""
        lookups = set(self.blocks.lookups)
        for op in self.body.walk():
            if op.opcode in ("mul", "wide_mul", "div", "mod") and op in self.varying:
                raise Unsupported("products")
            if op.opcode == "load":
                self.loads[op.access.region].append(op)
            if op in lookups:
                if not 0 < len(self.entries(op).values) <= _MOST_ENTRIES:
                    raise Unsupported("a table that is long, or comes from the key")
                self.loads[op.index].append(op)
        self.spread: dict[str, tuple[Op, int] | None] = {}

    def ones_of_planes(self, op: Op) -> list[int]:
        return ones_by(1, op)

    def planes_like(self, value: Op, model: Op) -> Planes:
        return self._of(value)

    def _of(self, op: Op) -> Planes:
        gates = self.gates
        if op in self.varying:
            return self.planes[op]
        if op.opcode == "const":
            return [gates.ones if bit else gates.zeros for bit in ones_by(1, op)]
        if _moves_bits(op) and all(arg in self.new or arg.opcode == "const" for arg in op.args):
            return self.computed(op)
        return [self._shared(op, n) if bit else gates.zeros for n, bit in enumerate(ones_by(1, op))]

    def computed(self, op: Op) -> Planes:
        gates, zeros = self.gates, self.gates.zeros
        if op.opcode == "load":
            planes = self._looked_up(op)
        elif op.opcode == "result":
            planes = self.planes[op.args[0]][op.attr[0] * op.bits :]
        elif op.opcode in ("wide_add", "wide_sub"):
            low, high, other_low, other_high = map(self._of, op.args)
            return self._sum(low + high, other_low + other_high, op.opcode == "wide_sub")
        elif _moves_bits(op):
            planes = self._moved(op.opcode, op.bits, [*map(self._of, op.args)], op.attr, op.args[-1].ones)
        else:
            x, y, *others = map(self._of, op.args)
            if op.opcode in ("and", "or", "xor"):
                planes = [gates.gate(op.opcode, *pair) for pair in zip(x, y, strict=True)]
            elif op.opcode in ("add", "sub"):
                planes = self._sum(x, y, op.opcode == "sub")
            elif op.opcode == "lt":
                planes = self._sum([*x, zeros], [*y, zeros], True)[-1:]
            elif op.opcode == "eq":
                planes = [gates.ones]
                for pair in zip(x, y, strict=True):
                    planes = [gates.gate("not_and", gates.gate("xor", *pair), planes[0])]
            elif op.opcode == "select":
                planes = [gates.choice(x[0], *pair) for pair in zip(y, others[0], strict=True)]
            elif op.opcode in SHIFTS:
                for bit in range(op.bits.bit_length() - 1):
                    moved = self._moved(op.opcode, op.bits, [x], (), 1 << bit)
                    planes = x = [gates.choice(y[bit], *pair) for pair in zip(moved, x, strict=True)]
            else:
                raise Unsupported(f"the operation `{op.opcode}`")
        return [planes[n] if bit and n < len(planes) else zeros for n, bit in enumerate(ones_by(1, op))]

    def _moved(
        self, opcode: str, bits: int, args: Sequence[Planes], attr: tuple[int, ...], count: int
    ) -> Planes:
        sources = _sources(opcode, bits, len(args[0]), attr, count * (opcode in SHIFTS))
        return [self.gates.zeros if source is None else args[source[0]][source[1]] for source in sources]

    def _sum(self, x: Planes, y: Planes, subtracts: bool) -> Planes:
        gate, carry, total = self.gates.gate, self.gates.zeros, []
        for a, b in zip(x, y, strict=True):
            differ = gate("xor", a, b)
            total.append(gate("xor", differ, carry))
            # Either the carry goes on, or it becomes `b`.
            carry = gate("xor", gate("and" if subtracts else "not_and", differ, gate("xor", b, carry)), carry)
        return total

    def _looked_up(self, op: Op) -> Planes:
        """Affine tables with the same index share their gates, as the multiples of a byte do."""
        entries, low = self.entries(op), 0
        values = entries.values
        if entries.is_affine:
            values = (0,) * len(values)
            for table in dict.fromkeys(self.entries(each) for each in self.loads[op.index]):
                if table.is_affine and len(table.values) == len(values):
                    shift = max(values).bit_length()
                    values = tuple(old | new << shift for old, new in zip(values, table.values, strict=True))
                    low = shift if table == entries else low
        else:
            self.b.note_way("a bitsliced circuit", op)
        network = network_for(values)
        inputs = self._of(op.args[1])[: network.inputs]
        if len(network.gates) > _MOST_GATES:
            raise Unsupported("a table that has no small circuit")
        room = self.room / max(1, self.sites)
        if len(network.gates) <= max(_GATES_WORTH_A_CALL, min(self.most_inlined, room)) or entries.is_affine:
            return self.gates.run(network, inputs)[low:]
        b, size = self.b, self.size
        buffer = self.area("circuit", size * max(network.inputs, len(network.outputs)))
        for n, plane in enumerate(inputs):
            b.store(plane, *self.at(buffer, n * size))
        call_helper(
            b, self.costs, f"circuit_{name_for(values)}", [buffer], partial(_circuit, network, self.bits)
        )
        return [b.load(self.bits, *self.at(buffer, n * size)) for n in range(len(network.outputs))]

    def _shared(self, op: Op, bit: int) -> Op:
        """A bit that all blocks have alike, in every lane."""
        b, math = self.b, self.math
        if op.opcode == "load" and (found := self._spread(op)):
            (buffer, start), (_, offset, scale, _) = found, op.access
            row = b.advance(buffer, b.mul(self.value(op.args[1]), 32 * scale)) if op.index else buffer
            access = Access(buffer.attr[0], 32 * (offset - start) + 4 * bit, 0, 4)
            if not math:
                return b.load(LANE, row, access)
            if math.has("broadcast"):
                return b.pure("broadcast", self.bits, (row,), access)
            skipped = access.offset % self.size
            words = b.load(self.bits, row, access._replace(offset=access.offset - skipped, size=self.size))
            return math.repeated_word(words, skipped // 4)
        word = b.field(self.value(op), bit - bit % LANE, LANE, LANE)
        if not math:
            return b.negate(b.field(word, bit % LANE, 1, LANE))
        return math.op("shr_signed", LANE, math.shl(math.splat(word), ~bit % LANE), LANE - 1)

    def _spread(self, load: Op) -> tuple[Op, int] | None:
        """A buffer with a word for each bit of the array, if that is small, and the array's offset."""
        region, loads = load.access.region, self.loads[load.access.region]
        if region not in self.spread:
            extents = [
                range(op.access.offset, op.access.offset + op.access.size) for op in loads if not op.index
            ]
            is_state = all(op.args[0] is load.args[0] for op in loads) and load.args[0] in self._given
            extents += [self.source.extents[region, False] for op in loads if op.index and is_state]
            self.spread[region] = None
            if is_state:
                extent = range(min(each.start for each in extents), max(each.stop for each in extents))
                if len(extent) <= _MOST_SPREAD_BYTES:
                    buffer = self.area("key_bits", 32 * len(extent))
                    self.spread[region] = buffer, extent.start
                    self.preparations.append(partial(self._fill, buffer, load, extent))
        return self.spread[region]

    @cached_property
    def _given(self) -> set[Op]:
        return set(self.source.body.parameters)

    def _fill(self, buffer: Op, load: Op, extent: range) -> None:
        b, region = self.b, buffer.attr[0]

        def trip(source: Op, target: Op) -> Values:
            byte = b.load(LANE, source, Access(load.access.region, extent.start, 0, 1))
            if self.widener:
                math = LaneArithmetic(b, self.costs.target, LANE, min(self.bits, 8 * LANE))
                for first in range(0, 8, math.count):
                    bits = b.const(join((1 << first + n for n in range(math.count)), LANE), math.bits)
                    masks = math.op("equal", LANE, math.and_(math.splat(byte), bits), bits)
                    b.store(masks, target, Access(region, 4 * first, 0, 4 * math.count))
            for n in () if self.widener else range(8):
                b.store(b.negate(b.field(byte, n, 1, LANE)), target, Access(region, 4 * n, 0, 4))
            return b.advance(source, 1), b.advance(target, 32)

        b.repeat(b.const(len(extent), INDEX), [self.value(load.args[0]), buffer], trip)

    def _transpose(self, buffer: Op, offset: int, is_inward: bool) -> None:
        name, body = (
            "to_bits" if is_inward else "to_words",
            partial(_transpose, self.costs, self.bits, is_inward),
        )
        call_helper(self.b, self.costs, name, [self.b.advance(buffer, offset)], body)

    def _place(self, buffer: Op, offset: int, bit: int) -> tuple[Op, Access]:
        """The planes of a byte lie four vectors apart."""
        return self.at(buffer, offset + (bit - bit % LANE + bit % LANE // 8 + bit % 8 * 4) * self.size)

    def taken_in(self, op: Op, buffer: Op, offset: int) -> Planes:
        for low in range(0, op.bits, LANE):
            self._transpose(buffer, offset + low * self.size, True)
        return [
            self.b.load(self.bits, *self._place(buffer, offset, n)) if bit else self.gates.zeros
            for n, bit in enumerate(ones_by(1, op))
        ]

    def laid_out(self, value: Op, buffer: Op, offset: int) -> None:
        for n, plane in enumerate(self._of(value)):
            self.b.store(plane, *self._place(buffer, offset, n))
        for low in range(0, value.bits, LANE):
            self._transpose(buffer, offset + low * self.size, False)


@cache
def _sources(
    opcode: str, bits: int, width: int, attr: tuple[int, ...], count: int
) -> list[tuple[int, int] | None]:
    """For each bit of the result, the operand and the bit that it is. The operation's own meaning tells."""
    sources, words = list[tuple[int, int] | None]([None] * bits), range(1 + (opcode == "funnel"))
    for word, n in product(words, range(width)):
        given = [(word == each) << n for each in words] + [count] * (opcode in SHIFTS)
        if result := compute(opcode, bits, given, attr):
            sources[result.bit_length() - 1] = word, n
    return sources


def _moves_bits(op: Op) -> bool:
    return op.opcode in _MOVES or (op.opcode in SHIFTS and op.args[1].opcode == "const")


def _circuit(network: Network, bits: int, b: Builder, base: Op) -> None:
    gates = Gates(b, bits)
    inputs = [
        b.load(bits, base, Access(ARGUMENT, n * gates.size, 0, gates.size)) for n in range(network.inputs)
    ]
    for n, plane in enumerate(gates.run(network, inputs)):
        b.store(plane, base, Access(ARGUMENT, n * gates.size, 0, gates.size))


def _transpose(costs: Costs, bits: int, is_inward: bool, b: Builder, base: Op) -> None:
    """Of 32 vectors, in place: each four by bytes, and then each fourth by bits."""
    gates = Gates(b, bits)

    def by_bytes(rows: list[Op]) -> list[Op]:
        if bits < ROW:
            return gates.transposed(rows, 8)
        return (to_planes if is_inward else to_words)(LaneArithmetic(b, costs.target, LANE), rows)

    def trip(count: int, pointer: Op) -> Values:
        apart, step = (1, 4) if count == 4 else (4, 1)
        places = [Access(ARGUMENT, n * apart * gates.size, 0, gates.size) for n in range(count)]
        rows = [b.load(bits, pointer, place) for place in places]
        for row, place in zip(
            by_bytes(rows) if count == 4 else gates.transposed(rows, 1), places, strict=True
        ):
            b.store(row, pointer, place)
        return [b.advance(pointer, step * gates.size)]

    for count in (4, 8) if is_inward else (8, 4):
        b.repeat(b.const(LANE // count, INDEX), [base], partial(trip, count))
