"""Numba decorators whose disk cache notices a change in any file of the simulator.

The simulator allocates nothing, and counting references to its arrays would cost more than its work.
"""

from pathlib import Path

from roundsmith.compiler.jit import Function, compiled, kept_on_disk


def cached(dispatcher: Function) -> Function:
    """For an @njit function that calls the simulator."""
    return kept_on_disk(dispatcher, map(Path(__file__).parent.with_name, ("simulator", "machines", "x86")))


def entry(function: Function) -> Function:
    """For a function that Python or other compiled code calls."""
    return cached(compiled(function, _nrt=False, nogil=True, forceinline=False))


def inlined(function: Function) -> Function:
    """For a step of the inner loop, which only compiled code calls."""
    return compiled(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def outlined(function: Function) -> Function:
    """For a large or rare step of compiled code. Unless told, it would be inlined if its caller is."""
    return compiled(function, _nrt=False, forceinline=False, no_cpython_wrapper=True)
