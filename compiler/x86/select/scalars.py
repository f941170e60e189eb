"""Selects the instructions for words in general registers."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roundsmith.compiler.ir.core import POINTER, Op, mask, signed
from roundsmith.compiler.x86.isa import forms
from roundsmith.compiler.x86.isa.forms import Address, Form
from roundsmith.compiler.x86.isa.instructions import TABLES, Imm, Mem
from roundsmith.compiler.x86.isa.registers import ESP, GENERAL, LEGACY, WITH_BYTES
from roundsmith.compiler.x86.select.graph import Graph, Operation, Value
from roundsmith.compiler.x86.select.links import link
from roundsmith.compiler.x86.select.run import (
    ZERO,
    AccessLog,
    Condition,
    Run,
    condition_of,
    is_on_stack,
    must_keep_order,
)
from roundsmith.compiler.x86.select.target import Features

_SUMS = {"add": "add", "sub": "add", "advance": "add", "xor": "xor", "and": "and", "or": "or", "mul": "imul"}


class _Term(NamedTuple):
    """A constant, a value times `scale`, or a load that is folded in."""

    source: Imm | Value | Op
    at: Op
    is_negative: bool = False
    scale: int = 1


def _constant(op: Op) -> Imm | None:
    """If it fits an immediate, negated too."""
    if op.opcode != "const" or op.is_vector:
        return None
    value = signed(op.ones, op.bits)
    return Imm(value) if op.bits == 32 or abs(value) < 1 << 31 else None


class ScalarSelector:
    def __init__(self, run: Run, features: Features) -> None:
        self.run, self.features = run, features
        self.graph = Graph([], [], {}, {}, GENERAL if run.word == 8 else LEGACY, [])
        self.with_bytes = GENERAL if run.word == 8 else WITH_BYTES
        self.positions = {op: position for position, op in enumerate(run.ops)}
        self.users: dict[Op, list[Op | None]] = defaultdict(list)
        for op in run.ops:
            for arg in op.args:
                self.users[arg].append(op)
        for leaving in (*(op for _, op in run.stores), *run.exit.values(), *filter(None, [run.branch])):
            self.users[leaving].append(None)
        self.stores = [op for op in run.ops if op.opcode == "store"]
        self.made: dict[Op, Value] = {}
        self.results: dict[Op, tuple[Value, ...]] = {}
        self.upper: dict[tuple[Op, int], Value] = {}
        self.slight: dict[Value, Operation] = {}
        self.accesses: list[tuple[Op, Operation]] = []

    def finish(self) -> Graph:
        run, graph = self.run, self.graph
        graph.entry = {register: self.value(op) for register, op in run.entry.items()}
        counting = self._count(run.condition) if run.condition else None
        for op in self.stores:
            address, inputs = self._address(op)
            self.accesses.append((op, self._store(op, address, inputs, op.args[-1])))
        for home, op in run.stores:
            if run.homes.get(op) != home:
                self._store(op, Address(home), {}, op, late=0.7).fills = home
        graph.exit = {register: self.value(op) for register, op in run.exit.items()}
        last = counting or (self._compare(run.condition) if run.condition else None)
        self._order_accesses()
        for operation in graph.operations if self.features.fuses_loads else ():
            operation.forms = forms.with_loads_fused(operation.forms)
        return link(graph, last)

    def _new(self, name: str = "") -> Value:
        self.graph.values.append(Value(len(self.graph.values), name))
        return self.graph.values[-1]

    def _add(
        self,
        ways: list[Form],
        at: Op,
        inputs: dict[int, Value],
        results: Sequence[Value] = (),
        late: float = 0,
    ) -> Operation:
        position = self.positions.get(at, len(self.positions)) + late
        operation = Operation(ways, inputs, tuple(results), at.origin, position)
        operation.block = at.block
        self.graph.operations.append(operation)
        for value in inputs.values():
            if value in self.slight:
                self.slight[value].feeds = operation
                self.slight[value].origin = at.origin
        return operation

    def _compute(self, ways: list[Form], at: Op, *inputs: Value, late: float = 0) -> Value:
        self._add(ways, at, dict(enumerate(inputs)), [result := self._new(at.name)], late)
        return result

    def _slight(self, ways: list[Form], at: Op, *inputs: Value) -> Value:
        result = self._compute(ways, at, *inputs)
        self.slight[result] = self.graph.operations[-1]
        return result

    def _is_wide(self, op: Op) -> bool:
        return op.bits == 64 or (op.bits == POINTER and self.run.word == 8)

    def _sized(self, ways: list[Form], like: Op) -> list[Form]:
        return forms.widened(ways) if self._is_wide(like) else ways

    def _unary(self, mnemonic: str, like: Op, count: int | None = None) -> list[Form]:
        return self._sized(forms.unary(mnemonic, count, like.bits, self.features.bmi2), like)

    def _is_private(self, op: Op) -> bool:
        """Made here for one user, so that it can become part of that user."""
        return op in self.positions and len(self.users[op]) == 1 and op not in self.made

    def _is_fixed(self, load: Op) -> bool:
        return load.access.region in self.run.read_only or load.access.region in self.run.tables

    def _folds(self, op: Op, user: Op) -> bool:
        """Whether `op` is a load that can be done as late as `user`, and again for any other user."""
        if op.opcode != "load" or op not in self.positions or op in self.made:
            return False
        if self._is_fixed(op):
            is_summed = all(u and u.opcode in _SUMS for u in self.users[op])
            return self._is_private(op) or (not op.index and is_summed)
        position = self.positions.__getitem__
        first, last = (bisect_left(self.stores, position(each), key=position) for each in (op, user))
        between = self.stores[first:last]
        return self._is_private(op) and not any(must_keep_order(op, store) for store in between)

    def value(self, op: Op) -> Value:
        if op.opcode == "const":
            return self._slight(self._sized(forms.constant(Imm(signed(op.ones, op.bits))), op), op)
        if op.opcode == "address":
            return self._slight(self._sized(forms.address_of(Mem(op.attr[0], ESP)), op), op)
        if op not in self.made and op in self.positions:
            self.made[op] = self._select(op)
        elif op not in self.made:
            self.made[op] = self._new(op.name)
            self.made[op].home = self.run.homes.get(op)
        return self.made[op]

    def _values(self, ops: Sequence[Op], may_be_constant: Sequence[int] = ()) -> dict[int, Value]:
        return {i: self.value(op) for i, op in enumerate(ops) if not (i in may_be_constant and _constant(op))}

    def _address(self, op: Op, first: int = 1, second: int = 2) -> tuple[Address, dict[int, Value]]:
        """The base becomes input `first`, and the index input `second`."""
        (region, offset, scale, size), base, inputs = op.access, op.args[0], {}
        if op.index:
            factor, scale = scale // min(8, scale & -scale), min(8, scale & -scale)
            inputs[second] = self.value(op.index)
            if factor > 1:
                is_power = factor.bit_count() == 1
                shift = factor.bit_length() - 1
                ways = forms.unary("shl", shift) if is_power else forms.times_constant(Imm(factor))
                inputs[second] = self._compute(ways, op, inputs[second], late=-0.1)
        if base.opcode != "address":
            inputs[first] = self.value(base)
        pointer = ESP if base.opcode == "address" and is_on_stack(base.attr[0]) else None
        symbol = region * (region in self.run.tables)
        template = Mem(region, pointer, offset, None, max(1, scale), size, symbol)
        address = Address(template, None if base.opcode == "address" else first, second if op.index else None)
        return address, inputs

    def _store(
        self, at: Op, address: Address, inputs: dict[int, Value], data: Op, late: float = 0
    ) -> Operation:
        known = _constant(data)
        if known and known.value < 0 and data.bits < 8 * address.template.size:
            # The store would extend its sign.
            known = None
        ways = forms.store(address, known, self.with_bytes)
        return self._add(ways, at, ({} if known else {0: self.value(data)}) | inputs, late=late)

    def _order_accesses(self) -> None:
        earlier: dict[str, AccessLog[Operation]] = defaultdict(AccessLog)
        for op, operation in sorted(self.accesses, key=lambda access: self.positions[access[0]]):
            if op.opcode == "store" or not self._is_fixed(op):
                operation.after += earlier[op.access.region].add(op, operation)

    def _select(self, op: Op) -> Value:
        args = op.args
        if op.opcode == "mul" and (factor := _constant(args[1])):
            return self._compute(self._sized(forms.times_constant(factor), op), op, self.value(args[0]))
        for inverted, other in (args, args[::-1]) if op.opcode == "and" and self.features.bmi2 else ():
            is_xor = self._is_private(inverted) and inverted.opcode == "xor"
            if is_xor and _constant(inverted.args[1]) == (-1,):
                ways = self._sized(forms.and_not(), op)
                return self._compute(ways, op, self.value(inverted.args[0]), self.value(other))
        if op.opcode in _SUMS:
            return self._sum(_SUMS[op.opcode], op, op, list(self._terms(op, op, False)))
        match op.opcode:
            case "load":
                address, inputs = self._address(op)
                ways = forms.widened(forms.load(address)) if op.access.size == 8 else forms.load(address)
                self.accesses.append((op, self._add(ways, op, inputs, [result := self._new(op.name)])))
                return result
            case "locate":
                address, inputs = self._address(op)
                ways = self._sized(forms.located(address), op)
                self._add(ways, op, inputs, [result := self._new(op.name)])
                return result
            case "table_base":
                return self._compute(self._sized(forms.address_of(Mem("", None, symbol=TABLES)), op), op)
            case "field":
                return self._field(op)
            case "shl" | "shr" | "rol" | "ror":
                return self._shift(op)
            case opcode if opcode in forms.ONE_INSTRUCTION:
                ways = self._sized(forms.one_instruction(opcode, len(args)), op)
                return self._compute(ways, op, *map(self.value, args))
            case "funnel":
                ways = self._sized(forms.funnel(op.attr[0], op.bits), op)
                return self._compute(ways, op, *map(self.value, args))
            case "eq" | "lt":
                return self._compute(forms.unary("neg"), op, self._below(op))
            case "select":
                test = condition_of(args[0], self.positions.keys(), ZERO)
                compare = self._sized(forms.compare(_constant(test.right)), test.left)[0]
                ways = forms.select(test.suffix, test.opposite.suffix, compare, op.bits // 8)
                inputs = self._values([test.left, test.right, *args[1:]], [1])
                self._add(ways, op, inputs, [result := self._new(op.name)])
                return result
            case "div" | "mod":
                results = self._new(op.name), self._new(op.name)
                self._add(forms.division(), op, self._values(args), results)
                return results[op.opcode == "mod"]
        return self._limb(op)

    def _limb(self, op: Op) -> Value:
        whole = op.args[0]
        if whole not in self.results:
            self.results[whole] = self._new(), self._new()
            is_product = whole.opcode == "wide_mul"
            constants = [*map(_constant, whole.args[2:])]
            ways = (
                forms.wide_product(self.features.bmi2)
                if is_product
                else forms.with_carry(whole.opcode[5:], constants)
            )
            self._add(self._sized(ways, op), whole, self._values(whole.args, [2, 3]), self.results[whole])
        limb: Value = self.results[whole][op.attr[0]]
        limb.name = op.name
        return limb

    def _below(self, op: Op) -> Value:
        """All ones where a comparison holds."""
        left, right = op.args
        if op.opcode == "lt":
            ways = forms.below(self._sized(forms.compare(_constant(right)), left))
            return self._compute(ways, op, *self._values(op.args, [1]).values())
        terms = [_Term(_constant(arg) or self.value(arg), op) for arg in op.args if arg.constant != 0]
        ways = forms.below(self._sized(forms.compare(Imm(1)), left))
        return self._compute(ways, op, self._sum("xor", op, left, terms))

    def _shift(self, op: Op) -> Value:
        word, count = op.args
        if count.constant is None:
            ways = self._sized(forms.shift(op.opcode, self.features.bmi2), op)
            return self._compute(ways, op, self.value(word), self.value(count))
        if op.opcode == "rol" and op in self._late_rotations(word):
            rest = (count.ones - 16) % 32
            upper = self._upper(word)
            return self._compute(self._unary("rol", op, rest), op, upper) if rest else upper
        return self._compute(self._unary(op.opcode, op, count.ones), op, self.value(word))

    def _is_byte(self, op: Op | None) -> bool:
        if op is None or op.opcode != "field":
            return False
        low, width = op.attr
        is_whole = not (op.args[0].ones >> low & 0xFF) >> width
        return low % 8 == 0 and width <= 8 and is_whole

    def _first_upper(self, word: Op) -> Op | None:
        """The first use of byte 2 or 3, if byte 2 is used and a shift alone would not give it."""
        pieces = [user for user in self.users[word] if user and self._is_byte(user) and user.attr[0] >= 16]
        is_needed = word.bits == 32 and word.ones >> 24 and any(piece.attr[0] == 16 for piece in pieces)
        return pieces[0] if is_needed else None

    def _late_rotations(self, word: Op) -> list[Op]:
        """The users after the upper bytes, if all rotate the word, which they can do from any position."""
        if (first := self._first_upper(word)) is None or None in self.users[word]:
            return []
        users = [user for user in self.users[word] if user and not self._is_byte(user)]
        late = [user for user in users if self.positions[user] > self.positions[first]]
        return late if all(user.opcode == "rol" and user.args[1].opcode == "const" for user in late) else []

    def _upper(self, word: Op) -> Value:
        """A value whose low bytes are bytes 2 and 3 of `word`."""
        if (word, 16) not in self.upper:
            first, mnemonic = self._first_upper(word), "rol" if self._late_rotations(word) else "shr"
            assert first is not None
            ways = self._unary(mnemonic, word, 16)
            self.upper[word, 16] = self._compute(ways, first, self.value(word), late=-0.2)
            self.upper[word, 16].name = ""
        return self.upper[word, 16]

    def _pair_of_bytes(self, word: Op, low: int) -> Value:
        """A value that starts at that bit of a 64-bit word. Each pair is shifted out of the one before."""
        if low and (word, low) not in self.upper:
            pieces = [user for user in self.users[word] if user and self._is_byte(user)]
            before = max((piece.attr[0] & ~15 for piece in pieces if piece.attr[0] < low), default=0)
            first = next(piece for piece in pieces if piece.attr[0] >= low)
            ways = self._unary("shr", word, low - before)
            self.upper[word, low] = self._compute(ways, first, self._pair_of_bytes(word, before), late=-0.2)
        return self.upper[word, low] if low else self.value(word)

    def _part(self, op: Op, source: Value, low: int, size: int, is_top: bool) -> Value:
        return self._slight(forms.part(low, size, is_top, self.with_bytes), op, source)

    def _field(self, op: Op) -> Value:
        word, (low, width) = op.args[0], op.attr
        is_top = not word.ones >> (low + width)
        if is_top and not low and op.bits > word.bits:
            # The upper half of a register is zero already.
            return self.value(word)
        if op.attr == (0, 16):
            return self._part(op, self.value(word), 0, 2, is_top)
        if self._is_byte(op) and (low < 16 or word.bits == 64):
            return self._part(op, self._pair_of_bytes(word, low & ~15), low & 8, 1, is_top)
        if self._is_byte(op) and self._first_upper(word):
            return self._part(op, self._upper(word), low - 16, 1, is_top and not self._late_rotations(word))
        shifted = (
            self._compute(self._unary("shr", word, low), op, self.value(word)) if low else self.value(word)
        )
        if low and is_top:
            return shifted
        if width == 32:
            return self._compute(forms.part(0, 4, is_top), op, shifted)
        if width > 32:
            ones = self._slight(forms.widened(forms.constant(Imm(mask(width)))), op)
            return self._compute(forms.widened(forms.value_term("and")[:1]), op, shifted, ones)
        return self._compute(forms.constant_term("and", Imm(mask(width)), False)[:1], op, shifted)

    def _terms(self, op: Op, root: Op, is_negative: bool) -> Iterator[_Term]:
        mnemonic = _SUMS[root.opcode]
        for position, arg in enumerate(op.args):
            negative = is_negative != (op.opcode == "sub" and position == 1)
            is_alike = self._is_wide(arg) == self._is_wide(root)
            inner = arg.opcode if is_alike and self._is_private(arg) else ""
            count = arg.args[1].constant if inner == "shl" else None
            # The lowest constant has no opposite, so it is subtracted like any other value.
            if (known := _constant(arg)) and not (negative and known.value == -(1 << 31)):
                if known.value:
                    yield _Term(Imm(-known.value) if negative else known, op)
            elif _SUMS.get(inner) == mnemonic != "imul" and self._same_section(arg, root):
                yield from self._terms(arg, root, negative)
            elif mnemonic == "add" and inner in ("eq", "lt"):
                yield _Term(self._below(arg), op, not negative)
            elif mnemonic == "add" and count in (1, 2, 3) and not negative:
                yield _Term(self.value(arg.args[0]), op, scale=1 << count)
            else:
                folds = self._folds(arg, root) and (arg.access.size == 8 or not self._is_wide(root))
                yield _Term(arg if folds else self.value(arg), op, negative)

    def _same_section(self, inner: Op, root: Op) -> bool:
        """A sum that ran on through later rounds would keep all their terms waiting in one register."""
        return inner.origin[:2] == root.origin[:2] or not inner.origin.section

    def _sum(self, mnemonic: str, op: Op, like: Op, terms: list[_Term]) -> Value:
        """On words as wide as `like`."""
        if all(term.is_negative for term in terms):
            positive = self._sum(mnemonic, op, like, [term._replace(is_negative=False) for term in terms])
            return self._compute(self._unary("neg", like), op, positive, late=0.2)
        if len(terms) == 1 and terms[0].scale == 1 and not isinstance(terms[0].source, Imm):
            return self.value(only) if isinstance(only := terms[0].source, Op) else only
        values = sorted((t for t in terms if isinstance(t.source, Value)), key=lambda term: -term.scale)
        offsets = [term.source.value for term in terms if isinstance(term.source, Imm)]
        is_plain = len(values) + len(offsets) == len(terms) and not any(t.is_negative for t in terms)
        is_address = is_plain and len(offsets) <= 1
        if is_address and values and values[0].scale > 1 and [term.scale for term in values[1:]] in ([], [1]):
            ways = self._sized(forms.scaled_sum(len(values) == 2, values[0].scale, sum(offsets)), like)
            return self._compute(ways, op, *(t.source for t in values if isinstance(t.source, Value)))
        total, result = self._new(op.name), self._new(op.name)
        # In MMX a term from memory costs no more unfused µops, but any other would have to be moved there.
        in_mmx = self.features.mmx and not self.features.fuses_loads and len(terms) > 3 and len(values) <= 1
        operations = [self._term(mnemonic, term, result, in_mmx) for term in terms]
        if not any(operation.opens_well for operation in operations):
            for operation, term in zip(operations, terms, strict=True):
                operation.opens_well = not term.is_negative
        for operation in operations:
            operation.total, operation.forms = total, self._sized(operation.forms, like)
        return result

    def _term(self, mnemonic: str, term: _Term, result: Value, in_mmx: bool) -> Operation:
        source, mnemonic = term.source, "sub" if term.is_negative else mnemonic
        if isinstance(source, Imm):
            ways, inputs = forms.constant_term(mnemonic, source, self.features.quick_inc), {}
        elif isinstance(source, Value):
            ways = forms.scaled_term(term.scale) if term.scale > 1 else forms.value_term(mnemonic)
            inputs = {1: source}
        else:
            address, inputs = self._address(source)
            ways = forms.memory_term(mnemonic, address, in_mmx)
        operation = self._add(ways, term.at, inputs, [result], late=0.1)
        operation.can_be_total = isinstance(source, Value) and term.scale == 1 and not term.is_negative
        is_lookup = isinstance(source, Op) and source.index is not None and not term.is_negative
        operation.opens_well = operation.can_be_total or is_lookup
        if isinstance(source, Op):
            self.accesses.append((source, operation))
        return operation

    def _count(self, test: Condition) -> Operation | None:
        """If a counter steps last of all, its own flags end the loop."""
        counter = test.left
        step = _constant(counter.args[1]) if counter in self.positions and counter.opcode == "add" else None
        is_only_tested = len(self.users[counter]) == 2 and counter in self.run.exit.values()
        tests = [user for user in self.users[counter] if user]
        if not (step and is_only_tested and test.relation == "eq" and test.right.constant == 0):
            return None
        while tests and len(self.users[tests[0]]) == 1 and (tests[0].opcode in ("eq", "xor")):
            tests = [user for user in self.users[tests[0]] if user]
        if tests:
            return None
        ways = self._sized(forms.step_by(step, self.features.quick_inc), counter)
        before = self.value(counter.args[0])
        self.made[counter] = self._compute(ways, counter, before, late=len(self.positions))
        return self.graph.operations[-1]

    def _compare(self, test: Condition) -> Operation:
        inputs = self._values([test.left, test.right], [1])
        ways = self._sized(forms.compare(_constant(test.right)), test.left)
        return self._add(ways, test.left, inputs, late=len(self.positions) + 1)
