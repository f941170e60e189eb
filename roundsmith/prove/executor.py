"""Calls a function of an assembled kernel on terms, down every path that unknown values can take."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Generic, TypeVar

from iced_x86 import Decoder, Formatter, FormatterSyntax, Instruction

from roundsmith.prove import graph, terms
from roundsmith.prove.cpu import BP, BX, CX, DI, DX, SI, SP, Cpu, Decoded
from roundsmith.prove.errors import MayStray, Undecided, Violation
from roundsmith.prove.graph import Term, const
from roundsmith.prove.memory import POINTER, Memory, Tables
from roundsmith.prove.sampling import Samples, edge_values
from roundsmith.prove.scalar_rows import CONDITIONS, SCALAR_ROWS, Row, holds
from roundsmith.prove.vector_rows import VECTOR_ROWS
from roundsmith.run import Image

ROWS = SCALAR_ROWS | VECTOR_ROWS
Setting = TypeVar("Setting")
Prepare = Callable[[Memory], tuple[Sequence[Term], Setting]]
"""Adds the caller's memory, and gives the arguments and anything that it wants back."""
Branch = tuple[int, bool]

_JUMPS = {f"j{condition}": condition for condition in CONDITIONS}
_CALLEE_SAVED = {32: (BX, BP, SI, DI), 64: (BX, BP, 12, 13, 14, 15)}
_ARGUMENT_REGISTERS = (DI, SI, DX, CX, 8, 9)
_MOST_PATHS = 16
_LONGEST_INSTRUCTION = 15
_LONGEST_DETOUR = 400
_MOVES = ("mov", "movd", "movq", "lea", "jmp", "nop")


@dataclass
class Path(Generic[Setting]):
    setting: Setting
    cpu: Cpu
    conditions: list[Term] = field(default_factory=list)
    """What holds on this path, beyond what was given."""
    forks: list[Branch] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    calls: list[tuple[int, int]] = field(default_factory=list)
    """Each open one with the number of branches before it. A rehearsal skips a call that took none."""
    violation: str = ""
    """What ended it early."""
    stop: int | None = None

    @property
    def turns(self) -> set[tuple[Branch, Branch]]:
        """Each branch with the one before it, so that a tail after a loop differs from a tail alone."""
        return set(zip([(0, False), *self.branches], self.branches, strict=False))


def _steers(value: Term | None) -> bool:
    """Whether it may be a count or a pointer, and so is no mere data."""
    while value and value.op in ("extract", "concat", "add") and not value.varies:
        if value.op == "add" and value.args[1].value is None:
            return False
        value = value.args[0]
    return value is None or value.op == "const" or (value.op == "variable" and value.attr[0] == POINTER)


