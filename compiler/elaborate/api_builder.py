"""What every kind of API shares: `eKey`, running an entry point on bytes, key setup and dispatch."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from roundsmith.compiler.elaborate import memory, pieces
from roundsmith.compiler.elaborate.elaborator import Elaborator, unflattened
from roundsmith.compiler.elaborate.expressions import Owned
from roundsmith.compiler.elaborate.key_schedules import STRAIGHT, USUAL, KeySchedule
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.elaborate.plan import Plan, Replan
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.elaborate.sliding import Slider
from roundsmith.compiler.elaborate.unwritten import drop_needless_zeroing, needing_zeros
from roundsmith.compiler.idioms.instructions import with_instructions
from roundsmith.compiler.idioms.shift_registers import in_words
from roundsmith.compiler.ir.builder import Builder, Operand, Values
from roundsmith.compiler.ir.core import (
    CHAINED,
    INDEPENDENT,
    INDEX,
    NOTHING,
    POINTER,
    Access,
    Function,
    Module,
    Op,
)
from roundsmith.compiler.ir.exports import BEHIND, Export
from roundsmith.compiler.ir.layout import Layout, Slot, lay_out
from roundsmith.compiler.ir.regions import KEY, TAG
from roundsmith.compiler.ir.text import print_function
from roundsmith.compiler.passes.dead_code import remove_dead_code
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Type, Word, byte_size, element_count

Parameters = Sequence[tuple[str, int]]
EKEY = "eKey", POINTER
KEYED = "keyed", POINTER
"""Where a whole message has its state on the stack, this last argument points to what KS made."""
BLOCKS: Parameters = (("in", POINTER), ("count", INDEX), EKEY, ("out", POINTER))
U32 = Word(32)
VARIANT, PHASE = ".variant", ".phase"
IDLE, TAKING_AAD, RUNNING, SQUEEZING = range(4)
"""The phases of a message."""
MOST_BYTES_A_CALL = 1 << 30
"""Lengths behind an export have 32 bits, so it hands a longer text on in stretches of this."""

_MOST_PROMOTED_ELEMENTS = 64
Body = Callable[["Scope"], Values | None]
Builders = dict[str, Callable[[Export], None]]
"""For each row of the exports, what adds its function."""


def region_of(variable: t.Variable) -> str:
    return f"state.{variable.name}"


@dataclass
class Scope:
    """One function being built, for one variant."""

    b: Builder
    plan: Plan
    variant: t.Variant
    slots: Mapping[str, Slot]
    of_the_key: Set[str] = frozenset()
    """The regions that are reached through KEYED."""
    elaborator: Elaborator = field(init=False)

    def __post_init__(self) -> None:
        variables = self.variant.state if self.ekey_position is not None else ()
        state = {v: Owned(self.view(region_of(v))) for v in variables}
        self.elaborator = Elaborator(self.b, self.plan, dict(state), self.b.function.is_hot)

    @property
    def ekey_position(self) -> int | None:
        return next((i for i, given in enumerate(self.b.parameters) if given.name == EKEY[0]), None)

    @property
    def ekey(self) -> Op:
        return self.b.parameters[self.ekey_position or 0]

    @property
    def keyed(self) -> Op:
        return next((given for given in self.b.parameters if given.name == KEYED[0]), self.ekey)

    @property
    def given(self) -> list[Op]:
        return [each for each in self.b.parameters if each.name != KEYED[0]]

    def call(self, name: str, arguments: Values, bits: int = NOTHING) -> Op:
        wants_keyed = len(self.b.module.functions[name].body.parameters) > len(arguments)
        return self.b.call(name, [*arguments, self.keyed] if wants_keyed else arguments, bits)

    def view(self, name: str) -> View:
        base = self.keyed if name in self.of_the_key else self.ekey
        return View(self.slots[name].type, base, name, self.slots[name].offset)

    def pointer(self, name: str) -> Op:
        return self.b.advance(self.ekey, self.slots[name].offset)

    def get(self, name: str) -> Op:
        value = memory.read(self.b, self.view(name))
        assert isinstance(value, Op | int)
        return as_op(self.b, value, self.slots[name].type)

    def put(self, name: str, value: Operand) -> None:
        memory.write(self.b, self.view(name), value)

    def clear(self, name: str) -> None:
        memory.fill(self.b, self.ekey, name, self.slots[name].offset, self.slots[name].size)

    def status(self, value: int) -> list[Op]:
        return [self.b.const(value, INDEX)]

    def unless(self, refused: Op, then: Callable[[], Values | None]) -> list[Op]:
        """The result of an API function: -1 with nothing done, or else what `then` gives, or 0."""
        return self.b.branch(refused, lambda: self.status(-1), lambda: then() or self.status(0))

    def run(self, name: str, *arguments: Value) -> Value:
        entry = self.variant.entries.get(name)
        return self.run_entry(entry, *arguments) if entry else ()

    def run_entry(self, entry: t.Entry, *arguments: Value) -> Value:
        """It drops the arguments that the entry does not take."""
        given = [self.elaborator.loaded(value) if isinstance(value, View) else value for value in arguments]
        return self.elaborator.inline(entry.function, given[: len(entry.function.parameters)])

    def input(self, name: str, pointer: Op, region: str) -> View:
        entry = self.variant.entries[name]
        return View(entry.function.parameters[0].type, pointer, region, order=entry.input_order)

    def output(self, name: str, pointer: Op, region: str) -> View:
        entry = self.variant.entries[name]
        return View(entry.function.result, pointer, region, order=entry.output_order)

    def run_on_padded(
        self, name: str, pointer: Op, bits: Op, lengths: Sequence[int], variable: t.Variable | None
    ) -> None:
        """Runs `schedule` or `start` on a key or an IV that may be shorter than its parameter."""
        b = self.b
        if variable:
            self.put(region_of(variable), bits)
        if name not in self.variant.entries:
            return
        given = self.input(name, pointer, KEY)
        if lengths[0] < 8 * byte_size(given.type) and bits.constant is not None:
            known = pieces.load(b, pointer, KEY, pieces.cut(bits.constant // 8, pieces.WORD))
            self.run(name, pieces.padded(b, given.type, given.order or "little", known))
            return
        if lengths[0] < 8 * byte_size(given.type):
            padded = b.buffer(byte_size(given.type) + 3, "padded")
            memory.fill(b, padded, padded.attr[0], 0, byte_size(given.type))
            copy_bytes(self, pointer, KEY, padded, padded.attr[0], b.shr(bits, 3))
            given = self.input(name, padded, padded.attr[0])
        self.run(name, given)

    def each_block(
        self, count: Op, carried: Values, entries: Iterable[str], body: Callable[..., Values]
    ) -> None:
        """A kernel's loop. Small state that the entries change stays out of `eKey` while it runs."""
        functions = [self.variant.entries[name].function for name in entries if name in self.variant.entries]
        written = {variable for function in functions for variable in self.plan.state_written(function)}
        candidates = (v for v in self.variant.state if v in written - self.plan.in_memory)
        promoted = [
            each
            for each in candidates
            if element_count(each.type) <= _MOST_PROMOTED_ELEMENTS or self.plan.is_register(each)
        ]
        elaborator = self.elaborator
        homes = {variable: self.view(region_of(variable)) for variable in promoted}
        initial = list(carried)

        # The slider takes only what stays in memory.
        elaborator.variables.update(dict.fromkeys(promoted, 0))
        b, slider = self.b, Slider(elaborator, tuple(functions), None)

        def trip(*values: Op) -> Values:
            elaborator.variables.update(unflattened(promoted, values[len(carried) : len(initial)]))
            elaborator.slider = slider
            slider.begin_trip(values[len(initial) :])
            return [*body(*values[: len(carried)]), *elaborator.flattened(promoted), *slider.end_trip()]

        def stretch(left: Op, *values: Op) -> Values:
            """As many trips as the windows have room for."""
            trips = smaller(b, left, b.const(slider.most_trips, INDEX))
            ends = b.repeat(trips, [*values, *slider.open()], trip, CHAINED)
            slider.close(ends[len(initial) :])
            left = b.sub(left, trips)
            return [b.ne(left, 0), left, *ends[: len(initial)]]

        def every_trip() -> None:
            initial.extend(self._loaded(homes))
            if slider.paces:
                final = b.loop([count, *initial], stretch)[1:]
            else:
                final = b.count_down(count, initial, trip, CHAINED if written else INDEPENDENT)
            for variable, value in unflattened(promoted, final[len(carried) :]).items():
                assert not isinstance(value, Owned)
                memory.write(self.b, homes[variable], value)

        b.when(b.ne(count, 0), every_trip)

    def _loaded(self, homes: Mapping[t.Variable, View]) -> list[Op]:
        self.elaborator.variables.update({v: memory.read(self.b, view) for v, view in homes.items()})
        return self.elaborator.flattened(list(homes))


