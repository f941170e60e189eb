"""An x86 CPU as the passes and the selector see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from roundsmith.compiler.ir.core import READS, WIDE, Op
from roundsmith.compiler.ir.operations import SHIFTS, work_of
from roundsmith.compiler.machines import Machine
from roundsmith.compiler.machines.features import EXTENSIONS, without_mmx
from roundsmith.compiler.machines.target import Cost
from roundsmith.compiler.x86.isa import forms, vector_forms
from roundsmith.compiler.x86.isa.effects import Effects, EffectsTable
from roundsmith.compiler.x86.isa.forms import Address, Form
from roundsmith.compiler.x86.isa.instructions import Instruction, Mem, Reg
from roundsmith.compiler.x86.isa.registers import (
    ARGUMENT_REGISTERS,
    EAX,
    EBX,
    GENERAL,
    LEGACY,
    vector_register_count,
)
from roundsmith.compiler.x86.isa.vectors import IN_MMX, INSTRUCTIONS, instruction_of
from roundsmith.compiler.x86.select.estimates import sample_instructions

_AVX512 = frozenset({"AVX512F", "AVX512BW", "AVX512DQ"})
"""They are used all together or not at all, and but for rotations only in vectors of 512 bits."""


class Features(NamedTuple):
    """What the selector asks."""

    mmx: bool = False
    quick_inc: bool = True
    bmi2: bool = False
    avx: bool = False
    fuses_loads: bool = False
    """An instruction with a memory operand takes no more issue slots than one without."""


@dataclass(frozen=True)
class X86:
    machine: Machine
    mmx: bool = False
    pic: bool = False
    fixed_frames: bool = False
    """No function aligns its own stack, as Windows' unwind data needs."""
    most_arguments: int = len(ARGUMENT_REGISTERS) - 1
    _costs: dict[object, list[Cost]] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def effects(self) -> EffectsTable:
        return EffectsTable(self.machine)

    @property
    def bits(self) -> int:
        return self.machine.bits

    @property
    def uses_mmx(self) -> bool:
        """With 15 general registers, parking does not repay `emms`."""
        return self.mmx and self.bits == 32

    @cached_property
    def instruction_sets(self) -> frozenset[str]:
        """Those that the code may use."""
        every = self.machine.cpuid_features
        return every if self.uses_mmx else without_mmx(every, self.bits)

    @property
    def has_select(self) -> bool:
        return "CMOV" in self.machine.cpuid_features

    @cached_property
    def features(self) -> Features:
        has = self.machine.cpuid_features
        quick_inc = len(self.effects.of(Instruction("inc", (Reg(EAX),))).timing.uops) == 1
        folded = self.effects.of(Instruction("add", (Reg(EAX), Mem("", EBX)))).timing
        fuses = folded.slots < len(folded.uops)
        return Features(
            self.uses_mmx, quick_inc, {"BMI1", "BMI2"} <= has, "AVX" in has and self.bits == 64, fuses
        )

    @cached_property
    def vector_bits(self) -> int:
        """x86-32 code keeps to SSE's."""
        has = self.instruction_sets if self.bits == 64 else self.instruction_sets & {"SSE2"}
        return 512 if has >= _AVX512 else 256 if "AVX2" in has else 128 if "SSE2" in has else 0

    @property
    def word_registers(self) -> int:
        return (GENERAL if self.bits == 64 else LEGACY).bit_count()

    def registers(self, vector_bytes: int) -> int:
        # On x86-32 the blocks that wait their turn are on the stack, which costs little more.
        return vector_register_count(vector_bytes, self.bits // 8) or GENERAL.bit_count()

    def has(self, name: str, lane: int, bits: int) -> bool:
        if bits == 64:
            return self.uses_mmx and (name, lane) in IN_MMX
        if name in ("broadcast", "gather"):
            return self.vector_bits >= 256
        if (found := INSTRUCTIONS.get((name, lane))) is None or bits > self.vector_bits:
            return False
        feature = found.row.features[lane]
        needed = {feature, found.row.when_wide if bits > 128 and found.row.when_wide else feature}
        if feature in EXTENSIONS.values():
            # Their operands are put together with these.
            needed |= {"SSSE3", "SSE4_1"}
        is_at_its_width = bits == 512 or name == "rol" or not feature.startswith("AVX512")
        is_usable = needed <= self.machine.cpuid_features and is_at_its_width
        comes_with_avx = feature.startswith(("SSE", "SSSE")) and bits > 128
        return bits in found.row.widths and (is_usable or (comes_with_avx))

    def overwritten(self, op: Op) -> Sequence[Op]:
        has_own_target = (
            instruction_of(op).operation.operands.count("v") < 3 or op.lanewise == "blend_by_sign"
        )
        if has_own_target and self.features.avx and instruction_of(op).row.has_vex:
            return ()
        return op.args[:1] if op.lanewise.startswith(("permute_two", "sha", "add_")) else op.args

    def cost(self, op: Op) -> Sequence[Cost]:
        detail = op.attr[:2] if op.lanewise else op.opcode in SHIFTS and op.args[1].constant is None
        key = (
            op.opcode,
            op.bits or (op.args and op.args[0].bits),
            detail,
            op.opcode in READS and op.access.size,
        )
        if key not in self._costs:
            lines = (line for form in self._forms(op)[:1] for line in sample_instructions(form))
            self._costs[key] = [self._cost_of(self.effects.of(line)) for line in lines]
        return self._costs[key]

    def _cost_of(self, effects: Effects) -> Cost:
        timing = effects.timing
        ports = [uop.ports for uop in timing.uops for _ in range(max(1, uop.busy))]
        # A unit that is not pipelined counts as a port of its own.
        ports += [1 << len(self.machine.ports) + timing.slow_unit] * timing.every
        return Cost(ports, timing.slots, timing.latency, effects.length)

    def _forms(self, op: Op) -> list[Form]:
        size = max(value.bits for value in (op, *op.args)) // 8
        if op.lanewise:
            found = instruction_of(op)
            make = vector_forms.from_scalar if "s" in found.operation.operands else vector_forms.operation
            return make(found.mnemonic, size, self.features.avx, op.attr[2:])
        if op.opcode == "store":
            return forms.store(Address(Mem("", None), 1), None)
        if op.opcode in READS:
            address = Address(Mem("", None, size=op.access.size if size > 8 else 4), 1)
            if op.opcode == "gather":
                return vector_forms.gather(Address(address.template._replace(vector=size), 1, 2, True), size)
            return vector_forms.broadcast(address, size) if op.opcode == "broadcast" else forms.load(address)
        if op.opcode in SHIFTS and op.args[1].constant is None:
            return forms.shift(op.opcode, "BMI2" in self.machine.cpuid_features)
        if op.opcode in WIDE and self.machine.is_wide:
            ways = forms.wide_product() if op.opcode == "wide_mul" else forms.with_carry("add", [None, None])
            return forms.widened(ways) if op.args[0].bits == 64 else ways
        by_work = {"simple": forms.value_term("add"), "shift": forms.unary("rol", 5), "none": []}
        return (by_work | {"multiply": forms.value_term("imul"), "divide": forms.division()})[work_of(op)]
