"""The machine code that reads the time-stamp counter around a call, and the two calls of known cost."""

import functools
from dataclasses import dataclass

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.run.engines import driver
from roundsmith.run.engines.assembler import Assembler, At
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.linking.elf import Segment

ADDS_IN_A_TRIP = 100

_CODE = driver.CODE + 2 * PAGE
_VARIABLES = range(driver.SPARE_VARIABLES, driver.SPARE_VARIABLES + 48, 8)
_ENTRY, _KERNEL_STACK, _RESULT, _NEXT_COMMAND, _START, _ARGUMENTS = _VARIABLES


@dataclass(frozen=True)
class Routines:
    segment: Segment
    lap: int
    """A command of the driver. It takes the function, its stack pointer, where to put the counter's two
    readings, and the values of `lap_registers`."""
    empty_loop: int
    add_chain: int
    """Like `empty_loop`, a function that takes its number of trips in cx."""


def lap_registers(convention: Convention) -> tuple[str, ...]:
    return convention.argument_registers or ("ecx",)


@functools.cache
def routines(convention: Convention) -> Routines:
    asm = Assembler(convention.bits, convention.origin + _CODE)
    starts = _lap(asm, convention), _loop(asm, 0), _loop(asm, ADDS_IN_A_TRIP)
    return Routines(Segment(asm.address, PAGE, bytes(asm.code), executable=True), *starts)


def _lap(asm: Assembler, convention: Convention) -> int:
    """`lfence` serialises, since a hypervisor takes tens of microseconds over `cpuid`."""
    origin, registers = convention.origin, lap_registers(convention)
    arguments = [_ARGUMENTS + 8 * index for index in range(len(registers))]
    # The table is read before the clock starts, since its next line may be in no cache.
    for variable in (_ENTRY, _KERNEL_STACK, _RESULT, *arguments):
        asm("POP_RM#", At(origin + variable))
    asm.store(At(origin + _NEXT_COMMAND), "sp")
    asm.load("sp", At(origin + _KERNEL_STACK))
    for form in ("MFENCE", "LFENCE", "RDTSC"):
        asm(form)
    asm("MOV_RM32_R32", At(origin + _START), "eax")
    asm("MOV_RM32_R32", At(origin + _START + 4), "edx")
    for register, variable in zip(registers, arguments, strict=True):
        asm.load(register, At(origin + variable))
    asm("LFENCE")
    asm("CALL_RM#", At(origin + _ENTRY))
    for form in ("LFENCE", "RDTSC", "LFENCE"):
        asm(form)
    asm.load("di", At(origin + _RESULT))
    asm("MOV_RM32_R32", At(8, "di"), "eax")
    asm("MOV_RM32_R32", At(12, "di"), "edx")
    for half in (0, 4):
        asm("MOV_R32_RM32", "eax", At(origin + _START + half))
        asm("MOV_RM32_R32", At(half, "di"), "eax")
    asm.load("sp", At(origin + _NEXT_COMMAND))
    return driver.next_command(asm)


def _loop(asm: Assembler, adds: int) -> int:
    """Each add takes one core cycle. It adds a register, since some renamers fold an added constant."""
    top, done = asm.label(), asm.label()
    asm("TEST_RM32_R32", "ecx", "ecx")
    asm("JE_REL32_#", done)
    asm.place(top)
    for _ in range(adds):
        asm("ADD_RM32_R32", "eax", "edx")
    asm("DEC_RM32", "ecx")
    asm("JNE_REL32_#", top)
    asm.place(done)
    return driver.next_command(asm)
