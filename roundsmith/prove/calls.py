"""One call of a kernel's function: the memory that it is given, and what the spec wants there after."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from roundsmith.compiler.elaborate.api_builder import RUNNING
from roundsmith.compiler.ir.exports import Exports
from roundsmith.compiler.ir.layout import Layout
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker.wrappers import ending
from roundsmith.prove import graph, terms
from roundsmith.prove.cpu import AX
from roundsmith.prove.ekey import STATE, Ekey, from_packed, packed
from roundsmith.prove.executor import Path
from roundsmith.prove.graph import BLOCK, Term, const
from roundsmith.prove.memory import Memory, Region, holding
from roundsmith.prove.slices import Slices
from roundsmith.prove.spec import SpecRunner, Value, Variables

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
    """Enc or Dec of a block cipher, or Permute. A block's tweak is the upper part of its variable."""

    def __init__(self, program: t.Program, number: int, layout: Layout, function: str, bits: int) -> None:
        self._program, self._bits = program, bits
        self.signature, self.variant, self.function = program.signature, program.variants[number], function
        self.size, self._alignment, self._runner = self.signature.block_bytes, layout.alignment, SpecRunner()
        self._exports = Exports(self.signature)
        self._row = self._exports[function]
        self.placements = (False, True) if self._row.argument("output") else (self._row.writes("input"),)
        """Whether `in == out`."""
        fields = {".variant": number, ".phase": RUNNING, ".filled": 0, ".fed": 0}
        self.ekey = Ekey(self.variant, layout.variants[number], layout.size, fields)
        self._runner.state = dict(self.ekey.state)
        self._results: list[Term] = []
        self._prepare()
        self._initial_ekey = holding(self.ekey.bytes)

    def _prepare(self) -> None:
        """Gives further fields of eKey their value."""

    def block(self, number: int) -> Term:
        return terms.extract(self._with_tweak(number), 0, 8 * self.size)

    def _with_tweak(self, number: int) -> Term:
        return graph.variable((BLOCK, number), 8 * (self.size + self.signature.tweak_bytes))

    def _tweak(self, number: int) -> Term:
        return terms.extract(self._with_tweak(number), 8 * self.size, 8 * self.signature.tweak_bytes)

    def arguments(self, count: int, in_place: bool, memory: Memory) -> tuple[Sequence[Term], Buffers]:
        length, tweak_bytes = count * self.size, self.signature.tweak_bytes
        is_written, in_place = self._row.writes("state"), in_place or self._row.writes("input")
        ekey = Region("eKey", 0, len(self.ekey.bytes), self._initial_ekey, self._alignment, is_written)
        source = Region("the input", 0, length, partial(_cell, self.block, self.size), is_writable=in_place)
        target = source if in_place else Region("the output", 0, length)
        roles = {"input": source, "state": ekey, "output": target}
        if tweak_bytes:
            cell = partial(_cell, self._tweak, tweak_bytes)
            roles["tweaks"] = Region("the tweaks", 0, count * tweak_bytes, cell, is_writable=False)
        pointers = {role: memory.add(each) for role, each in roles.items()}
        given = self._exports.given(self.function, length, **pointers)
        return [const(each, self._bits) if isinstance(each, int) else each for each in given], Buffers(
            ekey, target
        )

    def _call(self, name: str, *given: Term) -> Value:
        entry = self.variant.entries[name]
        orders = entry.input_order, entry.tweak_order or "little"
        triples = zip(given, entry.function.parameters, orders, strict=False)
        arguments = [from_packed(x, p.type, order) for x, p, order in triples]
        return self._runner.call(entry.function, arguments)

    def refusal(self, count: int, path: Path[Buffers]) -> Term | None:
        """If the function has refused on this path, the flag under which it must not."""
        return None

    def goals(self, count: int, path: Path[Buffers]) -> Iterator[Goal]:
        """Blocks are independent, so each is renamed to block 0, where most give the very same term."""
        (name,) = self._row.entries
        if count and not self._results:
            tweaks = [self._tweak(0)] if self.signature.tweak_bytes else []
            self._results = [
                packed(self._call(name, self.block(0), *tweaks), self.variant.entries[name].output_order)
            ]
        slices = Slices()
        for number in range(count):
            expected, actual = self._results[0], path.setting.output.read(number * self.size, self.size)
            if path.conditions:
                yield Goal([(f"block {number}", graph.renumbered(expected, number), actual)])
            else:
                yield Goal([(f"block {number}", expected, slices.as_first_block(actual, number))], number)


