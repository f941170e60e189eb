"""Seal and Open: the functions for pieces, run on a copy of `eKey` that lies on the stack."""

from collections.abc import Callable, Sequence
from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    EKEY,
    U32,
    VARIANT,
    ApiBuilder,
    Scope,
    byte_at,
    each_byte,
    smaller,
)
from roundsmith.compiler.elaborate.memory import View
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Access, Op
from roundsmith.compiler.ir.exports import Export, Exports
from roundsmith.compiler.ir.regions import DATA
from roundsmith.dsl import limits
from roundsmith.dsl.tree import Variant
from roundsmith.dsl.types import Array

_COPYING = (EKEY, ("copy", POINTER))
_MASKED_A_TRIP = 32


def export_whole(api: ApiBuilder, of_the_key: Callable[[Variant], Sequence[str]], row: Export) -> None:
    exports, variants = Exports(api.program.signature), api.program.variants
    names = "IV", "AAD", exports.bulk(row.decrypts), "Verify" if row.decrypts else "Tag"
    start, absorb, crypt, end = (api.behind(exports[name]) for name in names)
    copiers = [
        api.helper("copy_ekey", _COPYING, n, partial(_copy, of_the_key(v))) for n, v in enumerate(variants)
    ]
    masking = ("out", POINTER), ("count", api.plan.size_bits), ("mask", INDEX)

    def whole(scope: Scope) -> Values:
        b, (ekey, iv, iv_bytes, aad, aad_bytes, source, length, target, tag) = scope.b, scope.b.parameters
        copy = b.buffer(api.layout.size, "state")
        api.chosen(scope, copiers, [ekey, copy])
        # A length that no spec has stays one, and does not wrap.
        iv_bits = b.shl(b.resize(smaller(b, iv_bytes, b.const(limits.KEY_BITS, iv_bytes.bits)), INDEX), 3)

        def after(function: str, arguments: Values, then: Callable[[], Values]) -> Values:
            return scope.unless(b.ne(b.call(function, arguments, INDEX), 0), then)

        def ending() -> Values:
            status = b.call(end, [copy, tag], INDEX)
            if row.decrypts:
                b.call(api.helper("mask", masking, 0, _mask), [target, length, b.invert(status)])
            return [status]

        text = partial(after, crypt, [source, length, copy, target], ending)
        return after(start, [iv, iv_bits, copy], partial(after, absorb, [aad, aad_bytes, copy], text))

    api.export(row, whole)


def _copy(regions: Sequence[str], scope: Scope) -> None:
    for name in (name for name in (*regions, VARIANT) if name in scope.slots):
        slot = scope.slots[name]
        words = Array(U32, -(-slot.size // 4))
        source, target = (View(words, base, name, slot.offset) for base in scope.b.parameters)
        memory.write(scope.b, target, source)


def _mask(scope: Scope) -> None:
    """Keeps the plaintext or zeroes it. A branch would show the verdict to the witnesses of constant time."""
    b, (target, length, kept) = scope.b, scope.b.parameters
    bits, rounds = length.bits, b.shr(length, _MASKED_A_TRIP.bit_length() - 1)
    wide = b.negate(b.field(kept, 0, 1, bits))

    def trip(left: Op, at: Op) -> Values:
        for offset in range(0, _MASKED_A_TRIP, bits // 8):
            word = Access(DATA, offset, 0, bits // 8)
            b.store(b.and_(b.load(bits, at, word), wide), at, word)
        return [b.ne(left := b.add(left, -1), 0), left, b.advance(at, _MASKED_A_TRIP)]

    (rest,) = b.branch(b.ne(rounds, 0), lambda: b.loop([rounds, target], trip)[1:], lambda: [target])

    def one_byte(i: Op) -> None:
        b.store(b.and_(b.load(8, rest, byte_at(DATA), i), b.resize(kept, 8)), rest, byte_at(DATA), i)

    each_byte(b, b.field(length, 0, _MASKED_A_TRIP.bit_length() - 1, INDEX), one_byte)
