"""What is known of the array behind an access with an index."""

from functools import cache
from typing import NamedTuple

from roundsmith.compiler.circuits.polynomials import is_affine
from roundsmith.compiler.ir.core import Access, Function, Module, Op, Table, mask


class Entries(NamedTuple):
    """Those that the index can reach, from `first` on. `access` is that of the first."""

    access: Access
    first: int
    length: int
    values: tuple[int, ...]
    """Of a constant table, from entry 0 to a power of two."""

    @property
    def is_affine(self) -> bool:
        return bool(self.values) and _is_affine(self.values)


_is_affine = cache(is_affine)


def entries_of(op: Op, module: Module, function: Function) -> Entries:
    assert op.index is not None
    region, offset, scale, size = op.access
    table = module.tables.get(region)
    if table:
        extent = range(table.size * len(table.values))
    else:
        extent = function.extents[region, op.args[0].opcode == "address"]
    first = max(0, -((offset - extent.start) // scale))
    stop = max(first, min(op.index.ones, (extent.stop - size - offset) // scale)) + 1
    if table:
        return Entries(op.access, 0, stop, _values(table, op.access, range(first, stop), op.ones))
    return Entries(op.access._replace(offset=offset + first * scale), first, stop - first, ())


@cache
def _values(table: Table, access: Access, reached: range, ones: int) -> tuple[int, ...]:
    whole, count = table.bytes, 1 << max(1, (reached.stop - 1).bit_length())
    starts = (access.offset + n * access.scale if n in reached else len(whole) for n in range(count))
    return tuple(int.from_bytes(whole[at : at + access.size], "little") & ones for at in starts)


@cache
def planes_of(values: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Each byte of the entries as a table of its own."""
    return [
        tuple(value >> low & mask(8) for value in values) for low in range(0, max(values).bit_length(), 8)
    ]
