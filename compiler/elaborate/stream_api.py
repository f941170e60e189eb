"""KS, IV, Enc and Dec of a stream cipher, with Seek for a counter and AAD, Tag and Verify for a tag."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import groupby

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    BLOCKS,
    EKEY,
    U32,
    ApiBuilder,
    Builders,
    Parameters,
    Scope,
    byte_at,
    each_byte,
    is_one_of,
    region_of,
    smaller,
)
from roundsmith.compiler.elaborate.buffering import BUFFER, FILLED, Feeder, pad_with_zeros
from roundsmith.compiler.elaborate.memory import View
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Op
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.regions import DATA, TAG
from roundsmith.dsl import tree as t
from roundsmith.dsl.interpreter import byte_size
from roundsmith.dsl.types import Array, Type, Word, scalar_of

_PHASE, _COUNTER, _KEYSTREAM = ".phase", ".counter", ".keystream"
_AAD_BYTES, _MESSAGE_BYTES = ".aad", ".message"
_NO_IV, _TAKING_AAD, _RUNNING = range(3)
_COUNTER_BITS = 96
"""Room to count past the end of any counter."""
_STARTING = (("iv", POINTER), ("bitLen", INDEX), EKEY)
_ENDING = (EKEY, ("tag", POINTER))


def builders(api: ApiBuilder) -> Builders:
    streams = [_Stream(api, number) for number in range(len(api.program.variants))]

    def export(body: Callable[[_Stream, Scope], Values], row: Export) -> None:
        name = f"{row.name.lower()}_call"
        api.dispatch(row, lambda n: api.helper(name, row.parameters, n, partial(body, streams[n])))

    def keyed(scope: Scope) -> None:
        scope.put(_PHASE, _NO_IV)
        for variable in _restored(scope.variant, scope.plan):
            memory.write(scope.b, scope.view(_saved(variable)), scope.view(region_of(variable)))

    bodies: dict[str, Callable[[_Stream, Scope], Values]] = {
        "IV": _Stream.start, "Seek": _Stream.seek, "AAD": _Stream.absorb, "Tag": _Stream.tag,
        "Verify": _Stream.verify, "Enc": partial(_Stream.crypt, decrypts=False),
        "Dec": partial(_Stream.crypt, decrypts=True),
    }  # fmt: skip
    others = {name: partial(export, bodies[name]) for name in bodies}
    return {"KS": partial(api.key_setup, after=keyed), **others}


def _changed(variant: t.Variant, plan: Plan) -> list[t.Variable]:
    later = [entry.function for name, entry in variant.entries.items() if name != "schedule"]
    return [v for v in variant.state if any(v in plan.state_written(function) for function in later)]


def _restored(variant: t.Variant, plan: Plan) -> list[t.Variable]:
    """What each IV gets back from a copy. The rest of what a message changes starts at zero."""
    written = plan.state_written(variant.entries["schedule"].function)
    return [v for v in _changed(variant, plan) if v in written]


def _saved(variable: t.Variable) -> str:
    return f".saved.{variable.name}"


def fields(program: t.Program, plan: Plan, variant: t.Variant) -> dict[str, Type]:
    size = program.signature.block_bytes
    own: dict[str, Type] = {_PHASE: U32, FILLED: U32, _KEYSTREAM: Array(Word(8), size)}
    fed = [variant.entries[name].function for name in ("absorb", "feedback") if name in variant.entries]
    if fed:
        own[BUFFER] = Array(Word(8), max(byte_size(function.parameters[0].type) for function in fed))
    if program.signature.counter_bits:
        own[_COUNTER] = Word(_COUNTER_BITS)
    if program.signature.tag_bytes:
        own |= {_AAD_BYTES: Word(64), _MESSAGE_BYTES: Word(64)}
    return own | {_saved(variable): variable.type for variable in _restored(variant, plan)}


class _Stream:
    """One variant. FILLED counts the bytes used of the last step of keystream, and is 0 between steps."""

    def __init__(self, api: ApiBuilder, number: int) -> None:
        self.api, self.number, self.signature = api, number, api.program.signature
        self.variant, self.size = api.program.variants[number], self.signature.block_bytes
        self.has_feedback = "feedback" in self.variant.entries

    def _helper(
        self, name: str, body: Callable[[Scope], Values | None], parameters: Parameters = (EKEY,)
    ) -> str:
        return self.api.helper(name, parameters, self.number, body, is_hot=parameters is BLOCKS)

    @cached_property
    def _feeder(self) -> Feeder | None:
        return Feeder(self.api, self.number, "absorb") if "absorb" in self.variant.entries else None

    def start(self, scope: Scope) -> Values:
        b, variant, plan = scope.b, self.variant, self.api.plan
        lengths = sorted({bits for key in variant.key_bits for bits in self.signature.iv_bits[key]})

        def restart(inner: Scope) -> None:
            for variable in _restored(variant, plan):
                memory.write(inner.b, inner.view(region_of(variable)), inner.view(_saved(variable)))
            for name in (FILLED, _COUNTER, _AAD_BYTES, _MESSAGE_BYTES):
                if name in inner.slots:
                    inner.put(name, 0)
            iv, bits = inner.b.parameters[:2]
            inner.run_on_padded("start", iv, bits, lengths, variant.iv_bits_variable)
            if not self.signature.tag_bytes:
                inner.run("begin")
            inner.put(_PHASE, _TAKING_AAD if self.signature.tag_bytes else _RUNNING)

        zeroed = [region_of(v) for v in _changed(variant, plan) if v not in _restored(variant, plan)]
        name = self.api.variant_name("start", self.number)
        name = self.api.keep(self.api.from_zero(name, _STARTING, self.number, zeroed, restart))
        fits = b.const(0, 1)
        for ivs, group in groupby(variant.key_bits, self.signature.iv_bits.__getitem__):
            keys, here = list(group), is_one_of(b, b.parameters[1], ivs)
            if variant.key_bits_variable and len(keys) < len(variant.key_bits):
                here = b.and_(here, is_one_of(b, scope.get(region_of(variant.key_bits_variable)), keys))
            fits = b.or_(fits, here)
        return scope.unless(b.xor(fits, 1), lambda: b.run(name, b.parameters))

    def _whole_steps(self, decrypts: bool, scope: Scope) -> None:
        b, entry = scope.b, self.variant.entries["keystream"]
        source, count, _, target = b.parameters
        word = scalar_of(entry.function.result)
        bits = self.signature.counter_bits
        counters = [b.resize(scope.get(_COUNTER), bits)] if _COUNTER in scope.slots else []
        if counters:
            scope.put(_COUNTER, b.add(scope.get(_COUNTER), b.resize(count, _COUNTER_BITS)))

        def one_step(source: Op, target: Op, *counter: Op) -> Values:
            keystream = memory.leaves(memory.read(b, scope.run("keystream", *counter)))
            if self.has_feedback and not decrypts:
                plaintext = memory.read(b, scope.input("feedback", source, DATA))
            for position, key in enumerate(keystream):
                assert isinstance(key, Op | int)
                at = partial(View, word, region=DATA, offset=position * byte_size(word))
                given = memory.read(b, at(source, order="little"))
                assert isinstance(given, Op)
                key = b.bswap(as_op(b, key, word)) if entry.output_order == "big" else key
                memory.write(b, at(target, order="little"), b.xor(given, key))
            if self.has_feedback:
                fed = memory.read(b, scope.input("feedback", target, DATA)) if decrypts else plaintext
                scope.run("feedback", fed)
            pointers = b.advance(source, self.size), b.advance(target, self.size)
            return [*pointers, *(b.add(n, 1) for n in counter)]

        scope.each_block(count, [source, target, *counters], ["keystream", "feedback"], one_step)

    @cached_property
    def _steps(self) -> tuple[str, str]:
        """The kernels that encrypt and decrypt whole steps, which differ only with feedback."""
        first = self._helper("encrypt", partial(self._whole_steps, False), BLOCKS)
        if not self.has_feedback:
            return first, first
        return first, self._helper("decrypt", partial(self._whole_steps, True), BLOCKS)

    @cached_property
    def _refill(self) -> str:
        def refill(scope: Scope) -> None:
            b, buffer = scope.b, scope.pointer(_KEYSTREAM)
            if self.has_feedback:
                memory.write(b, scope.output("keystream", buffer, _KEYSTREAM), scope.run("keystream"))
            else:
                scope.clear(_KEYSTREAM)
                b.call(self._steps[0], [buffer, b.const(1, INDEX), scope.ekey, buffer])

        return self._helper("refill", refill)

    @cached_property
    def _end_step(self) -> str:
        def end_step(scope: Scope) -> None:
            if self.has_feedback:
                pad_with_zeros(scope, self.size)
                scope.run("feedback", scope.input("feedback", scope.pointer(BUFFER), BUFFER))
            scope.put(FILLED, 0)

        return self._helper("end_step", end_step)

    @cached_property
    def _begin(self) -> str:
        def begin(scope: Scope) -> None:
            if feeder := self._feeder:
                scope.b.when(scope.b.ne(scope.get(FILLED), 0), lambda: feeder.flush_padded(scope))
            scope.run("begin")
            scope.put(_PHASE, _RUNNING)

        return self._helper("begin", begin)

    def _end_aad(self, scope: Scope) -> None:
        takes_aad = scope.b.eq(scope.get(_PHASE), _TAKING_AAD)
        scope.b.when(takes_aad, lambda: scope.b.call(self._begin, [scope.ekey]))

    def _room(self, scope: Scope) -> Op:
        """The bytes left of the step that has been started."""
        b, filled = scope.b, scope.get(FILLED)
        return b.select(b.eq(filled, 0), filled, b.sub(b.const(self.size, INDEX), filled))

    def _part_of_a_step(self, scope: Scope, source: Op, target: Op, length: Op, decrypts: bool) -> None:
        b, filled = scope.b, scope.get(FILLED)
        keystream = b.advance(scope.pointer(_KEYSTREAM), filled)
        kept = b.advance(scope.pointer(BUFFER), filled) if self.has_feedback else None

        def one_byte(i: Op) -> None:
            given = b.load(8, source, byte_at(DATA), i)
            made = b.xor(given, b.load(8, keystream, byte_at(_KEYSTREAM), i))
            b.store(made, target, byte_at(DATA), i)
            if kept:
                b.store(made if decrypts else given, kept, byte_at(BUFFER), i)

        each_byte(b, length, one_byte)
        scope.put(FILLED, filled := b.add(filled, length))
        b.when(b.eq(filled, self.size), lambda: b.call(self._end_step, [scope.ekey]))

    def crypt(self, scope: Scope, decrypts: bool) -> Values:
        b = scope.b
        source, length, _, target = b.parameters

        def go_on() -> None:
            if self.signature.tag_bytes:
                self._end_aad(scope)
                scope.put(_MESSAGE_BYTES, b.add(scope.get(_MESSAGE_BYTES), b.resize(length, 64)))
            head = smaller(b, length, self._room(scope))
            b.when(b.ne(head, 0), lambda: self._part_of_a_step(scope, source, target, head, decrypts))
            count = b.binary("div", b.sub(length, head), self.size)
            arguments = [b.advance(source, head), count, scope.ekey, b.advance(target, head)]
            b.when(b.ne(count, 0), lambda: b.call(self._steps[decrypts], arguments))
            done = b.add(head, b.mul(count, self.size))

            def tail() -> None:
                b.call(self._refill, [scope.ekey])
                rest = b.advance(source, done), b.advance(target, done), b.sub(length, done)
                self._part_of_a_step(scope, *rest, decrypts)

            b.when(b.ne(done, length), tail)

        refused = b.eq(scope.get(_PHASE), _NO_IV)
        if self.signature.counter_bits:
            wanted = b.resize(b.sub(length, smaller(b, length, self._room(scope))), _COUNTER_BITS)
            end = b.add(b.mul(scope.get(_COUNTER), self.size), wanted)
            refused = b.or_(refused, self._is_past_the_end(scope, end))
        return scope.unless(refused, go_on)

    def _is_past_the_end(self, scope: Scope, offset: Op) -> Op:
        end = self.size << self.signature.counter_bits
        return scope.b.ge(scope.b.resize(offset, _COUNTER_BITS), (end) + 1)

    def seek(self, scope: Scope) -> Values:
        b, offset = scope.b, scope.b.parameters[0]

        def move() -> None:
            skipped = b.resize(b.binary("mod", offset, self.size), INDEX)
            scope.put(_COUNTER, b.resize(b.binary("div", offset, self.size), _COUNTER_BITS))
            b.when(b.ne(skipped, 0), lambda: b.call(self._refill, [scope.ekey]))
            scope.put(FILLED, skipped)

        refused = b.or_(b.eq(scope.get(_PHASE), _NO_IV), self._is_past_the_end(scope, offset))
        return scope.unless(refused, move)

    def absorb(self, scope: Scope) -> Values:
        b = scope.b
        source, length, _ = b.parameters

        def take() -> None:
            if self._feeder:
                scope.put(_AAD_BYTES, b.add(scope.get(_AAD_BYTES), b.resize(length, 64)))
                self._feeder.feed(scope, source, length)

        unwanted = b.const(0, 1) if self._feeder else b.ne(length, 0)
        return scope.unless(b.or_(b.ne(scope.get(_PHASE), _TAKING_AAD), unwanted), take)

    @cached_property
    def _finish(self) -> str:
        def finish(scope: Scope) -> None:
            b = scope.b
            self._end_aad(scope)
            b.when(b.ne(scope.get(FILLED), 0), lambda: b.call(self._end_step, [scope.ekey]))
            tag = scope.run("tag", scope.get(_AAD_BYTES), scope.get(_MESSAGE_BYTES))
            memory.write(b, scope.output("tag", b.parameters[1], TAG), tag)
            scope.put(_PHASE, _NO_IV)

        return self._helper("finish", finish, _ENDING)

    def tag(self, scope: Scope) -> Values:
        b = scope.b
        return scope.unless(b.eq(scope.get(_PHASE), _NO_IV), lambda: b.run(self._finish, b.parameters))

    def verify(self, scope: Scope) -> Values:
        b, size = scope.b, self.signature.tag_bytes
        own = b.buffer(size, "tag")

        def compare(i: Op, differences: Op) -> Values:
            pair = b.load(8, own, byte_at(own.attr[0]), i), b.load(8, b.parameters[1], byte_at(TAG), i)
            return [b.add(i, 1), b.or_(differences, b.xor(*pair))]

        def verdict() -> Values:
            b.call(self._finish, [scope.ekey, own])
            _, differences = b.repeat(b.const(size, INDEX), [b.const(0, INDEX), b.const(0, 8)], compare)
            return [b.add(b.resize(b.eq(differences, 0), INDEX), -1)]

        return scope.unless(b.eq(scope.get(_PHASE), _NO_IV), verdict)
