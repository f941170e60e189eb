"""The whole of the native child's code: routines that a table of commands calls one after another.

A command is the address of a routine, and then the words that the routine pops. The table serves as the
stack, so the driver needs none that a kernel could damage.
"""

import functools
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from roundsmith.run.engines import conventions, linux
from roundsmith.run.engines.assembler import Assembler, At
from roundsmith.run.engines.conventions import Convention

# Each of these counts from the convention's origin.
CODE = 0x1000_0000
VARIABLES = 0x1001_0000
TABLE = 0x5000_0000
_ENTRY, _KERNEL_STACK, _FLAGS, _STEPS_LEFT, _NEXT_COMMAND = range(VARIABLES, VARIABLES + 40, 8)
SPARE_VARIABLES = VARIABLES + 256
FRESH_VECTORS = VARIABLES + 512
STATE = VARIABLES + 1024
"""After a call: what `fxsave` stores, then the flags, the stack pointer and the other registers."""

TRAP_FLAG = 1 << 8
_FXSAVE = struct.Struct("<H2xB19xI132x" + 16 * "16s" + "96x")
_SCRIBBLED_BYTES = 4096
_VECTOR_STATE = 0xE4
"""All of the vector and mask registers that `fxsave` leaves out."""
_VALGRINDS_MARK = {32: (3, 13, 29, 19), 64: (3, 13, 61, 51)}
WIDE_STATE = VARIABLES + 4096
WIDE_STATE_BYTES = 4096


@dataclass(frozen=True)
class Driver:
    code: bytes
    start: int
    copy: int
    """Takes the destination, the source and the size."""
    system_call: int
    """Takes the number and four arguments."""
    call: int
    """Takes the registers, the function, its stack pointer, its flags and how many steps to trap."""
    save_vectors: int
    """Takes where `xsave` is to store them."""
    ask_valgrind: int
    """Takes the address of a request. Anywhere else it does nothing."""
    on_signal: int
    on_step: int
    after_signal: int


def fresh_vectors() -> bytes:
    """What `fxrstor` loads before each call."""
    vectors = (value.to_bytes(16, "little") for value in conventions.VECTORS.values())
    return _FXSAVE.pack(conventions.X87_CONTROL, 0, conventions.MXCSR, *vectors)


def state_bytes(convention: Convention) -> int:
    return _FXSAVE.size + 8 * (2 + len(convention.registers))


def read_state(convention: Convention, data: bytes) -> dict[str, int]:
    control, in_use, mxcsr, *vectors = _FXSAVE.unpack_from(data)
    names = ("flags", convention.named("sp"), *convention.registers)
    state = dict(zip(names, struct.unpack_from(f"<{len(names)}Q", data, _FXSAVE.size), strict=True))
    state |= {f"xmm{n}": int.from_bytes(vector, "little") for n, vector in enumerate(vectors)}
    return state | {"x87_control": control, "x87_in_use": in_use, "mxcsr": mxcsr}


def registers_in(state: Mapping[str, int], saved: bytes, wide: bytes) -> dict[str, bytes]:
    """From what `read_state` gives, what it was given, and what `save_vectors` stores."""
    found = {name: value.to_bytes(16, "little") for name, value in state.items()}
    return found | {"an MMX register": saved[32:160], "a wide vector or a mask register": wide[576:]}


def next_command(asm: Assembler) -> int:
    asm(asm.sized("RETND", "RETNQ"))
    return asm.finish()


