"""Errors about the width of a word, with fixes that lose no bits unasked."""

import re
from collections.abc import Sequence
from dataclasses import replace

from roundsmith.dsl import limits, snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import spans
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.spans import Span
from roundsmith.dsl.checker.values import Overflow, Value
from roundsmith.dsl.diagnostics import Place, SpecError, error
from roundsmith.dsl.evaluator import show
from roundsmith.dsl.operators import OPERATORS
from roundsmith.dsl.precedence import SHIFTS
from roundsmith.dsl.types import Array, Int, Word, scalar_of

KEEP_LOW_BITS = ("+", "-", "*", "^", "&", "|")
"""The low bits of their result depend on no higher bit of an operand."""
_CARRY_OUT = ("+", "-", "*", "<<")


def tracked(result: Value, node: s.Binary, left: Value, right: Value) -> Value:
    """Notes where to widen. Spans have no say: they may be those of only one trip of an unrolled loop."""
    word = scalar_of(result.type)
    if not isinstance(word, Word):
        return result
    if node.op == "++":
        return gathered(result, node.place, [left, right])
    if node.op in ("<<<", ">>>"):
        return width_bound(result, node.place, left)
    operands = [left] if node.op in SHIFTS else [left, right]
    for side in operands:
        # A name whose bits are all gone already cannot be mended here.
        if side.overflow and not _own(side) and side.overflow.may_empty and side.span.high == 0:
            return replace(result, overflow=side.overflow)
    if node.op not in _CARRY_OUT and not any(map(_own, operands)):
        return result
    count = snippets.literal(node.right) if node.op == "<<" else 0
    # An int that is shifted took its width from the count, so it is the one to convert.
    words = (left.place,) if left.holds_ints and node.op in SHIFTS else _words(operands)
    exact, _ = spans.of_binary(OPERATORS[node.op], Int(), _exact(left), _exact(right))
    may_empty = count is None or count >= word.bits or any(map(_may_empty, operands))
    return replace(result, overflow=Overflow(node.place, words, exact, may_empty))


def gathered(result: Value, place: Place, parts: Sequence[Value]) -> Value:
    """For an expression that only groups, lists or chooses its `parts`."""
    if not any(map(_own, parts)):
        return result
    exact = spans.union(map(_exact, parts))
    return replace(result, overflow=Overflow(place, _words(parts), exact, any(map(_may_empty, parts))))


def width_bound(result: Value, place: Place, operand: Value) -> Value:
    """A rotate or `~` means something else in a wider word, so it stays narrow if that may be meant."""
    if not _may_empty(operand):
        return result
    return replace(result, overflow=Overflow(place, _words([operand]), spans.UNBOUNDED, True))


def widened(value: Value, word: Word) -> str:
    """The code of `value`, computed in `word`."""
    return snippets.with_converted(word, value.place, _words([value]))


def narrower_pieces(value: Value, word: Word) -> Word | None:
    """For a joined word that is too wide: a width of its pieces that gives `word`, and loses no bit."""
    if not value.joined or not isinstance(kind := value.joined.pieces.type, Array):
        return None
    bits, rest = divmod(word.bits, kind.length)
    return Word(bits) if not rest and value.joined.pieces.span.within(0, 2**bits - 1) else None


def conversion_fix(value: Value, word: Word) -> str:
    have, plain = scalar_of(value.type), snippets.converted(word, value.place.text)
    if isinstance(have, Word) and have.bits > word.bits:
        if value.joined and (piece := narrower_pieces(value, word)):
            call, pieces = value.joined, value.joined.pieces.place.text
            where = "" if call.place is value.place else f" on line {call.place.line}"
            code = f"{call.function}({snippets.converted(piece, pieces)})"
            return f"each piece fits in a {piece}: write `{code}`{where}; converting the whole drops pieces"
        if value.is_constant and value.span.high > word.mask:
            return f"this constant does not fit in {word}; use {have} in place of {word}"
        return f"widths never change silently; write `{plain}` to keep the low {word.bits} bits"
    if _own(value):
        fix = f"write `{widened(value, word)}`, which widens before bits are lost"
        return fix if _may_empty(value) else f"{fix}, or `{plain}` if it should wrap around in {have}"
    if (earlier := value.overflow) and earlier.may_empty:
        code = snippets.with_converted(word, earlier.place, earlier.words)
        fix = f"write `{code}` on line {earlier.place.line}, which widens before bits are lost"
        return fix if value.span.high == 0 else f"{fix}, or `{plain}` here if it should wrap around in {have}"
    return f"widths never change silently; write `{plain}`"


