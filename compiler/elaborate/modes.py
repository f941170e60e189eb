"""CTR, CBCEnc and CBCDec. Each has a kernel of its own, with the mode's xor inside the loop."""

from collections.abc import Iterator, Sequence
from functools import partial

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    BLOCKS,
    ApiBuilder,
    Builders,
    Parameters,
    Scope,
    byte_at,
    each_byte,
    smaller,
)
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.elaborate.scalars import as_op
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import CHAINED, INDEX, POINTER, Access, Op, mask
from roundsmith.compiler.ir.regions import COUNTER, DATA, IV
from roundsmith.dsl.types import Array, Type, element_count, scalar_of

STRETCH_BYTES = 1 << 20
"""CBC decryption runs backwards over this much at a time, since a distance has only 32 bits."""

_WITH_BLOCK: Parameters = (*BLOCKS, ("block", POINTER))
_WORD = 4
_MOST_WORDS_HELD = 3
"""Of the counter's upper part. A loop in lanes is a function, and has room for no more arguments."""


def mode_builders(api: ApiBuilder) -> Builders:
    size = api.program.signature.block_bytes

    def ctr(number: int) -> str:
        kernel = api.helper("encrypt_ctr", _WITH_BLOCK, number, partial(_ctr_kernel, size), is_hot=True)
        return api.helper("ctr", _WITH_BLOCK, number, partial(_ctr, kernel, size))

    def cbc_encrypt(number: int) -> str:
        return api.helper("encrypt_cbc", _WITH_BLOCK, number, partial(_cbc_encrypt, size), is_hot=True)

    def cbc_decrypt(number: int) -> str:
        kernel = api.helper("decrypt_cbc", BLOCKS, number, partial(_cbc_backwards, size), is_hot=True)
        return api.helper("cbc", _WITH_BLOCK, number, partial(_cbc_decrypt, kernel, size))

    helpers = {"CTR": ctr, "CBCEnc": cbc_encrypt, "CBCDec": cbc_decrypt}
    return {name: partial(api.dispatch, helper=helper) for name, helper in helpers.items()}


def _ctr_kernel(size: int, scope: Scope) -> None:
    """Counts in the lowest word alone, which must not wrap before the last block."""
    b, (source, count, _, target, counter) = scope.b, scope.b.parameters
    given, made = scope.input("encrypt", source, DATA), scope.output("encrypt", target, DATA)
    low_size = min(size, _WORD)
    upper = partial(_load, b, counter, COUNTER, _cut(size - low_size, _WORD))
    held = upper() if size - low_size <= _WORD * _MOST_WORDS_HELD else None

    def one_block(source: Op, target: Op, low: Op) -> Values:
        block = [*(held or upper()), _swapped(b, b.resize(low, 8 * low_size))]
        stream = _pieces(b, made, scope.run("encrypt", _value(b, given, block)))
        _store(b, target, DATA, _xored(b, stream, source, DATA))
        return b.advance(source, size), b.advance(target, size), b.add(low, 1)

    scope.each_block(count, [source, target, _low_word(b, counter, size)], ["encrypt"], one_block)


def _ctr(kernel: str, size: int, scope: Scope) -> None:
    b, (source, length, ekey, target, counter) = scope.b, scope.b.parameters
    blocks = b.binary("div", length, size)

    def until_wrap(left: Op, source: Op, target: Op) -> Values:
        room = b.xor(_low_word(b, counter, size), mask(8 * min(size, _WORD)))
        count = b.add(smaller(b, b.add(left, -1), room), 1)
        b.call(kernel, [source, count, ekey, target, counter])
        _add_to_counter(b, counter, size, count)
        left, done = b.sub(left, count), b.mul(count, size)
        return [b.ne(left, 0), left, b.advance(source, done), b.advance(target, done)]

    b.when(b.ne(blocks, 0), lambda: b.loop([blocks, source, target], until_wrap))
    whole = b.mul(blocks, size)
    rest, last_source, last_target = b.sub(length, whole), b.advance(source, whole), b.advance(target, whole)

    def partial_block() -> None:
        stream, one = b.buffer(size + -size % _WORD, "keystream"), b.const(1, INDEX)
        memory.fill(b, stream, stream.attr[0], 0, size)
        b.call(kernel, [stream, one, ekey, stream, counter])
        _add_to_counter(b, counter, size, one)

        def one_byte(i: Op) -> None:
            given = b.load(8, last_source, byte_at(DATA), i)
            text = b.xor(given, b.load(8, stream, byte_at(stream.attr[0]), i))
            b.store(text, last_target, byte_at(DATA), i)

        each_byte(b, rest, one_byte)

    b.when(b.ne(rest, 0), partial_block)


def _low_word(b: Builder, counter: Op, size: int) -> Op:
    (piece,) = _load(b, counter, COUNTER, [min(size, _WORD)], max(0, size - _WORD))
    return b.resize(_swapped(b, piece), INDEX)


def _add_to_counter(b: Builder, counter: Op, size: int, amount: Op) -> None:
    for end in range(size, 0, -_WORD):
        old = _low_word(b, counter, end)
        new, length = b.add(old, amount), min(end, _WORD)
        _store(b, counter, COUNTER, [_swapped(b, b.resize(new, 8 * length))], end - length)
        amount = b.resize(b.lt(new, old), INDEX)


