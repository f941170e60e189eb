"""What one encoded instruction reads and writes, from iced-x86.

A cell is a part of a register that can be written alone, or one flag.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import OpAccess, OpKind, Register, RegisterExt

from roundsmith.compiler.ir.core import signed
from roundsmith.compiler.leaks.timing import SHIFTS
from roundsmith.compiler.machines.forms import enum_names

Cell = int
Cells = tuple[Cell, ...]
_PARTS = 3
"""Of a general register: bits 0 to 7, 8 to 15, and the rest. Of a vector: the low 128 bits, and the rest."""
_FLAG_BITS = 6

_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.READ_WRITE)
_MAY_WRITE = (OpAccess.COND_WRITE, OpAccess.READ_COND_WRITE)
_HIGH_BYTES = (Register.AH, Register.CH, Register.DH, Register.BH)
_STACK_POINTERS = (Register.ESP, Register.RSP)
_SAME_FOR_EQUAL_OPERANDS = ("sbb", "kxnor", "kxor", "pcmpeq", "vpcmpeq")


class Facts(NamedTuple):
    mnemonic: str
    flow: iced.FlowControl_
    distance: int
    """From the instruction to the target of its jump or call."""
    reads: Cells
    writes: Cells
    may_write: Cells
    address: Cells
    """What decides which bytes of memory it touches."""
    loads: bool
    stores: bool
    size: int
    """Of its operand in memory."""
    shift_count: Cells
    swaps: tuple[tuple[Cell, Cell], ...]
    sets_flags: bool


@functools.cache
def cells_of(register: iced.Register_) -> Cells:
    if register == Register.NONE or RegisterExt.is_segment_register(register) or RegisterExt.is_ip(register):
        return ()
    whole, size = RegisterExt.full_register(register), RegisterExt.size(register)
    if RegisterExt.is_gpr(register):
        parts = (1,) if register in _HIGH_BYTES else (0, 1, 2)[:size]
    else:
        parts = (0, 1) if size > 16 else (0,)
    return tuple(_FLAG_BITS + _PARTS * int(whole) + part for part in parts)


def _cells(registers: Iterable[iced.Register_]) -> Cells:
    return tuple({cell for register in registers for cell in cells_of(register)})


def _flags(bits: int) -> Cells:
    return tuple(bit for bit in range(_FLAG_BITS) if bits >> bit & 1)


@functools.lru_cache(maxsize=1 << 16)
def facts_of(code: bytes, bits: int) -> Facts:
    made = iced.Decoder(bits, code).decode()
    mnemonic = enum_names(iced.Mnemonic)[made.mnemonic].lower()
    info = iced.InstructionInfoFactory().info(made)
    used = [(u.register, u.access) for u in info.used_registers() if u.register not in _STACK_POINTERS]
    operands = [made.op_register(n) for n in range(made.op_count) if made.op_kind(n) == OpKind.REGISTER]
    memory = info.used_memory()
    # Registers of the address count as read, so what is loaded from a secret address is secret.
    reads = _cells(register for register, access in used if access in _READS)
    writes = _cells(register for register, access in used if access in _WRITES)
    may_write = _cells(register for register, access in used if access in _MAY_WRITE)
    if _is_constant(mnemonic, made, operands):
        reads = ()
    flags = _flags(made.rflags_modified)
    has_count = mnemonic in SHIFTS and made.op_kind(made.op_count - 1) == OpKind.REGISTER
    is_swap = mnemonic == "xchg" and not memory
    return Facts(
        mnemonic,
        made.flow_control,
        signed(made.near_branch_target, bits),
        reads + _flags(made.rflags_read),
        # A shift by 0 leaves the flags alone.
        writes + flags * (not has_count),
        may_write + flags * has_count,
        _cells(_addressing(mnemonic, made, operands, memory)),
        any(place.access in _READS for place in memory),
        any(place.access in _WRITES + _MAY_WRITE for place in memory),
        iced.MemorySizeExt.size(made.memory_size),
        cells_of(operands[-1]) if has_count else (),
        tuple(zip(*map(cells_of, operands), strict=True)) if is_swap else (),
        bool(flags),
    )


def _is_constant(mnemonic: str, made: iced.Instruction, operands: list[iced.Register_]) -> bool:
    """Whether it ignores its registers, in a way that iced-x86 does not know of."""
    if made.op_mask != Register.NONE or len(operands) < 2:
        return False
    if mnemonic.startswith("vpternlog"):
        return made.immediate8 in (0, 0xFF)
    is_all_registers = len(operands) == made.op_count
    return is_all_registers and operands[-1] == operands[-2] and mnemonic.startswith(_SAME_FOR_EQUAL_OPERANDS)


def _addressing(
    mnemonic: str, made: iced.Instruction, operands: list[iced.Register_], memory: list[iced.UsedMemory]
) -> list[iced.Register_]:
    registers = [r for place in memory for r in (place.base, place.index) if r not in _STACK_POINTERS]
    # A mask says which lanes are touched, except in a permutation, which reads its whole operand.
    if memory and not mnemonic.startswith("vperm"):
        registers.append(made.op_mask)
    if "maskmov" in mnemonic:
        registers.append(made.op_register(1 if made.op0_kind in (OpKind.REGISTER, OpKind.MEMORY) else 2))
    if made.is_vsib and made.op_mask == Register.NONE:
        registers.append(operands[-1])
    if made.is_string_instruction and made.has_rep_prefix:
        registers.append(Register.ECX)
    return registers
