"""Builds and runs a static Linux program around a kernel. It needs no toolchain."""

import os
import struct
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.errors import CannotRun
from roundsmith.run.engines import conventions, driver, linux
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.script import Call, Copy, Read, Step, Write
from roundsmith.run.linking.elf import Segment, round_up, write_executable
from roundsmith.run.linking.linker import Image

_CONSTANTS, _SIGNAL_STACK, _SIGNAL_STACK_BYTES = 0x6000_0000, 0x1002_0000, 16 * PAGE
_MAKE_UNDEFINED = 0x4D43_0001
_FATAL_SIGNALS = (linux.SIGILL, linux.SIGTRAP, linux.SIGBUS, linux.SIGFPE, linux.SIGSEGV, linux.SIGPROF)


class Ending(NamedTuple):
    output: bytes
    errors: bytes
    status: int | None
    """None if time ran out."""


class Program:
    def __init__(self, convention: Convention, layout: Layout, trapped_steps: int = 0) -> None:
        """Each call has the memory below its stack overwritten after its first `trapped_steps` steps."""
        self.convention, self.layout, self.trapped_steps = convention, layout, trapped_steps
        self.origin, self.driver = convention.origin, driver.assemble(convention)
        self.table = bytearray()
        self.has_wide_vectors = self.is_under_memcheck = False
        self.constants = bytearray()
        self.known_constants: dict[bytes, int] = {}
        stack = self.words(self.origin + _SIGNAL_STACK, 0, _SIGNAL_STACK_BYTES)
        self.system_call("sigaltstack", self.constant(stack))
        flags = linux.SA_SIGINFO | linux.SA_ONSTACK | linux.SA_RESTORER
        for number in _FATAL_SIGNALS:
            is_step = trapped_steps and number == linux.SIGTRAP
            handler = self.driver.on_step if is_step else self.driver.on_signal
            action = self.words(handler, flags, self.driver.after_signal) + bytes(8)
            self.system_call("rt_sigaction", number, self.constant(action), 0, 8)
        self.store(convention.dirt_address, conventions.STACK_DIRT)
        self.store(self.origin + driver.FRESH_VECTORS, driver.fresh_vectors())

    def add(self, step: Step, image: Image) -> None:
        layout = self.layout
        if isinstance(step, Write):
            self.store(layout.window(step.buffer)[0], layout.framed(step.buffer, step.data))
            if step.buffer.is_secret and self.is_under_memcheck:
                request = self.words(_MAKE_UNDEFINED, layout.address(step.buffer), step.buffer.size, 0, 0, 0)
                self.command(self.driver.ask_valgrind, self.constant(request))
        elif isinstance(step, Copy):
            self.copy(layout.address(step.destination), layout.address(step.source), step.source.size)
        elif isinstance(step, Read):
            self.output(*layout.window(step.buffer))
        else:
            self._call(step, image.symbols[step.symbol])

    def _call(self, call: Call, address: int) -> None:
        frame, caller = self.convention.frame_for(call, self.layout), conventions.CALLER_FRAME
        state, size = self.origin + driver.STATE, driver.state_bytes(self.convention)
        flags = driver.TRAP_FLAG * bool(self.trapped_steps)
        self.store(frame.stack_pointer, frame.arguments + caller)
        self._protect(call, writable=False)
        entry = address, frame.stack_pointer, flags, self.trapped_steps
        self.command(self.driver.call, *frame.registers.values(), *entry)
        self._protect(call, writable=True)
        self.copy(state + size, frame.caller, len(caller))
        self.output(state, size + len(caller))
        if call.stack_shown:
            self.store(wide := self.origin + driver.WIDE_STATE, bytes(driver.WIDE_STATE_BYTES))
            if self.has_wide_vectors:
                self.command(self.driver.save_vectors, wide)
            self.output(wide, driver.WIDE_STATE_BYTES)
            self.output(frame.stack_pointer - call.stack_shown, call.stack_shown + len(frame.arguments))

    def _protect(self, call: Call, writable: bool) -> None:
        for buffer in call.read_only:
            region = self.layout.regions[buffer.name]
            self.system_call("mprotect", region.address, region.size, 1 | writable << 1)

    def words(self, *values: int) -> bytes:
        return struct.pack(f"<{len(values)}{'I' if self.convention.bits == 32 else 'Q'}", *values)

    def command(self, routine: int, *operands: int) -> None:
        self.table += self.words(routine, *operands)

    def constant(self, data: bytes) -> int:
        if data not in self.known_constants:
            self.known_constants[data] = self.origin + _CONSTANTS + len(self.constants)
            self.constants += data
        return self.known_constants[data]

    def copy(self, destination: int, source: int, size: int) -> None:
        self.command(self.driver.copy, destination, source, size)

    def store(self, address: int, data: bytes) -> None:
        self.copy(address, self.constant(data), len(data))

    def system_call(self, name: str, *arguments: int) -> None:
        number = linux.LINUX[self.convention.bits].calls[name]
        self.command(self.driver.system_call, number, *arguments, *[0] * (4 - len(arguments)))

    def output(self, address: int, size: int) -> None:
        if not self.is_under_memcheck:
            self.system_call("write", 1, address, size)

    def limit_time(self, seconds: float) -> None:
        timer = self.words(0, 0, *divmod(round(seconds * 1e6), 10**6))
        self.system_call("setitimer", linux.ITIMER_PROF, self.constant(timer))

    def own_segments(self) -> list[Segment]:
        origin = self.origin
        return [
            self.convention.stack,
            Segment(origin + _SIGNAL_STACK, _SIGNAL_STACK_BYTES, writable=True),
            Segment(origin + driver.CODE, PAGE, self.driver.code, executable=True),
            Segment(origin + driver.VARIABLES, 2 * PAGE, writable=True),
            Segment(origin + driver.TABLE, round_up(len(self.table), PAGE), bytes(self.table)),
            Segment(origin + _CONSTANTS, round_up(len(self.constants), PAGE), bytes(self.constants)),
        ]

    def execute(self, kernel: Sequence[Segment], seconds: float, launcher: Sequence[str] = ()) -> Ending:
        """`launcher` is the command of an emulator."""
        self.system_call("exit")
        segments = [*kernel, *self.layout.regions.values(), *self.own_segments()]
        try:
            executable = write_executable(segments, self.driver.start, self.convention.bits)
            return _execute(executable, launcher, seconds)
        except OSError as cause:
            bits = self.convention.bits
            raise CannotRun(f"this host does not run {bits}-bit x86 programs: {cause}") from cause


def _execute(executable: bytes, launcher: Sequence[str], seconds: float) -> Ending:
    # Files in memory work where the temporary folder forbids execution.
    with open(os.memfd_create("kernel"), "wb") as program, open(os.memfd_create("results"), "w+b") as output:
        program.write(executable)
        program.flush()
        with open(f"/proc/self/fd/{program.fileno()}", "rb") as read_only:
            program.close()
            try:
                done = subprocess.run(
                    [*launcher, f"/proc/self/fd/{read_only.fileno()}"], pass_fds=[read_only.fileno()],
                    stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, timeout=seconds,
                )  # fmt: skip
                errors, status = done.stderr, done.returncode
            except subprocess.TimeoutExpired:
                errors, status = b"", None
        output.seek(0)
        return Ending(output.read(), errors, status)
