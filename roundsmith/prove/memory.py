"""Memory as separate regions, each at an unknown address. An access outside its region is a violation."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from roundsmith.prove import graph, terms
from roundsmith.prove.errors import MayStray, Undecided, Violation
from roundsmith.prove.graph import Term, const
from roundsmith.prove.indices import Choice, Scaled, choice_of, picks
from roundsmith.run import Image

POINTER = "pointer"
_CELL = 4


class Region:
    """The bytes from `start` to `end` after `pointer`, which is a multiple of `alignment`."""

    def __init__(
        self,
        name: str,
        start: int,
        end: int,
        initial: Callable[[int], Term] | None = None,
        alignment: int = 1,
        is_writable: bool = True,
    ) -> None:
        self.name, self.start, self.end = name, start, end
        self.alignment, self.is_writable = alignment, is_writable
        self._initial = initial or self._uninitialised
        self._losses = 0
        self.cells: dict[int, Term] = {}
        self._tables: dict[Hashable, Term] = {}

    def _uninitialised(self, offset: int) -> Term:
        return graph.variable((graph.UNINITIALISED, self.name, self._losses, offset), 8 * _CELL)

    def _cell(self, offset: int) -> Term:
        return self.cells.get(offset) or self._initial(offset)

    def read(self, offset: int, size: int) -> Term:
        skipped = offset % _CELL
        if size == _CELL and not skipped:
            return self._cell(offset)
        cells = map(self._cell, range(offset - skipped, offset + size, _CELL))
        return terms.extract(terms.concat(cells), 8 * skipped, 8 * size)

    def write(self, offset: int, value: Term) -> None:
        self._tables.clear()
        size = value.width // 8
        if size == _CELL and not offset % _CELL:
            self.cells[offset] = value
            return
        for cell in range(offset - offset % _CELL, offset + size, _CELL):
            low, high = max(offset, cell), min(offset + size, cell + _CELL)
            pieces = terms.split(self._cell(cell), 8)
            pieces[low - cell : high - cell] = [terms.extract(value, 8 * (low - offset), 8 * (high - low))]
            self.cells[cell] = terms.concat(pieces)

    def lose_below(self, end: int) -> None:
        """Something else may have written there."""
        self._tables.clear()
        self._losses += 1
        self.cells = {offset: cell for offset, cell in self.cells.items() if offset >= end}

    def table(self, offset: int, choice: Choice, size: int) -> Term:
        key = offset, choice.weights, choice.limit, size
        if key not in self._tables:
            zero = const(0, 8 * size)
            entries = [zero if more is None else self.read(offset + more, size) for more in choice.offsets]
            self._tables[key] = terms.table(entries)
        return self._tables[key]


def holding(content: Sequence[Term]) -> Callable[[int], Term]:
    """The initial cells of a region that starts with these bytes."""
    padded = [*content, *[const(0, 8)] * _CELL]
    cells = {at: terms.concat(padded[at : at + _CELL]) for at in range(0, len(content), _CELL)}
    return cells.__getitem__


class Tables:
    """The read-only data of a kernel. Each table reaches from its symbol to the next."""

    def __init__(self, image: Image) -> None:
        self._image, self.span = image, (image.base, image.base + len(image.data))
        edges = [edge for section in image.sections for edge in (section.start, section.end)]
        self._starts = sorted({*image.symbols.values(), *edges})
        self._regions: dict[int, Region] = {}

    def at(self, address: int) -> Region:
        section = self._image.section_at(address)
        if section is None:
            raise Violation(f"it touches the address {address:#x}, which is in no buffer, table or frame")
        if section.writable:
            raise Violation(f"it uses {self._image.locate(address)}, which is writable static data")
        position = bisect.bisect_right(self._starts, address)
        start = self._starts[position - 1]
        if start not in self._regions:
            # The linker keeps each section's own alignment, and puts the first on a page.
            name, end = self._image.locate(start), self._starts[position]
            self._regions[start] = Region(name, start, end, self._cell, 64, is_writable=False)
        return self._regions[start]

    def _cell(self, address: int) -> Term:
        return const(int.from_bytes(self._image.read(address, _CELL), "little"), 8 * _CELL)


class Place(NamedTuple):
    region: Region
    offset: int
    choice: Choice | None = None

    def moved(self, distance: int) -> Place:
        return Place(self.region, self.offset + distance, self.choice)

    def check(self, size: int, verb: str, alignment: int = 1) -> None:
        region, offset, choice = self
        end = offset + size + (choice.limit if choice else 0)
        if offset < region.start or end > region.end:
            span = f"bytes {offset - region.start} to {end - 1 - region.start} of {region.name}"
            if choice:
                inside = range(region.start - offset, region.end - offset - size + 1)
                outside = terms.table([const(n is not None and n not in inside, 1) for n in choice.offsets])
                cause = f"an index may reach {span}, which has {region.end - region.start}"
                raise MayStray(cause, terms.lookup(outside, choice.selector))
            if region.start < 0:
                raise Violation(f"it {verb} outside its frame, {offset - region.start} bytes from its bottom")
            raise Violation(f"it {verb} {span}, which has {region.end - region.start}")
        if alignment > 1 and any(n % alignment for n in (region.alignment, offset, *(choice or ((), ()))[1])):
            raise Violation(f"it needs an address in {region.name} to be a multiple of {alignment}")

    def read(self, size: int) -> Term:
        region, offset, choice = self
        if choice is None:
            return region.read(offset, size)
        return terms.lookup(region.table(offset, choice, size), choice.selector)

    def write(self, value: Term) -> None:
        region, offset, choice = self
        if not region.is_writable:
            raise Violation(f"it writes to {region.name}")
        if choice is None:
            region.write(offset, value)
            return
        for row, more in enumerate(choice.offsets):
            if more is not None:
                old = region.read(offset + more, value.width // 8)
                region.write(offset + more, terms.select(picks(choice, row), value, old))


class Memory:
    def __init__(self, tables: Tables, bits: int) -> None:
        self._tables, self._bits = tables, bits
        self.regions: dict[Term, Region] = {}

    def add(self, region: Region) -> Term:
        pointer = graph.variable((POINTER, region.name), self._bits)
        self.regions[pointer] = region
        return pointer

    def place(self, parts: Sequence[Scaled], displacement: int) -> Place:
        """The address is a sum of multiples of terms, which wraps around."""
        region, pending = None, list(parts)
        indices: list[Scaled] = []
        while pending:
            scale, x = pending.pop()
            if x.value is not None:
                displacement += scale * x.value
            elif x.op == "add" and x.width == self._bits:
                # An offset that the program adds is opened only where it cannot wrap, as in the spec.
                is_address = x.ones >> self._bits - 1 or x.args[1].value is not None
                (pending if is_address else indices).extend(
                    (scale, a) for a in (x.args if is_address else [x])
                )
            elif x in self.regions and scale == 1 and region is None:
                region = self.regions[x]
            else:
                indices.append((scale, x))
        choice = None
        if indices:
            try:
                more, choice = choice_of(indices)
            except Undecided as cause:
                raise MayStray(str(cause), self._is_far(indices, displacement, region)) from None
            displacement += more
        if region:
            return Place(region, graph.signed(displacement, self._bits), choice)
        address = displacement & graph.mask(self._bits)
        return Place(self._tables.at(address), address, choice)

    def _is_far(self, indices: Sequence[Scaled], displacement: int, region: Region | None) -> Term:
        """A flag that is set only if the address is outside its region, or, with none, outside the kernel."""
        total = const(displacement, self._bits)
        for scale, x in indices:
            total = terms.add(total, terms.mul(terms.resize(x, self._bits), const(scale, self._bits)))
        if any(term in self.regions for term in graph.in_order([total])):
            return const(0, 1)
        start, end = (region.start, region.end) if region else self._tables.span
        return terms.lt(const(max(0, end - start), self._bits), terms.sub(total, const(start, self._bits)))
