"""Joins the kernels of several targets, behind exports that choose one and then follow that choice.

Each kernel keeps its own layout of `eKey`. The choice lies after the longest, as the number of its target.
The CPU is asked once in a process, and one static word keeps the answer.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from roundsmith.compiler.elaborate import memory
from roundsmith.compiler.elaborate.api_builder import EKEY, U32
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import INDEX, NOTHING, Access, Function, Module, Op, Table, unique_name
from roundsmith.compiler.ir.exports import Export, Exports
from roundsmith.compiler.ir.layout import CHOICE, FIRST_TARGET, NONE_RUNS, NOT_ASKED, Layout, Slot
from roundsmith.compiler.ir.regions import WIPED
from roundsmith.compiler.ir.rewriter import Copier
from roundsmith.compiler.ir.verify import verify
from roundsmith.compiler.passes.dead_code import remove_dead_code, remove_unused
from roundsmith.compiler.x86.emit.assembly import Assembly, Routine, assemble
from roundsmith.compiler.x86.emit.clearing import with_vectors_cleared
from roundsmith.compiler.x86.emit.generate import routine_of, skeleton_of
from roundsmith.compiler.x86.isa.instructions import Instruction, Label, Mem, Operand
from roundsmith.compiler.x86.select.target import X86

_ASK = "ask_the_cpu"


@dataclass(frozen=True)
class Member:
    tag: str
    """What the names of its functions start with."""
    module: Module
    layout: Layout

    def name(self, function: str) -> str:
        return f"{self.tag}_{function}"


class Library:
    def __init__(self, members: Sequence[Member], exports: Exports, pinned: int | None = None) -> None:
        """Of the members that a CPU runs, the last is the best. With `pinned`, the others are left out."""
        self.members = {n: member for n, member in enumerate(members) if pinned in (None, n)}
        self.choice = max(member.layout.size for member in members)
        alignment = max(member.layout.alignment for member in members)
        size = (self.choice // alignment + 1) * alignment
        self.layout = Layout(({CHOICE: Slot(U32, self.choice)},), size, alignment)
        self.module, self.owners = Module(), dict[str, int]()
        """For each function but the exports, the number of its member."""
        for number, member in self.members.items():
            tables = _shared(member.module.tables, self.module.tables)
            for function in member.module.functions.values():
                renamed = _Renamer(self.module, function, member.name, tables).run()
                self.owners[renamed.name] = number
        if len(self.members) > 1:
            self._add_chooser()
        for function in members[0].module.functions.values():
            if function.is_exported:
                remove_dead_code(self._export(function, exports[function.name]))
        remove_unused(self.module)
        verify(self.module)

    def assembly(self, assemblies: Sequence[Assembly], target: X86) -> Assembly:
        """From each member's machine code. `target` is that of the exports."""
        exports = [function for name, function in self.module.functions.items() if name not in self.owners]
        routines = [routine_of(skeleton_of(self.module, f, target), {}, target)[0] for f in exports]
        tables: dict[str, Table] = {}
        for number, member in self.members.items():
            rename = partial(_renamed, member.name, _shared(assemblies[number].tables, tables))
            for routine in assemblies[number].routines:
                if member.name(routine.name) in self.module.functions:
                    routines.append(Routine(member.name(routine.name), False, [*map(rename, routine.code)]))
        known = {routine.name: routine for routine in routines}
        routines = [with_vectors_cleared(each, known) if each.is_exported else each for each in routines]
        return assemble(routines, tables, target.pic, target.bits)

    def _add_chooser(self) -> None:
        def best_of(numbers: Sequence[int]) -> Values:
            if not numbers:
                return [b.const(NONE_RUNS, INDEX)]
            runs = b.ne(b.call(self.members[numbers[-1]].name("Supported"), [], INDEX), 0)
            return b.branch(
                runs, lambda: [b.const(FIRST_TARGET + numbers[-1], INDEX)], partial(best_of, numbers[:-1])
            )

        (b := Builder(self.module, _ASK)).flag_bits = INDEX
        (answer,) = best_of(list(self.members))
        b.append(Op("remember", NOTHING, (answer,)))
        b.finish(answer)

    def _asked(self, b: Builder) -> Op:
        """Threads that race here all store the same."""
        known = b.append(Op("recall", INDEX))
        return b.branch(b.eq(known, NOT_ASKED), lambda: [b.call(_ASK, [], INDEX)], lambda: [known])[0]

    def _export(self, model: Function, row: Export) -> Function:
        name, parameters = model.name, model.body.parameters
        b = Builder(self.module, name, [(each.name, each.bits) for each in parameters])
        b.function.is_exported, b.flag_bits = True, INDEX
        bits, (least, *better) = INDEX if model.body.results else NOTHING, self.members
        if name == "Supported":
            return b.finish(
                b.ne(self._asked(b), NONE_RUNS)
                if better
                else b.call(self.members[least].name(name), [], bits)
            )
        ekey = next((p for p in b.parameters if p.name == EKEY[0]), None)
        choice = Access(CHOICE, self.choice, 0, 4)
        if ekey and name == "Wipe":
            memory.fill(b, ekey, WIPED, 0, self.layout.size)
            return b.finish()

        asks = bool(better) and (row.stage == "keying" or not ekey)
        chosen, first = (self._asked(b), FIRST_TARGET) if asks else (ekey and b.load(INDEX, ekey, choice), 0)

        def call(number: int) -> Values:
            status = b.call(self.members[number].name(name), b.parameters, bits)
            if ekey and row.stage == "keying":
                succeeded = b.eq(status, 0) if bits else b.const(1, INDEX)
                b.when(succeeded, lambda: b.store(b.const(number, INDEX), ekey, choice))
            return [status] if bits else []

        def best_of(numbers: Sequence[int]) -> Values:
            if not numbers:
                return call(least)
            *others, last = numbers
            return b.branch(
                b.eq(cast(Op, chosen), first + last), partial(call, last), partial(best_of, others)
            )

        return b.finish(*best_of(better))


def _shared(own: Mapping[str, Table], every: dict[str, Table]) -> dict[str, str]:
    """Adds the tables that `every` has no equal of, and gives each one's name there."""
    known, names = {table: name for name, table in every.items()}, {}
    for name, table in own.items():
        names[name] = known.get(table) or unique_name(name, every)
        every[names[name]] = table
    return names


def _renamed(name: Callable[[str], str], tables: Mapping[str, str], instruction: Instruction) -> Instruction:
    def operand(old: Operand) -> Operand:
        if isinstance(old, Label) and old.name[0] != ".":
            return Label(name(old.name))
        if isinstance(old, Mem) and old.symbol in tables:
            return old._replace(symbol=tables[old.symbol], region=tables.get(old.region, old.region))
        return old

    return instruction._replace(operands=tuple(map(operand, instruction.operands)))


class _Renamer(Copier):
    def __init__(
        self, module: Module, function: Function, name: Callable[[str], str], tables: Mapping[str, str]
    ) -> None:
        super().__init__(module, replace(function, name=name(function.name), is_exported=False))
        self.name, self.tables = name, tables

    def value(self, op: Op) -> Op:
        if op.opcode == "address":
            return self.b.address(self.tables.get(op.attr[0], op.attr[0]))
        return super().value(op)

    def visit(self, op: Op) -> Op:
        copy = super().visit(op)
        if op.opcode == "call":
            copy.attr = (self.name(op.attr[0]),)
        elif isinstance(op.attr, Access):
            copy.attr = op.attr._replace(region=self.tables.get(op.attr.region, op.attr.region))
        return copy
