"""KS, IV, Enc and Dec of a stream cipher, with Seek for a counter and AAD, Tag and Verify for a tag."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import groupby

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    BLOCKS,
    EKEY,
    IDLE,
    PHASE,
    RUNNING,
    TAKING_AAD,
    U32,
    ApiBuilder,
    Builders,
    Parameters,
    Scope,
    each_piece,
    is_one_of,
    piece_at,
    region_of,
    smaller,
    verdict,
)
from roundsmith.compiler.elaborate.buffering import BUFFER, FEED, FILLED, Feeder, last_piece, pad_with_zeros
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.elaborate.sealing import Stages, export_whole
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Op
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.regions import DATA, TAG
from roundsmith.dsl import tree as t
from roundsmith.dsl.types import Array, Type, Word, byte_size, scalar_of

_COUNTER, _KEYSTREAM, _FED = ".counter", ".keystream", ".fed"
_AAD_BYTES, _MESSAGE_BYTES = ".aad", ".message"
_COUNTER_BITS = 96
"""Room to count past the end of any counter."""
_USUAL_NONCE = 96
_STARTING = (("iv", POINTER), ("bitLen", INDEX), EKEY)
_ENDING = (EKEY, ("tag", POINTER))


def builders(api: ApiBuilder) -> Builders:
    streams = [_Stream(api, number) for number in range(len(api.program.variants))]

    def export(body: Callable[[_Stream, Scope], Values], row: Export) -> None:
        name = f"{row.name.lower()}_call"
        is_too_long = partial(streams[0].is_too_long, "aad" if row.name == "AAD" else "message")
        api.dispatch(
            row, lambda n: api.helper(name, row.parameters(), n, partial(body, streams[n])), is_too_long
        )

    def keyed(scope: Scope) -> None:
        scope.put(PHASE, IDLE)
        for variable in _restored(scope.variant, scope.plan):
            memory.write(scope.b, scope.view(_saved(variable)), scope.view(region_of(variable)))

    bodies: dict[str, Callable[[_Stream, Scope], Values]] = {
        "IV": _Stream.start, "Seek": _Stream.seek, "AAD": _Stream.absorb, "Tag": _Stream.tag,
        "Verify": _Stream.verify, "Enc": partial(_Stream.crypt, decrypts=False),
        **dict.fromkeys(("Dec", "DecUnverified"), partial(_Stream.crypt, decrypts=True)),
    }  # fmt: skip
    others = {name: partial(export, bodies[name]) for name in bodies}

    def whole(row: Export) -> None:
        export_whole(api, [each.stages(row.decrypts) for each in streams], row)

    return {"KS": partial(api.key_setup, after=keyed), "Seal": whole, "Open": whole, **others}


def of_the_key(program: t.Program, plan: Plan) -> set[str]:
    """The regions that no message changes, where a whole one has the others on the stack."""
    variants = program.variants if program.signature.can_seal else ()
    changed = {region_of(v) for x in variants for v in (*_changed(x, plan), x.iv_bits_variable) if v}
    kept = {region_of(v) for variant in variants for v in variant.state} - changed
    return kept.union(_saved(v) for variant in variants for v in _restored(variant, plan))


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
    own: dict[str, Type] = {PHASE: U32, FILLED: U32, _KEYSTREAM: Array(Word(8), size)}
    fed = [entry for name, entry in variant.entries.items() if name in ("absorb", "feedback", "authenticate")]
    if fed:
        own[BUFFER] = Array(Word(8), max(entry.input_bytes for entry in fed))
    if "authenticate" in variant.entries:
        own[_FED] = U32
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
        entries = self.variant.entries
        return Feeder(self.api, self.number, "absorb", entries.get("begin")) if "absorb" in entries else None

    @cached_property
    def _authenticator(self) -> Feeder | None:
        if "authenticate" not in self.variant.entries:
            return None
        return Feeder(self.api, self.number, "authenticate", self.variant.entries["tag"], _FED)

    def _authenticate(self, scope: Scope, ciphertext: Op, length: Op) -> None:
        if feeder := self._authenticator:
            feed = self._helper("feed", lambda inner: feeder.feed(inner, *inner.given[:2]), FEED)
            scope.call(feed, [ciphertext, length, scope.ekey])

    def _restart(self, lengths: Sequence[int], scope: Scope) -> None:
        for variable in _restored(self.variant, scope.plan):
            memory.write(scope.b, scope.view(region_of(variable)), scope.view(_saved(variable)))
        for name in (FILLED, _FED, _COUNTER, _AAD_BYTES, _MESSAGE_BYTES):
            if name in scope.slots:
                scope.put(name, 0)
        iv, bits = scope.given[:2]
        bits = scope.b.const(lengths[0], INDEX) if len(lengths) == 1 else bits
        scope.run_on_padded("start", iv, bits, lengths, self.variant.iv_bits_variable)
        if not self.signature.tag_bytes:
            scope.run("begin", 0)
        scope.put(PHASE, TAKING_AAD if self.signature.tag_bytes else RUNNING)

    @cached_property
    def _starters(self) -> list[str]:
        """For every IV. Before it may come one for a nonce of the usual length, which needs no padding."""
        api, variant, plan = self.api, self.variant, self.api.plan
        lengths = sorted({bits for key in variant.key_bits for bits in self.signature.iv_bits[key]})
        cases = {"start_usual": [_USUAL_NONCE]} if _USUAL_NONCE in lengths and len(lengths) > 1 else {}
        zeroed = [region_of(v) for v in _changed(variant, plan) if v not in _restored(variant, plan)]
        parameters, number = api.with_keyed(_STARTING), self.number
        return [
            api.keep(
                api.from_zero(
                    api.variant_name(name, number), parameters, number, zeroed, partial(self._restart, each)
                )
            )
            for name, each in (cases | {"start": lengths}).items()
        ]

    def _started(
        self, scope: Scope, arguments: Values, refused: Op, then: Callable[[], Values | None]
    ) -> Values:
        """`arguments` are those of IV."""
        b, variant, bits, fits = scope.b, self.variant, arguments[1], scope.b.const(0, 1)
        for ivs, group in groupby(variant.key_bits, self.signature.iv_bits.__getitem__):
            keys, here = list(group), is_one_of(b, bits, ivs)
            if variant.key_bits_variable and len(keys) < len(variant.key_bits):
                here = b.and_(here, is_one_of(b, scope.get(region_of(variant.key_bits_variable)), keys))
            fits = b.or_(fits, here)

        def start(name: str) -> None:
            scope.call(name, arguments)

        def go_on() -> Values | None:
            usual, general = self._starters[0], self._starters[-1]
            is_usual = b.eq(bits, _USUAL_NONCE) if usual != general else b.const(1, 1)
            b.branch(is_usual, partial(start, usual), partial(start, general))
            return then()

        return scope.unless(b.or_(b.xor(fits, 1), refused), go_on)

    def start(self, scope: Scope) -> Values:
        return self._started(scope, scope.given, scope.b.const(0, 1), lambda: None)

    def stages(self, decrypts: bool) -> Stages:
        steps = self._steps_with_mac[decrypts] if self._keeps_in_step else ""
        return Stages(self._started, self._begin, steps, _MESSAGE_BYTES, self._finish)

    def _whole_steps(self, decrypts: bool, scope: Scope) -> None:
        b, entry = scope.b, self.variant.entries["keystream"]
        source, count, _, target = scope.given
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

    @property
    def _keeps_in_step(self) -> bool:
        """Whether nothing waits in the MAC's buffer between two steps."""
        feeder = self._authenticator
        return not feeder or (self.size % feeder.size == 0 and not feeder.holds_back)

    @cached_property
    def _steps_with_mac(self) -> tuple[str, str]:
        """Each is just two calls, which the pass `stitch` may make one loop of."""
        if not (feeder := self._authenticator):
            return self._steps

        def both(decrypts: bool, scope: Scope) -> None:
            source, count, ekey, target = scope.given
            mac = (
                feeder.whole_blocks,
                [source if decrypts else target, scope.b.mul(count, self.size // feeder.size), ekey],
            )
            for name, arguments in [(self._steps[decrypts], scope.given), mac][:: -1 if decrypts else 1]:
                scope.call(name, arguments)

        names = "encrypt_and_authenticate", "authenticate_and_decrypt"
        first, second = (
            self.api.helper(name, BLOCKS, self.number, partial(both, n > 0)) for n, name in enumerate(names)
        )
        return first, second

    @cached_property
    def _refill(self) -> str:
        def refill(scope: Scope) -> None:
            b, buffer = scope.b, scope.pointer(_KEYSTREAM)
            if self.has_feedback:
                memory.write(b, scope.output("keystream", buffer, _KEYSTREAM), scope.run("keystream"))
            else:
                scope.clear(_KEYSTREAM)
                scope.call(self._steps[0], [buffer, b.const(1, INDEX), scope.ekey, buffer])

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
            last = self._feeder.last_piece(scope) if self._feeder else []
            scope.run("begin", *last, scope.get(_AAD_BYTES))
            scope.put(PHASE, RUNNING)

        return self._helper("begin", begin)

    def _end_aad(self, scope: Scope) -> None:
        takes_aad = scope.b.eq(scope.get(PHASE), TAKING_AAD)
        scope.b.when(takes_aad, lambda: scope.call(self._begin, [scope.ekey]))

    def _room(self, scope: Scope) -> Op:
        """The bytes left of the step that has been started."""
        b, filled = scope.b, scope.get(FILLED)
        return b.select(b.eq(filled, 0), filled, b.sub(b.const(self.size, INDEX), filled))

    def _part_of_a_step(self, scope: Scope, source: Op, target: Op, length: Op, decrypts: bool) -> None:
        b, filled = scope.b, scope.get(FILLED)
        keystream = b.advance(scope.pointer(_KEYSTREAM), filled)
        kept = b.advance(scope.pointer(BUFFER), filled) if self.has_feedback else None

        def one_piece(size: int, at: Op) -> None:
            given = b.load(8 * size, source, piece_at(DATA, size), at)
            made = b.xor(given, b.load(8 * size, keystream, piece_at(_KEYSTREAM, size), at))
            b.store(made, target, piece_at(DATA, size), at)
            if kept:
                b.store(made if decrypts else given, kept, piece_at(BUFFER, size), at)

        each_piece(scope, length, one_piece)
        scope.put(FILLED, filled := b.add(filled, length))
        b.when(b.eq(filled, self.size), lambda: scope.call(self._end_step, [scope.ekey]))

    def crypt(self, scope: Scope, decrypts: bool) -> Values:
        b = scope.b
        source, length, _, target = scope.given
        is_in_step = self._keeps_in_step

        def with_mac(start: Op, count: Op, is_fed: bool, work: Callable[[Op, Op], object]) -> None:
            pointers = b.advance(source, start), b.advance(target, start)
            if is_fed and decrypts:
                self._authenticate(scope, pointers[0], count)
            work(*pointers)
            if is_fed and not decrypts:
                self._authenticate(scope, pointers[1], count)

        def part(start: Op, count: Op) -> None:
            def work(read: Op, written: Op) -> None:
                self._part_of_a_step(scope, read, written, count, decrypts)

            with_mac(start, count, is_in_step, work)

        def tail(done: Op) -> None:
            scope.call(self._refill, [scope.ekey])
            part(done, b.sub(length, done))

        def all_of_it(*_: Op) -> None:
            head = smaller(b, length, self._room(scope))
            b.when(b.ne(head, 0), lambda: part(b.const(0, INDEX), head))
            count = b.binary("div", b.sub(length, head), self.size)
            arguments = [b.advance(source, head), count, scope.ekey, b.advance(target, head)]
            steps = self._steps_with_mac if is_in_step else self._steps
            b.when(b.ne(count, 0), lambda: scope.call(steps[decrypts], arguments))
            done = b.add(head, b.mul(count, self.size))
            b.when(b.ne(done, length), lambda: tail(done))

        def go_on() -> None:
            if self.signature.tag_bytes:
                self._end_aad(scope)
                scope.put(_MESSAGE_BYTES, b.add(scope.get(_MESSAGE_BYTES), b.resize(length, 64)))
            with_mac(b.const(0, INDEX), length, not is_in_step, all_of_it)

        refused = b.or_(b.eq(scope.get(PHASE), IDLE), self.is_too_long("message", scope, length))
        return scope.unless(refused, go_on)

    def is_too_long(self, what: str, scope: Scope, length: Op) -> Op:
        """Whether so many more bytes of `message` or `aad` would pass its limit."""
        b, wide = scope.b, partial(scope.b.resize, bits=_COUNTER_BITS)
        if what not in self.signature.limits:
            return b.const(0, 1)
        if self.signature.tag_bytes:
            done = wide(scope.get(_AAD_BYTES if what == "aad" else _MESSAGE_BYTES))
            return b.ge(b.add(done, wide(length)), self.signature.limits[what] + 1)
        wanted = b.sub(length, smaller(b, length, b.resize(self._room(scope), length.bits)))
        return self._is_past_the_end(scope, b.add(b.mul(scope.get(_COUNTER), self.size), wide(wanted)))

    def _is_past_the_end(self, scope: Scope, offset: Op) -> Op:
        return scope.b.ge(scope.b.resize(offset, _COUNTER_BITS), self.signature.limits["message"] + 1)

    def seek(self, scope: Scope) -> Values:
        b, offset = scope.b, scope.b.parameters[0]

        def move() -> None:
            skipped = b.resize(b.binary("mod", offset, self.size), INDEX)
            scope.put(_COUNTER, b.resize(b.binary("div", offset, self.size), _COUNTER_BITS))
            b.when(b.ne(skipped, 0), lambda: scope.call(self._refill, [scope.ekey]))
            scope.put(FILLED, skipped)

        refused = b.or_(b.eq(scope.get(PHASE), IDLE), self._is_past_the_end(scope, offset))
        return scope.unless(refused, move)

    def absorb(self, scope: Scope) -> Values:
        b = scope.b
        source, length, _ = scope.given

        def take() -> None:
            if self._feeder:
                scope.put(_AAD_BYTES, b.add(scope.get(_AAD_BYTES), b.resize(length, 64)))
                self._feeder.feed(scope, source, length)

        is_late = b.ne(scope.get(PHASE), TAKING_AAD)
        return scope.unless(b.or_(is_late, self.is_too_long("aad", scope, length)), take)

    def _last_piece(self, scope: Scope) -> list[Value]:
        b, tag = scope.b, self.variant.entries["tag"]
        if feeder := self._authenticator:
            feeder.lend(scope)
            return feeder.last_piece(scope)
        if tag.most_last is not None:
            return last_piece(scope, tag)
        b.when(b.ne(scope.get(FILLED), 0), lambda: scope.call(self._end_step, [scope.ekey]))
        return []

    @cached_property
    def _finish(self) -> str:
        def finish(scope: Scope) -> None:
            b = scope.b
            self._end_aad(scope)
            tag = scope.run("tag", *self._last_piece(scope), scope.get(_AAD_BYTES), scope.get(_MESSAGE_BYTES))
            memory.write(b, scope.output("tag", b.parameters[1], TAG), tag)
            scope.put(PHASE, IDLE)

        return self._helper("finish", finish, _ENDING)

    def _end(self, scope: Scope, tag: Op) -> None:
        scope.call(self._finish, [scope.ekey, tag])

    def tag(self, scope: Scope) -> Values:
        b = scope.b
        return scope.unless(b.eq(scope.get(PHASE), IDLE), partial(self._end, scope, scope.given[1]))

    def verify(self, scope: Scope) -> Values:
        b = scope.b
        compared = partial(verdict, b, self.signature.tag_bytes, partial(self._end, scope), scope.given[1])
        return scope.unless(b.eq(scope.get(PHASE), IDLE), compared)
