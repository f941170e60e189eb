"""The calling conventions: how a call is set up, and what must be true when it returns."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from roundsmith.backends.artifact import Artifact
from roundsmith.dsl import limits
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.script import U64, Buffer, Call, Return, Size
from roundsmith.run.linking.elf import Segment

# Neither the stack nor a register starts as zero, which would hide a read of something never set.
STACK_DIRT = random.Random(0).randbytes(1 << 15)
VECTORS = {f"xmm{n}": random.Random(n).getrandbits(128) for n in range(16)}
CALLER_FRAME = bytes(range(0x40, 0x80))
X87_CONTROL, MXCSR = 0x037F, 0x1F80

_UPPER_DIRT = 0xF5E5_D5C5 << 32
_REGISTERS = {
    "eax": 0xA1A2A3A4, "ecx": 0xC1C2C3C4, "edx": 0xD1D2D3D4, "ebx": 0xB1B2B3B4, "ebp": 0xB5B6B7B8,
    "esi": 0xE1E2E3E4, "edi": 0xD5D6D7D8,
}  # fmt: skip
_REGISTERS_64 = {f"r{name[1:]}": value * 0x1_0000_0001 for name, value in _REGISTERS.items()} | {
    f"r{n}": 0x8182_8384_8586_8788 + n * 0x0101_0101_0101_0101 for n in range(8, 16)
}
_DIRECTION_FLAG = 1 << 10
_MXCSR_STATUS = 0x3F


@dataclass(frozen=True)
class Frame:
    """The registers and the stack just before the `call` instruction."""

    registers: Mapping[str, int]
    stack_pointer: int
    arguments: bytes

    @property
    def caller(self) -> int:
        """Where `CALLER_FRAME` lies. A function may overwrite its arguments, but nothing above them."""
        return self.stack_pointer + len(self.arguments)


@dataclass(frozen=True)
class Convention:
    bits: int
    argument_registers: tuple[str, ...]
    callee_saved: tuple[str, ...]
    stack_align: int
    red_zone: int = 0
    """The bytes below the stack pointer that a function may use."""
    home_bytes: int = 0
    """What the caller leaves free above the return address."""

    @property
    def origin(self) -> int:
        """Added to every address, so that a 64-bit kernel that cuts a pointer to 32 bits crashes."""
        return 0 if self.bits == 32 else 5 << 32

    @property
    def stack(self) -> Segment:
        return Segment(self.origin + 0x1800_0000, limits.STACK_BYTES + (1 << 16), writable=True)

    @property
    def dirt_address(self) -> int:
        return self.stack.address + self.stack.size - len(STACK_DIRT)

    @property
    def registers(self) -> Mapping[str, int]:
        """Every general register but the stack pointer, with what it holds unless it is an argument."""
        return _REGISTERS if self.bits == 32 else _REGISTERS_64

    def named(self, register: str) -> str:
        """`sp` as `esp` or `rsp`."""
        return ("e" if self.bits == 32 else "r") + register

    def frame_for(self, call: Call, layout: Layout) -> Frame:
        registers, free, stacked = dict(self.registers), list(self.argument_registers), b""
        for argument in call.arguments:
            size = self.bits // 8
            if isinstance(argument, U64):
                value, size = argument.value, 8
            elif isinstance(argument, Buffer):
                value = layout.address(argument)
            elif isinstance(argument, Size):
                value = argument
            else:
                # No ABI says what is above a 32-bit argument.
                value = argument | _UPPER_DIRT * (size == 8)
            if free:
                registers[free.pop(0)] = value
            else:
                stacked += value.to_bytes(size, "little")
        top = self.stack.address + self.stack.size - 256
        return Frame(registers, top + call.stack_skew, STACK_DIRT[: self.home_bytes] + stacked)

    def returned(self, frame: Frame, state: Mapping[str, int], caller_frame: bytes) -> Return:
        """`state` has the general and xmm registers, `flags`, `x87_control`, `x87_in_use` and `mxcsr`."""
        before = {**frame.registers, **VECTORS, self.named("sp"): frame.stack_pointer}
        clobbered = [name for name in (*self.callee_saved, self.named("sp")) if state[name] != before[name]]
        if state["x87_control"] != X87_CONTROL:
            clobbered.append("the x87 control word")
        if state["mxcsr"] & ~_MXCSR_STATUS != MXCSR:
            clobbered.append("the control bits of mxcsr")
        if caller_frame != CALLER_FRAME:
            clobbered.append("the caller's stack frame")
        value = (state[self.named("ax")] & 0xFFFF_FFFF ^ 1 << 31) - (1 << 31)
        backwards, uses_mmx = bool(state["flags"] & _DIRECTION_FLAG), bool(state["x87_in_use"])
        return Return(value, tuple(clobbered), direction_flag=backwards, mmx_in_use=uses_mmx)


CDECL = Convention(32, (), ("ebx", "ebp", "esi", "edi"), stack_align=4)
SYSTEM_V = Convention(
    64, ("rdi", "rsi", "rdx", "rcx", "r8", "r9"), ("rbx", "rbp", "r12", "r13", "r14", "r15"), stack_align=16,
    red_zone=128,
)  # fmt: skip
WIN64 = Convention(
    64, ("rcx", "rdx", "r8", "r9"),
    (*SYSTEM_V.callee_saved, "rsi", "rdi", *(f"xmm{n}" for n in range(6, 16))), stack_align=16, home_bytes=32,
)  # fmt: skip


def convention_of(artifact: Artifact) -> Convention:
    return CDECL if artifact.bits == 32 else WIN64 if artifact.abi == "win64" else SYSTEM_V
