"""Feeds bytes in pieces of any length to an entry point that takes whole blocks."""

from roundsmith.compiler.elaborate.api_builder import (
    EKEY,
    ApiBuilder,
    Scope,
    byte_at,
    copy_bytes,
    each_byte,
    smaller,
)
from roundsmith.compiler.ir.builder import Values
from roundsmith.compiler.ir.core import INDEX, POINTER, Op
from roundsmith.compiler.ir.regions import MESSAGE
from roundsmith.dsl.interpreter import byte_size

BUFFER = ".buffer"
FILLED = ".filled"
FEED = (("in", POINTER), ("count", INDEX), EKEY)


class Feeder:
    def __init__(self, api: ApiBuilder, number: int, entry: str) -> None:
        self.size = byte_size(api.program.variants[number].entries[entry].function.parameters[0].type)

        def blocks(scope: Scope) -> None:
            def one_block(source: Op) -> Values:
                scope.run(entry, scope.input(entry, source, MESSAGE))
                return [scope.b.advance(source, self.size)]

            scope.each_block(scope.b.parameters[1], scope.b.parameters[:1], [entry], one_block)

        self.whole_blocks = api.helper(entry, FEED, number, blocks, is_hot=True)

    def feed(self, scope: Scope, source: Op, length: Op) -> None:
        b, filled = scope.b, scope.get(FILLED)

        def top_up() -> Values:
            taken = smaller(b, length, b.sub(b.const(self.size, INDEX), filled))
            self._append(scope, source, taken)
            b.when(b.eq(scope.get(FILLED), self.size), lambda: self.flush(scope))
            return [taken]

        (taken,) = b.branch(b.ne(filled, 0), top_up, lambda: [b.const(0, INDEX)])
        source, length = b.advance(source, taken), b.sub(length, taken)
        count = b.binary("div", length, self.size)
        b.when(b.ne(count, 0), lambda: b.call(self.whole_blocks, [source, count, scope.ekey]))
        whole = b.mul(count, self.size)
        self._append(scope, b.advance(source, whole), b.sub(length, whole))

    def flush(self, scope: Scope) -> None:
        scope.b.call(self.whole_blocks, [scope.pointer(BUFFER), scope.b.const(1, INDEX), scope.ekey])
        scope.put(FILLED, 0)

    def flush_padded(self, scope: Scope) -> None:
        pad_with_zeros(scope, self.size)
        self.flush(scope)

    def _append(self, scope: Scope, source: Op, length: Op) -> None:
        filled = scope.get(FILLED)
        scope.put(FILLED, scope.b.add(filled, length))
        copy_bytes(scope.b, source, MESSAGE, scope.b.advance(scope.pointer(BUFFER), filled), BUFFER, length)


def pad_with_zeros(scope: Scope, size: int) -> None:
    b, filled = scope.b, scope.get(FILLED)
    rest = b.advance(scope.pointer(BUFFER), filled)
    left = b.sub(b.const(size, INDEX), filled)
    each_byte(b, left, lambda i: b.store(b.const(0, 8), rest, byte_at(BUFFER), i))