@functools.cache
def assemble(convention: Convention) -> Driver:
    asm, system = Assembler(convention.bits, convention.origin + CODE), linux.LINUX[convention.bits]

    asm.set("sp", convention.origin + TABLE)
    start = next_command(asm)

    asm.pop("di", "si", "cx")
    asm.repeat("movsb")
    copy = next_command(asm)

    asm.pop("ax", *system.argument_registers)
    asm.system_call()
    system_call = next_command(asm)

    asm.set("ax", system.calls["rt_sigreturn"])
    asm.system_call()
    after_signal = asm.finish()

    asm.pop("di")
    asm.set("ax", _VECTOR_STATE)
    asm.set("dx", 0)
    asm("XSAVE_MEM", At(0, "di"))
    save_vectors = next_command(asm)
    asm.pop("ax")
    for count in _VALGRINDS_MARK[convention.bits]:
        asm("ROL_RM#_IMM8", "di", count)
    asm("XCHG_RM#_R#", "bx", "bx")
    ask_valgrind = next_command(asm)
    call, on_signal, on_step = (routine(asm, convention) for routine in (_call, _on_signal, _on_step))
    return Driver(
        bytes(asm.code),
        start,
        copy,
        system_call,
        call,
        save_vectors,
        ask_valgrind,
        on_signal,
        on_step,
        after_signal,
    )


def _call(asm: Assembler, convention: Convention) -> int:
    origin = convention.origin
    flags = origin + STATE + _FXSAVE.size
    asm.pop(*convention.registers)
    for variable in (_ENTRY, _KERNEL_STACK, _FLAGS, _STEPS_LEFT):
        asm("POP_RM#", At(origin + variable))
    asm.store(At(origin + _NEXT_COMMAND), "sp")
    asm.load("sp", At(origin + _KERNEL_STACK))
    asm("FXRSTOR_M512BYTE", At(origin + FRESH_VECTORS))
    asm("PUSH_RM#", At(origin + _FLAGS))
    asm(asm.sized("POPFD", "POPFQ"))
    asm("CALL_RM#", At(origin + _ENTRY))
    for index, register in enumerate(("sp", *convention.registers), 1):
        asm.store(At(flags + 8 * index), register)
    asm.set("sp", flags + asm.bits // 8)
    asm(asm.sized("PUSHFD", "PUSHFQ"))
    asm("FXSAVE_M512BYTE", At(origin + STATE))
    asm("CLD")
    asm.load("sp", At(origin + _NEXT_COMMAND))
    return next_command(asm)


def _signal_arguments(asm: Assembler) -> None:
    """Leaves the `siginfo_t` in si and the `ucontext_t` in dx, where x86-64 has them anyway."""
    if asm.bits == 32:
        asm.load("si", At(8, "sp"))
        asm.load("dx", At(12, "sp"))


def _on_signal(asm: Assembler, convention: Convention) -> int:
    """Both structures go to standard error, where the parent picks them apart."""
    system = linux.LINUX[asm.bits]
    file, address, size, _ = system.argument_registers
    _signal_arguments(asm)
    asm.load("bp", "dx")
    for source, count in (("si", linux.SIGINFO_BYTES), ("bp", linux.CONTEXT_BYTES)):
        asm.load(address, source)
        asm.set(file, 2)
        asm.set(size, count)
        asm.set("ax", system.calls["write"])
        asm.system_call()
    asm.set("ax", system.calls["exit"])
    asm.system_call()
    return asm.finish()


def _on_step(asm: Assembler, convention: Convention) -> int:
    system = linux.LINUX[asm.bits]
    _signal_arguments(asm)
    scribble(asm, convention, At(system.stack_pointer, "dx"), At(system.flags, "dx"))
    return next_command(asm)


def scribble(asm: Assembler, convention: Convention, stack_pointer: At, flags: At) -> None:
    """After each instruction of the kernel, does to the memory below the stack what a signal may do."""
    stop, done = asm.label(), asm.label()
    asm.set("ax", convention.origin + _STEPS_LEFT)
    asm("DEC_RM#", At(0, "ax"))
    asm("JE_REL8_#", stop)
    asm.load("di", stack_pointer)
    asm("CMP_R#_RM#", "di", At(_KERNEL_STACK - _STEPS_LEFT, "ax"))
    asm("JAE_REL8_#", stop)
    asm("SUB_RM#_IMM32", "di", convention.red_zone + _SCRIBBLED_BYTES)
    asm.set("cx", _SCRIBBLED_BYTES)
    asm.set("ax", 0xA5)
    asm.repeat("stosb")
    asm("JMP_REL8_#", done)
    asm.place(stop)
    asm("AND_RM32_IMM32", flags, ~TRAP_FLAG)
    asm.place(done)
