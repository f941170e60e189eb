"""Writes the few routines that surround a kernel, once for both 32-bit and 64-bit code."""

from typing import Any, NamedTuple

from iced_x86 import BlockEncoder, Code, Instruction, MemoryOperand, Register


class At(NamedTuple):
    """A memory operand. Without a base it is an address, which 64-bit code reaches from rip."""

    displacement: int
    base: str = ""


class Label(NamedTuple):
    number: int


Operand = str | int | At | Label


class Assembler:
    """`ax` is eax or rax, and `#` in the name of an `iced_x86.Code` is 32 or 64."""

    def __init__(self, bits: int, address: int) -> None:
        self.bits, self.address = bits, address
        self.code = bytearray()
        self._routine: list[Instruction] = []
        self._labels = 0
        self._pending: Label | None = None

    def __call__(self, form: str, *operands: Operand) -> None:
        code = getattr(Code, form.replace("#", str(self.bits)))
        kinds, values = zip(*map(self._operand, operands), strict=True) if operands else ((), ())
        self._add(getattr(Instruction, "_".join(["create", *kinds]))(code, *values))

    def repeat(self, operation: str) -> None:
        """`rep movsb` or `rep stosb`."""
        self._add(getattr(Instruction, f"create_rep_{operation}")(self.bits))

    def pop(self, *registers: str) -> None:
        for register in registers:
            self("POP_R#", register)

    def set(self, register: str, value: int) -> None:
        self("MOV_R#_IMM#", register, value)

    def load(self, register: str, source: str | At) -> None:
        self("MOV_R#_RM#", register, source)

    def store(self, place: At, register: str) -> None:
        self("MOV_RM#_R#", place, register)

    def system_call(self) -> None:
        self("INT_IMM8", 0x80) if self.bits == 32 else self("SYSCALL")

    def sized(self, for_32: str, for_64: str) -> str:
        return for_32 if self.bits == 32 else for_64

    def label(self) -> Label:
        self._labels += 1
        return Label(self._labels)

    def place(self, label: Label) -> None:
        self._pending = label

    def finish(self) -> int:
        """Encodes what was written since the last call, and returns its address."""
        self.code += b"\xcc" * (-len(self.code) % 64)
        start, encoder = self.address + len(self.code), BlockEncoder(self.bits)
        encoder.add_many(self._routine)
        self.code += encoder.encode(start)
        self._routine = []
        return start

    def _add(self, instruction: Instruction) -> None:
        if self._pending:
            instruction.ip, self._pending = self._pending.number, None
        self._routine.append(instruction)

    def _operand(self, operand: Operand) -> tuple[str, Any]:
        if isinstance(operand, Label):
            return "branch", operand.number
        if isinstance(operand, str):
            return "reg", self._register(operand)
        if isinstance(operand, int):
            return "i32" if operand < 1 << 31 else f"u{max(32, self.bits)}", operand
        if operand.base:
            return "mem", MemoryOperand(self._register(operand.base), displ=operand.displacement)
        base = Register.NONE if self.bits == 32 else Register.RIP
        return "mem", MemoryOperand(base, displ=operand.displacement, displ_size=self.bits // 8)

    def _register(self, name: str) -> Any:
        is_bare = len(name) == 2 and name.islower() and not name.startswith("r")
        return getattr(Register, (self.sized("e", "r") * is_bare + name).upper())
