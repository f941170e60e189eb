"""Feeds bytes in pieces of any length to an entry point that takes whole blocks."""

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import (
    EKEY,
    ApiBuilder,
    Scope,
    copy_bytes,
    each_piece,
    piece_at,
    smaller,
)
from roundsmith.compiler.elaborate.memory import Value, View
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Op
from roundsmith.compiler.ir.regions import MESSAGE
from roundsmith.dsl import tree as t

BUFFER = ".buffer"
FILLED = ".filled"
FEED = (("in", POINTER), ("count", INDEX), EKEY)


class Feeder:
    def __init__(
        self, api: ApiBuilder, number: int, name: str, ending: t.Entry | None, filled: str = FILLED
    ) -> None:
        """`ending` runs after the last piece. `filled` counts the bytes in the buffer."""
        self.name, self.entry, self.filled = name, api.program.variants[number].entries[name], filled
        self.size, self.ending = self.entry.input_bytes, ending
        self.holds_back = bool(ending and ending.holds_back)

        def blocks(scope: Scope) -> None:
            def one_block(source: Op) -> Values:
                scope.run(name, scope.input(name, source, MESSAGE))
                return [scope.b.advance(source, self.size)]

            scope.each_block(scope.b.parameters[1], scope.b.parameters[:1], [name], one_block)

        self.whole_blocks = api.helper(name, FEED, number, blocks, is_hot=True)

    def feed(self, scope: Scope, source: Op, length: Op) -> None:
        b, filled = scope.b, scope.get(self.filled)

        def top_up() -> Values:
            taken = smaller(b, length, b.sub(b.const(self.size, INDEX), filled))
            self._append(scope, source, taken)
            is_due = b.ne(taken, length) if self.holds_back else b.eq(scope.get(self.filled), self.size)
            b.when(is_due, lambda: self._flush(scope))
            return [taken]

        (taken,) = b.branch(b.ne(filled, 0), top_up, lambda: [b.const(0, INDEX)])
        source, rest = b.advance(source, taken), b.sub(length, taken)
        kept = b.resize(b.ne(rest, 0), INDEX) if self.holds_back else 0
        count = b.binary("div", b.sub(rest, kept), self.size)
        b.when(b.ne(count, 0), lambda: scope.call(self.whole_blocks, [source, count, scope.ekey]))
        whole = b.mul(count, self.size)
        self._append(scope, b.advance(source, whole), b.sub(rest, whole))

    def last_piece(self, scope: Scope) -> list[Value]:
        """The first arguments of the ending. If it takes none, what is left is padded and fed."""
        if self.ending and self.ending.most_last is not None:
            arguments = last_piece(scope, self.ending, self.filled)
            scope.put(self.filled, 0)
            return arguments

        def flush_padded() -> None:
            pad_with_zeros(scope, self.size, self.filled)
            self._flush(scope)

        scope.b.when(scope.b.ne(scope.get(self.filled), 0), flush_padded)
        return []

    def lend(self, scope: Scope) -> None:
        """Lets the spec's own calls of the entry point go to its kernel, which is quicker than a copy."""
        b = scope.b

        def call(block: Value) -> None:
            copy = b.buffer(self.size, "block")
            memory.write(b, scope.input(self.name, copy, copy.attr[0]), block)
            scope.call(self.whole_blocks, [copy, b.const(1, INDEX), scope.ekey])

        scope.elaborator.kernels[self.entry.function] = call

    def _flush(self, scope: Scope) -> None:
        scope.call(self.whole_blocks, [scope.pointer(BUFFER), scope.b.const(1, INDEX), scope.ekey])
        scope.put(self.filled, 0)

    def _append(self, scope: Scope, source: Op, length: Op) -> None:
        filled = scope.get(self.filled)
        scope.put(self.filled, scope.b.add(filled, length))
        copy_bytes(scope, source, MESSAGE, scope.b.advance(scope.pointer(BUFFER), filled), BUFFER, length)


def last_piece(scope: Scope, ending: t.Entry, filled: str = FILLED) -> list[Value]:
    pad_with_zeros(scope, ending.input_bytes, filled)
    kind = ending.function.parameters[0].type
    return [View(kind, scope.pointer(BUFFER), BUFFER, order=ending.input_order), scope.get(filled)]


def pad_with_zeros(scope: Scope, size: int, filled: str = FILLED) -> None:
    b, count = scope.b, scope.get(filled)
    rest = b.advance(scope.pointer(BUFFER), count)
    left = b.sub(b.const(size, INDEX), count)
    each_piece(scope, left, lambda size, at: b.store(b.const(0, 8 * size), rest, piece_at(BUFFER, size), at))
