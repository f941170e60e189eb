"""An entry point as a function of bytes, for a spec that calls it without knowing its words."""

from collections.abc import Iterator
from functools import reduce
from itertools import count

from roundsmith.dsl import tree as t
from roundsmith.dsl.diagnostics import Place
from roundsmith.dsl.types import Array, Int, Tuple, Type, Word, byte_size

FROM_BYTES: dict[t.ByteOrder, str] = {"little": "from bytes, little", "big": "from bytes, big"}
TO_BYTES: dict[t.ByteOrder, str] = {"little": "to bytes, little", "big": "to bytes, big"}
"""The names of the conversions, which no spec can give a function."""
_BYTE = Word(8)


def on_bytes(entry: t.Entry, size: int | None) -> t.Function:
    """Not for a stream cipher's. `size` is that of a key which fills only part of its last word."""
    inner, place = entry.function, entry.function.place
    orders = [entry.input_order, entry.tweak_order, None, None]
    parameters: list[t.Variable] = []
    arguments: list[t.Expr] = []
    for own, order in zip(inner.parameters, orders, strict=False):
        kind = Array(_BYTE, byte_size(own.type) if size is None else size) if order else own.type
        parameters.append(given := t.Variable(own.name, kind))
        read = t.Read(kind, place, given)
        arguments.append(_from_bytes(read, own.type, order) if order else read)
    result: t.Expr = t.Call(inner.result, place, inner, tuple(arguments))
    result = result if inner.result == Tuple() else _to_bytes(result, entry.output_order)
    return t.Function(inner.name, place, tuple(parameters), result.type, (t.Return(place, result),), True)


def _from_bytes(data: t.Expr, wanted: Type, order: t.ByteOrder) -> t.Expr:
    place, given, positions = data.place, t.Variable("", data.type), count()

    def shaped(kind: Type) -> t.Expr:
        if isinstance(kind, Array):
            return t.Items(kind, place, tuple(shaped(kind.element) for _ in range(kind.length)))
        placed = zip(_shifts(kind, order, place), positions, strict=False)
        found = [
            (_element(t.Read(data.type, place, given), n), by) for by, n in placed if n < byte_size(data.type)
        ]
        terms = (t.Binary(kind, place, "shl", t.Convert(kind, place, byte), by) for byte, by in found)
        zero: t.Expr = t.Const(kind, place, 0)
        return reduce(lambda x, y: t.Binary(kind, place, "or", x, y), terms, zero)

    return _applied(FROM_BYTES[order], given, shaped(wanted), data)


def _to_bytes(value: t.Expr, order: t.ByteOrder) -> t.Expr:
    place, given = value.place, t.Variable("", value.type)

    def bytes_of(part: t.Expr) -> Iterator[t.Expr]:
        if isinstance(part.type, Array):
            for n in range(part.type.length):
                yield from bytes_of(_element(part, n))
        else:
            shifts = _shifts(part.type, order, place)
            yield from (t.Convert(_BYTE, place, t.Binary(part.type, place, "shr", part, by)) for by in shifts)

    items = tuple(bytes_of(t.Read(value.type, place, given)))
    return _applied(TO_BYTES[order], given, t.Items(Array(_BYTE, len(items)), place, items), value)


def _applied(name: str, parameter: t.Variable, result: t.Expr, argument: t.Expr) -> t.Expr:
    place = argument.place
    function = t.Function(name, place, (parameter,), result.type, (t.Return(place, result),), True)
    return t.Call(result.type, place, function, (argument,))


def _element(array: t.Expr, position: int) -> t.Expr:
    assert isinstance(array.type, Array)
    return t.Index(array.type.element, array.place, array, _int(position, array.place))


def _shifts(word: Type, order: t.ByteOrder, place: Place) -> list[t.Expr]:
    """Of each of its bytes, in the order of memory."""
    return [_int(8 * n, place) for n in range(byte_size(word))][:: -1 if order == "big" else 1]


def _int(value: int, place: Place) -> t.Expr:
    return t.Const(Int(value, value), place, value)
