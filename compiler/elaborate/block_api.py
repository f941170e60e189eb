"""KS, KSEnc, Enc and Dec."""

from __future__ import annotations

from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import BLOCKS, Scope, Workshop
from roundsmith.compiler.elaborate.modes import add_modes
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import DATA, Op
from roundsmith.dsl.tree import Program


def block_api(program: Program, plan: Plan) -> Workshop:
    shop = Workshop(program, plan, lambda _: {})
    shop.key_setup("KS", ["encrypt", "decrypt"])
    shop.key_setup("KSEnc", ["encrypt"])
    for name, entry in (("Enc", "encrypt"), ("Dec", "decrypt"))[: 1 + program.signature.decrypts]:
        body = partial(_ecb, entry, program.signature.block_bytes)
        shop.dispatch(name, BLOCKS, partial(shop.helper, entry, BLOCKS, body=body, is_hot=True))
    add_modes(shop)
    return shop


def _ecb(entry: str, size: int, scope: Scope) -> None:
    b = scope.b

    def one_block(source: Op, target: Op) -> Values:
        result = scope.run(entry, memory.read(b, scope.input(entry, source, DATA)))
        memory.write(b, scope.output(entry, target, DATA), result)
        return b.advance(source, size), b.advance(target, size)

    source, count, _, target = b.parameters
    scope.each_block(count, [source, target], [entry], one_block)
