"""Steps a shift register that is written bit by bit a word at a time.

Needs word IR in which a loop carries each bit. That loop takes as many trips at once as the youngest tap
allows. Two bits have the same shape if one is the other so many clocks later, and then one word holds both.
"""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

from roundsmith.compiler.ir.builder import Builder, Values, parameter
from roundsmith.compiler.ir.core import CHAINED, Block, Function, Module, Op
from roundsmith.compiler.ir.loops import exact_trips
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.passes.dead_code import remove_dead_code

_SHORTEST = 8
_ON_WORDS = {"and": "and", "mul": "and", "or": "or", "xor": "xor", "add": "xor", "sub": "xor"}


class _Irregular(Exception):
    """The clocks are not alike, or one needs another of the same word."""


class _Register(NamedTuple):
    positions: range
    """Among the loop's parameters, oldest bit first."""
    pace: int


class _Shape(NamedTuple):
    number: int
    time: int | None
    """None for what is the same at every clock."""


def in_words(module: Module, function: Function, word: int) -> Function:
    if not any(op.opcode == "loop" and _registers(op.blocks[0]) for op in function.body.walk()):
        return function
    made = _Stepper(Module({}, module.tables), function, word).run()
    made.unrolled = function.unrolled
    remove_dead_code(made)
    return made


def _registers(body: Block) -> list[_Register]:
    places = {carried: position for position, carried in enumerate(body.parameters) if carried.bits == 1}
    moves = [places.get(value, position) - position for position, value in enumerate(body.results[1:])]
    registers, start = [], 0
    for move, group in groupby(moves):
        stop = start + len(list(group))
        if move and stop - start + abs(move) >= _SHORTEST:
            positions = range(start, stop + move) if move > 0 else range(stop - 1, start + move - 1, -1)
            registers.append(_Register(positions, abs(move)))
        start = stop
    held = [position for register in registers for position in register.positions]
    is_regular = len({register.pace for register in registers}) == 1 and len(set(held)) == len(held)
    return registers if is_regular and not any(op.blocks or op.opcode == "call" for op in body.ops) else []


