"""Computes in vectors what a chained kernel makes of its text alone, such as a hash's message schedule.

Needs legal IR. Neighbouring words share a vector. Where one needs another of the same vector, the terms that
wait for it are computed again. The rounds stay scalar, and load each word with its constant added.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce

from roundsmith.compiler.ir.core import CHAINED, INDEX, Access, Block, Function, Module, Op
from roundsmith.compiler.ir.loops import step_of
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW, join
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic, Unsupported
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lanes.words import is_a_row, is_lanewise, of_vectors
from roundsmith.compiler.passes.dead_code import remove_dead_code

_LEAST_OPERATIONS = 100
_WORDS_AHEAD = 16
_WORTH_VECTORS = 1.05
_NOTHING = 0x80
Group = tuple[Op, ...]


def schedule_in_vectors(module: Module, function: Function, costs: Costs) -> Function:
    def body_of(each: Function) -> Block:
        return next((op.blocks[0] for op in each.body.walk() if op.attr == CHAINED), Block())

    body = body_of(function)
    if not function.is_hot or any(
        op.blocks or op.is_vector or op.opcode in ("store", "call") for op in body.ops
    ):
        return function
    if len(early := _early(body)) < _LEAST_OPERATIONS or not costs.target.has("align_bytes", 8, ROW):
        return function
    remove_dead_code(made := _Scheduler(Module({}, module.tables), function, body, early, costs).run())
    before, after = (costs.throughput(costs.trip(each)) for each in (body, body_of(made)))
    if _WORTH_VECTORS * after < before:
        function = module.functions[function.name] = made
    return function


def _early(body: Block) -> set[Op]:
    """What the text alone decides."""
    early = {carried for carried in body.parameters[1:] if step_of(body, carried)}
    for op in body.ops:
        unknown = [arg for arg in op.args if arg.opcode != "const"]
        if unknown and early.issuperset(unknown) and op.bits > 0 and not (op.opcode == "load" and op.index):
            early.add(op)
    return early.intersection(body.ops)


class _Scheduler(Rewriter):
    def __init__(self, module: Module, function: Function, body: Block, early: set[Op], costs: Costs) -> None:
        super().__init__(module, function)
        self.body, self.early, self.uses, self.b.flag_bits = body, early, Counter(body.uses()), INDEX
        self.users: dict[Op, list[Op]] = defaultdict(list)
        for op in body.ops:
            for arg in op.args if op not in early else ():
                self.users[arg].append(op)
        wanted = [op for op in body.ops if op in early and op in self.users]
        self.lane = max((op.bits for op in wanted), default=INDEX)
        self.math, self.wanted = LaneArithmetic(self.b, costs.target, self.lane, ROW), set(wanted)
        alike, self.groups = defaultdict[Hashable, list[Op]](list), list[Group]()
        for op in (op for op in wanted if op.bits == self.lane):
            (group := alike[self._shape(op, op)]).append(op)
            if len(group) == self.math.count:
                self.groups.append(tuple(group))
                group.clear()
        self.homes = {
            op: (number, n) for number, group in enumerate(self.groups) for n, op in enumerate(group)
        }
        self.vectors: dict[int, Op] = {}
        self.tried, self.waits = 0, False
        self.buffer = self.b.buffer(len(self.groups) * ROW // 8, "schedule")

    def _shape(self, op: Op, root: Op) -> Hashable:
        if op.opcode in ("const", "load") or (op in self.wanted and op is not root):
            return op.opcode if op is root else ""
        return op.opcode, op.attr, *(self._shape(arg, root) for arg in op.args)

    def copy_block(self, block: Block) -> list[Op]:
        for op in (op for op in block.ops if op not in self.early):
            self.copy_op(op)
        return self.values(block.results)

    def value(self, op: Op) -> Op:
        if op in self.early and op not in self.new:
            b, origin = self.b, self.b.origin
            number, lane = self.homes.get(op, (-1, 0))
            while op in self.homes and self.tried < min(
                len(self.groups), number + _WORDS_AHEAD // self.math.count
            ):
                self.tried += 1
                with contextlib.suppress(Unsupported):
                    self._make(self.tried - 1)
            if number in self.vectors:
                b.origin, size = self.users[op][0].origin, self.lane // 8
                word = b.load(
                    self.lane,
                    self.buffer,
                    Access(self.buffer.attr[0], size * (number * self.math.count + lane), 0, size),
                )
                # `hasten` cancels this against the constant of the round.
                self.new[op] = b.add(word, -self._constant(op))
            else:
                self.copy_op(op)
            b.origin = origin
        return super().value(op)

    def _constant(self, op: Op) -> int:
        """That of the only sum that it goes into."""
        (total, *others), constant = self.users[op], 0
        while not others and total.opcode == "add":
            if known := [term.ones for term in self._terms(total) if term.opcode == "const"]:
                return known[0]
            if self.uses[total] > 1 or not self.users[total]:
                break
            (total,) = self.users[total]
        return constant

    def _terms(self, op: Op) -> Iterator[Op]:
        for arg in op.args:
            is_inner = arg.opcode == op.opcode and self.uses[arg] == 1 and arg not in self.wanted
            yield from self._terms(arg) if is_inner else [arg]

    def _make(self, number: int) -> None:
        b, group = self.b, self.groups[number]
        b.origin, depths = group[0].origin, dict[Op, int]()

        def depth(op: Op) -> int:
            """Within the group."""
            inner = (
                depths.get(arg, 0) if arg in self.wanted else depth(arg)
                for arg in op.args
                if arg in self.early
            )
            return max(inner, default=0)

        for op in group:
            depths[op] = depth(op) + 1
        try:
            for _ in range(max(depths.values())):
                self.vectors[number] = self._computed(group, number)
        except Unsupported:
            self.vectors.pop(number, None)
            raise
        constants = b.const(join(map(self._constant, group), self.lane), ROW)
        total = self.math.add(self.vectors[number], constants, self.lane)
        b.store(total, self.buffer, Access(self.buffer.attr[0], number * ROW // 8, 0, ROW // 8))

    def _vector(self, ops: Sequence[Op], own: int) -> Op:
        if all(op.opcode == "const" for op in ops):
            return self.b.const(join((op.ones for op in ops), self.lane), ROW)
        return self._window(ops, own) if all(op in self.homes for op in ops) else self._computed(ops, own)

    def _computed(self, ops: Sequence[Op], own: int) -> Op:
        if is_a_row(ops, self.lane):
            return self.b.load(ROW, self.value(ops[0].args[0]), ops[0].access._replace(size=ROW // 8))
        first = ops[0]
        if not self.early.issuperset(ops) or not is_lanewise(ops, self.lane):
            raise Unsupported("words that are not alike")
        if first.opcode not in ("add", "xor"):
            return of_vectors(self.math, first, lambda side: self._vector([op.args[side] for op in ops], own))
        terms, waited, made = [list(self._terms(op)) for op in ops], self.waits, []
        if len(set(map(len, terms))) > 1:
            raise Unsupported("sums that are not alike")
        for column in zip(*terms, strict=True):
            self.waits = False
            made.append((self._vector(column, own), self.waits))
        self.waits = waited or any(waits for _, waits in made)
        # What does not wait for this vector is then the same in every pass.
        ordered = [vector for vector, _ in sorted(made, key=lambda each: each[1])]
        return reduce(lambda *pair: of_vectors(self.math, first, pair.__getitem__), ordered)

    def _window(self, ops: Sequence[Op], own: int) -> Op:
        """Lanes of the vector in hand are wrong until a pass has made them."""
        math, size, places = self.math, self.lane // 8, [self.homes[op] for op in ops]
        numbers = list(dict.fromkeys(number for number, _ in places))
        self.waits |= own in numbers
        if any(number not in self.vectors and number != own for number in numbers):
            raise Unsupported("a word that no vector has")
        sources, start = [self.vectors.get(number, math.zero) for number in numbers], places[0][1]
        if places == [
            (numbers[-1] if start + n >= math.count else numbers[0], (start + n) % math.count)
            for n in range(math.count)
        ]:
            return math.op("align_bytes", 8, sources[-1], sources[0], start * size) if start else sources[0]

        def part(number: int, source: Op) -> Op:
            picks = [
                lane * size + n if home == number else _NOTHING for home, lane in places for n in range(size)
            ]
            return math.shuffled(source, picks)

        return reduce(lambda x, y: math.bitwise("or", x, y), map(part, numbers, sources))
