"""What an instruction reads, writes and costs, from iced-x86's tables and the machine's."""

from typing import NamedTuple

import iced_x86 as iced

from roundsmith.compiler.machines import Machine, Timing
from roundsmith.compiler.machines.forms import READS, WRITES
from roundsmith.compiler.x86.isa.encoding import encoded, number_of
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Masked, Mem, Operand, Reg


class Effects(NamedTuple):
    """Registers are masks. `addresses` are read by the memory access, and `reads` by the rest."""

    length: int
    timing: Timing
    addresses: int
    reads: int
    writes: int
    loads: bool
    stores: bool
    reads_flags: bool
    writes_flags: bool


def alike(operand: Operand) -> Operand:
    """One operand for all that differ only in a displacement or an immediate of the same size."""
    if isinstance(operand, Mem):
        offset = operand.offset and (4 if -128 <= operand.offset < 128 else 1 << 10)
        return operand._replace(region="", offset=offset, symbol="?" * bool(operand.symbol))
    if isinstance(operand, Imm) and operand.value != 1:
        return Imm(2 if -128 <= operand.value < 128 else 200 if 0 < operand.value < 256 else 1 << 10)
    return operand


class EffectsTable:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._known: dict[tuple[str, tuple[Operand, ...]], Effects] = {}
        self._factory = iced.InstructionInfoFactory()

    def of(self, instruction: Instruction) -> Effects:
        key = instruction.mnemonic, instruction.operands
        if (found := self._known.get(key)) is None:
            like = instruction.mnemonic, tuple(map(alike, instruction.operands))
            found = self._known[key] = self._known.get(like) or self._describe(Instruction(*like))
            self._known[like] = found
        return found

    def _describe(self, instruction: Instruction) -> Effects:
        made, _ = encoded(instruction.mnemonic, instruction.operands, bits=self.machine.bits)
        info, memory = self._factory.info(made), instruction.memory
        reads = writes = addresses = 0
        for used in info.used_registers():
            if (number := number_of(used.register)) is not None:
                bit = 1 << number
                reads |= bit * (used.access in READS or used.access == iced.OpAccess.COND_WRITE)
                writes |= bit * (used.access in WRITES)
        if isinstance(memory, Mem) and instruction.mnemonic != "lea":
            addresses = sum({1 << number for number in (memory.base, memory.index) if number is not None})
            plain = [o for o in instruction.operands if not isinstance(o, Masked)]
            named = [(i, o) for i, o in enumerate(plain) if isinstance(o, Reg)]
            reads = reads & ~addresses | sum({1 << o.number for i, o in named if info.op_access(i) in READS})
        accesses = {used.access for used in info.used_memory()}
        return Effects(
            made.len, self.machine.timing(made), addresses, reads, writes, bool(accesses & READS),
            bool(accesses & WRITES), made.rflags_read != 0, made.rflags_modified != 0,
        )  # fmt: skip