def _cbc_encrypt(size: int, scope: Scope) -> None:
    """The chain goes through `iv`, so that it takes no registers and needs no particular shape."""
    b, (source, count, _, target, iv) = scope.b, scope.b.parameters
    given, made = scope.input("encrypt", source, DATA), scope.output("encrypt", target, DATA)

    def one_block(source: Op, target: Op) -> Values:
        mixed = _xored(b, _load(b, source, DATA, _sizes(given)), iv, IV)
        result = _pieces(b, made, scope.run("encrypt", _value(b, given, mixed)))
        _store(b, iv, IV, result)
        _store(b, target, DATA, result)
        return b.advance(source, size), b.advance(target, size)

    b.repeat(count, [source, target], one_block, CHAINED)


def _cbc_backwards(size: int, scope: Scope) -> None:
    """From the last block down, so that the block before is still ciphertext when `in == out`."""
    b, (source, count, _, target) = scope.b, scope.b.parameters

    def one_block(source: Op, target: Op) -> Values:
        result = scope.run("decrypt", memory.read(b, scope.input("decrypt", source, DATA)))
        pieces = _pieces(b, scope.output("decrypt", target, DATA), result)
        _store(b, target, DATA, _xored(b, pieces, source, DATA, -size))
        return b.advance(source, -size), b.advance(target, -size)

    scope.each_block(count, [source, target], ["decrypt"], one_block)


def _cbc_decrypt(kernel: str, size: int, scope: Scope) -> None:
    """The first block is done on a copy, with `iv` laid before it."""
    b, (source, count, ekey, target, iv) = scope.b, scope.b.parameters
    pair, sizes = b.buffer(2 * size, "pair"), _cut(size, _WORD)
    region = pair.attr[0]

    def stretch(left: Op, source: Op, target: Op) -> Values:
        count = smaller(b, left, b.const(max(1, STRETCH_BYTES // size), INDEX))
        others = b.add(count, -1)
        last_source, last_target = (b.advance(pointer, b.mul(others, size)) for pointer in (source, target))
        _store(b, pair, region, _load(b, iv, IV, sizes))
        _store(b, pair, region, _load(b, source, DATA, sizes), size)
        _store(b, iv, IV, _load(b, last_source, DATA, sizes))
        b.call(kernel, [b.advance(pair, size), b.const(1, INDEX), ekey, b.advance(pair, size)])
        b.call(kernel, [last_source, others, ekey, last_target])
        _store(b, target, DATA, _load(b, pair, region, sizes, size))
        left = b.sub(left, count)
        return [b.ne(left, 0), left, b.advance(last_source, size), b.advance(last_target, size)]

    b.when(b.ne(count, 0), lambda: b.loop([count, source, target], stretch))


# Between the cipher and memory, a block is a list of pieces: its bytes in order, as little-endian words.


def _cut(size: int, unit: int) -> list[int]:
    return [min(unit, size - start) for start in range(0, size, unit)]


def _sizes(view: View) -> list[int]:
    """Of the pieces that suit it: its elements, with narrow ones joined into words."""
    return _cut(element_count(view.type) * view.size, _WORD if _WORD % view.size == 0 else view.size)


def _load(b: Builder, base: Op, region: str, sizes: Sequence[int], offset: int = 0) -> list[Op]:
    pieces = []
    for size in sizes:
        pieces.append(b.load(8 * size, base, Access(region, offset, 0, size)))
        offset += size
    return pieces


def _store(b: Builder, base: Op, region: str, pieces: Values, offset: int = 0) -> None:
    for piece in pieces:
        b.store(piece, base, Access(region, offset, 0, piece.bits // 8))
        offset += piece.bits // 8


def _xored(b: Builder, pieces: Values, base: Op, region: str, offset: int = 0) -> list[Op]:
    """All of the loads come before any store that follows, which interleaved blocks rely on."""
    others = _load(b, base, region, [piece.bits // 8 for piece in pieces], offset)
    return [b.xor(piece, other) for piece, other in zip(pieces, others, strict=True)]


def _swapped(b: Builder, word: Op) -> Op:
    return b.bswap(word) if word.bits > 8 else word


def _recut(b: Builder, words: Values, sizes: Sequence[int]) -> list[Op]:
    """The same number, lowest word first, in words of other sizes."""
    made, start = [], 0
    for bits in (8 * size for size in sizes):
        new, low = b.const(0, bits), -start
        for word in words:
            if -word.bits < low < bits:
                part = b.field(word, max(0, -low), bits - max(0, low), bits)
                new = b.or_(new, b.shl(part, max(0, low)))
            low += word.bits
        made.append(new)
        start += bits
    return made


def _is_big(view: View) -> bool:
    return view.order == "big" and view.size > 1


def _value(b: Builder, view: View, pieces: Values) -> Value:
    """What reading `view` would give if it held these."""
    sizes = [view.size] * element_count(view.type)
    if _is_big(view):
        return _shaped(view.type, reversed(_recut(b, [_swapped(b, p) for p in reversed(pieces)], sizes)))
    return _shaped(view.type, iter(_recut(b, pieces, sizes)))


def _shaped(kind: Type, elements: Iterator[Op]) -> Value:
    if isinstance(kind, Array):
        return tuple([_shaped(kind.element, elements) for _ in range(kind.length)])
    return next(elements)


def _pieces(b: Builder, view: View, value: Value) -> list[Op]:
    """What writing `value` to `view` would leave there."""
    elements = []
    for leaf in memory.leaves(memory.read(b, value)):
        assert not isinstance(leaf, View)
        element = as_op(b, leaf, scalar_of(view.type))
        elements.append(b.bswap(element) if _is_big(view) else element)
    return _recut(b, elements, _sizes(view))
