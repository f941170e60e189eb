"""Cuts a function into straight runs joined by jumps, and decides where values are between them.

Between runs a value lives in a slot of its own. Only an innermost loop keeps values in registers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from roundsmith.compiler.ir.core import FLOATING, INDEX, READS, Block, Function, Module, Op, signed
from roundsmith.compiler.ir.loops import blocks_a_trip
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.machines.features import Requirements
from roundsmith.compiler.x86.isa.instructions import CPU_WORD, Imm, Instruction, Label, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import (
    ARGUMENT_REGISTERS,
    EAX,
    EBP,
    EBX,
    ECX,
    EDI,
    EDX,
    ESI,
    R8,
    R15,
    V0,
    vector_register_count,
)
from roundsmith.compiler.x86.select.run import Run, slot

ARGUMENTS, OUTGOING = "%arguments", "%outgoing"
GOT = "_GLOBAL_OFFSET_TABLE_"

_LOOP_REGISTERS: dict[int, tuple[int, ...]] = {4: (EBP, ESI, EDI, EBX, EDX, EAX)}
_LOOP_REGISTERS[8] = (*range(R15, R8 - 1, -1), *_LOOP_REGISTERS[4])
"""Stored tunings were made in this order, and replay exactly in no other."""
_BARRIERS = ("loop", "if", "call", "supported", "recall", "remember", "preload")
_OFTEN = 3
_SPARE_VECTORS = 3
_VECTORS_AT_WORK = 10


@dataclass(frozen=True)
class Kernel:
    """The body of a hot innermost loop, which does `blocks` blocks a trip if it is the loop over blocks."""

    run: Run
    blocks: int


@dataclass
class Skeleton:
    function: Function
    pieces: list[Run | Instruction] = field(default_factory=list)
    """The instructions are jumps, calls, and the pseudo-instructions `label` and `align`."""
    kernels: list[Kernel] = field(default_factory=list)


def lower(module: Module, function: Function, word: int, needs: Requirements, pic: bool = False) -> Skeleton:
    """`word` is the bytes of a general register."""
    return _Lowering(module, function, word, needs, pic).finish()


class _Lowering:
    def __init__(self, module: Module, function: Function, word: int, needs: Requirements, pic: bool) -> None:
        self.skeleton, self.tables = Skeleton(function), module.tables.keys()
        self.word, self.needs, self.has_got = word, needs, pic and word == 4
        self.barriers = (*_BARRIERS, "table_base") if word == 4 else _BARRIERS
        accesses = [op for op in function.body.walk() if op.opcode in (*READS, "store")]
        written = {op.access.region for op in accesses if op.opcode == "store"}
        self.read_only = {op.access.region for op in accesses} - written
        on_stack = function.body.parameters if word == 4 else []
        self.homes = {op: slot(ARGUMENTS, 4 * position) for position, op in enumerate(on_stack)}
        self.results: dict[Op, dict[int, Op]] = {}
        for op in function.body.walk():
            if op.opcode == "result":
                self.results.setdefault(op.args[0], {})[op.attr[0]] = op
        self.names = 0
        given = {} if on_stack else _in_registers(function.body.parameters)
        for number, parameter in given.items():
            if function.is_exported and parameter.bits == INDEX:
                # The ABI leaves the upper half undefined. All other code keeps it at zero.
                self._emit("mov", Reg(number), Reg(number))
        self.run = self._start_run()
        self.run.entry = given

    def finish(self) -> Skeleton:
        body = self.skeleton.function.body
        self._block(body)
        self.run.exit = {EAX: body.results[0]} if body.results else {}
        runs = [piece for piece in self.skeleton.pieces if isinstance(piece, Run)]
        made = ((op, run) for run in reversed(runs) for op in (*run.ops, *run.entry.values()))
        makers = {op: run for op, run in made if op not in self.homes}
        for run in runs:
            used = [arg for op in run.ops for arg in op.args]
            used += [*(op for _, op in run.stores), *run.exit.values()]
            for op in (*used, *filter(None, [run.branch])):
                if op.opcode not in FLOATING and makers.get(op) is not run:
                    if op not in self.homes:
                        makers[op].stores.append((self._home(op), op))
                    run.homes[op] = self.homes[op]
        return self.skeleton

    def _home(self, op: Op) -> Mem:
        return self.homes.setdefault(op, self._slot(max(op.bits // 8, self.word)))

    def _slot(self, size: int) -> Mem:
        self.names += 1
        return slot(f"%value{self.names}", 0, size)

    def _label(self, hint: str) -> Label:
        self.names += 1
        return Label(f".{hint}{self.names}")

    def _emit(self, mnemonic: str, *operands: Operand) -> None:
        self.skeleton.pieces.append(Instruction(mnemonic, operands))

    def _start_run(self) -> Run:
        self.run = Run([], self.read_only, self.tables, self.word)
        self.skeleton.pieces.append(self.run)
        return self.run

    def _jump(self, flag: Op, when: bool, target: Label) -> None:
        self.run.branch = flag
        assert self.run.condition is not None
        self._emit("j" + (self.run.condition if when else self.run.condition.opposite).suffix, target)

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.opcode == "loop":
                self._loop(op)
            elif op.opcode == "if":
                self._if(op)
            elif op.opcode in self.barriers:
                self._fixed(op)
            elif op.opcode != "result" or not op.args[0].blocks:
                self.run.ops.append(op)

    def _fixed(self, op: Op) -> None:
        if op.opcode == "call":
            if self.word == 4:
                self.run.stores += [(slot(OUTGOING, 4 * i), arg) for i, arg in enumerate(op.args)]
            else:
                self.run.exit = _in_registers(op.args)
            self._emit("call", Label(op.attr[0]))
        elif op.opcode == "table_base":
            self._find_the_got()
        elif op.opcode in ("recall", "remember"):
            self.run.exit = {EDX: op.args[0]} if op.args else {}
            if self.has_got:
                self._find_the_got()
            word = Mem("", EAX if self.has_got else None, symbol=CPU_WORD)
            self._emit("mov", *((word, Reg(EDX)) if op.args else (Reg(EAX), word)))
        elif op.opcode == "preload":
            self.run.exit = {EAX: op.args[0]}
            self._preload(*op.attr)
        else:
            self._test_the_cpu()
        self._start_run().entry = {EAX: op} if op.bits else {}

    def _preload(self, lines: int, line_bytes: int) -> None:
        """These CPUs have no `prefetch`. A comparison leaves the text in no register."""
        self._emit("mov", Reg(EDX), Imm(-lines * line_bytes))
        self._emit("label", top := self._label("preload"))
        self._emit("cmp", Mem(DATA, EAX, lines * line_bytes, EDX, size=1), Imm(0))
        self._emit("add", Reg(EDX), Imm(line_bytes))
        self._emit("jnz", top)

    def _find_the_got(self) -> None:
        self._emit("call", here := self._label("here"))
        self._emit("label", here)
        self._emit("pop", Reg(EAX))
        self._emit("add_got", Reg(EAX), here)

    def _test_the_cpu(self) -> None:
        """Each test leaves in edx what is missing, and the first that finds any skips the rest."""
        eax, ecx, edx, needs = Reg(EAX), Reg(ECX), Reg(EDX), self.needs
        tests: list[list[tuple[str, *tuple[Operand, ...]]]] = []
        if needs.highest_leaf > 1:
            leaves = Imm(needs.highest_leaf)
            tests.append([("mov", eax, Imm(0)), ("cpuid",), ("cmp", eax, leaves), ("sbb", edx, edx)])
        questions = [("cpuid", *probe) for probe in needs.probes]
        of_system = [("xgetbv", 0, "eax", needs.saved_state)] * bool(needs.saved_state)
        for ask, leaf, name, bits in questions + of_system:
            answer = next(Reg(number) for number in range(4) if str(Reg(number)) == name)
            tests.append(
                [
                    *[("mov", eax, Imm(leaf))] * (leaf > 0),
                    *[("mov", ecx, Imm(0))] * (leaf != 1),
                    (ask,),
                    *[("mov", edx, answer)] * (answer != edx),
                    ("not", edx),
                    ("and", edx, Imm(signed(bits, INDEX))),
                ]
            )
        end = self._label("known") if len(tests) > 1 else None
        for test in tests or [[("mov", edx, Imm(0))]]:
            for line in test:
                self._emit(*line)
            if end:
                self._emit("label" if test is tests[-1] else "jnz", end)
        self._emit("cmp", edx, Imm(1))
        self._emit("sbb", eax, eax)
        self._emit("neg", eax)

    def _if(self, op: Op) -> None:
        otherwise, end = self._label("else"), self._label("end")
        self._jump(op.args[0], False, otherwise)
        for arm, label in zip(op.blocks, (otherwise, end), strict=True):
            self._start_run()
            self._block(arm)
            results = self.results.get(op, {}).items()
            self.run.stores += [(self._home(result), arm.results[i]) for i, result in results]
            if label is otherwise:
                self._emit("jmp", end)
            self._emit("label", label)
        self._start_run()

    def _loop(self, op: Op) -> None:
        body, results, top = op.blocks[0], self.results.get(op, {}), self._label("loop")
        is_innermost = not any(inner.opcode in self.barriers for inner in body.ops)
        registers = _kept_in_registers(body, self.word) if is_innermost else {}
        in_slots = [position for position, carried in enumerate(body.parameters) if carried not in registers]

        def hand_over(values: list[Op]) -> None:
            following = dict(zip(body.parameters, values, strict=True))
            self.run.stores += [(self._home(body.parameters[n]), values[n]) for n in in_slots]
            self.run.exit = {number: following.get(value, value) for value, number in registers.items()}

        hand_over(list(op.args))
        if self.skeleton.function.is_hot:
            self._emit("align")
        self._emit("label", top)
        self._start_run().entry = {number: value for value, number in registers.items()}
        if is_innermost and self.skeleton.function.is_hot:
            self.skeleton.kernels.append(Kernel(self.run, blocks_a_trip(self.skeleton.function, op)))
        self._block(body)
        hand_over(body.results[1:])
        self._jump(body.results[0], True, top)
        self._start_run()
        for position, result in results.items():
            if position in in_slots:
                self.homes[result] = self.homes[body.parameters[position]]
            else:
                self.run.entry[registers[body.parameters[position]]] = result


def _in_registers(arguments: Sequence[Op]) -> dict[int, Op]:
    return dict(zip(ARGUMENT_REGISTERS[: len(arguments)], arguments, strict=True))


def _kept_in_registers(body: Block, word: int) -> dict[Op, int]:
    """What is read often comes first, then what is carried, then what is read seldom."""
    inside, general, bits = {*body.parameters, *body.ops}, _LOOP_REGISTERS[word], 8 * word
    uses = Counter(value for value in body.uses() if value not in inside and value.opcode not in FLOATING)
    scalars = Counter({v: count for v, count in uses.items() if v.bits <= bits and v.opcode != "mask"})
    often = [value for value, count in scalars.most_common(2) if count >= _OFTEN]
    seldom = [value for value in scalars if value not in often] if len(body.ops) < 40 else []
    carried = [value for value in body.parameters if value.bits <= bits]
    room = len(general) - (len(body.ops) >= 40)
    kept = dict(zip([*often, *carried, *seldom], general[:room], strict=False))
    read = Counter(value for value in body.uses() if value.bits > bits and value not in inside)
    vectors = [value for value in body.parameters if value.bits > bits]
    count = max((vector_register_count(value.bits // 8, word) for value in (*vectors, *read)), default=0)
    steady = [value for value, uses in read.most_common() if uses > 1]
    vectors += steady[: max(0, count - len(vectors) - _VECTORS_AT_WORK)] if count > 16 else []
    return kept | dict(zip(vectors, range(V0, V0 + count - _SPARE_VECTORS), strict=False))
