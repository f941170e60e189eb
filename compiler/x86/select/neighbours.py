"""Finds the memory accesses that can meet a new one, in a time that does not grow with those that cannot."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

B = TypeVar("B", bound=Hashable)
T = TypeVar("T")
_CELL = 64


class Neighbours(Generic[B, T]):
    """Accesses with the same base lie at known offsets from each other. Any other two may be anywhere."""

    def __init__(self) -> None:
        self._items: dict[B, dict[int, T]] = defaultdict(dict)
        self._cells: dict[B, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._count = 0

    def add(self, base: B, offset: int, size: int, item: T) -> None:
        self._count += 1
        self._items[base][self._count] = item
        for cell in _cells_of(offset, size):
            self._cells[base][cell].add(self._count)

    def bases(self) -> Iterator[B]:
        return iter(self._items)

    def at(self, base: B) -> dict[int, T]:
        """By the order in which they were added."""
        return self._items[base]

    def near(self, base: B, offset: int, size: int) -> dict[int, T]:
        """Every one that overlaps these bytes, and a few beside them."""
        items, cells = self._items[base], self._cells[base]
        return {number: items[number] for cell in _cells_of(offset, size) for number in cells[cell]}

    def remove(self, base: B, offset: int, size: int, number: int) -> None:
        del self._items[base][number]
        for cell in _cells_of(offset, size):
            self._cells[base][cell].remove(number)


def _cells_of(offset: int, size: int) -> range:
    return range(offset // _CELL, (offset + size - 1) // _CELL + 1)