def unfit(
    frame: Frame, value: Value, culprit: int, word: Word, beside: Value | None = None, symbol: str = ""
) -> SpecError:
    """For an int that must become a `word`, perhaps as the operand of `symbol` with the word `beside`."""
    cause, plain = f"{show(culprit)} does not fit in {word}", snippets.converted(word, value.place.text)
    if value.span.within(~word.mask, word.mask) and symbol in ("", *KEEP_LOW_BITS, *SHIFTS, "==", "!="):
        return error(value.place, cause, f"a word has no sign; write `{plain}` for the two's complement")
    if culprit < 0 and value.span.high <= word.mask and symbol not in ("", *KEEP_LOW_BITS):
        return error(value.place, cause, "a word has no sign; use a number from 0")
    reach = max(value.span.high, ~value.span.low)
    if beside and symbol in ("+", "*"):
        other = _exact(beside).high
        combined = reach + other if symbol == "+" else reach * other
        reach = max(reach, min(combined, Word(limits.WORD_BITS).mask))
    place, wider = value.place, holding(reach, word)
    if wider is None:
        fix = f"a word has at most {limits.WORD_BITS} bits; use an array of words"
    elif symbol in SHIFTS:
        fix = f"it takes the width of the count; write `{snippets.converted(wider, value.place.text)}`"
    elif beside:
        place, fix = beside.place, f"widen the other operand: write `{widened(beside, wider)}`"
        cause += ", the type of the word beside it"
    else:
        fix = f"check the number, or use a wider type than {word}"
    if _varies(frame, value):
        fix += f"; if only the low {word.bits} bits of the int are meant, make it `{plain}`"
    return error(place, cause, fix)


def needless_modulus(word: Value, modulus: Value, place: Place) -> SpecError:
    kind = scalar_of(word.type)
    cause = f"{modulus.number} does not fit in {kind}, whose arithmetic is modulo {modulus.number} already"
    fix = f"write `{snippets.converted(kind, word.place.text)}`"
    return error(place, cause, fix)


def wrapping_index(index: Value, word: Word, length: int) -> SpecError:
    text, own = index.place.text, _own(index)
    wrapped = snippets.converted(word, text) if index.span.high < length else snippets.masked(text, length)
    offers = [f"`{wrapped}` if it should wrap around in {word}"]
    if own and (wider := holding(max(length - 1, own.exact.high), word) or holding(length - 1, word)):
        wide = widened(index, wider)
        if own.exact.within(0, length - 1):
            offers.insert(0, f"`{wide}`")
        elif own.may_empty or (own.exact.low >= 0 and (word.mask + 1) % length):
            offers.insert(0, f"`{snippets.masked(wide, length)}`")
    fix = "write " + ", or ".join(offers[:1] if _may_empty(index) else offers)
    return error(index.place, f"this index arithmetic can wrap around in {word}", fix)


def holding(number: int, narrow: Word) -> Word | None:
    wider = (Word(bits) for bits in (32, 64, limits.WORD_BITS) if bits > narrow.bits)
    return next((word for word in wider if number <= word.mask), None)


def _varies(frame: Frame, value: Value) -> bool:
    """In an unrolled loop an index is a constant, though not to the user."""
    names = frame.module.file.loop_names.intersection(re.findall(r"\w+", value.place.text))
    return not value.is_constant or any(map(frame.find, names))


def _own(value: Value) -> Overflow | None:
    """That of a name is where the name was given its value."""
    return value.overflow if value.overflow and value.overflow.place is value.place else None


def _words(values: Sequence[Value]) -> tuple[Place, ...]:
    found: list[Place] = []
    for value in values:
        found += own.words if (own := _own(value)) else () if value.holds_ints else (value.place,)
    return tuple(found)


def _exact(value: Value) -> Span:
    return own.exact if (own := _own(value)) else value.span


def _may_empty(value: Value) -> bool:
    return (own := _own(value)) is not None and own.may_empty
