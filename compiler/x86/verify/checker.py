"""Checks that a run's machine code computes what its IR does, whatever was selected, moved or evicted.

Both are executed on symbolic values. It shares only tables with the selector and the allocator.
"""

from collections.abc import Sequence

from roundsmith.compiler.ir.core import POINTER, Op, mask, signed
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.x86.isa.forms import ONE_INSTRUCTION
from roundsmith.compiler.x86.isa.instructions import TABLES, Instruction
from roundsmith.compiler.x86.isa.vectors import instruction_of
from roundsmith.compiler.x86.select.run import ZERO, Condition, Run, condition_of
from roundsmith.compiler.x86.verify.symbolic_machine import SymbolicMachine, WrongCode, slot_key
from roundsmith.compiler.x86.verify.terms import PRIME, SymbolicMemory, Terms

__all__ = ["WrongCode", "check_run"]


def check_run(run: Run, code: Sequence[Instruction]) -> None:
    terms = Terms()
    expected = _Expected(run, terms)
    slots = {slot_key(home): expected.held(op) for home, op in run.stores}
    registers = {number: expected.held(op) for number, op in run.exit.items()}
    condition = expected.condition(run.condition) if run.condition else None
    entry = {number: expected.held(op) for number, op in run.entry.items()}
    homes = {slot_key(home): expected.held(op) for op, home in run.homes.items()}
    machine = SymbolicMachine(terms, entry, dict(homes), run.word)
    for position, instruction in enumerate(code):
        try:
            machine.execute(instruction)
        except KeyError:
            cause = f"instruction {position} reads what was never written: {instruction[:2]}"
            raise WrongCode(cause) from None
    changed = {home: value for home, value in machine.slots.items() if not home.region.startswith("%spill")}
    if changed != homes | slots:
        raise WrongCode("a slot of the frame ends with the wrong value")
    if any(machine.registers.get(number) != value for number, value in registers.items()):
        raise WrongCode("a register ends with the wrong value")
    if machine.memory.effects() != expected.memory.effects():
        raise WrongCode("the stores are not those of the IR")
    if run.condition and condition and machine.flags.get(run.condition.relation) != condition[0]:
        raise WrongCode("the flags do not hold the condition of the jump")


class _Expected:
    """The run's IR, executed."""

    def __init__(self, run: Run, terms: Terms) -> None:
        self.run, self.terms, self.memory = run, terms, SymbolicMemory(terms)
        self.values: dict[Op, int] = {}
        self.inputs: dict[Op, int] = {}
        self.local = set(run.ops)
        for op in run.ops:
            if op.opcode in ("load", "store") and op.access.region == DATA and op.args[0] not in self.local:
                terms.data_bases.add(self.of(op.args[0]))
            self.values[op] = self._execute(op)
            terms.limit(self.values[op], op.ones & mask(self._bits(op)))

    def _bits(self, op: Op) -> int:
        return 8 * self.run.word if op.bits == POINTER else op.bits

    def of(self, op: Op) -> int:
        if op.opcode == "const":
            is_vector = op.bits > 8 * self.run.word
            return self.terms.term("literal", op.ones) if is_vector else signed(op.ones, op.bits) % PRIME
        if op.opcode == "address":
            return self.terms.term("symbol", op.attr[0])
        if op not in self.values:
            self.values[op] = self.inputs[op] = self.terms.term("input", len(self.inputs))
            self.terms.limit(self.values[op], op.ones & mask(self._bits(op)))
        return self.values[op]

    def held(self, op: Op) -> int:
        """As a whole register holds it."""
        is_short = self.run.word == 8 and op.bits == 32 and op.opcode != "mask"
        return self.terms.widened(self.of(op)) if is_short else self.of(op)

    def condition(self, test: Condition) -> tuple[int, bool]:
        return self.terms.holds(test.relation, self.of(test.left), self.of(test.right)), test.holds

    def _execute(self, op: Op) -> int:
        terms, args = self.terms, [self.of(arg) for arg in op.args]
        match op.opcode:
            case "load" | "store" | "broadcast" | "gather" | "locate":
                return self._access(op)
            case "vector" | "mask":
                if op.attr == ("splat", 64):
                    args = [self.held(op.args[0])]
                return terms.vector(instruction_of(op).mnemonic, args, op.attr[2:], op.bits // 8)
            case "table_base":
                return terms.term("symbol", TABLES)
            case "field":
                return terms.field(args[0], op.attr[0], op.attr[1], op.args[0].bits, op.bits)
            case "eq" | "lt":
                return terms.holds(op.opcode, *args)
            case "select":
                flag, holds = self.condition(condition_of(op.args[0], self.local, ZERO))
                return terms.term("select", flag, *args[1:][:: 1 if holds else -1])
            case opcode if opcode in ("funnel", "div", "mod", *ONE_INSTRUCTION):
                return terms.term(op.opcode, *args, *op.attr)
            case "result":
                return self._limb(op.args[0], op.attr[0])
            case "wide_add" | "wide_sub" | "wide_mul":
                return 0
            case "advance":
                distance = args[1] if op.args[1].opcode == "const" else self.held(op.args[1])
                return terms.binary("add", args[0], distance)
        return terms.binary(op.opcode, args[0], args[1], op.bits)

    def _access(self, op: Op) -> int:
        terms, (region, offset, scale, size) = self.terms, op.access
        address = self.of(op.args[0]) + offset
        if op.index:
            # A scale that x86 lacks is partly a multiplication of the 32-bit index.
            factor = scale // min(8, scale & -scale)
            index = self.of(op.index) * factor % PRIME
            term = terms.widened(index) if self.run.word > op.index.bits // 8 else index
            address += scale // factor * term
        if region in self.run.tables and op.args[0].opcode != "address":
            address += terms.term("symbol", region)
        if op.opcode == "locate":
            return address % PRIME
        if op.opcode != "store":
            value = self.memory.load(region, address % PRIME, size)
            if op.opcode != "load":
                return terms.term(op.opcode, value)
            return terms.widened(value) if op.bits == 64 and size < 8 else value
        data = op.args[-1]
        value = terms.narrowed(self.of(data)) if data.bits == 64 and size < 8 else self.of(data)
        if size < 4 and data.opcode == "const" and -(1 << 31) <= signed(data.ones, data.bits) < 1 << 31:
            value = data.ones & mask(8 * size)
        self.memory.store(region, address % PRIME, size, value)
        return 0

    def _limb(self, whole: Op, position: int) -> int:
        terms, args, name = self.terms, [self.of(arg) for arg in whole.args], whole.opcode[5:]
        if name == "mul":
            return terms.high(*args) if position else terms.binary("mul", *args)
        limb = terms.binary(name, args[position], args[2 + position])
        carry = terms.carry(name, args[0], args[2])
        carry = terms.widened(carry) if whole.args[0].bits == 64 else carry
        return terms.binary(name, limb, carry) if position else limb
