"""Runs scripts as a static Linux program: on this CPU, or under qemu-user."""

import functools
import io
import platform
import signal
import struct
import sys
from collections.abc import Sequence
from dataclasses import replace

from roundsmith.compiler.machines.host import host_features
from roundsmith.errors import CannotRun
from roundsmith.run.engines import conventions, driver, linux
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.program import Ending, Program
from roundsmith.run.engines.script import STACK, Access, Call, Copy, Crash, Outcome, Read, Script, Step, Write
from roundsmith.run.linking.linker import Image

_SIGNAL_CAUSES = {
    linux.SIGILL: "an illegal instruction",
    linux.SIGTRAP: "a breakpoint",
    linux.SIGBUS: "a bus error",
    linux.SIGFPE: "a division fault",
    linux.SIGSEGV: "a protection fault (a misaligned vector, a wild address or a privileged instruction)",
}


@functools.cache
def available(bits: int = 32, launcher: tuple[str, ...] = ()) -> bool:
    """Whether this host runs such x86 programs. Some x86-64 kernels and sandboxes run no 32-bit ones."""
    is_x86 = platform.machine() in ("x86_64", "i386", "i486", "i586", "i686")
    if sys.platform != "linux" or not (is_x86 or launcher):
        return False
    program = Program(conventions.CDECL if bits == 32 else conventions.SYSTEM_V, Layout([]))
    program.output(program.constant(b"ready"), 5)
    try:
        return program.execute([], 60, launcher).output == b"ready"
    except CannotRun:
        return False


def run(
    image: Image,
    convention: Convention,
    scripts: Sequence[Script],
    seconds: float,
    launcher: Sequence[str] = (),
    trapped_steps: int = 0,
    kind: type[Program] = Program,
) -> list[Outcome]:
    """One outcome for each script, up to and including the first that crashes."""
    program = kind(convention, Layout(scripts, convention.origin), trapped_steps)
    program.has_wide_vectors |= bool(launcher) or "AVX" in host_features()
    for script in scripts:
        program.limit_time(seconds)
        for step in script.steps:
            program.add(step, image)
    # The child limits its own CPU time. This limit is for one that sleeps, and allows for a busy host.
    ending = program.execute(image.segments(), 120 + 20 * seconds, launcher)
    stream, outcomes = io.BytesIO(ending.output), []
    for script in scripts:
        outcome = Outcome()
        outcomes.append(outcome)
        for index, step in enumerate(script.steps):
            if not collect(step, stream, program, outcome):
                outcome.crash = crash(index, step, ending, image, program.layout, seconds)
                return outcomes
    return outcomes


def collect(step: Step, stream: io.BytesIO, program: Program, outcome: Outcome) -> bool:
    """Adds the step's result to the outcome, unless the child ended before it."""
    if isinstance(step, Write | Copy):
        outcome.results.append(None)
        return True
    convention, layout = program.convention, program.layout
    state_size = driver.state_bytes(convention)
    after_call = state_size + len(conventions.CALLER_FRAME)
    size = layout.window(step.buffer)[1] if isinstance(step, Read) else after_call
    data = stream.read(size)
    if len(data) < size:
        return False
    if isinstance(step, Read):
        outcome.results.append(layout.unframed(step.buffer, data))
    else:
        frame, state = convention.frame_for(step, layout), driver.read_state(convention, data)
        residue = {}
        if step.stack_shown:
            residue = driver.registers_in(state, data, stream.read(driver.WIDE_STATE_BYTES))
            residue[STACK] = stream.read(step.stack_shown + len(frame.arguments))
        outcome.results.append(replace(convention.returned(frame, state, data[state_size:]), residue=residue))
    return True


def crash(index: int, step: Step, ending: Ending, image: Image, layout: Layout, seconds: float) -> Crash:
    """Why the child ended during `step`."""
    if not isinstance(step, Call) or ending.status == -signal.SIGKILL:
        raise CannotRun(f"the child process was stopped from outside, with status {ending.status}")
    if ending.status is None:
        return Crash(index, "does not return", endless=True)
    if len(ending.errors) != linux.SIGINFO_BYTES + linux.CONTEXT_BYTES:
        return Crash(index, f"ends the process, with status {ending.status}")

    def word(offset: int) -> int:
        return int.from_bytes(ending.errors[offset : offset + image.bits // 8], "little")

    system = linux.LINUX[image.bits]
    number, code = struct.unpack_from("<i4xi", ending.errors)
    address, instruction = word(system.fault_address), word(linux.SIGINFO_BYTES + system.instruction_pointer)
    where = image.locate(instruction)
    if number == linux.SIGPROF:
        return Crash(index, f"does not return within {seconds:g} s; it was at {where}", endless=True)
    if number == linux.SIGSEGV and code in linux.PAGE_FAULT_CODES:
        writes = word(linux.SIGINFO_BYTES + system.error_code) & 2
        access: Access = "execute" if address == instruction else "write" if writes else "read"
        return layout.refused_access(index, step, access, address, where)
    return Crash(index, f"crashes at {where} with {_SIGNAL_CAUSES.get(number, f'signal {number}')}")
