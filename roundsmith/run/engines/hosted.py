"""Runs C output as a library for this host's own CPU, where no compiler builds x86 code.

Guard pages work as they do natively; registers and the stack are not seen.
"""

import ctypes
import mmap
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from roundsmith.errors import CannotRun, KernelFault
from roundsmith.run.engines import child
from roundsmith.run.engines.layout import ARENA, Layout
from roundsmith.run.engines.script import (
    U64,
    Argument,
    Buffer,
    Call,
    Contents,
    Crash,
    Outcome,
    Return,
    Script,
    Size,
)

_NO_ACCESS = 0


def run(library: bytes, scripts: Sequence[Script], seconds: float) -> list[Outcome]:
    """One outcome for each script, up to and including the first that crashes."""
    with tempfile.TemporaryDirectory(prefix="roundsmith-") as folder:
        path = Path(folder, "kernel.so")
        path.write_bytes(library)
        harvest = child.collect(_perform, str(path), scripts, seconds, seconds=120 + 20 * seconds)
    results, outcomes = harvest.items, []
    for script in scripts:
        outcome = Outcome(results[: len(script.steps)])
        results = results[len(script.steps) :]
        outcomes.append(outcome)
        index = len(outcome.results)
        if index == len(script.steps):
            continue
        if harvest.status is None or harvest.status == -signal.SIGPROF:
            outcome.crash = Crash(index, f"does not return within {seconds:g} s", endless=True)
        elif harvest.status < 0:
            outcome.crash = Crash(index, f"crashes with {signal.Signals(-harvest.status).name}")
        elif "undefined symbol" in harvest.last_words or "symbol not found" in harvest.last_words:
            raise KernelFault(harvest.last_words.rpartition("kernel.so: ")[2])
        else:
            raise CannotRun(f"the C kernel could not be loaded: {harvest.last_words}")
        break
    return outcomes


def _perform(path: str, scripts: Sequence[Script], seconds: float) -> Iterator[Contents | Return | None]:
    kernel, system = ctypes.CDLL(path), ctypes.CDLL(None)
    size = Layout(scripts, -ARENA, mmap.PAGESIZE).end
    arena = mmap.mmap(-1, size)
    base = ctypes.addressof(ctypes.c_char.from_buffer(arena))
    layout = Layout(scripts, base - ARENA, mmap.PAGESIZE)

    def protect(address: int, size: int, protection: int) -> None:
        if system.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), protection):
            raise OSError("guard pages are not available")

    def allow(names: Sequence[str], protection: int) -> None:
        for name in names:
            protect(layout.regions[name].address, layout.regions[name].size, protection)

    def converted(argument: Argument) -> object:
        if isinstance(argument, Buffer):
            return ctypes.c_void_p(layout.address(argument))
        if isinstance(argument, Size):
            return ctypes.c_size_t(argument)
        return ctypes.c_uint64(argument.value) if isinstance(argument, U64) else ctypes.c_uint32(argument)

    def call(step: Call) -> Return:
        read_only = [buffer.name for buffer in step.read_only]
        allow(read_only, mmap.PROT_READ)
        value = kernel[step.symbol](*map(converted, step.arguments))
        allow(read_only, mmap.PROT_READ | mmap.PROT_WRITE)
        return Return(value)

    protect(base, size, _NO_ACCESS)
    allow(list(layout.regions), mmap.PROT_READ | mmap.PROT_WRITE)
    for script in scripts:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        for step in script.steps:
            yield call(step) if isinstance(step, Call) else layout.perform(step, ctypes.string_at, _write)


def _write(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))
