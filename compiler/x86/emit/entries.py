"""What stands between a caller and an exported routine: Windows' convention, and CET's landing marks.

A kernel keeps System V's convention inside. For Windows each export gets an entry that saves what that does
not, aligns the stack, and touches every page of it that the calls will use. The routines behind it then
have frames of fixed size, which unwind data can describe without a frame pointer.
"""

from collections.abc import Mapping
from dataclasses import replace

from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.ir.stack import PAGE
from roundsmith.compiler.x86.emit.assembly import Assembly, Routine, assemble
from roundsmith.compiler.x86.emit.clearing import (
    cleared_registers,
    cleared_stack,
    cleared_vectors,
    registers_of,
    widest_register,
)
from roundsmith.compiler.x86.emit.frame import FIXED_ALIGNMENT
from roundsmith.compiler.x86.emit.unwinding import stack_depth
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Label, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import (
    ARGUMENT_REGISTERS,
    EAX,
    EBP,
    ECX,
    EDI,
    EDX,
    ESI,
    ESP,
    R8,
    R9,
    SYSTEM_V_REGISTERS,
    V0,
)

_ARGUMENTS = (ECX, EDX, R8, R9)
_PUSHED = (EBP, ESI, EDI)
_KEPT_VECTORS = range(V0 + 6, V0 + 16)
_STACK, _FRAME = Reg(ESP, 8), Reg(EBP, 8)


def for_windows(assembly: Assembly, exports: Mapping[str, Export], chooses: bool) -> Assembly:
    """Needs routines with fixed frames, of which no exported one is called by another.

    The entries do all the clearing: unwind data lets only them move the stack pointer a second time.
    """
    known, routines = {routine.name: routine for routine in assembly.routines}, []
    for routine in assembly.routines:
        if routine.is_exported:
            body = Routine(f"{routine.name}_body", False, routine.code)
            routines += [replace(routine, code=_entry(body, exports[routine.name], known, chooses)), body]
        else:
            routines.append(routine)
    return assemble(routines, assembly.tables, assembly.pic, assembly.bits)


def with_stack_arguments(assembly: Assembly, exports: Mapping[str, Export]) -> Assembly:
    """Under System V. Inside a kernel every argument is in a register."""

    def loaded(routine: Routine) -> Routine:
        later = ARGUMENT_REGISTERS[SYSTEM_V_REGISTERS : len(exports[routine.name].arguments)]
        moves = [(Reg(number, 8), Mem("%entry", ESP, 8 + 8 * n, size=8)) for n, number in enumerate(later)]
        return replace(routine, code=[*(Instruction("mov", move) for move in moves), *routine.code])

    if assembly.bits == 32 or all(len(row.arguments) <= SYSTEM_V_REGISTERS for row in exports.values()):
        return assembly
    routines = [loaded(routine) if routine.is_exported else routine for routine in assembly.routines]
    return assemble(routines, assembly.tables, assembly.pic, assembly.bits)


def with_landing_marks(assembly: Assembly) -> Assembly:
    """Only an export can be called through a pointer."""
    mark = Instruction(f"endbr{assembly.bits}")
    routines = [replace(r, code=[mark, *r.code]) if r.is_exported else r for r in assembly.routines]
    return assemble(routines, assembly.tables, assembly.pic, assembly.bits)


def _entry(body: Routine, row: Export, known: Mapping[str, Routine], chooses: bool) -> list[Instruction]:
    used, depth = {each.number for each in registers_of(body, known)}, stack_depth(body, known, 8)
    vectors = [Reg(number, 16) for number in _KEPT_VECTORS if number in used]
    size = 16 * len(vectors)
    homes = [(vector, Mem("%entry", EBP, 16 * n, size=16)) for n, vector in enumerate(vectors)]
    lines: list[tuple[str, *tuple[Operand, ...]]] = [("push", Reg(number, 8)) for number in _PUSHED]
    lines += [("sub", _STACK, Imm(size))] * bool(size)
    lines += [("mov", _FRAME, _STACK), *(("movaps", home, vector) for vector, home in homes)]
    lines += [("and", _STACK, Imm(-FIXED_ALIGNMENT))]
    if pages := (depth + FIXED_ALIGNMENT) // PAGE:
        # Windows grows a stack only when the page just below it is touched.
        touch, again = ("test", Mem("%entry", ESP), Reg(EAX)), Label(".probe")
        lines += [touch, ("mov", Reg(EAX), Imm(pages)), ("label", again), ("sub", _STACK, Imm(PAGE)), touch]
        lines += [("dec", Reg(EAX)), ("jnz", again), ("add", _STACK, Imm(pages * PAGE))]
    for position, number in enumerate(ARGUMENT_REGISTERS[: len(row.arguments)]):
        on_stack = Mem("%entry", EBP, size + 8 * (len(_PUSHED) + 1 + position), size=8)
        lines += [("mov", Reg(number, 8), Reg(_ARGUMENTS[position], 8) if position < 4 else on_stack)]
    lines += [
        ("call", Label(body.name)),
        *cleared_stack(depth, 8, 0 if chooses else widest_register(body, known)),
    ]
    lines += [] if chooses else cleared_vectors(body, known)
    lines += [
        *cleared_registers(body, known, 8, row.result != "void"),
        *(("movaps", vector, home) for vector, home in homes),
    ]
    lines += [("lea", _STACK, Mem("%entry", EBP, size, size=8))]
    lines += [*(("pop", Reg(number, 8)) for number in reversed(_PUSHED)), ("ret",)]
    return [Instruction(line[0], line[1:]) for line in lines]
