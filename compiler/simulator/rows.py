"""Describes decoded instructions as rows for the simulator. The columns are in columns.py."""

import functools
import re
from collections.abc import Hashable, Iterable

import numpy as np
from iced_x86 import (
    Encoder,
    FlowControl,
    Instruction,
    InstructionInfo,
    InstructionInfoFactory,
    MemorySizeExt,
    OpAccess,
    OpAccess_,
    OpCodeTableKind,
    OpKind,
    OpKind_,
    Register,
    Register_,
    RegisterExt,
    RflagsBits,
)

from roundsmith.compiler.machines import Core, Machine, Timing
from roundsmith.compiler.machines.forms import HIGH_BYTES, IMMEDIATES, READS, WRITES, is_repeated, mnemonic_of
from roundsmith.compiler.simulator import columns as c
from roundsmith.compiler.simulator.fusion import fused_uops, jump_classes
from roundsmith.compiler.simulator.model import packed
from roundsmith.compiler.simulator.records import SLOW_UNITS, Rows

_MOST_KNOWN = 50_000
_STATUS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.AF | RflagsBits.CF | RflagsBits.PF
_SHIFTS = frozenset({"shl", "sal", "shr", "sar", "rol", "ror", "rcl", "rcr", "shld", "shrd"})
#: With equal operands. Cores from the first with a µop cache on know all of these.
_CONSTANT_RESULT = re.compile(r"v?(pxor[dq]?|xorp[sd]|psub[bwdq]|pcmp(eq|gt)[bwdq])")
_SHIFT_BY_ONE_OPCODES = (0xD0, 0xD1)
_PREFIXES = frozenset(b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3")
_FLOW_TRAITS = {
    FlowControl.UNCONDITIONAL_BRANCH: c.TAKEN, FlowControl.CALL: c.TAKEN, FlowControl.RETURN: c.TAKEN,
    FlowControl.INDIRECT_BRANCH: c.TAKEN | c.INDIRECT, FlowControl.INDIRECT_CALL: c.TAKEN | c.INDIRECT,
    FlowControl.CONDITIONAL_BRANCH: c.CONDITIONAL,
}  # fmt: skip


def rows_of(instructions: Iterable[Instruction], machine: Machine) -> Rows:
    """One row for each instruction. A conditional jump is TAKEN if it goes backwards.

    All hit the µop cache; `Simulator.program` finds those that do not.
    """
    listed, known = list(instructions), _known_rows(machine)
    factory, rows = InstructionInfoFactory(), np.empty((len(listed), c.ROW_WIDTH), np.int32)
    if len(known) > _MOST_KNOWN:
        known.clear()
    for number, instruction in enumerate(listed):
        # Equal instructions may lie apart, and that tells whether a jump goes backwards.
        key = instruction, instruction.len, instruction.ip * (instruction.flow_control != FlowControl.NEXT)
        if (row := known.get(key)) is None:
            row = known[key] = np.array(_row(instruction, factory.info(instruction), machine)).astype(
                np.int32
            )
        rows[number] = row
    rows[:, c.ADDRESS] = np.array([instruction.ip for instruction in listed], np.int64).astype(np.int32)
    return rows


@functools.lru_cache(maxsize=8)
def _known_rows(machine: Machine) -> dict[Hashable, Rows]:
    """A kernel has few distinct instructions, and is timed in many orders."""
    return {}


def register_number(register: Register_) -> int | None:
    """The number that rows give a register, or None for one that the simulator does not follow."""
    if RegisterExt.is_gpr(register):
        return RegisterExt.number(RegisterExt.full_register(register))
    if RegisterExt.is_mm(register) or RegisterExt.is_st(register):
        return c.FIRST_MMX + RegisterExt.number(register)
    if RegisterExt.is_vector_register(register):
        return c.FIRST_XMM + RegisterExt.number(register)
    if RegisterExt.is_k(register):
        return c.FIRST_MASK + RegisterExt.number(register)
    return None


def _row(instruction: Instruction, info: InstructionInfo, machine: Machine) -> list[int]:
    timing, pipeline = machine.timing(instruction), machine.pipeline
    encoding = _encoding(instruction, machine)
    row = [0] * c.ROW_WIDTH
    row[c.LENGTH] = instruction.len or len(encoding)
    row[c.TARGET] = instruction.near_branch_target
    row[c.FIRST_UOP] = packed(machine).first_uop[timing.uops]
    row[c.UOP_COUNT] = len(timing.uops)
    row[c.FUSED], row[c.DECODED_SLOTS] = fused_uops(timing), timing.decoded_slots
    row[c.JUMP_CLASSES] = jump_classes(instruction) if pipeline.macro_fusion else 0
    row[c.HIGH_RESULT_DELAY] = timing.high_result_delay * pipeline.ticks_per_cycle
    row[c.EVERY] = timing.every * pipeline.ticks_per_cycle if timing.every > 1 else 0
    row[c.SLOW_UNIT] = timing.slow_unit % SLOW_UNITS
    row[c.TRAITS] = _flow_traits(instruction) | _idiom_traits(instruction, machine) | _mmx_traits(instruction)
    _describe_memory(row, instruction, info)
    flags = _describe_flags(row, instruction, machine)
    operands = _register_operands(instruction, info, machine)[: c.MAX_REGISTERS - max(1, len(flags))] + flags
    row[c.REGISTERS : c.REGISTERS + len(operands)] = operands
    row[c.DECODE_EXTRA] = _decode_extra(instruction, encoding, row[c.TRAITS], machine)
    if machine.core is Core.PAIRED:
        row[c.PIPES] = _pipes(instruction, timing, row[c.DECODE_EXTRA] > 0, machine)
        row[c.PIPE_CYCLES] = max(1, sum(uop.busy for uop in timing.uops if uop.latency))
    return row


def _encoding(instruction: Instruction, machine: Machine) -> bytes:
    if instruction.is_ip_rel_memory_operand:
        instruction = instruction.copy()
        instruction.memory_displacement = instruction.ip
    if instruction.op_count and instruction.op0_kind in (OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64):
        instruction = instruction.copy()
        instruction.near_branch64 = instruction.ip  # Its target may not be known, or in reach, yet.
    encoder = Encoder(machine.bits)
    encoder.encode(instruction, instruction.ip)
    return encoder.take_buffer()


def _flow_traits(instruction: Instruction) -> int:
    traits = _FLOW_TRAITS.get(instruction.flow_control, 0)
    if traits == c.CONDITIONAL and instruction.near_branch_target <= instruction.ip:
        return traits | c.TAKEN
    return traits


def _idiom_traits(instruction: Instruction, machine: Machine) -> int:
    registers = _explicit_registers(instruction)
    sources = registers[-2:] if len(registers) == instruction.op_count and not instruction.op_mask else []
    if len(sources) != 2 or sources[0] != sources[1]:
        return 0
    mnemonic, pipeline = mnemonic_of(instruction), machine.pipeline
    if mnemonic in ("xor", "sub") and RegisterExt.size(registers[0]) >= 4:
        return c.ZERO_IDIOM | c.IGNORES_INPUTS * bool(pipeline.zero_idiom_breaks_dependence)
    is_known = mnemonic == "pxor" or (pipeline.uop_cache_uops and _CONSTANT_RESULT.fullmatch(mnemonic))
    return c.IGNORES_INPUTS * bool(is_known and pipeline.vector_zero_idiom_breaks_dependence)


def _mmx_traits(instruction: Instruction) -> int:
    registers = _explicit_registers(instruction)
    if not any(map(RegisterExt.is_mm, registers)):
        return 0
    mnemonic = mnemonic_of(instruction)
    transfers = _has_memory_operand(instruction) or any(map(RegisterExt.is_gpr, registers))
    shifts = mnemonic.startswith(("psl", "psr", "pack", "punpck"))
    multiplies = mnemonic.startswith(("pmul", "pmadd"))
    return c.MMX | c.MMX_SHIFT * shifts | c.MMX_MULTIPLY * multiplies | c.MMX_TRANSFER * transfers


def _kinds(instruction: Instruction) -> list[OpKind_]:
    return [instruction.op_kind(operand) for operand in range(instruction.op_count)]


def _has_memory_operand(instruction: Instruction) -> bool:
    return OpKind.MEMORY in _kinds(instruction)


def _explicit_registers(instruction: Instruction) -> list[Register_]:
    kinds = enumerate(_kinds(instruction))
    return [instruction.op_register(operand) for operand, kind in kinds if kind == OpKind.REGISTER]


def _describe_memory(row: list[int], instruction: Instruction, info: InstructionInfo) -> None:
    accesses = [memory for memory in info.used_memory() if memory.access in READS | WRITES]
    loads = any(memory.access in READS for memory in accesses)
    stores = any(memory.access in WRITES for memory in accesses)
    stack = instruction.stack_pointer_increment
    row[c.TRAITS] |= c.LOADS * loads | c.STORES * stores | c.PUSHES * (stack < 0) | c.POPS * (stack > 0)
    row[c.TRAITS] |= c.TWO_ADDRESSES * (loads and stores and len(accesses) > 1)
    row[c.TRAITS] |= c.COMPUTES_ADDRESS * (mnemonic_of(instruction) == "lea")
    base = index = Register.NONE
    if _has_memory_operand(instruction) and (accesses or row[c.TRAITS] & c.COMPUTES_ADDRESS):
        base, index = instruction.memory_base, instruction.memory_index
    elif accesses and not stack:
        base, index = accesses[0].base, accesses[0].index
    row[c.BASE], row[c.INDEX] = _operand(base, c.READ), _operand(index, c.READ)
    if accesses:
        size = MemorySizeExt.size(accesses[0].memory_size) or MemorySizeExt.size(instruction.memory_size)
        row[c.ACCESS_BYTES] = min(max(1, size), 64)


def _operand(register: Register_, access: int) -> int:
    number = register_number(register)
    if number is None:
        return 0
    if register in HIGH_BYTES:
        return number | access | c.HIGH_BYTE
    return number | access | {1: c.LOW_BYTE, 2: c.LOW_WORD}.get(RegisterExt.size(register), 0)


def _access_bits(access: OpAccess_) -> int:
    keeps_old_value = access == OpAccess.COND_WRITE
    return c.READ * (access in READS or keeps_old_value) | c.WRITE * (access in WRITES)


def _register_operands(instruction: Instruction, info: InstructionInfo, machine: Machine) -> list[int]:
    explicit = [
        # iced-x86 has the second operand of xor r,r unread, but a P6 waits for it.
        (instruction.op_register(operand), _access_bits(info.op_access(operand)) or c.READ)
        for operand, kind in enumerate(_kinds(instruction))
        if kind == OpKind.REGISTER
    ]
    if mnemonic_of(instruction) == "mulx":
        explicit[0] = (explicit[0][0], explicit[0][1] | c.HIGH_RESULT)
    # iced-x86 lists every use together; what the operands do not account for is implicit.
    named = ((used.register, _access_bits(used.access)) for used in info.used_registers())
    uses = [(register, bit) for register, bits in named for bit in (c.READ, c.WRITE) if bits & bit]
    accounted = [(register, bit) for register, bits in explicit for bit in (c.READ, c.WRITE) if bits & bit]
    if _has_memory_operand(instruction):
        accounted += [(instruction.memory_base, c.READ), (instruction.memory_index, c.READ)]
    for register, bit in accounted:
        # A write that clears the upper part of a register is listed as one of the whole.
        for use in ((register, bit), (RegisterExt.full_register(register), bit)):
            if use in uses and (use[0] == register or RegisterExt.size(register) >= 4):
                uses.remove(use)
                break
    implicit: dict[Register_, int] = {}
    # Microcode steps the pointers of a repeated move without waiting for the data.
    for register, bit in () if is_repeated(instruction) else uses:
        if not (instruction.stack_pointer_increment and register_number(register) == c.STACK_POINTER):
            is_high = bit == c.WRITE and register in (Register.DX, Register.EDX, Register.RDX)
            implicit[register] = implicit.get(register, 0) | bit | c.HIGH_RESULT * is_high
    by_number = sorted(implicit.items(), key=lambda use: register_number(use[0]) or 0)
    operands = [operand for use in (*explicit, *by_number) if (operand := _operand(*use))]
    if machine.pipeline.partial_register_stall:
        return operands
    # Registers are renamed whole, so writing a part merges it with the old value.
    return [operand & ~c.PART | c.READ if operand & c.PART else operand for operand in operands]


def _describe_flags(row: list[int], instruction: Instruction, machine: Machine) -> list[int]:
    read, written = instruction.rflags_read & _STATUS, instruction.rflags_modified & _STATUS
    is_shift = mnemonic_of(instruction) in _SHIFTS
    stalls = is_shift and instruction.op_code().op_code not in _SHIFT_BY_ONE_OPCODES
    row[c.FLAGS_READ], row[c.FLAGS_DEFINED] = read, 0 if stalls else written
    merges = machine.pipeline.flags_renamed_whole and written not in (0, _STATUS)
    apart = RflagsBits.CF if machine.pipeline.carry_renamed_apart else 0
    accesses = {
        number: c.READ * bool(read & flags or (merges and flags)) | c.WRITE * bool(written & flags)
        for number, flags in ((c.FLAGS, _STATUS & ~apart), (c.CARRY, apart))
    }
    return [number | access for number, access in accesses.items() if access]


def _decode_extra(instruction: Instruction, encoding: bytes, traits: int, machine: Machine) -> int:
    pipeline = machine.pipeline
    if pipeline.trace_cache:
        is_wide = (instruction.memory_displacement + 0x8000) & 0xFFFF_FFFF > 0xFFFF
        return pipeline.wide_constant_entries * bool(traits & c.LOADS and is_wide)
    if is_repeated(instruction):
        return 0  # It is decoded once, but has a step for each element.
    prefixes = encoding[: next(place for place, byte in enumerate(encoding) if byte not in _PREFIXES)]
    cycles = pipeline.prefix_cycles * max(0, len(prefixes) - pipeline.free_prefixes)
    if (0x66 in prefixes and OpKind.IMMEDIATE16 in _kinds(instruction)) or (
        0x67 in prefixes and _has_memory_operand(instruction)
    ):
        cycles += pipeline.length_prefix_cycles
    # Only a Pentium without MMX pays for 0F, and it does not on a conditional jump.
    if instruction.op_code().table != OpCodeTableKind.NORMAL and not traits & (c.CONDITIONAL | c.MMX):
        cycles += pipeline.escape_prefix_cycles
    return cycles


def _pipes(instruction: Instruction, timing: Timing, prefixed: bool, machine: Machine) -> int:
    pipes = (1 << len(machine.ports)) - 1
    for uop in timing.uops:
        pipes &= uop.ports or pipes
    if prefixed and not machine.pipeline.prefixed_pairs_in_v:
        pipes &= 1
    has_displacement = _has_memory_operand(instruction) and instruction.memory_displ_size > 0
    has_immediate = not IMMEDIATES.isdisjoint(_kinds(instruction))
    if has_displacement and has_immediate and instruction.op_code().op_code not in _SHIFT_BY_ONE_OPCODES:
        pipes &= 1 if machine.pipeline.displacement_and_immediate_pairs else 0
    return pipes