class ApiBuilder:
    def __init__(
        self,
        program: t.Program,
        plan: Plan,
        fields: Callable[[t.Variant], Mapping[str, Type]],
        of_the_key: Set[str],
    ) -> None:
        self.of_the_key = {*of_the_key}
        self.program, self.plan, self.module = program, plan, Module()
        number = {VARIANT: U32} if len(program.variants) > 1 else {}
        regions = [{**fields(x), **{region_of(v): v.type for v in x.state}} for x in program.variants]
        self.layout: Layout = lay_out([number | own for own in regions], plan.alignment, of_the_key)
        self._bodies: dict[str, Body] = {}
        self._by_text: dict[str, str] = {}
        self._kernels: dict[str, tuple[Parameters, int, Body]] = {}
        self._schedules: dict[int, KeySchedule] = {}
        self.setups: dict[str, tuple[KeySchedule, frozenset[str]]] = {}
        """For each function that runs a key schedule, which one, and the regions that it need not fill."""

    def scope(self, b: Builder, number: int) -> Scope:
        of_the_key = self.of_the_key | {VARIANT}
        return Scope(b, self.plan, self.program.variants[number], self.layout.variants[number], of_the_key)

    def with_keyed(self, parameters: Parameters) -> Parameters:
        return (*parameters, KEYED) if self.program.signature.can_seal and EKEY in parameters else parameters

    def build(
        self, name: str, parameters: Parameters, number: int, body: Body, is_hot: bool = False
    ) -> Function:
        def attempt() -> Function:
            b = Builder(self.module, name, parameters)
            b.function.is_hot = is_hot
            scope = self.scope(b, number)
            b.function.body.results = list(body(scope) or ())
            drop_needless_zeroing(b.function, scope.elaborator.zeroings)
            function = in_words(self.module, b.function, self.plan.size_bits)
            loops = (op for op in function.body.walk() if op.opcode == "loop" and self.plan.carries_bits)
            if any(sum(value.bits == 1 for value in loop.args) > _MOST_PROMOTED_ELEMENTS for loop in loops):
                self.plan.carries_bits = False
                raise Replan
            return with_instructions(self.module, function, self.plan.instructions)

        return self.plan.settle(attempt)

    def keep(self, function: Function) -> str:
        """Adds a function for others to call, or finds an equal one."""
        remove_dead_code(function)
        name = self._by_text.setdefault(print_function(function, with_names=False), function.name)
        self.module.functions.setdefault(name, function)
        return name

    def helper(self, name: str, parameters: Parameters, number: int, body: Body, is_hot: bool = False) -> str:
        parameters = self.with_keyed(parameters)
        name = self.keep(self.build(self.variant_name(name, number), parameters, number, body, is_hot))
        if is_hot:
            self._kernels.setdefault(name, (parameters, number, body))
        return name

    def kernels_under(self, plan: Plan) -> dict[str, Function]:
        """The hot functions again, with other loops rolled. All the rest stays as it is."""
        self.plan, kernels = plan, {}
        for name in filter(self.module.functions.__contains__, self._kernels):
            kernels[name] = self.build(name, *self._kernels[name], is_hot=True)
            kernels[name].is_exported = self.module.functions[name].is_exported
            remove_dead_code(kernels[name])
        return kernels

    def variant_name(self, name: str, number: int) -> str:
        variants = self.program.variants
        return f"{name}_{variants[number].key_bits[0]}" if len(variants) > 1 else name

    def export(self, row: Export, body: Body) -> None:
        parameters = row.parameters(self.plan.size_bits)
        function = self.module.functions[row.name] = self.build(row.name, parameters, 0, body)
        function.is_exported, self._bodies[row.name] = True, body

    def dispatch(
        self, row: Export, helper: Callable[[int], str], is_too_long: Callable[[Scope, Op], Op] | None = None
    ) -> None:
        """Exports a function that calls the helper of the variant that KS recorded.

        Where a text goes in stretches, `is_too_long` refuses it before the first is written.
        """
        helpers = [helper(number) for number in range(len(self.program.variants))]

        def in_stretches(scope: Scope) -> Values:
            def go_on() -> Values:
                return self._in_stretches(scope, row, partial(self.chosen, scope, helpers))

            length = next(each for each in scope.b.parameters if each.name == "count")
            return scope.unless(is_too_long(scope, length), go_on) if is_too_long else go_on()

        is_alone = (
            len(set(helpers)) == 1 and not self._is_called(helpers[0]) and not self.program.signature.can_seal
        )
        if row.parameters(self.plan.size_bits) != row.parameters():
            if is_alone and helpers[0] in self._kernels:
                self._rename(helpers[0], row.name + BEHIND)
                helpers = [row.name + BEHIND]
            self.export(row, in_stretches)
        elif is_alone:
            self._rename(helpers[0], row.name)
            self.module.functions[row.name].is_exported = True
        else:
            self.export(row, lambda scope: self.chosen(scope, helpers, scope.given))

    def chosen(self, scope: Scope, helpers: Sequence[str], arguments: Values, number: int = 0) -> Values:
        """Calls that of the variant in `eKey`, which is `number` or later."""
        b, has_result = scope.b, bool(self.module.functions[helpers[0]].body.results)

        def call() -> Values:
            status = scope.call(helpers[number], arguments, INDEX if has_result else NOTHING)
            return [status] if has_result else []

        if len(set(helpers[number:])) == 1:
            return call()
        others = partial(self.chosen, scope, helpers, arguments, number + 1)
        return b.branch(b.eq(scope.get(VARIANT), number), call, others)

    def _in_stretches(self, scope: Scope, row: Export, call: Callable[[Values], Values]) -> Values:
        b, signature = scope.b, self.program.signature
        unit = signature.block_bytes if row.argument("blocks") else 1
        steps = {"in": unit, "out": unit, "tweaks": signature.tweak_bytes}
        given = {each.name: each for each in scope.given}
        moving = [name for name in given if name in steps]
        most = b.const(max(1, MOST_BYTES_A_CALL // max(unit, signature.tweak_bytes)), self.plan.size_bits)

        def stretch(left: Op, *values: Op) -> Values:
            count, pointers = smaller(b, left, most), dict(zip(moving, values, strict=False))
            short, left = b.resize(count, INDEX), b.sub(left, count)
            status = call(list((given | pointers | {"count": short}).values()))
            goes_on = b.and_(b.ne(left, 0), b.eq(status[0], 0)) if status else b.ne(left, 0)
            moved = (b.advance(pointer, b.mul(short, steps[name])) for name, pointer in pointers.items())
            return [goes_on, left, *moved, *status]

        first = [given["count"], *map(given.__getitem__, moving)]
        return b.loop([*first, *(scope.status(0) if row.result != "void" else ())], stretch)[len(first) :]

    def behind(self, row: Export) -> str:
        """An export's work as a function that others can call. No export may call another."""
        return self.helper(
            f"{row.name.lower()}_inner", row.parameters(self.plan.size_bits), 0, self._bodies[row.name]
        )

    def _is_called(self, name: str) -> bool:
        ops = (op for function in self.module.functions.values() for op in function.body.walk())
        return any(op.opcode == "call" and op.attr[0] == name for op in ops)

    def _rename(self, helper: str, name: str) -> None:
        self._by_text = {text: known for text, known in self._by_text.items() if known != helper}
        function = self.module.functions.pop(helper)
        if helper in self._kernels:
            self._kernels[name] = self._kernels.pop(helper)
        self.module.functions[name] = replace(function, name=name)

    def from_zero(
        self, name: str, parameters: Parameters, number: int, regions: Sequence[str], body: Body
    ) -> Function:
        """Builds a function that starts with `regions` at zero, as far as anything can tell."""
        function = self.build(name, parameters, number, body)
        slots = self.layout.variants[number]
        needed = needing_zeros(function, {region: slots[region] for region in regions})

        def cleared(scope: Scope) -> Values | None:
            for region in regions:
                if region in needed:
                    scope.clear(region)
            return body(scope)

        return self.build(name, parameters, number, cleared) if needed else function

    def _key_schedule(
        self, parameters: Parameters, number: int, after: Callable[[Scope], None] | None, plan: Plan
    ) -> Function:
        variant, outer = self.program.variants[number], self.plan

        def schedule(scope: Scope) -> None:
            master, bits, _ = scope.b.parameters
            scope.run_on_padded("schedule", master, bits, variant.key_bits, variant.key_bits_variable)
            if after:
                after(scope)

        self.plan = plan
        function = self.from_zero("", parameters, number, [region_of(v) for v in variant.state], schedule)
        self.plan = outer
        if plan.longest_straight == USUAL:
            # An array that setup code keeps in memory would mostly be spilled by a kernel that shares it.
            outer.in_memory |= plan.in_memory
        return function

    def key_setup(
        self, row: Export, label: str = "schedule", after: Callable[[Scope], None] | None = None
    ) -> None:
        """Exports a key schedule that sets up what the row's entry points use."""
        helpers = []
        for number, variant in enumerate(self.program.variants):
            if number not in self._schedules:
                make = partial(self._key_schedule, row.parameters(), number, after)
                self._schedules[number] = KeySchedule(self.module, self.plan.fork(), make)
            functions = [entry.function for reader, entry in variant.entries.items() if reader in row.entries]
            used = {variable for function in functions for variable in self.plan.state_used(function)}
            kept = {*used, variant.key_bits_variable}
            schedule = self._schedules[number]
            unread = frozenset(region_of(v) for v in variant.state if v not in kept)
            function = schedule.function(self.variant_name(label, number), unread)
            name = self.keep(function)
            first, spared = self.setups.get(name, (schedule, unread))
            if spared != unread and schedule.differs_at(STRAIGHT) and not self.plan.is_constant_time:
                # Once unrolled, they may differ in what they store. Hidden look-ups are too long to repeat.
                self.module.functions[name := function.name] = function
                first, spared = schedule, unread
            self.setups[name] = first, spared & unread
            helpers.append(name)

        def from_variant(scope: Scope, number: int) -> Values:
            def call() -> Values:
                scope.b.call(helpers[number], scope.b.parameters)
                if VARIANT in scope.slots:
                    scope.put(VARIANT, number)
                return scope.status(0)

            if number == len(helpers):
                return scope.status(-1)
            fits = is_one_of(scope.b, scope.b.parameters[1], self.program.variants[number].key_bits)
            return scope.b.branch(fits, call, lambda: from_variant(scope, number + 1))

        self.export(row, lambda scope: from_variant(scope, 0))


def is_one_of(b: Builder, value: Op, lengths: Sequence[int]) -> Op:
    """Tests each run of evenly spaced lengths at once."""
    result, rest = b.const(0, 1), list(lengths)
    while rest:
        step = rest[1] - rest[0] if len(rest) > 1 else 1
        count = next((i for i, length in enumerate(rest) if length != rest[0] + i * step), len(rest))
        past = b.sub(value, rest[0])
        in_run = b.and_(b.lt(past, (count - 1) * step + 1), b.eq(b.binary("mod", past, step), 0))
        result, rest = b.or_(result, in_run if count > 1 else b.eq(value, rest[0])), rest[count:]
    return result


def each_piece(scope: Scope, count: Op, body: Callable[[int, Op], None]) -> None:
    """Goes through `count` bytes in machine words, and then singly. `body` gets a size and an offset."""
    b, word = scope.b, scope.plan.size_bits // 8

    def stretch(size: int, start: Op, stop: Op) -> None:
        def trip(offset: Op) -> Values:
            body(size, offset)
            return [b.ne(following := b.add(offset, size), stop), following]

        b.when(b.ne(start, stop), lambda: b.loop([start], trip))

    def words_then_bytes() -> None:
        stretch(word, b.const(0, INDEX), whole)
        stretch(1, whole, count)

    whole = b.and_(count, -word)
    b.when(b.ne(count, 0), words_then_bytes)


def piece_at(region: str, size: int) -> Access:
    return Access(region, 0, 1, size)


def copy_bytes(
    scope: Scope, source: Op, source_region: str, target: Op, target_region: str, count: Op
) -> None:
    def copy(size: int, offset: Op) -> None:
        piece = scope.b.load(8 * size, source, piece_at(source_region, size), offset)
        scope.b.store(piece, target, piece_at(target_region, size), offset)

    each_piece(scope, count, copy)


def smaller(b: Builder, x: Op, y: Op) -> Op:
    return b.select(b.lt(x, y), x, y)


def verdict(b: Builder, size: int, make: Callable[[Op], object], given: Op) -> list[Op]:
    """0 if the tag that `make` writes is the given one, and else -1. It takes the same steps for both."""
    own = b.buffer(size, "tag")

    make(own)
    sizes = pieces.cut(size, pieces.WORD)
    pairs = zip(pieces.load(b, own, own.attr[0], sizes), pieces.load(b, given, TAG, sizes), strict=True)
    differences = reduce(b.or_, (b.resize(b.xor(*pair), INDEX) for pair in pairs))
    return [b.add(b.resize(b.eq(differences, 0), INDEX), -1)]
