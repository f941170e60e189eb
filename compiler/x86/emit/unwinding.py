"""What each instruction of a finished routine does to its frame: for unwind tables, and the stack's depth."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from roundsmith.compiler.x86.emit.assembly import Routine
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Label, Mem, Reg
from roundsmith.compiler.x86.isa.registers import ESP

_MOVING_THE_FRAME = {"push", "pop", "call", "sub", "add", "and", "mov", "movaps", "lea"}


class Step(NamedTuple):
    """`depth` is the bytes from the caller's stack pointer to the register that now finds the frame."""

    position: int
    kind: Literal["push", "pop", "reserve", "release", "frame", "stash", "resume", "vector", "align"]
    """`frame` copies the stack pointer to `register`, `stash` stores the copy, and `resume` takes it back."""
    depth: int
    register: int = 0
    bytes: int = 0
    """How far it moves the stack pointer at most; for `stash` and `vector`, the offset of the store."""


def steps_of(code: Sequence[Instruction], word: int) -> Iterator[Step]:
    """A routine has one exit, so the stack pointer changes in the order of the text."""
    depth, anchor, stash = word, None, None
    for position, instruction in enumerate(code):
        if instruction.mnemonic not in _MOVING_THE_FRAME:
            continue
        match instruction.mnemonic, *instruction.operands:
            case "push", Reg(number):
                depth += word
                yield Step(position, "push", depth, number, word)
            case "call", Label(name) if name.startswith(".") and stash is not None:
                yield Step(position, "align", depth, bytes=word)
                yield Step(position, "stash", depth, bytes=stash + word)
            case "pop", Reg() if stash is not None:
                yield Step(position, "stash", depth, bytes=stash)
            case "pop", Reg(number):
                depth -= word
                yield Step(position, "pop", depth, number)
            case "call", Label(name) if name.startswith("."):
                depth += word
                yield Step(position, "reserve", depth, bytes=word)
            case "sub", Reg(number), Imm(size) if number == ESP and anchor is None:
                depth += size
                yield Step(position, "reserve", depth, bytes=size)
            case "add", Reg(number), Imm(size) if number == ESP and anchor is None:
                depth -= size
                yield Step(position, "release", depth)
            case "sub" | "and", Reg(number), Imm(size) if number == ESP:
                yield Step(position, "align", depth, bytes=abs(size))
            case "mov", Reg(number), Reg(source) if source == ESP:
                anchor = number
                yield Step(position, "frame", depth, number)
            case "mov", Mem("%stack", offset=offset), Reg():
                stash = offset
                yield Step(position, "stash", depth, bytes=offset)
            case "movaps", Mem("%entry", offset=offset), Reg(number):
                yield Step(position, "vector", depth, number, offset)
            case "mov" | "lea", Reg(number), Mem(offset=offset) if number == ESP:
                depth, anchor, stash = depth - (offset if instruction.mnemonic == "lea" else 0), None, None
                yield Step(position, "resume", depth)


def callees(routine: Routine, known: Mapping[str, Routine]) -> list[Routine]:
    labels = dict.fromkeys(each.operands[0] for each in routine.code if each.mnemonic == "call")
    return [known[label.name] for label in labels if isinstance(label, Label) and label.name in known]


def stack_depth(routine: Routine, known: Mapping[str, Routine], word: int) -> int:
    """The most bytes of stack that a call to it takes, the return address included."""
    steps = list(steps_of(routine.code, word))
    last_call = max((n for n, each in enumerate(routine.code) if each.mnemonic == "call"), default=-1)

    def depth(steps: list[Step]) -> int:
        padding = sum(step.bytes for step in steps if step.kind == "align")
        return max((step.depth for step in steps), default=word) + padding

    deepest = max((stack_depth(each, known, word) for each in callees(routine, known)), default=0)
    # After its calls it may go down again, to clear the stack.
    return max(depth([step for step in steps if step.position < last_call]) + deepest, depth(steps))
