"""The least that runs a program on a bare PC: a ROM that enters long mode, page tables, and handlers.

All of it runs in ring 0, with write protection on. An exception leaves a record, and stops the emulator.
"""

import functools
import struct
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.run.engines import driver
from roundsmith.run.engines.assembler import Assembler, At
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.linking.elf import Segment

ROM_BYTES, _ROM = 1 << 16, 0xF_0000
RAM = 0x20_0000
"""Where the image lies. Its pages are mapped at their own addresses too."""
_CODE, _DESCRIPTORS, _GATES, _HANDLER_STACK, _ROOT = range(RAM, RAM + 5 * PAGE, PAGE)
_TASK_STATE, _POINTERS = _DESCRIPTORS + 0x100, _DESCRIPTORS + 0x200
_PRESENT, _WRITABLE, _LARGE, _NO_EXECUTION = 1, 2, 0x80, 1 << 63
_LARGE_PAGE = 1 << 21
_CODE_SELECTOR, _TASK_SELECTOR = 8, 16
DEBUG, BREAKPOINT, INVALID_OPCODE, PAGE_FAULT = 1, 3, 6, 14
_WITH_ERROR_CODE = (8, 10, 11, 12, 13, 14, 17)
RECORD = struct.Struct("<5Q")
"""How the program ended: 0 for not yet, 1 for its end, or 2 more than an exception's number. Then the error
code, the instruction, the address of a page fault, and the bytes of output, which follow the record."""
RECORD_ADDRESS = 0x1000_0000
_FOUR_LEVELS = (39, 30, 21, 12)


class Routines(NamedTuple):
    code: bytes
    start: int
    flush: int
    """Makes changes to the page tables count."""
    stop: int
    gates: bytes


def rom() -> bytes:
    asm = Assembler(16, 0)
    # PAE, SSE and XSAVE; then long mode and no-execute; then paging and write protection.
    for register, value in ("cr3", _ROOT), ("cr4", 0x4_0620):
        asm("MOV_R32_IMM32", "eax", value)
        asm("MOV_CR_R32", register, "eax")
    for register, value in ("ecx", 0xC000_0080), ("edx", 0), ("eax", 0x900):
        asm("MOV_R32_IMM32", register, value)
    asm("WRMSR")
    asm("MOV_R32_IMM32", "eax", 0x8001_0033)
    asm.finish()
    pointer = len(asm.code) + 32
    load_gdt, enable = b"\x2e\x66\x0f\x01\x16" + struct.pack("<H", pointer), b"\x0f\x22\xc0"
    code = bytes(asm.code) + load_gdt + enable + b"\x66\xea" + struct.pack("<IH", _CODE, _CODE_SELECTOR)
    reset = b"\xea" + struct.pack("<HH", 0, _ROM >> 4)
    content = code.ljust(pointer, b"\0") + struct.pack("<HI", 31, _DESCRIPTORS)
    return (content.ljust(ROM_BYTES - 16, b"\0") + reset).ljust(ROM_BYTES, b"\0")


@functools.cache
def routines(convention: Convention) -> Routines:
    asm = Assembler(64, _CODE)
    asm("LIDT_M1664", At(_POINTERS))
    asm.set("ax", _TASK_SELECTOR)
    asm("LTR_R64M16", "ax")
    # The state of x87, SSE, AVX and AVX-512.
    for register, value in ("cx", 0), ("dx", 0), ("ax", 0xE7):
        asm.set(register, value)
    asm("XSETBV")
    asm.set("ax", driver.assemble(convention).start)
    asm("JMP_RM64", "ax")
    start = asm.finish()
    asm("MOV_R64_CR", "ax", "cr3")
    asm("MOV_CR_R64", "cr3", "ax")
    flush = driver.next_command(asm)
    asm("MOV_RM64_IMM32", At(RECORD_ADDRESS), 1)
    stop = _stopped(asm)
    handlers = [_on_step(asm, convention) if n == DEBUG else _on_fault(asm, n) for n in range(20)]
    gates = (struct.pack("<HHBBHQ", at & 0xFFFF, _CODE_SELECTOR, 1, 0x8E, at >> 16, 0) for at in handlers)
    return Routines(bytes(asm.code), start, flush, stop, b"".join(gates))


