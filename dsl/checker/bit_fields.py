"""A word cannot be indexed. These errors give the shifts and masks for the bits that were asked for."""

from dataclasses import dataclass

from roundsmith.dsl import snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import widths
from roundsmith.dsl.checker.values import Value, a
from roundsmith.dsl.diagnostics import SpecError, error
from roundsmith.dsl.precedence import SHIFTS
from roundsmith.dsl.types import Array, Tuple, Word


@dataclass(frozen=True)
class _Field:
    """Taken from the text, since a value may be that of only one trip of a loop."""

    low: s.Expr
    bits: int | str
    """A number, or the code for one."""

    @property
    def type(self) -> str:
        return f"u{self.bits}" if isinstance(self.bits, int) else f"u({self.bits})"

    def read(self, word: str) -> str:
        is_lowest = snippets.literal(self.low) == 0
        return snippets.converted(self.type, word if is_lowest else f"{word} >> {snippets.operand(self.low)}")

    def placed(self, code: str) -> str:
        return code if snippets.literal(self.low) == 0 else f"({code} << {snippets.operand(self.low)})"


def on_read(node: s.Index, word: Word) -> SpecError:
    item, base = node.items[0], node.base.place.text
    field = _field(node, word)
    fix = f"write `{field.read(base)}`, where bit 0 is the lowest"
    if not isinstance(item, s.Range):
        fix += f"; for a byte, index `bytes_le({base})` or `bytes_be({base})`"
    return _refused(node, word, fix)


def on_write(node: s.Assign, target: s.Index, word: Word, value: Value) -> SpecError:
    field, base = _field(target, word), target.base.place.text
    if len(node.targets) > 1 or isinstance(value.type, Array | Tuple):
        return _refused(target, word, "set one field in each statement, from one word")
    new, number = value.place.text, snippets.literal(node.values[0])
    if node.op in (*SHIFTS, "/", "%"):
        new = f"{field.read(base)} {node.op} {snippets.operand(node.values[0])}"
    else:
        if isinstance(field.bits, int) and (number or 0) >= 1 << field.bits:
            return _refused(target, word, f"{new} does not fit in this field of {field.bits} bits; widen it")
        if isinstance(value.type, Word) and isinstance(field.bits, int) and value.type.bits < field.bits:
            new = widths.widened(value, Word(field.bits))
        elif str(value.type) != field.type and (number is None or number < 0 or isinstance(field.bits, str)):
            new = snippets.converted(field.type, new)
        if node.op:
            is_call = new == snippets.converted(field.type, value.place.text)
            grouped = new if is_call or new.isalnum() else snippets.converted("", new)
            new = f"{field.read(base)} {node.op} {grouped}"
    ones = f"{(1 << field.bits) - 1:#x}" if isinstance(field.bits, int) else f"~{field.type}(0)"
    mask, bits = (field.placed(snippets.converted(word, code)) for code in (ones, new))
    fix = f"write `{base} = ({base} & ~{mask}) | {bits}`, where bit 0 is the lowest"
    return _refused(node, word, fix)


def _field(node: s.Index, word: Word) -> _Field:
    match item := node.items[0]:
        case s.Range(step=None):
            distance = snippets.difference(item.stop, item.start)
            if distance is None:
                bits = snippets.operand(item.stop)
                if snippets.literal(item.start) != 0:
                    bits += f" - {snippets.operand(item.start)}"
                return _Field(item.start, bits + " + 1" * item.inclusive)
            # From the highest bit down, papers count both ends.
            upwards = item.start, distance + item.inclusive
            field = _Field(item.stop, 1 - distance) if distance < 0 else _Field(*upwards)
        case _:
            field = _Field(item, 1)
    assert isinstance(field.bits, int)
    low = snippets.literal(field.low) or 0
    if not 0 <= low < low + field.bits <= word.bits:
        raise _refused(node, word, f"its bits are 0..{word.bits}; take some of those with `u4(x >> n)`")
    return field


def _refused(node: s.Node, word: Word, fix: str) -> SpecError:
    return error(node.place, f"only an array can be indexed, and this indexes {a(word)}", fix)
