"""Update, with Init and Final or Squeeze for a hash, and with KS, Final and Verify for a MAC."""

from collections.abc import Callable
from functools import cached_property, partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    EKEY,
    IDLE,
    PHASE,
    RUNNING,
    SQUEEZING,
    U32,
    ApiBuilder,
    Builders,
    Scope,
    copy_bytes,
    region_of,
    smaller,
    verdict,
)
from roundsmith.compiler.elaborate.buffering import BUFFER, FILLED, Feeder
from roundsmith.compiler.elaborate.memory import View
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Op
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.regions import DIGEST
from roundsmith.dsl.checker.wrappers import ending
from roundsmith.dsl.tree import Program
from roundsmith.dsl.types import Array, Tuple, Type, Word

_TOTAL = ".total"
_ENDING = (EKEY, ("digest", POINTER))
_STEPS = (("out", POINTER), ("count", INDEX), EKEY)


def fields(program: Program, *_: object) -> dict[str, Type]:
    size = max(program.signature.block_bytes, program.signature.squeeze_bytes)
    return {PHASE: U32, FILLED: U32, _TOTAL: Word(64), BUFFER: Array(Word(8), size)}


def builders(api: ApiBuilder) -> Builders:
    hashes = [_Hash(api, number) for number in range(len(api.program.variants))]

    def export(body: Callable[[_Hash, Scope], Values | None], row: Export) -> None:
        name = f"{row.name.lower()}_call"
        api.dispatch(row, lambda n: api.helper(name, row.parameters(), n, partial(body, hashes[n])))

    def start(scope: Scope) -> None:
        for name, value in (PHASE, RUNNING), (FILLED, 0), (_TOTAL, 0):
            scope.put(name, value)
        scope.run("start")

    regions = [region_of(variable) for variable in api.program.variants[0].state]
    bodies: dict[str, Callable[[_Hash, Scope], Values | None]] = {
        "Update": _Hash.update, "Final": _Hash.final, "Verify": _Hash.verify, "Squeeze": _Hash.squeeze,
    }  # fmt: skip
    return {
        "Init": partial(
            api.dispatch, helper=lambda n: api.keep(api.from_zero("start", [EKEY], n, regions, start))
        ),
        "KS": partial(api.key_setup, after=start),
        **{name: partial(export, body) for name, body in bodies.items()},
    }


class _Hash:
    """One variant. While it squeezes, FILLED counts the bytes that are left at the end of the last step."""

    def __init__(self, api: ApiBuilder, number: int) -> None:
        self.api, self.number, self.signature = api, number, api.program.signature
        self.ending = ending(self.signature, api.program.variants[number], api.program.padding)
        self.feeder = Feeder(api, number, "compress", self.ending)

    def _in_order(self, scope: Scope, then: Callable[[], Values | None]) -> Values | None:
        """Out of order, a call does nothing. Only a MAC's says so."""
        is_running = scope.b.eq(scope.get(PHASE), RUNNING)
        if self.signature.kind == "mac":
            return scope.unless(scope.b.xor(is_running, 1), then)
        return scope.b.branch(is_running, then, lambda: None)

    def update(self, scope: Scope) -> Values | None:
        b, (source, length, _) = scope.b, scope.b.parameters

        def take() -> None:
            scope.put(_TOTAL, b.add(scope.get(_TOTAL), b.resize(length, 64)))
            self.feeder.feed(scope, source, length)

        return self._in_order(scope, take)

    @cached_property
    def _finish(self) -> str:
        def finish(scope: Scope) -> None:
            self.feeder.lend(scope)
            result = scope.run_entry(self.ending, *self.feeder.last_piece(scope), scope.get(_TOTAL))
            if (kind := self.ending.function.result) != Tuple():
                view = View(kind, scope.b.parameters[1], DIGEST, order=self.ending.output_order)
                memory.write(scope.b, view, result)
            scope.put(PHASE, SQUEEZING if self.signature.squeeze_bytes else IDLE)

        return self.api.helper("finish", _ENDING, self.number, finish)

    def final(self, scope: Scope) -> Values | None:
        return self._in_order(scope, lambda: scope.b.run(self._finish, scope.b.parameters))

    def verify(self, scope: Scope) -> Values | None:
        b, (context, given) = scope.b, scope.b.parameters
        size = self.signature.digest_bytes
        return self._in_order(
            scope, lambda: verdict(b, size, lambda own: b.call(self._finish, [context, own]), given)
        )

    @cached_property
    def _steps(self) -> str:
        def steps(scope: Scope) -> None:
            def one_step(target: Op) -> Values:
                memory.write(scope.b, scope.output("squeeze", target, DIGEST), scope.run("squeeze"))
                return [scope.b.advance(target, self.signature.squeeze_bytes)]

            scope.each_block(scope.b.parameters[1], scope.b.parameters[:1], ["squeeze"], one_step)

        return self.api.helper("squeeze", _STEPS, self.number, steps, is_hot=True)

    def squeeze(self, scope: Scope) -> None:
        b, (context, target, length), size = scope.b, scope.b.parameters, self.signature.squeeze_bytes

        def from_the_buffer(start: Op, left: Op, count: Op) -> None:
            source = b.advance(scope.pointer(BUFFER), b.sub(b.const(size, INDEX), left))
            scope.put(FILLED, b.sub(left, count))
            copy_bytes(scope, source, BUFFER, b.advance(target, start), DIGEST, count)

        def give() -> None:
            head = smaller(b, length, left := scope.get(FILLED))
            from_the_buffer(b.const(0, INDEX), left, head)
            count = b.binary("div", b.sub(length, head), size)
            b.when(b.ne(count, 0), lambda: b.call(self._steps, [b.advance(target, head), count, context]))
            done = b.add(head, b.mul(count, size))

            def tail() -> None:
                b.call(self._steps, [scope.pointer(BUFFER), b.const(1, INDEX), context])
                from_the_buffer(done, b.const(size, INDEX), b.sub(length, done))

            b.when(b.ne(done, length), tail)

        self._in_order(scope, lambda: b.run(self._finish, [context, target]))
        b.when(b.eq(scope.get(PHASE), SQUEEZING), give)