def _stopped(asm: Assembler) -> int:
    """Bochs takes this instruction for a breakpoint."""
    asm("XCHG_RM16_R16", "BX", "BX")
    return asm.finish()


def _on_fault(asm: Assembler, number: int) -> int:
    asm("MOV_RM64_IMM32", At(RECORD_ADDRESS), 2 + number)
    for offset in (8, 16) if number in _WITH_ERROR_CODE else (16,):
        asm("POP_RM64", At(RECORD_ADDRESS + offset))
    asm("MOV_R64_CR", "ax", "cr2")
    asm.store(At(RECORD_ADDRESS + 24), "ax")
    return _stopped(asm)


def _on_step(asm: Assembler, convention: Convention) -> int:
    saved = "ax", "cx", "di"
    for register in saved:
        asm("PUSH_R64", register)
    driver.scribble(asm, convention, At(8 * len(saved) + 24, "sp"), At(8 * len(saved) + 16, "sp"))
    asm.pop(*reversed(saved))
    asm("IRETQ")
    return asm.finish()


class Memory:
    """The image, which grows as segments are mapped."""

    def __init__(self, convention: Convention) -> None:
        made, self.image = routines(convention), bytearray(_ROOT + PAGE - RAM)
        task = struct.pack("<HHBBBBQ", 103, _TASK_STATE & 0xFFFF, _TASK_STATE >> 16, 0x89, 0, 0, 0)
        self._put(_CODE, made.code)
        self._put(_DESCRIPTORS, struct.pack("<QQ", 0, 0x0020_9B00_0000_0000) + task)
        self._put(_TASK_STATE + 36, struct.pack("<Q", _HANDLER_STACK + PAGE))
        self._put(_POINTERS, struct.pack("<HQ", len(made.gates) - 1, _GATES))
        self._put(_GATES, made.gates)
        self.entries: dict[int, tuple[int, int]] = {}
        """For each page of a segment, the address of its entry and the frame that it is in."""

    def map(self, segments: Sequence[Segment]) -> None:
        for segment in segments:
            frames = self._new(segment.data.ljust(segment.size, b"\0"))
            for offset in range(0, segment.size, PAGE):
                self.entries[segment.address + offset] = (
                    self._entry(segment.address + offset, 4),
                    frames + offset,
                )
            for place in self.entries_for(
                segment.address, segment.size, segment.writable, segment.executable
            ):
                self._put(*place)

    def map_itself(self, end: int) -> None:
        for address in range(0, end, _LARGE_PAGE):
            self._put(self._entry(address, 3), struct.pack("<Q", address | _PRESENT | _WRITABLE | _LARGE))

    def entries_for(
        self, start: int, size: int, writable: bool, executable: bool = False
    ) -> Iterator[tuple[int, bytes]]:
        """Each table's run of them, with its address."""
        rights = _PRESENT | _WRITABLE * writable | _NO_EXECUTION * (not executable)
        for _, pages in groupby(range(start, start + size, PAGE), lambda page: page // _LARGE_PAGE):
            addresses, frames = zip(*map(self.entries.__getitem__, pages), strict=True)
            yield addresses[0], struct.pack(f"<{len(frames)}Q", *(frame | rights for frame in frames))

    def _entry(self, address: int, levels: int) -> int:
        table = _ROOT
        for shift in _FOUR_LEVELS[:levels]:
            entry = table + 8 * (address >> shift & 511)
            if shift != _FOUR_LEVELS[levels - 1]:
                (known,) = struct.unpack_from("<Q", self.image, entry - RAM)
                table = known & -PAGE or self._new(bytes(PAGE))
                self._put(entry, struct.pack("<Q", table | _PRESENT | _WRITABLE))
        return entry

    def _new(self, content: bytes) -> int:
        self.image += content
        return RAM + len(self.image) - len(content)

    def _put(self, address: int, content: bytes) -> None:
        self.image[address - RAM : address - RAM + len(content)] = content