class Executor:
    def __init__(self, image: Image, bits: int) -> None:
        self.image, self.bits, self.tables = image, bits, Tables(image)
        self.executed: set[int] = set()
        self.called: set[int] = set()
        self.usual: dict[int, bool] = {}
        """Which way a rehearsal goes at each branch on unknown values."""
        self._decoded: dict[int, tuple[Decoded, Row | None]] = {}
        self._past_data: dict[int, int] = {}

    def _instruction(self, address: int) -> Instruction:
        section = self.image.section_at(address)
        if section is None or not section.executable:
            raise Violation("it leaves its code")
        code = self.image.read(address, min(_LONGEST_INSTRUCTION, section.end - address))
        return Decoder(self.bits, code, ip=address).decode()

    def _fetch(self, address: int) -> tuple[Decoded, Row | None]:
        if address not in self._decoded:
            instruction = self._instruction(address)
            if instruction.is_invalid:
                raise Violation("this is no valid instruction")
            each = Decoded(instruction, self.bits)
            is_jump = each.name in ("jmp", "call", *_JUMPS) and each.operands[0].kind == "immediate"
            is_return = each.name == "ret" and each.stack_change == self.bits // 8
            if not is_jump and not is_return and each.name not in ROWS:
                raise Undecided("the prover has no meaning for this instruction")
            self._decoded[address] = each, ROWS.get(each.name)
        return self._decoded[address]

    def describe(self, address: int) -> str:
        try:
            text = Formatter(FormatterSyntax.NASM).format(self._instruction(address))
        except Violation:
            return self.image.locate(address)
        return f"{self.image.locate(address)} (`{text}`)"

    def unexecuted(self, entries: Iterable[int]) -> list[int]:
        """Where a jump from these functions can lead, though no run has been there."""
        seen, pending, missed = set(), list(entries), []
        while pending:
            if (address := pending.pop()) in seen:
                continue
            seen.add(address)
            if address not in self.executed:
                missed.append(address)
                continue
            each, row = self._fetch(address)
            pending += [each.next] * (each.name not in ("jmp", "ret"))
            pending += [target.number for target in each.operands if row is None]
        return sorted(missed)

    def only_copies(self, address: int) -> bool:
        """Whether the code there is nothing but moves, until it joins code that has run."""
        try:
            for _ in range(_LONGEST_DETOUR):
                each, row = self._fetch(address)
                if address in self.executed or each.name not in _MOVES:
                    break
                address = each.next if row else each.operands[0].number
        except (Undecided, Violation):
            return False
        return address in self.executed

    def leading_to(self, targets: Iterable[int]) -> set[int]:
        """The executed instructions from which some jumps could lead to a target."""
        steps = {address: self._fetch(address) for address in self.executed}
        after_calls = [each.next for each, _ in steps.values() if each.name == "call"]
        sources = defaultdict(list)
        for address, (each, row) in steps.items():
            following = after_calls if each.name == "ret" else [each.next] * (each.name != "jmp")
            for target in following + [operand.number for operand in each.operands if row is None]:
                sources[target].append(address)
        found: set[int] = set()
        pending = list(targets)
        while pending:
            new = set(sources[pending.pop()]) - found
            found |= new
            pending += new
        return found

    def paths(
        self, entry: int, prepare: Prepare[Setting], steps: int, within: Container[int] | None = None
    ) -> Iterator[Path[Setting]]:
        """With `within`, a path stops where a jump takes it out of those addresses."""
        pending: list[list[bool]] = [[]]
        for _ in range(_MOST_PATHS):
            if not pending:
                return
            given = pending.pop()
            path = self._called(entry, prepare, steps, given, within)
            taken = [way for _, way in path.forks]
            pending += [[*taken[:n], True] for n in range(len(given), len(taken))]
            yield path
        if pending:
            raise Undecided(f"it branches on data in more than {_MOST_PATHS} ways")

    def rehearsal(self, entry: int, prepare: Prepare[Setting], steps: int) -> Path[Setting] | None:
        """A quick guess at the path, which leaves out work on data. None if it meets anything new."""
        try:
            path = self._called(entry, prepare, steps, None)
        except Undecided:
            return None
        return None if path.violation else path

    def _called(
        self,
        entry: int,
        prepare: Prepare[Setting],
        steps: int,
        ways: Sequence[bool] | None,
        within: Container[int] | None = None,
    ) -> Path[Setting]:
        cpu, size = Cpu(self.bits, Memory(self.tables, self.bits)), self.bits // 8
        arguments, setting = prepare(cpu.memory)
        caller = graph.variable(("caller",), self.bits)
        pushed = [caller, *arguments] if self.bits == 32 else [caller]
        stack = cpu.open_stack(size * len(pushed))
        for position, value in enumerate(pushed):
            stack.write(size * position, value)
        for number, value in zip(_ARGUMENT_REGISTERS, arguments if self.bits == 64 else (), strict=False):
            # The upper half of a 32-bit argument's register may hold anything.
            cpu.general[number] = terms.concat([value, *terms.split(cpu.general[number], value.width)[1:]])
        before, path = list(cpu.general), Path(setting, cpu)
        before[SP] = terms.add(before[SP], const(size, self.bits))
        self.called.add(entry)
        self._run(path, entry, caller, steps, ways, within)
        changed = [n for n in (SP, *_CALLEE_SAVED[self.bits]) if cpu.general[n] is not before[n]]
        if changed and not path.violation and ways is not None and within is None:
            raise Undecided("it may not keep the stack pointer and the callee-saved registers")
        return path

    def _run(
        self,
        path: Path[Setting],
        address: int,
        caller: Term,
        steps: int,
        ways: Sequence[bool] | None,
        within: Container[int] | None,
    ) -> None:
        """Without `ways`, it is a rehearsal."""
        cpu, executed, decoded = path.cpu, self.executed, self._decoded
        try:
            for _ in range(steps):
                if ways is None:
                    address = self._skipping_data(address)
                    if address not in executed:
                        raise Undecided("this is new code")
                each, row = decoded.get(address) or self._fetch(address)
                if row and address in executed:
                    row(cpu, each)
                    address = each.next
                elif row:
                    self._first_time(cpu, address, each, row)
                    address = each.next
                else:
                    executed.add(address)
                    if (target := self._jump(path, address, each, ways)) is caller:
                        return
                    if target.value is None:
                        raise Undecided("it may not return to its caller")
                    address = target.value
                    if within is not None and address not in within:
                        path.stop = address
                        return
            raise Undecided(f"it has not returned after {steps:,} instructions")
        except Violation as cause:
            path.violation = f"at {self.describe(address)}, {cause}"
        except Undecided as cause:
            if isinstance(cause, MayStray) and ways is not None and within is None:
                strays = reduce(terms.and_, path.conditions, cause.flag)
                if any(Samples().of(strays)) or any(Samples(edge_values).of(strays)):
                    where = self.describe(address)
                    path.violation = f"at {where}, {cause}; for some data it is out of bounds"
                    return
            raise Undecided(f"at {self.describe(address)}, {cause}") from None

    def _first_time(self, cpu: Cpu, address: int, each: Decoded, row: Row) -> None:
        cpu.written = None
        # A rehearsal has stale values in place of data, and must not take them for an address.
        is_placed_by_data = any(
            register and register.kind == "general" and not _steers(cpu.general[register.number])
            for operand in each.operands
            for register in (operand.base, operand.index)
        )
        row(cpu, each)
        self.executed.add(address)
        is_vector = each.name in VECTOR_ROWS and each.name.lstrip("v") not in ("movd", "movq")
        if not each.stack_change and (is_vector or is_placed_by_data or not _steers(cpu.written)):
            self._past_data[address] = each.next

    def _skipping_data(self, start: int) -> int:
        address = start
        while address in self._past_data:
            address = self._past_data[address]
        if address != start:
            self._past_data[start] = address
        return address

    def _jump(self, path: Path[Setting], address: int, each: Decoded, ways: Sequence[bool] | None) -> Term:
        cpu = path.cpu
        if each.name == "ret":
            if path.calls and (call := path.calls.pop())[1] == len(path.branches):
                self._past_data[call[0]] = self._fetch(call[0])[0].next
            return cpu.leave_function()
        target, following = const(each.operands[0].number, self.bits), const(each.next, self.bits)
        if each.name == "call":
            self.called.add(each.operands[0].number)
            path.calls.append((address, len(path.branches)))
            cpu.push(following)
        if each.name not in _JUMPS:
            return target
        condition = holds(cpu, _JUMPS[each.name])
        if ways is None and address in self.usual:
            is_taken = self.usual[address]
        elif condition.value is not None:
            is_taken = bool(condition.value)
        elif ways is None or len(path.forks) >= _MOST_PATHS:
            raise Undecided("it branches on data again and again")
        else:
            is_taken = len(path.forks) < len(ways) and ways[len(path.forks)]
            path.forks.append((address, is_taken))
            path.conditions.append(condition if is_taken else terms.invert(condition))
        path.branches.append((address, is_taken))
        return target if is_taken else following
