"""KS, KSEnc, Enc and Dec."""

from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import ApiBuilder, Builders, Scope
from roundsmith.compiler.elaborate.modes import mode_builders
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.regions import DATA
from roundsmith.dsl.types import Type


def fields(*_: object) -> dict[str, Type]:
    return {}


def builders(api: ApiBuilder) -> Builders:
    def ecb(row: Export) -> None:
        body = partial(_ecb, row.entries[0], api.program.signature.block_bytes)
        api.dispatch(row, partial(api.helper, row.entries[0], row.parameters, body=body, is_hot=True))

    keying: Builders = {"KS": api.key_setup, "KSEnc": partial(api.key_setup, label="schedule_enc")}
    return keying | {"Enc": ecb, "Dec": ecb} | mode_builders(api)


def _ecb(entry: str, size: int, scope: Scope) -> None:
    b = scope.b

    def one_block(source: Op, target: Op) -> Values:
        result = scope.run(entry, memory.read(b, scope.input(entry, source, DATA)))
        memory.write(b, scope.output(entry, target, DATA), result)
        return b.advance(source, size), b.advance(target, size)

    source, count, _, target = b.parameters
    scope.each_block(count, [source, target], [entry], one_block)
