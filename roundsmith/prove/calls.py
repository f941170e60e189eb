"""One call of a kernel's function: the memory that it is given, and what the spec wants there after."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roundsmith.compiler.ir.exports import Exports
from roundsmith.compiler.ir.layout import Layout
from roundsmith.dsl import tree as t
from roundsmith.prove import graph, terms
from roundsmith.prove.cpu import AX
from roundsmith.prove.ekey import STATE, Ekey, from_packed, packed
from roundsmith.prove.executor import Path
from roundsmith.prove.graph import BLOCK, Term, const
from roundsmith.prove.memory import Memory, Region, holding
from roundsmith.prove.slices import Slices
from roundsmith.prove.spec import SpecRunner, Value, Variables

_RUNNING = 2
"""The phase of a stream that has its IV and all its associated data."""
_REFUSED = graph.mask(32)
_COUNTER_BITS = 96
_TALLIES = (".total", ".message")
"""Each counts the bytes of the message."""


class Buffers(NamedTuple):
    ekey: Region
    output: Region


class Goal(NamedTuple):
    """Terms that must be equal, in which block `n` stands for block `n + first` of the input."""

    pairs: list[tuple[str, Term, Term]]
    """What each is called, the spec's side and the kernel's."""
    first: int = 0


class BlockCalls:
    """Enc or Dec of a block cipher."""

    def __init__(self, program: t.Program, number: int, layout: Layout, function: str) -> None:
        self.signature, self.variant, self.function = program.signature, program.variants[number], function
        self.size, self._alignment, self._runner = self.signature.block_bytes, layout.alignment, SpecRunner()
        self._exports = Exports(self.signature)
        self._row = self._exports[function]
        self.placements = (False, True) if self._row.argument("output") else (False,)
        """Whether `in == out`."""
        fields = {".variant": number, ".phase": _RUNNING, ".filled": 0}
        self.ekey = Ekey(self.variant, layout.variants[number], layout.size, fields)
        self._runner.state = dict(self.ekey.state)
        self._results: list[Term] = []
        self._prepare()
        self._initial_ekey = holding(self.ekey.bytes)

    def _prepare(self) -> None:
        """Gives further fields of eKey their value."""

    def block(self, number: int) -> Term:
        return graph.variable((BLOCK, number), 8 * self.size)

    def _input_cell(self, offset: int) -> Term:
        first, skipped = divmod(offset, self.size)
        blocks = map(self.block, range(first, (offset + 3) // self.size + 1))
        return terms.extract(terms.concat(blocks), 8 * skipped, 32)

    def arguments(self, count: int, in_place: bool, memory: Memory) -> tuple[Sequence[Term], Buffers]:
        length = count * self.size
        is_written = self._row.writes("state")
        ekey = Region("eKey", 0, len(self.ekey.bytes), self._initial_ekey, self._alignment, is_written)
        source = Region("the input", 0, length, self._input_cell, is_writable=in_place)
        target = source if in_place else Region("the output", 0, length)
        roles = {"input": source, "state": ekey, "output": target}
        pointers = {role: memory.add(each) for role, each in roles.items()}
        given = self._exports.given(self.function, length, **pointers)
        return [const(each, 32) if isinstance(each, int) else each for each in given], Buffers(ekey, target)

    def _call(self, name: str, *given: Term) -> Value:
        entry = self.variant.entries[name]
        pairs = zip(given, entry.function.parameters, strict=False)
        arguments = [from_packed(x, p.type, entry.input_order) for x, p in pairs]
        return self._runner.call(entry.function, arguments)

    def refusal(self, count: int, path: Path[Buffers]) -> Term | None:
        """If the function has refused on this path, the flag under which it must not."""
        return None

    def goals(self, count: int, path: Path[Buffers]) -> Iterator[Goal]:
        """Blocks are independent, so each is renamed to block 0, where most give the very same term."""
        (name,) = self._row.entries
        if count and not self._results:
            self._results = [packed(self._call(name, self.block(0)), self.variant.entries[name].output_order)]
        slices = Slices()
        for number in range(count):
            expected, actual = self._results[0], path.setting.output.read(number * self.size, self.size)
            if path.conditions:
                yield Goal([(f"block {number}", graph.renumbered(expected, number), actual)])
            else:
                yield Goal([(f"block {number}", expected, slices.as_first_block(actual, number))], number)


class StepCalls(BlockCalls):
    """Enc or Dec of a stream cipher, or Update of a hash, on whole steps and with none begun."""

    def _prepare(self) -> None:
        self._states: list[Variables] = [self.ekey.state]
        self._counter = graph.variable((STATE, "counter"), _COUNTER_BITS)
        if slot := self.ekey.slots.get(".counter"):
            self.ekey.put(slot, self.ekey.stored(slot, self._counter))

    def _step(self) -> None:
        number = len(self._results)
        given = result = self.block(number)
        if self.signature.kind == "hash":
            self._call("compress", given)
        else:
            entry, bits = self.variant.entries["keystream"], self.signature.counter_bits
            counters = [terms.add(terms.resize(self._counter, bits), const(number, bits))] if bits else []
            result = terms.xor(given, packed(self._runner.call(entry.function, counters), entry.output_order))
            if "feedback" in self.variant.entries:
                self._call("feedback", result if self._row.decrypts else given)
        self._results.append(result)
        self._states.append(dict(self._runner.state))

    def refusal(self, count: int, path: Path[Buffers]) -> Term | None:
        if self._row.result != "status" or terms.extract(path.cpu.general[AX], 0, 32).value != _REFUSED:
            return None
        if not self.signature.counter_bits:
            return const(1, 1)
        return terms.lt(self._counter, const((1 << self.signature.counter_bits) - count + 1, _COUNTER_BITS))

    def goals(self, count: int, path: Path[Buffers]) -> Iterator[Goal]:
        while len(self._results) < count:
            self._step()
        ekey, output = path.setting
        pairs = []
        if self._row.result == "status":
            pairs.append(("the status", const(0, 32), terms.extract(path.cpu.general[AX], 0, 32)))
            size = self.size
            pairs += [(f"step {n}", self._results[n], output.read(n * size, size)) for n in range(count)]
        changed = {f"state.{variable.name}": value for variable, value in self._states[count].items()}
        for name, slot in self.ekey.slots.items():
            if not slot.size or name in (".keystream", ".buffer"):
                continue
            before = self.ekey.bytes[slot.offset : slot.offset + slot.size]
            if name in _TALLIES:
                elements = [terms.add(terms.concat(before), const(count * self.size, 8 * slot.size))]
            elif name == ".counter":
                elements = self.ekey.stored(slot, terms.add(self._counter, const(count, _COUNTER_BITS)))
            else:
                elements = self.ekey.stored(slot, changed[name]) if name in changed else before
            size = slot.size // len(elements)
            title = name.removeprefix("state").lstrip(".")
            placed = zip(elements, range(slot.offset, slot.offset + slot.size, size), strict=True)
            pairs += [(f"byte {at} of eKey ({title})", x, ekey.read(at, size)) for x, at in placed]
        yield Goal(pairs)
