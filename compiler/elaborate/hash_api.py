"""Init, Update and Final."""

from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    EKEY,
    U32,
    ApiBuilder,
    Builders,
    Scope,
    byte_at,
    region_of,
)
from roundsmith.compiler.elaborate.buffering import BUFFER, FILLED, Feeder, pad_with_zeros
from roundsmith.compiler.elaborate.memory import View
from roundsmith.compiler.ir.regions import DIGEST
from roundsmith.dsl.tree import Program
from roundsmith.dsl.types import Array, Type, Word

_TOTAL = ".total"
_LENGTH_BYTES = 8


def fields(program: Program, *_: object) -> dict[str, Type]:
    return {FILLED: U32, _TOTAL: Word(64), BUFFER: Array(Word(8), program.signature.block_bytes)}


def builders(api: ApiBuilder) -> Builders:
    program, size = api.program, api.program.signature.block_bytes
    feeder = Feeder(api, 0, "compress")

    def init(scope: Scope) -> None:
        scope.put(FILLED, 0)
        scope.put(_TOTAL, 0)
        scope.run("start")

    def update(scope: Scope) -> None:
        source, length, _ = scope.b.parameters
        scope.put(_TOTAL, scope.b.add(scope.get(_TOTAL), scope.b.resize(length, 64)))
        feeder.feed(scope, source, length)

    def final(scope: Scope) -> None:
        b, filled = scope.b, scope.get(FILLED)

        def another_block() -> None:
            feeder.flush(scope)
            pad_with_zeros(scope, size)

        pad_with_zeros(scope, size)
        b.store(b.const(0x80, 8), scope.pointer(BUFFER), byte_at(BUFFER), filled)
        b.when(b.ge(filled, size - _LENGTH_BYTES), another_block)
        length = View(Word(64), scope.pointer(BUFFER), BUFFER, size - _LENGTH_BYTES, order=program.padding)
        memory.write(b, length, b.shl(scope.get(_TOTAL), 3))
        feeder.flush(scope)
        memory.write(b, scope.output("digest", b.parameters[1], DIGEST), scope.run("digest"))

    regions = [region_of(variable) for variable in program.variants[0].state]
    start = partial(api.dispatch, helper=lambda n: api.keep(api.from_zero("start", [EKEY], n, regions, init)))
    return {
        "Init": start,
        "Update": partial(api.export, body=update),
        "Final": partial(api.export, body=final),
    }
