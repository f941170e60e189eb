"""Leaves nothing of a call on the stack or in the scratch registers.

Each routine clears its own frame as it returns, so a short call pays only for what it used. Helpers are
called too often for that, and their callers clear theirs too. An export then clears the registers.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.compiler.x86.emit.assembly import Assembly, Routine, assemble
from roundsmith.compiler.x86.emit.unwinding import callees, stack_depth, steps_of
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Label, Masked, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import CALLEE_SAVED, EAX, ECX, EDX, ESP, K1, MM0, V0

Line = tuple[str, *tuple[Operand, ...]]
_STORES_A_TRIP = 8
_MOST_UNROLLED = 24
_NAMED_BY_NO_OPERAND = (EAX, ECX, EDX)


def with_clearing(
    assembly: Assembly,
    helpers: Collection[str],
    with_results: Collection[str],
    chooses: bool,
    with_avx: Collection[str],
) -> Assembly:
    """If the exports only choose among targets, they have been through `with_vectors_cleared`."""
    known, word, routines = {routine.name: routine for routine in assembly.routines}, assembly.bits // 8, []
    own = {name: known[name] for name in helpers if name in known}
    for routine in assembly.routines:
        lines, depth = [], stack_depth(routine, own, word) - word
        # What an export pushes is its caller's.
        only_pushes = all(step.kind in ("push", "pop") for step in steps_of(routine.code, word))
        is_clean = routine.is_exported and only_pushes and not callees(routine, own)
        if depth and routine.name not in helpers and not is_clean:
            widest = 0 if chooses and routine.is_exported else widest_register(routine, own)
            lines += cleared_stack(depth, word, 32 if routine.name in with_avx and depth > 32 else widest)
        if routine.is_exported:
            lines += [] if chooses else cleared_vectors(routine, known)
            lines += cleared_registers(routine, known, word, routine.name in with_results)
        ending = [Instruction(line[0], line[1:]) for line in lines]
        routines.append(replace(routine, code=[*routine.code[:-1], *ending, routine.code[-1]]))
    return assemble(routines, assembly.tables, assembly.pic, assembly.bits)


def registers_of(routine: Routine, known: Mapping[str, Routine]) -> Iterator[Reg]:
    """With those of all that it calls."""
    reached = [routine]
    for each in reached:
        reached += [callee for callee in callees(each, known) if all(callee is not old for old in reached)]
        operands = {operand for instruction in each.code for operand in instruction.operands}
        yield from (
            Reg(o.number) if isinstance(o, Masked) else o for o in operands if isinstance(o, Reg | Masked)
        )


def widest_register(routine: Routine, known: Mapping[str, Routine]) -> int:
    return max((register.size for register in registers_of(routine, known)), default=0)


def cleared_stack(depth: int, word: int, widest: int) -> list[Line]:
    """The bytes below the stack pointer. It keeps eax, and uses vectors no wider than the routine's own."""
    stack, count = Reg(ESP, word), Reg(ECX, word)
    zero = Reg(EDX, 4) if word == 4 else Reg(V0, 32 if widest > 16 else 16)
    low, move = zero._replace(size=16), {4: "mov", 16: "movups", 32: "vmovups"}[zero.size]
    clear: dict[int, Line] = {4: ("xor", zero, zero), 16: ("pxor", low, low), 32: ("vpxor", low, low, low)}
    is_long, step = depth > _MOST_UNROLLED * zero.size, _STORES_A_TRIP * zero.size
    depth += -depth % (step if is_long else zero.size)
    lines: list[Line] = []
    for done in range(0, depth, PAGE):
        lines += [("sub", stack, Imm(min(PAGE, depth - done)))]
        lines += [("test", Mem("%probe", ESP), Reg(EAX))] if depth > PAGE else []
    lines += [clear[zero.size]]
    if is_long:
        stores = [
            (move, Mem("%cleared", ESP, -n - zero.size, ECX, size=zero.size), zero)
            for n in range(0, step, zero.size)
        ]
        again = Label(".clear")
        lines += [
            ("mov", Reg(ECX), Imm(depth)),
            ("label", again),
            *stores,
            ("sub", count, Imm(step)),
            ("jnz", again),
        ]
    else:
        lines += [(move, Mem("%cleared", ESP, n, size=zero.size), zero) for n in range(0, depth, zero.size)]
    lines += [("vzeroupper",)] if zero.size > 16 else []
    return [*lines, ("add", stack, Imm(depth))]


def cleared_vectors(routine: Routine, known: Mapping[str, Routine]) -> list[Line]:
    """With masks. MMX's are left to each routine that uses them, before its `emms`."""
    used = {each for each in registers_of(routine, known) if not each.is_mmx}
    lines = list[Line]()
    has_vex = any(register.size > 16 for register in used)
    for number in sorted({register.number for register in used if register.number >= V0}, reverse=True):
        vector = Reg(number, 64 if number >= V0 + 16 else 16)
        name = "vpxord" if vector.size == 64 else "vpxor" if has_vex else "pxor"
        lines += [("kxorw", *[Reg(number)] * 3) if number >= K1 else (name, *[vector] * (2 + has_vex))]
    return lines


def with_vectors_cleared(chooser: Routine, known: Mapping[str, Routine]) -> Routine:
    """After each call of a target's code, since only there is it known which registers the CPU has."""
    code = []
    for instruction in chooser.code:
        called = callees(replace(chooser, code=[instruction]), known)
        lines = (line for callee in called for line in cleared_vectors(callee, known))
        code += [instruction, *(Instruction(line[0], line[1:]) for line in lines)]
    return replace(chooser, code=code)


def cleared_registers(
    routine: Routine, known: Mapping[str, Routine], word: int, has_result: bool
) -> list[Line]:
    """The general ones. The last line sets the flags."""
    used = {register.number for register in registers_of(routine, known) if register.number < MM0}
    kept = {ESP, *CALLEE_SAVED[word], *[EAX] * has_result}
    return [("xor", Reg(n), Reg(n)) for n in sorted(used.union(_NAMED_BY_NO_OPERAND) - kept, reverse=True)]
