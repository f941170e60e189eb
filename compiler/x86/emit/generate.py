"""From a legal module to an assembly."""

from collections.abc import Mapping

from roundsmith.compiler.ir.core import Function, Module
from roundsmith.compiler.ir.rewriter import Copier
from roundsmith.compiler.machines.features import requirements
from roundsmith.compiler.x86.allocate.following import follow
from roundsmith.compiler.x86.allocate.problem import Policy
from roundsmith.compiler.x86.emit.assembly import Routine
from roundsmith.compiler.x86.emit.frame import Frame
from roundsmith.compiler.x86.isa.instructions import Instruction, register
from roundsmith.compiler.x86.isa.registers import (
    EAX,
    EBP,
    EBX,
    ECX,
    EDI,
    EDX,
    ESI,
    MMX,
    R8,
    R9,
    R10,
    R11,
    registers_in,
)
from roundsmith.compiler.x86.select.lower import Skeleton, lower
from roundsmith.compiler.x86.select.prepare import prepare
from roundsmith.compiler.x86.select.run import Run
from roundsmith.compiler.x86.select.target import X86
from roundsmith.compiler.x86.select.vectors import select
from roundsmith.compiler.x86.verify.checker import check_run

_SHORT_RUN = 8
_SETUP = Policy(mmx=False)
_WITHOUT_SAVING = Policy(mmx=False, preference=(EAX, EDX, ECX, R8, R9, R10, R11, EBX, ESI, EDI, EBP))


def skeleton_of(module: Module, function: Function, target: X86) -> Skeleton:
    """Works on a copy: other stages go on to use `function`, and know nothing of x86's operations."""
    function = Copier(Module({}, module.tables), function).run()
    prepare(module, function, target.pic, target.bits, target.machine.is_wide and target.bits == 64)
    return lower(module, function, target.bits // 8, requirements(target.instruction_sets), target.pic)


def in_source_order(run: Run, target: X86) -> list[Instruction]:
    policy = _WITHOUT_SAVING if len(run.ops) < _SHORT_RUN else _SETUP
    return follow(select(run, target.features._replace(mmx=False)), policy).code


def routine_of(
    skeleton: Skeleton, kernels: Mapping[Run, list[Instruction]], target: X86
) -> tuple[Routine, Frame]:
    """Schedules the runs that are not kernels, in source order, and checks every run."""
    code: list[Instruction] = []
    for piece in skeleton.pieces:
        if isinstance(piece, Instruction):
            _append(code, piece)
            continue
        made = kernels.get(piece) or in_source_order(piece, target)
        check_run(piece, made)
        code += made
    function = skeleton.function
    frame = Frame(code, function.buffers, target.effects, target.fixed_frames)
    if any(op.lanewise and op.bits == 64 for op in function.body.walk()):
        # `emms` is slow, so a kernel does it once for itself and its helpers.
        frame.mmx = [] if function.is_helper else [register(number) for number in registers_in(MMX)]
    return Routine(function.name, function.is_exported, frame.around(code)), frame


def _append(code: list[Instruction], instruction: Instruction) -> None:
    """Drops a jump over an arm that turned out empty."""
    mnemonics = [each.mnemonic for each in (*code[-2:], instruction)]
    if mnemonics == ["jmp", "label", "label"] and code[-2].operands == instruction.operands:
        del code[-2]
    code.append(instruction)
