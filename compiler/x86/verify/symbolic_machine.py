"""Executes instructions on the checker's symbolic values."""

from collections.abc import Sequence

from roundsmith.compiler.x86.isa.forms import ONE_INSTRUCTION
from roundsmith.compiler.x86.isa.instructions import LITERAL, Imm, Instruction, Masked, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import EAX, EDX, ESP, K1, MM0, V0
from roundsmith.compiler.x86.isa.vectors import BY_MNEMONIC, READS_FIRST_REGISTER, SUFFIXES
from roundsmith.compiler.x86.verify.terms import PRIME, SymbolicMemory, Terms

_PLAIN_NAMES = {"pxor": "xor", "pand": "and", "por": "or", "paddd": "add", "psubd": "sub", "imul": "mul"}
_PLAIN_NAMES |= {"rorx": "ror", "shlx": "shl", "shrx": "shr"}
_KEEP_FLAGS = ("not", "bswap", "pxor", "pand", "por", "paddd", "psubd", "rorx", "shlx", "shrx", "mulx")
_WITH_CONSTANT = {"inc": ("add", 1), "dec": ("add", -1), "not": ("xor", -1), "neg": ("mul", -1)}
_TESTS = {"z": ("eq", True), "nz": ("eq", False), "b": ("lt", True), "ae": ("lt", False)}
_VECTOR_MOVES = ("vmovups", "vmovdqu", "vmovdqu32", "vkmovd")
_ALL_LANES = -1


class WrongCode(Exception):
    """A fault of the compiler, never of the spec or of a heuristic."""


def slot_key(place: Mem) -> Mem:
    return place._replace(size=4)