def _cell(block: Callable[[int], Term], size: int, offset: int) -> Term:
    first, skipped = divmod(offset, size)
    blocks = map(block, range(first, (offset + 3) // size + 1))
    return terms.extract(terms.concat(blocks), 8 * skipped, 32)


class StepCalls(BlockCalls):
    """Enc or Dec of a stream cipher, or Update of a hash or a MAC, on whole steps and with none begun."""

    def _prepare(self) -> None:
        self._states: list[Variables] = [self.ekey.state]
        entries, self._waiting = self.variant.entries, list[list[Term]]([[]])
        """After each step, the bytes that wait in the buffer."""
        self._fed = next((name for name in ("compress", "authenticate") if name in entries), "")
        is_hash = self.signature.family == "hash"
        last = ending(self.signature, self.variant, self._program.padding) if is_hash else entries.get("tag")
        self._holds_back = bool(last and last.holds_back)
        self._counter = graph.variable((STATE, "counter"), _COUNTER_BITS)
        if slot := self.ekey.slots.get(".counter"):
            self.ekey.put(slot, self.ekey.stored(slot, self._counter))

    def _step(self) -> None:
        number = len(self._results)
        given = result = self.block(number)
        if self.signature.family == "stream":
            entry, bits = self.variant.entries["keystream"], self.signature.counter_bits
            counters = [terms.add(terms.resize(self._counter, bits), const(number, bits))] if bits else []
            result = terms.xor(given, packed(self._runner.call(entry.function, counters), entry.output_order))
            if "feedback" in self.variant.entries:
                self._call("feedback", result if self._row.decrypts else given)
        self._waiting.append(self._feed(given if self._row.decrypts else result) if self._fed else [])
        self._results.append(result)
        self._states.append(dict(self._runner.state))

    def _feed(self, text: Term) -> list[Term]:
        waiting, size = (
            [*self._waiting[-1], *terms.split(text, 8)],
            self.variant.entries[self._fed].input_bytes,
        )
        while len(waiting) >= size + self._holds_back:
            self._call(self._fed, terms.concat(waiting[:size]))
            del waiting[:size]
        return waiting

    def refusal(self, count: int, path: Path[Buffers]) -> Term | None:
        if self._row.result != "status" or terms.extract(path.cpu.general[AX], 0, 32).value != _REFUSED:
            return None
        if "message" not in self.signature.limits:
            return const(1, 1)
        if not self.signature.tag_bytes:
            return terms.lt(self._counter, const(self.signature.most_blocks - count + 1, _COUNTER_BITS))
        start, room = self.ekey.slots[".message"].offset, self.signature.most_bytes() - count * self.size
        done = terms.resize(terms.concat(self.ekey.bytes[start : start + 8]), _COUNTER_BITS)
        return terms.lt(done, const(max(0, room + 1), _COUNTER_BITS))

    def goals(self, count: int, path: Path[Buffers]) -> Iterator[Goal]:
        while len(self._results) < count:
            self._step()
        ekey, output = path.setting
        pairs = []
        if self._row.result == "status":
            pairs.append(("the status", const(0, 32), terms.extract(path.cpu.general[AX], 0, 32)))
        if self._row.argument("output"):
            size = self.size
            pairs += [(f"step {n}", self._results[n], output.read(n * size, size)) for n in range(count)]
        waiting = self._waiting[count]
        for at, byte in enumerate(waiting, self.ekey.slots[".buffer"].offset if waiting else 0):
            pairs.append((f"byte {at} of eKey (buffer)", byte, ekey.read(at, 1)))
        changed = {f"state.{variable.name}": value for variable, value in self._states[count].items()}
        for name, slot in self.ekey.slots.items():
            if not slot.size or name in (".keystream", ".buffer"):
                continue
            before = self.ekey.bytes[slot.offset : slot.offset + slot.size]
            if name in _TALLIES:
                elements = [terms.add(terms.concat(before), const(count * self.size, 8 * slot.size))]
            elif name == (".fed" if self._fed == "authenticate" else ".filled"):
                elements = [const(len(waiting), 32)]
            elif name == ".counter":
                elements = self.ekey.stored(slot, terms.add(self._counter, const(count, _COUNTER_BITS)))
            else:
                elements = self.ekey.stored(slot, changed[name]) if name in changed else before
            size = slot.size // len(elements)
            title = name.removeprefix("state").lstrip(".")
            placed = zip(elements, range(slot.offset, slot.offset + slot.size, size), strict=True)
            pairs += [(f"byte {at} of eKey ({title})", x, ekey.read(at, size)) for x, at in placed]
        yield Goal(pairs)
