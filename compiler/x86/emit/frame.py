"""Lays out a function's stack frame, and puts the prologue and epilogue around its code."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Mem, Reg, register
from roundsmith.compiler.x86.isa.registers import CALLEE_SAVED, EAX, ECX, ESP, MMX, registers_in
from roundsmith.compiler.x86.select.lower import ARGUMENTS, OUTGOING

PSEUDO_INSTRUCTIONS = ("label", "align", "add_got")
FIXED_ALIGNMENT = 64
_TOUCH_STACK = Instruction("test", (Mem("%probe", ESP), Reg(EAX)), note="touches the next page of stack")


class Frame:
    """From the stack pointer up: outgoing arguments, slots, buffers, saved registers, own arguments.

    One that holds vectors is aligned for them, and keeps the earlier stack pointer above its buffers.
    Its arguments are then at no known distance, so it has copies of them.
    If frames are `fixed`, the stack is aligned to FIXED_ALIGNMENT at every call, and padding keeps it so.
    """

    def __init__(
        self,
        code: Sequence[Instruction],
        buffers: Mapping[str, int],
        effects: EffectsTable,
        fixed: bool = False,
    ) -> None:
        self.is_probed = not fixed
        """The entry in front of fixed frames touches their pages."""
        self.word = word = effects.machine.bits // 8
        places = [at for each in code if (at := each.memory) and (at.base == ESP or at.region in buffers)]
        written = 0
        for instruction in code:
            if instruction.mnemonic not in PSEUDO_INSTRUCTIONS:
                written |= effects.of(instruction).writes
        self.saved = [number for number in CALLEE_SAVED[word] if written >> number & 1]
        self.mmx = [register(number) for number in registers_in(written & MMX)]
        self.uses_upper_halves = any(isinstance(o, Reg) and o.size > 16 for i in code for o in i.operands)
        self.size = max((place.offset + 4 for place in places if place.region == OUTGOING), default=0)
        self.offsets = {OUTGOING: 0}
        widest: dict[str, int] = {}
        for place in places:
            widest[place.region] = max(widest.get(place.region, word), place.size)
        self.alignment = max(widest.values(), default=word)
        # Spills first, so that the kernel reaches them with one byte of displacement.
        slots = Counter(at.region for at in places if at.region not in (OUTGOING, ARGUMENTS, *buffers))
        order = sorted(slots, key=lambda name: (widest[name], not name.startswith("%spill"), -slots[name]))
        sizes = {name: widest[name] for name in order}
        for name, size in (sizes | dict(sorted(buffers.items(), key=lambda buffer: buffer[1]))).items():
            self.offsets[name] = self.size + -self.size % widest.get(name, word)
            self.size = self.offsets[name] + size + -size % word
        if fixed and (self.alignment > word or any(i.mnemonic == "call" for i in code)):
            self.size += -(self.size + word * len(self.saved) + word) % FIXED_ALIGNMENT
            self.alignment = word
        self.offsets[ARGUMENTS] = self.size + word * len(self.saved) + word
        self.copied = sorted({at.offset for at in places if at.region == ARGUMENTS and self.alignment > word})
        if self.copied:
            self.offsets[ARGUMENTS] = self.size
            self.size += self.copied[-1] + word

    def placed(self, instruction: Instruction) -> Instruction:
        place = instruction.memory
        if place is None or place.base != ESP:
            return instruction
        # The leak analysis pairs each argument with what a caller stores for it.
        region = f"{ARGUMENTS}{place.offset // 4}" if place.region == ARGUMENTS else place.region
        return instruction.at(place._replace(region=region, offset=place.offset + self.offsets[place.region]))

    def _reserve(self, size: int) -> list[Instruction]:
        """Touches each page on the way down, so that a stack that is too small ends at its guard page."""
        stack, code = Reg(ESP, self.word), []
        while self.is_probed and size + self.alignment + self.word > PAGE:
            step = min(size, PAGE)
            code += [Instruction("sub", (stack, Imm(step))), _TOUCH_STACK]
            size -= step
        return [*code, Instruction("sub", (stack, Imm(size)))] if size else code

    def around(self, code: Iterable[Instruction]) -> list[Instruction]:
        word = self.word
        stack, scratch = Reg(ESP, word), Reg(EAX, word)
        reserve = self._reserve(self.size)
        release = [Instruction("add", (stack, Imm(self.size)))] * bool(self.size)
        if self.alignment > word:
            earlier = Mem("%stack", ESP, self.size, size=word)
            reserve = [Instruction("mov", (scratch, stack)), *self._reserve(self.size + word)]
            reserve += [
                Instruction("and", (stack, Imm(-self.alignment))),
                Instruction("mov", (earlier, scratch)),
            ]
            for offset in self.copied:
                given = Mem(f"{ARGUMENTS}{offset // 4}", EAX, word * len(self.saved) + word + offset)
                copy = self.placed(Instruction("mov", (Mem(ARGUMENTS, ESP, offset), Reg(ECX))))
                reserve += [Instruction("mov", (Reg(ECX), given)), copy]
            release = [Instruction("mov", (stack, earlier))]
        return [
            *(Instruction("push", (Reg(number, word),)) for number in self.saved), *reserve,
            *map(self.placed, code), *(Instruction("pxor", (each, each)) for each in self.mmx),
            *[Instruction("emms")] * bool(self.mmx),
            *[Instruction("vzeroupper")] * self.uses_upper_halves, *release,
            *(Instruction("pop", (Reg(number, word),)) for number in reversed(self.saved)),
            Instruction("ret"),
        ]  # fmt: skip
