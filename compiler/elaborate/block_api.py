"""KS, KSEnc, Enc and Dec, and the Permute of a permutation."""

from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import ApiBuilder, Builders, Scope
from roundsmith.compiler.elaborate.chaining import mode_builders
from roundsmith.compiler.elaborate.memory import View
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.regions import DATA, TWEAKS
from roundsmith.dsl.types import Type, byte_size


def fields(*_: object) -> dict[str, Type]:
    return {}


def builders(api: ApiBuilder) -> Builders:
    def ecb(row: Export) -> None:
        body = partial(_ecb, row.entries[0], api.program.signature.block_bytes)
        api.dispatch(row, partial(api.helper, row.entries[0], row.parameters(), body=body, is_hot=True))

    keying: Builders = {"KS": api.key_setup, "KSEnc": partial(api.key_setup, label="schedule_enc")}
    return keying | dict.fromkeys(("Enc", "Dec", "Permute"), ecb) | mode_builders(api)


def _ecb(name: str, size: int, scope: Scope) -> None:
    b, entry = scope.b, scope.variant.entries[name]
    pointers = {each.name: each for each in b.parameters if each.name in ("in", "out", "tweaks")}
    tweak = entry.function.parameters[-1].type

    def one_block(*values: Op) -> Values:
        at = dict(zip(pointers, values, strict=True))
        given = [scope.input(name, at["in"], DATA)]
        if entry.tweak_order:
            given.append(View(tweak, at["tweaks"], TWEAKS, order=entry.tweak_order))
        result = scope.run(name, *(memory.read(b, each) for each in given))
        memory.write(b, scope.output(name, at.get("out", at["in"]), DATA), result)
        return [b.advance(each, byte_size(tweak) if role == "tweaks" else size) for role, each in at.items()]

    scope.each_block(b.parameters[1], list(pointers.values()), [name], one_block)
