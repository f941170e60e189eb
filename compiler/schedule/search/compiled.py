"""Lets Numba compile the allocator, which builds run as plain Python, and gives it arrays to work on."""

import inspect
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from roundsmith.compiler.simulator.jit import inlined, outlined
from roundsmith.compiler.simulator.records import Record
from roundsmith.compiler.x86.allocate import allocator, registers
from roundsmith.compiler.x86.allocate.problem import Problem, State

ROOM = 1 << 14
"""The most operations or values that a graph can have, to be searched."""
_LARGE = ("step", "leave", "take", "fresh", "evict", "best_victim", "next_use", "put_away", "copy_into")
_FIXED = ("exits", "preference", "held", "now", "inputs", "places", "out")
_LONGER = {"forms": 8, "users": 4, "tenant": 2}


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _signature, given: builder.ctpop(given[0])


def _compiled() -> dict[str, Any]:
    """Copies of the allocator's functions, which call each other's copies."""
    names = vars(registers) | vars(allocator)
    for name, function in list(names.items()):
        if inspect.isfunction(function):
            copy = FunctionType(function.__code__, names, name)
            names[name] = (outlined if name in _LARGE else inlined)(copy)
    names.update(lowest=trailing_zeros, count_bits=_count_bits)
    return names


_NAMES = _compiled()
step, leave = _NAMES["step"], _NAMES["leave"]


def as_record(tables: Problem | State) -> Record:
    """Numba passes a record as one pointer. It has one size for every graph, so code is compiled once."""
    arrays = {name: np.array(table, np.int64) for name, table in tables._asdict().items()}
    growing = {name: array.shape for name, array in arrays.items() if name not in _FIXED and array.ndim}
    shapes = {name: array.shape for name, array in arrays.items()}
    shapes |= {name: (ROOM * _LONGER.get(name, 1), *shape[1:]) for name, shape in growing.items()}
    whole = np.zeros(1, [(name, np.int64, shape) for name, shape in shapes.items()])
    for name, array in arrays.items():
        whole[name][(0, slice(len(array))) if array.ndim else 0] = array
    return whole[0]
