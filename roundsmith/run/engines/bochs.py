"""Runs 64-bit programs under Bochs, whose Tiger Lake has every extension that we use."""

import functools
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iced_x86 import Decoder

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.compiler.machines.forms import mnemonic_of
from roundsmith.errors import CannotRun
from roundsmith.run.engines import bare_machine, conventions, driver, linux
from roundsmith.run.engines.assembler import Assembler, At
from roundsmith.run.engines.bare_machine import RAM, RECORD, RECORD_ADDRESS
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.program import Ending, Program
from roundsmith.run.linking.elf import Segment

_INSTRUCTIONS_A_SECOND = 20_000_000
_MOST_OUTPUT = 0x800_0000
_SIGNALS = {
    0: linux.SIGFPE,
    bare_machine.BREAKPOINT: linux.SIGTRAP,
    bare_machine.INVALID_OPCODE: linux.SIGILL,
}
_BLOCK_BYTES = 1 << 17
_PROBE = 0x900_0000
_SETTINGS = """cpu: model=tigerlake, reset_on_triple_fault=0
megs: 384
romimage: file=rom
vgaromimage: file=no_vga
optramimage1: file=ram, address={ram:#x}
display_library: term
speaker: enabled=0
sound: driver=dummy
magic_break: enabled=1
panic: action=fatal
log: log
"""


class BareProgram(Program):
    """Its calls to the system become copies: to the output, and into the page tables."""

    def __init__(self, convention: Convention, layout: Layout, trapped_steps: int = 0) -> None:
        self.memory, self.routines = bare_machine.Memory(convention), bare_machine.routines(convention)
        self.memory.map(list(layout.regions.values()))
        self.written, self.seconds, self.mends = 0, 0.0, True
        super().__init__(convention, layout, trapped_steps)
        self.has_wide_vectors = True

    def system_call(self, name: str, *arguments: int) -> None:
        if name == "write":
            _, address, size = arguments
            self.copy(RECORD_ADDRESS + RECORD.size + self.written, address, size)
            self.written += size
            self.store(RECORD_ADDRESS + RECORD.size - 8, self.words(self.written))
        elif name == "mprotect":
            address, size, rights = arguments
            for place, entries in self.memory.entries_for(address, size, bool(rights & 2)):
                self.store(place, entries)
            self.command(self.routines.flush)
        elif name == "exit":
            self.command(self.routines.stop)

    def limit_time(self, seconds: float) -> None:
        """Bochs has one limit for all scripts."""
        self.seconds = max(self.seconds, seconds)

    def execute(self, kernel: Sequence[Segment], seconds: float, launcher: Sequence[str] = ()) -> Ending:
        self.system_call("exit")
        kernel = [_mended(each) if self.mends and each.executable else each for each in kernel]
        self.memory.map([*kernel, *self.own_segments()])
        self.memory.map_itself(RECORD_ADDRESS + _MOST_OUTPUT)
        if RAM + len(self.memory.image) > RECORD_ADDRESS or self.written > _MOST_OUTPUT - RECORD.size:
            raise CannotRun("the trials need more memory than Bochs is given")
        budget = int(_INSTRUCTIONS_A_SECOND * (1 + self.seconds)) + 100 * (len(self.table) + self.written)
        dump = _run(bytes(self.memory.image), RECORD.size + self.written, budget, seconds + budget / 10**6)
        state, error_code, instruction, address, written = RECORD.unpack_from(dump)
        output, exception = dump[RECORD.size :][:written], state - 2
        if exception < 0:
            return Ending(output, b"", 0 if state else None)
        # As Linux would tell a handler of it.
        system, report = linux.LINUX[64], bytearray(linux.SIGINFO_BYTES + linux.CONTEXT_BYTES)
        cause = linux.PAGE_FAULT_CODES[0] if exception == bare_machine.PAGE_FAULT else 0
        struct.pack_into("<i4xi", report, 0, _SIGNALS.get(exception, linux.SIGSEGV), cause)
        struct.pack_into("<Q", report, system.fault_address, address)
        for offset, value in (system.instruction_pointer, instruction), (system.error_code, error_code):
            struct.pack_into("<Q", report, linux.SIGINFO_BYTES + offset, value)
        return Ending(output, bytes(report), 1)


def _program() -> str | None:
    return shutil.which("bochs-bin") or shutil.which("bochs")


def _run(image: bytes, size: int, instructions: int, seconds: float) -> bytes:
    # Bochs hands out memory in blocks as they are first touched, but has loaded the image as if in order.
    commands = "".join(f"xp /1bx {RAM + offset:#x}\n" for offset in range(0, len(image), _BLOCK_BYTES))
    commands += f'sba {instructions}\nc\nwritemem "dump" {RECORD_ADDRESS:#x} {size}\nq\n'
    files = {"rom": bare_machine.rom(), "ram": image, "no_vga": b"\x55\xaa\x01".ljust(512, b"\0")}
    files |= {"settings": _SETTINGS.format(ram=RAM).encode(), "commands": commands.encode()}
    with tempfile.TemporaryDirectory(prefix="roundsmith-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        command = [_program() or "bochs", "-q", "-f", "settings", "-rc", "commands"]
        try:
            subprocess.run(
                command,
                cwd=folder,
                env={"TERM": "vt100"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
            )
            return Path(folder, "dump").read_bytes()
        except (OSError, subprocess.TimeoutExpired):
            raise CannotRun("Bochs does not finish; it needs its debugger and its `term` display") from None


@functools.cache
def _affine_of_zero() -> int | None:
    """None if there is no Bochs that works."""
    program = BareProgram(conventions.SYSTEM_V, Layout([]))
    asm, variable = Assembler(64, program.origin + _PROBE), program.origin + driver.SPARE_VARIABLES
    asm("PXOR_XMM_XMMM128", "xmm0", "xmm0")
    asm("GF2P8AFFINEQB_XMM_XMMM128_IMM8", "xmm0", "xmm0", 0)
    asm("MOVUPS_XMMM128_XMM", At(variable), "xmm0")
    program.command(driver.next_command(asm))
    program.output(variable, 1)
    program.mends = False
    try:
        output = program.execute([Segment(asm.address, PAGE, bytes(asm.code), executable=True)], 60).output
    except CannotRun:
        return None
    return output[0] if output else None


def available() -> bool:
    return bool(_program()) and _affine_of_zero() is not None


def _mended(code: Segment) -> Segment:
    """Bochs 2.7 complements what GFNI's affine instructions give, so this complements their constants."""
    data = bytearray(code.data)
    for instruction in Decoder(64, code.data):
        if "gf2p8affine" in mnemonic_of(instruction):
            data[instruction.next_ip - 1] ^= _affine_of_zero() or 0
    return replace(code, data=bytes(data))
