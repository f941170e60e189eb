"""Finds the normal form of each operation in one block that has one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat

from roundsmith.compiler.ir.core import Block, Op, Table
from roundsmith.compiler.ir.operations import OPERATIONS, compute
from roundsmith.compiler.passes.fuse.forms import Algebra, Form, Map

BYTE = 8
_MOVING_BITS = ("field", "bswap", "and", "or", "shl", "rol", "linear")
_WIDEST_INDEX = 9
_MOST_TERMS = 40
_MACHINE_WORD = 32


def columns_of(ops: list[Op], x: Op) -> tuple[int, ...] | None:
    """What each bit of `x` adds to the last of `ops`, if that is a linear map of `x`."""
    form = Analysis(Block(ops=ops), {}, Algebra()).forms.get(ops[-1])
    is_linear = form and not form.constant and list(form.terms) == [(x, False)]
    return form.terms[x, False].values if form and is_linear else None


class Analysis:
    """An opaque operation has a form of its own, but its users see only a word."""

    def __init__(
        self,
        block: Block,
        tables: Mapping[str, Table],
        algebra: Algebra,
        keeps_permutations: bool = False,
        fuses_lookups: bool = True,
    ) -> None:
        self.tables, self.algebra, self.keeps_permutations = tables, algebra, keeps_permutations
        self.fuses_lookups = fuses_lookups
        self.opaque: set[Op] = set()
        self.forms: dict[Op, Form] = {}
        self.absorbed: dict[Op, list[Op]] = defaultdict(list)
        """For each operation, the operands whose forms are part of its own."""
        self._atoms: dict[Hashable, Op] = {}
        self._depth: dict[Op, int] = {}
        # The first round finds what must be opaque, often only after some users have looked through it.
        for is_last in (False, False, True):
            known = len(self.opaque)
            self.forms, self.absorbed, self._atoms = {}, defaultdict(list), {}
            for op in block.ops:
                self._note(op)
            if not is_last:
                self._keep_shared(block)
            if len(self.opaque) == known:
                break

    def _note(self, op: Op) -> None:
        depth = max([0, *map(self._depth.get, op.args, repeat(0))])
        self._depth[op] = depth + (op.opcode == "load" and bool(op.index))
        is_load = op.opcode == "load"
        form = self._load(op) if is_load else self._computed(op) if op.opcode in OPERATIONS else None
        if form is not None:
            self.forms[op] = form
            if len(form.terms) > _MOST_TERMS:
                self.opaque.add(op)

    def _seen(self, op: Op) -> Form:
        if op.opcode == "const":
            return Form(op.ones, {})
        return self.forms[op] if op in self.forms and op not in self.opaque else self.algebra.identity(op)

    def _take(self, user: Op, operand: Op) -> Form:
        if operand in self.forms and operand not in self.opaque:
            self.absorbed[user].append(operand)
        return self._seen(operand)

    def _load(self, op: Op) -> Form | None:
        table, index = self.tables.get(op.access.region), op.index
        if table is None or index is None or index.ones >> _WIDEST_INDEX or op.access.size != table.size:
            return None
        first, step = op.access.offset // table.size, op.access.scale // table.size

        def entry(position: int) -> int:
            at = first + position * step
            return table.values[at] & op.ones if 0 <= at < len(table.values) else 0

        if composed := self._pointwise(op, [index], op.access, lambda values: entry(values[0])):
            return composed
        count = 1 << index.ones.bit_length()
        part = self.algebra.remembered((op.access, count), True, map(entry, range(count)))
        if self._is_linear(part):
            return self._linear(op, index, part, lambda value: part.values[value % count])
        if not self.fuses_lookups:
            return None
        atom = self._atoms.setdefault((self._seen(index).key, count), index)
        return Form(0, {(atom, True): part})

    def _is_linear(self, part: Map) -> bool:
        values = part.values
        adds_up = (values[i] == values[i & -i] ^ values[i & (i - 1)] for i in range(1, len(values)))
        return values[0] == 0 and all(adds_up)

    def _pointwise(
        self, op: Op, operands: list[Op], name: Hashable, function: Callable[[list[int]], int]
    ) -> Form | None:
        """Any function of look-ups at one index is a look-up at that index."""
        forms = [self._seen(operand) for operand in operands]
        terms = {term for form in forms for term in form.terms}
        if len(terms) != 1 or not (term := terms.pop())[1]:
            return None
        parts = tuple((form.constant, form.terms.get(term)) for form in forms)
        count = next(len(part.values) for _, part in parts if part)
        values = (function([c ^ (part.values[i] if part else 0) for c, part in parts]) for i in range(count))
        for operand in operands:
            self._take(op, operand)
        return Form(0, {term: self.algebra.remembered((name, parts), True, values)})

    def _computed(self, op: Op) -> Form | None:
        name = op.opcode, op.bits, op.attr, tuple(arg.constant for arg in op.args)
        unknown = [arg for arg in op.args if arg.opcode != "const"]

        def at(value: int) -> int:
            operands = [value if arg.constant is None else arg.ones for arg in op.args]
            return compute(op.opcode, op.bits, operands, op.attr)

        if op.opcode == "xor" or (op.opcode in ("or", "add") and not op.args[0].ones & op.args[1].ones):
            return self._sum(op)
        moves_bits = op.opcode in _MOVING_BITS and unknown == [op.args[0]]
        if moves_bits or (len(unknown) == 1 and unknown[0].ones.bit_count() == 1):
            offset, ones = at(0), unknown[0].ones
            seen = -1 if moves_bits else ones
            linear = lambda value: at(value & seen) ^ offset  # noqa: E731
            form = self._linear(op, unknown[0], (name, 0 if moves_bits else ones), linear)
            return Form(form.constant ^ offset, form.terms)
        if op.opcode == "select" and self.fuses_lookups:
            difference = self.algebra.xor(self._seen(op.args[1]), self._seen(op.args[2]))
            if not difference.terms:
                flip = difference.constant
                self._take(op, op.args[1])
                flipped = self._linear(op, op.args[0], ("select", flip), lambda value: flip * (value & 1))
                return self.algebra.xor(self._take(op, op.args[2]), flipped)
        return self._pointwise(op, [*op.args], name, lambda args: compute(op.opcode, op.bits, args, op.attr))

    def _sum(self, op: Op) -> Form:
        first, second = (self.forms.get(arg) for arg in op.args)
        are_small = first and second and max(len(first.terms), len(second.terms)) <= _MOST_TERMS
        if first and second and op.bits == BYTE and are_small and set(first.lookups) & set(second.lookups):
            # One layer's outputs are made together, even if some of them are kept.
            self.absorbed[op] += op.args
            return self.algebra.xor(first, second)
        # In a Feistel network one side comes from an earlier round, whose look-ups must not be done again.
        lookups = (self._seen(arg).lookups for arg in op.args)
        depths = [max((self._depth.get(source, 0) for source in each), default=None) for each in lookups]
        if depths[0] is not None and depths[1] is not None and depths[0] != depths[1]:
            older = op.args[depths[0] > depths[1]]
            if len(self._seen(older).terms) > 1:
                self.opaque.add(older)
        return self.algebra.xor(self._take(op, op.args[0]), self._take(op, op.args[1]))

    def _linear(self, op: Op, operand: Op, name: Hashable, linear: Callable[[int], int]) -> Form:
        """Distributes a linear map over the terms, unless that would repeat work on whole words."""
        form = self._seen(operand)
        if form.ones.bit_count() > BYTE and operand in self.forms:
            moved = self.algebra.apply(form, name, linear)
            if self._repeats_work(op, form, moved):
                self.opaque.add(operand)
        return self.algebra.apply(self._take(op, operand), name, linear)

    def _repeats_work(self, op: Op, form: Form, moved: Form) -> bool:
        before, after = form.ones.bit_count(), moved.ones.bit_count()
        if form.scattered:
            # A whole permutation is cheaper than its pieces, and two in a row may cancel.
            # A few swaps may make all of it, where its pieces would take tables or move single bits.
            can_be_swaps = before > _MACHINE_WORD and before.bit_count() == 1
            keeps = self.keeps_permutations or (can_be_swaps and after <= _MACHINE_WORD)
            return moved.scattered > form.scattered if after >= before else keeps
        if len(form.terms) == 1:
            return False
        is_permuted = op.opcode == "linear" and after > BYTE
        is_widened = op.bits > _MACHINE_WORD >= form.ones.bit_length() and bool(form.lookups)
        if (is_permuted or is_widened) and len(form.lookups) < len(form.terms):
            return True
        return moved.overlapping(linear_only=after > max(_WIDEST_INDEX, before // 4))

    def _keep_shared(self, block: Block) -> None:
        """A value that serves two ends, such as an index and a later round, is computed only once."""
        ends: dict[Op, set[Hashable]] = defaultdict(set)
        for result in block.results:
            ends[result].add("yield")
        for op in reversed(block.ops):
            if len(ends[op]) > 1 and op in self.forms and self._is_worth_keeping(op):
                self.opaque.add(op)
            taken = self.absorbed.get(op, ()) if op in self.forms else ()
            own = {(self._depth[op], op.access.size if op.opcode == "store" else op.opcode == "load")}
            for arg in op.args:
                ends[arg] |= ends[op] if arg in taken and op not in self.opaque else own

    def _is_worth_keeping(self, op: Op) -> bool:
        form = self.forms[op]
        if op.bits == BYTE:
            return len(form.terms) > 1 or (not form.lookups and form.ones == 0xFF)
        is_widened_byte = op.opcode == "field" and op.args[0].bits == BYTE
        return not is_widened_byte and not form.scattered and len(form.terms) > max(1, len(form.lookups))