class _Stepper(Rewriter):
    def __init__(self, module: Module, function: Function, word: int) -> None:
        super().__init__(module, function)
        self.word = word

    def visit(self, op: Op) -> Op | None:
        if op.opcode != "loop" or not (registers := _registers(op.blocks[0])):
            return super().visit(op)
        b, body, pace, initial = self.b, op.blocks[0], registers[0].pace, self.values(op.args)
        shortest = min(self.word // 2, *(len(register.positions) - 1 for register in registers))
        trips = 0 if op.attr == CHAINED else exact_trips(op) or 1
        for copies in (n for n in (32, 16, 8, 4, 2, 1) if n * pace <= shortest and trips % n == 0):
            several = self._unrolled(body, copies, op.attr == CHAINED)
            if _Words(self, several, registers, copies * pace).is_regular():
                break
        else:
            return super().visit(op)
        if op.attr != CHAINED or copies == 1:
            self.results[op] = _Words(self, several, registers, copies * pace).loop(initial, op.attr)
            return None
        for block, count, many in (
            (several, b.shr(initial[0], copies.bit_length() - 1), copies),
            (body, b.and_(initial[0], copies - 1), 1),
        ):
            words = _Words(self, block, registers, many * pace)
            start = [count, *initial[1:]]
            initial = b.branch(
                b.ne(count, 0), partial(words.loop, start, (*CHAINED, many)), partial(list, start)
            )
        self.results[op] = initial
        return None

    def _unrolled(self, body: Block, copies: int, keeps_count: bool) -> Block:
        """Values from outside it stay the old ones."""
        copier = _WithOuterValues(Module({}, self.b.module.tables), self.source)
        values = carried = copier.parameters_of(body)
        for _ in range(copies):
            copier.new.update(
                zip(body.parameters, [carried[0] if keeps_count else values[0], *values[1:]], strict=True)
            )
            goes_on, *values = copier.copy_block(body)
        return Block(carried, copier.b.block.ops, [goes_on, *values])


class _WithOuterValues(Rewriter):
    def value(self, op: Op) -> Op:
        return super().value(op) if op in self.new or op.opcode in ("const", "address") else op


class _Words:
    """One loop. A register is words that overlap, so that every tap lies within one."""

    def __init__(self, at: _Stepper, body: Block, registers: Sequence[_Register], lanes: int) -> None:
        self.at, self.body, self.registers, self.lanes, self.word = at, body, registers, lanes, at.word
        self.inside = {*body.parameters, *body.ops}
        self.sequences = [
            [*(body.parameters[n] for n in positions), *(body.results[1 + n] for n in positions[-lanes:])]
            for positions, _ in registers
        ]
        self.places: dict[Op, tuple[int, int]] = {}
        for number, sequence in enumerate(self.sequences):
            for time, bit in enumerate(sequence):
                self.places.setdefault(bit, (number, time))
        self._numbers: dict[Hashable, int] = {}
        self._shapes: dict[Op, _Shape] = {}
        self.held: list[list[tuple[int, int, Op]]] = []
        """For each register, the first bit, the width and the value of each word."""
        self._entered: set[int] = set()
        self._outputs: dict[int, tuple[int, Op]] = {}

    def _shape(self, op: Op, is_leaf: bool = True) -> _Shape:
        """Unless `is_leaf`, a register's new bit has the shape of what makes it."""
        if op in self.places and (is_leaf or op.opcode == "parameter"):
            key, time = self.places[op]
            return _Shape(self._numbers.setdefault(key, len(self._numbers)), time)
        if op not in self._shapes:
            self._shapes[op] = self._made_shape(op)
        return self._shapes[op]

    def _made_shape(self, op: Op) -> _Shape:
        key: Hashable
        if op.opcode == "field" and op in self.inside:
            key, time = op.args[0], op.attr[0]
        elif op.opcode in _ON_WORDS and op in self.inside:
            sides = [self._shape(arg) for arg in op.args]
            time = min((side.time for side in sides if side.time is not None), default=None)
            key = op.opcode, frozenset((n, None if t is None or time is None else t - time) for n, t in sides)
        else:
            key, time = ("const", op.ones) if op.opcode == "const" else (op, None), None
        return _Shape(self._numbers.setdefault(key, len(self._numbers)), time)

    def _are_in_turn(self, bits: Sequence[Op], is_leaf: bool) -> bool:
        (number, time), *_ = shapes = [self._shape(bit, is_leaf) for bit in bits]
        return time is not None and shapes == [(number, time + n) for n in range(len(bits))]

    def is_regular(self) -> bool:
        """Tries it, and throws the result away."""
        at, real = self.at, (self.at.b, self.at.new)
        at.b, at.new = Builder(Module({}, at.b.module.tables), ""), {**at.new}
        try:
            self.loop([parameter(each.bits) for each in self.body.parameters], ())
        except _Irregular:
            return False
        finally:
            at.b, at.new = real
        return True

    def _starts(self, length: int) -> list[int]:
        return [*range(0, length - self.word, self.word - self.lanes), max(0, length - self.word)]

    def _window(self, number: int, start: int, width: int) -> Op:
        """What lies above `width` is of no account."""
        b, words = self.at.b, self.held[number]
        if start + width > sum(words[-1][:2]) and len(self.registers[number].positions) == sum(words[-1][:2]):
            words.append((sum(words[-1][:2]), self.lanes, self._entering(number)))
        first, length, value = max(
            (each for each in words if each[0] <= start), key=lambda each: sum(each[:2])
        )
        low, taken = b.shr(value, start - first), first + length - start
        if taken <= 0:
            raise _Irregular
        return (
            low
            if taken >= width
            else b.or_(low, b.shl(self._window(number, start + taken, width - taken), taken))
        )

    def _entering(self, number: int) -> Op:
        new = self.sequences[number][-self.lanes :]
        if number in self._entered or not self._are_in_turn(new, False):
            raise _Irregular
        self._entered.add(number)
        return self.at.b.field(self._in_lanes(new[0], False), 0, self.lanes, self.word)

    def _in_lanes(self, op: Op, is_leaf: bool = True) -> Op:
        b = self.at.b
        if op in self.places and (is_leaf or op.opcode == "parameter"):
            return self._window(*self.places[op], self.lanes)
        if op.opcode in _ON_WORDS and op in self.inside:
            return b.binary(_ON_WORDS[op.opcode], *map(self._in_lanes, op.args))
        whole = op.args[0] if op.opcode == "field" and op in self.inside else op
        if whole in self.inside and whole not in self.at.new:
            raise _Irregular
        if whole is op:
            return b.negate(b.resize(self.at.value(op), self.word))
        return b.field(self.at.value(whole), op.attr[0], self.word, self.word)

    def _output(self, bits: Sequence[Op], width: int) -> Op | None:
        """A word of these bits, if they are clocks in turn, forwards or backwards."""
        b = self.at.b
        for ordered in (bits, bits[::-1]):
            number, time = self._shape(ordered[0])
            if time is not None and self._are_in_turn(ordered, True) and len(bits) <= self.lanes:
                first, value = self._outputs.get(number, (-self.lanes, None))
                if value is None or not 0 <= time - first <= self.lanes - len(bits):
                    first, value = self._outputs[number] = time, self._in_lanes(ordered[0])
                value = b.field(value, time - first, len(bits), len(bits))
                backwards = tuple(1 << n for n in reversed(range(len(bits))))
                return (
                    b.resize(value, width)
                    if ordered is bits
                    else b.compute("linear", width, (value,), backwards)
                )
        return None

    def _copy_body(self) -> None:
        at, made_of = self.at, dict[Op, dict[int, Op]]()
        for op in self.body.ops:
            sides = [made_of.get(arg) for arg in op.args]
            if op.opcode == "field" and op.args[0].bits == 1:
                made_of[op] = {0: op.args[0]}
            elif op.opcode == "shl" and sides[0] and op.args[1].opcode == "const":
                made_of[op] = {n + op.args[1].ones: bit for n, bit in sides[0].items()}
            elif (
                op.opcode in ("or", "xor", "add") and sides[0] and sides[1] and not sides[0].keys() & sides[1]
            ):
                made_of[op] = sides[0] | sides[1]
            at.copy_op(op)
            if len(made_of.get(op, ())) == op.bits > 1 and set(made_of[op]) == set(range(op.bits)):
                at.new[op] = self._output([made_of[op][n] for n in range(op.bits)], op.bits) or at.new[op]

    def loop(self, initial: Values, mark: object) -> list[Op]:
        at, b, body, word = self.at, self.at.b, self.body, self.word
        others = [n for n in range(len(initial)) if all(n not in each.positions for each in self.registers)]
        layout = [
            (number, start, each.positions[start : start + word])
            for number, each in enumerate(self.registers)
            for start in self._starts(len(each.positions))
        ]

        def parted(values: Values) -> list[Op]:
            made = dict(zip(others, values, strict=False))
            for (_, _, positions), value in zip(layout, values[len(others) :], strict=True):
                made |= {position: b.field(value, n, 1, 1) for n, position in enumerate(positions)}
            return [made[position] for position in range(len(initial))]

        def trip(*values: Op) -> Values:
            self.held = [[] for _ in self.registers]
            for (number, start, positions), value in zip(layout, values[len(others) :], strict=True):
                self.held[number].append((start, len(positions), value))
            for op in body.ops:
                at.new.pop(op, None)
            at.new.update(zip(body.parameters, parted(values), strict=True))
            self._copy_body()
            moved = (
                self._window(number, start + self.lanes, len(positions))
                for number, start, positions in layout
            )
            return [*at.values([body.results[0], *(body.results[1 + n] for n in others)]), *moved]

        words = (
            reduce(
                b.or_, (b.shl(b.resize(initial[position], word), n) for n, position in enumerate(positions))
            )
            for _, _, positions in layout
        )
        ones = [body.parameters[n].ones for n in others]
        return parted(b.loop([*(initial[n] for n in others), *words], trip, ones, mark))
