"""Where everything lies in `eKey`."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from roundsmith.compiler.ir.core import INDEX, storage_size
from roundsmith.dsl.types import Int, Type, Word, element_count, scalar_of

ALIGNMENT = 16
CHOICE = ".target"
"""In a library of several targets, the slot with the number of the one that was chosen."""
NOT_ASKED, NONE_RUNS, FIRST_TARGET = range(3)
"""What such a library remembers of the CPU."""
_LARGE = 256


@dataclass(frozen=True)
class Slot:
    type: Type
    offset: int
    order: tuple[int, ...] = (0,)
    """Of each run of so many elements, the one that lies first, the one that lies second, and so on."""

    @property
    def size(self) -> int:
        return stored_size(self.type)

    @property
    def offsets(self) -> list[int]:
        """In `eKey`, of each element in the spec's order."""
        step = storage_size(bits_of(scalar_of(self.type)))
        return [self.offset + step * place_of(n, self.order) for n in range(element_count(self.type))]


def place_of(position: int, order: Sequence[int]) -> int:
    return position - position % len(order) + order.index(position % len(order))


@dataclass(frozen=True)
class Layout:
    """Each element is little-endian, in a power of two of bytes. Names with `.` first are the compiler's."""

    variants: tuple[Mapping[str, Slot], ...]
    size: int
    alignment: int = ALIGNMENT
    relied_on: tuple[str, ...] = ()
    """The regions of which kernels know more than the type: stored powers, or bits that stay clear."""
    public: frozenset[str] = frozenset()
    """The spec's variables that never hold a secret."""

    def with_slot(self, name: str, kind: Type) -> "Layout":
        """At the end of every variant."""
        variants = tuple({**each, name: Slot(kind, self.size)} for each in self.variants)
        return replace(self, variants=variants, size=_round_up(self.size + stored_size(kind), self.alignment))

    def with_orders(self, orders: Mapping[str, tuple[int, ...]]) -> "Layout":
        def ordered(slots: Mapping[str, Slot]) -> dict[str, Slot]:
            return {name: replace(slot, order=orders.get(name, slot.order)) for name, slot in slots.items()}

        return replace(self, variants=tuple(map(ordered, self.variants)))


def lay_out(
    variants: Sequence[Mapping[str, Type]], alignment: int = ALIGNMENT, late: Set[str] = frozenset()
) -> Layout:
    """What all variants have in common comes first and lies alike, so that they can share code.

    Small things come before large ones, where short displacements reach them. The `late` come last.
    """
    common = {name for name, kind in variants[0].items() if all(each.get(name) == kind for each in variants)}
    placed, size = [], min(ALIGNMENT, alignment)
    for fields in variants:
        slots, end = {}, 0
        for name in sorted(
            fields, key=lambda name: (name in late, name not in common, stored_size(fields[name]))
        ):
            length = stored_size(fields[name])
            usual = ALIGNMENT if length >= ALIGNMENT else 8 if length >= 8 else 4
            offset = _round_up(end, alignment if length >= _LARGE else min(usual, alignment))
            slots[name], end = Slot(fields[name], offset), offset + length
        placed.append(slots)
        size = max(size, _round_up(end, alignment))
    return Layout(tuple(placed), size, alignment)


def common_fields(variants: Sequence[Mapping[str, Slot]]) -> tuple[range, ...]:
    """The stretches, with their padding, that hold the same variable in all variants and nothing else."""
    slots = {(name, slot.offset, slot.size) for each in variants for name, slot in each.items() if slot.size}
    spans: list[tuple[int, set[tuple[str, int]]]] = []
    end = 0
    for name, offset, size in sorted(slots, key=lambda slot: slot[1]):
        if offset >= end:
            spans.append((offset, set()))
        spans[-1][1].add((name, offset))
        end = max(end, offset + size)
    stops = [*(start for start, _ in spans[1:]), end]
    return tuple(
        range(start, stop) for (start, held), stop in zip(spans, stops, strict=False) if len(held) == 1
    )


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def stored_size(kind: Type) -> int:
    return element_count(kind) * storage_size(bits_of(scalar_of(kind)))


def bits_of(kind: Type) -> int:
    return kind.bits if isinstance(kind, Word) else INDEX if isinstance(kind, Int) else 1