class SymbolicMachine:
    """On x86-64, a register or a slot holds a 32-bit word widened."""

    def __init__(self, terms: Terms, registers: dict[int, int], slots: dict[Mem, int], word: int) -> None:
        self.terms, self.registers, self.slots, self.word = terms, registers, slots, word
        self.memory = SymbolicMemory(terms)
        self.flags: dict[str, int] = {}
        """The zero flag as `eq`, and the carry flag as `lt`."""

    def address(self, place: Mem, size: int) -> int:
        def part(number: int | None) -> int:
            return 0 if number is None or number == ESP else self.get(Reg(number, size))

        symbol = place.region if place.base == ESP else place.symbol
        total = place.offset + (self.terms.term("symbol", symbol) if symbol else 0)
        return (total + part(place.base) + part(place.index) * place.scale) % PRIME

    def get(self, operand: Operand) -> int:
        if isinstance(operand, Imm):
            return operand.value % PRIME
        if isinstance(operand, Reg):
            whole, low = self.registers[operand.number], 8 * operand.is_high
            if operand.number >= MM0:
                return whole
        elif isinstance(operand, Mem) and operand.region.startswith("%"):
            whole, low = self.slots[slot_key(operand)], 0
        else:
            assert isinstance(operand, Mem)
            return self._load(operand)
        if operand.size >= self.word:
            return whole
        if operand.size == 4:
            return self.terms.narrowed(whole)
        return self.terms.field(whole, low, 8 * operand.size, 8 * self.word)

    def _load(self, place: Mem) -> int:
        if place.symbol.startswith(LITERAL):
            return self.terms.term("literal", int(place.symbol[1:], 16))
        value = self.memory.load(place.region, self.address(place, self.word), place.size)
        return self.terms.term("gather" if place.is_gather else "broadcast", value) if place.vector else value

    def put(self, operand: Operand, value: int) -> None:
        if isinstance(operand, Reg) and operand.size >= 4 and operand.number != ESP:
            is_short = operand.size < self.word and operand.number < MM0
            self.registers[operand.number] = self.terms.widened(value) if is_short else value
        elif isinstance(operand, Mem) and not operand.region.startswith("%"):
            self.memory.store(operand.region, self.address(operand, self.word), operand.size, value)
        elif isinstance(operand, Mem) and operand.size >= self.word:
            self.slots[slot_key(operand)] = value
        else:
            raise WrongCode(f"{operand} is written")

    def execute(self, instruction: Instruction) -> None:
        terms, name, (first, *rest) = self.terms, instruction.mnemonic, instruction.operands
        if any(isinstance(operand, Reg) and operand.number >= V0 for operand in instruction.operands):
            self._on_vectors(name, instruction.operands)
        elif name in ("mov", "movd", "movzx"):
            # A narrow store takes the low bits of the whole word.
            source = rest[0]
            if isinstance(first, Mem) and isinstance(source, Reg) and not source.is_high:
                source = source._replace(size=max(4, source.size))
            self.put(first, self.get(source))
        elif name == "lea" and isinstance(first, Reg) and isinstance(rest[0], Mem):
            self.put(first, self.address(rest[0], first.size))
        elif name.startswith("cmov"):
            relation, holds = _TESTS[name[4:]]
            arms = [self.get(rest[0]), self.get(first)]
            self.put(first, terms.term("select", self.flags[relation], *arms[:: 1 if holds else -1]))
        elif opcode := next((opcode for opcode, own in ONE_INSTRUCTION.items() if own == name), None):
            self.flags = self.flags if name in _KEEP_FLAGS else {}
            self.put(first, terms.term(opcode, *map(self.get, instruction.operands)))
        elif name in ("cmp", "test") and (name == "cmp" or rest == [first]):
            a, b = self.get(first), self.get(rest[0]) if name == "cmp" else 0
            self.flags = {relation: terms.holds(relation, a, b) for relation in ("eq", "lt")}
        else:
            assert isinstance(first, Reg | Mem)
            self._arithmetic(name, first, rest)

    def _arithmetic(self, name: str, first: Reg | Mem, rest: list[Operand]) -> None:
        terms, flags = self.terms, self.flags
        bits = 8 * min(first.size, self.word)
        if name not in _KEEP_FLAGS:
            self.flags = {}
        if name in ("mul", "div"):
            low, high = Reg(EAX, first.size), Reg(EDX, first.size)
            a, b = self.get(low), self.get(first)
            if name == "div" and self.get(high):
                raise WrongCode("the upper half of a dividend is not zero")
            self.put(low, terms.binary("mul", a, b) if name == "mul" else terms.term("div", a, b))
            self.put(high, terms.high(a, b) if name == "mul" else terms.term("mod", a, b))
        elif name == "mulx":
            a, b = self.get(Reg(EDX, first.size)), self.get(rest[1])
            self.put(rest[0], terms.binary("mul", a, b))
            self.put(first, terms.high(a, b))
        elif name in ("shld", "shrd"):
            a, b, count = self.get(first), self.get(rest[0]), self.get(rest[1])
            funnelled = (a, b, count) if name == "shld" else (b, a, bits - count)
            self.put(first, terms.term("funnel", *funnelled))
        elif name in ("adc", "sbb"):
            plain = "add" if name == "adc" else "sub"
            is_mask = name == "sbb" and rest == [first]
            partial = 0 if is_mask else terms.binary(plain, self.get(first), self.get(rest[0]))
            carry = terms.widened(flags["lt"]) if bits == 64 else flags["lt"]
            self.put(first, terms.binary(plain, partial, carry))
        elif name == "andn":
            inverted = terms.binary("xor", self.get(rest[0]), PRIME - 1, bits)
            self.put(first, terms.binary("and", inverted, self.get(rest[1]), bits))
        else:
            constant = _WITH_CONSTANT.get(name)
            plain, b = constant or (_PLAIN_NAMES.get(name, name), self._second(name, rest[-1]))
            a = self.get(rest[0] if len(rest) == 2 else first)
            self.put(first, result := terms.binary(plain, a, b % PRIME, bits))
            if name in ("add", "sub", "inc", "dec"):
                self.flags["eq"] = terms.holds("eq", result, 0)
            if name in ("add", "sub"):
                self.flags["lt"] = terms.carry(name, a, b)

    def _second(self, name: str, operand: Operand) -> int:
        """A count is taken modulo the width, as the IR takes the whole word."""
        is_count = isinstance(operand, Reg) and (operand.size == 1 or name in ("shlx", "shrx"))
        return self.get(Reg(operand.number) if is_count and isinstance(operand, Reg) else operand)

    def _on_vectors(self, mnemonic: str, operands: Sequence[Operand]) -> None:
        name = mnemonic if mnemonic[0] == "v" else "v" + mnemonic
        target, *sources = (o for o in operands if not isinstance(o, Imm | Masked))
        where = [self.registers[o.number] for o in operands if isinstance(o, Masked)]
        immediates = [o.value for o in operands if isinstance(o, Imm)]
        if name == "vkmovd":
            (source,) = (o._replace(size=self.word) if isinstance(o, Mem) else o for o in sources)
            self.put(target._replace(size=self.word) if isinstance(target, Mem) else target, self.get(source))
        elif name in _VECTOR_MOVES or (name == "vmovq" and self.word == 4):
            self.put(target, self.get(sources[0]))
        elif name == "vkxnorw" or (name == "vpcmpeqd" and sources == [target] * 2):
            self.put(target, _ALL_LANES)
        elif name in ("vpxor", "vpxord") and sources == [target] * 2:
            self.put(target, 0)
        elif name == "vpgatherdd":
            self._gather(target, operands)
        elif "broadcast" in name and isinstance(sources[0], Mem):
            self.put(target, self.terms.term("broadcast", self.get(sources[0])))
        else:
            self.put(target, self._computed(name, target, sources, where, immediates))

    def _gather(self, target: Operand, operands: Sequence[Operand]) -> None:
        (place,) = (o for o in operands if isinstance(o, Mem))
        (lanes,) = (o.number for o in operands[1:] if isinstance(o, Reg | Masked))
        assert isinstance(target, Reg)
        if self.registers.pop(lanes) != _ALL_LANES or len({lanes, target.number, place.index}) < 3:
            raise WrongCode("a gather leaves out lanes, or has one register in two roles")
        self.put(target, self.get(place))

    def _computed(
        self, name: str, target: Operand, sources: Sequence[Operand], where: list[int], immediates: list[int]
    ) -> int:
        if name[:-1] == "vpcmpu":
            name = ("vpcmpequ", "vpcmpltu")[immediates.pop()] + name[-1]
        elif name == "vpermi2d" and where:
            name += "_masked"
        elif name == "vmovq":
            return self.terms.term(name, self.get(sources[0]))
        name = name if name in BY_MNEMONIC else name.removesuffix("d")
        values = [self.get(source) for source in sources]
        assert isinstance(target, Reg)
        if name == READS_FIRST_REGISTER:
            values.append(self.registers[V0])
        if BY_MNEMONIC[name].name in ("upper_half", "join_halves") and immediates == [1]:
            immediates = []
        if len(values) < len(BY_MNEMONIC[name].operation.operands.rstrip("ki")):
            values.insert(0, self.get(target))
        if name.startswith("vpbroadcast") and isinstance(sources[0], Reg) and V0 <= sources[0].number < K1:
            values = list(self.terms.shape(values[0], "vmovq" if name[-1] == "q" else "vmovd") or values)[:1]
        if where and "k" not in BY_MNEMONIC[name].operation.operands:
            everywhere = self.terms.vector(name, values, immediates, target.size)
            blend = "vpblendm" + SUFFIXES[BY_MNEMONIC[name].lane]
            return self.terms.vector(blend, [self.get(target), everywhere, *where], [], target.size)
        return self.terms.vector(name, values + where, immediates, target.size)
