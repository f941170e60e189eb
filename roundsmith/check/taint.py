"""Follows secrets through linked code from any compiler, along all paths, knowing only the exports' rows.

Nothing says where an array ends, so an access with an index is charged to the nearest array that starts below
it. In doubt a value counts as public: this can miss a leak, which the other witnesses are there to find.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from iced_x86 import FlowControl, Instruction, MemorySizeExt, Mnemonic, OpKind, Register, RegisterExt

from roundsmith.backends.artifact import Artifact
from roundsmith.check.decoding import Code
from roundsmith.compiler.ir.core import signed
from roundsmith.compiler.ir.exports import Export
from roundsmith.compiler.leaks import Kind
from roundsmith.compiler.leaks.facts import Cell, Facts, cells_of, facts_of
from roundsmith.compiler.leaks.timing import DIVISIONS
from roundsmith.run.engines.conventions import convention_of

_STACK, _STATE, _SECRETS = "stack", "state", "secrets"
_CELL = 4
_SP = Register.RSP
_ARGUMENTS_COMPARED = 6


class _Value(NamedTuple):
    """A number, or a place in one of the memories. If it is not exact, it is somewhere from there on."""

    is_secret: bool = False
    memory: str = ""
    offset: int = 0
    is_exact: bool = False
    is_spill: bool = False
    """Of a cell of the stack: it was given a public word, and not just cleared."""

    def plus(self, other: "_Value", factor: int = 1) -> "_Value":
        memory = "" if other.memory and factor < 0 else self.memory or other.memory * (factor == 1)
        is_exact = self.is_exact and other.is_exact and not (other.memory and (self.memory or factor != 1))
        offset = self.offset + factor * other.offset if is_exact or memory else 0
        return _Value(False, memory, offset, is_exact)

    def joined(self, other: "_Value") -> "_Value":
        if self == other:
            return self
        kept = self if self.memory or not other.memory else other
        is_secret, is_exact = self.is_secret or other.is_secret, self.is_exact and self[1:4] == other[1:4]
        return _Value(is_secret, kept.memory, kept.offset, is_exact, self.is_spill and other.is_spill)


_PUBLIC, _SECRET = _Value(), _Value(True)


def _number(value: int) -> _Value:
    return _Value(offset=value, is_exact=True)


@dataclass
class _Memory:
    cells: dict[int, _Value] = field(default_factory=dict)
    arrays: dict[int, bool] = field(default_factory=dict)
    """By where each starts, whether it has been given a secret."""

    def read(self, at: _Value, size: int) -> _Value:
        starts = sorted(self.arrays)
        nearest = bisect_right(starts, at.offset)
        unwritten = _Value(self.arrays[starts[nearest - 1]]) if nearest else _SECRET
        values = [self.cells.get(offset, unwritten) for offset in _cells(at.offset, size)]
        is_secret = any(value.is_secret for value in values) or (
            not at.is_exact and self.arrays.get(at.offset)
        )
        return (
            values[0]._replace(is_secret=bool(is_secret), is_spill=False)
            if at.is_exact and size >= _CELL
            else _Value(bool(is_secret))
        )

    def write(self, at: _Value, size: int, value: _Value, replaces: bool) -> None:
        if not at.is_exact:
            self.arrays[at.offset] = value.is_secret or self.arrays.get(at.offset, False)
            return
        is_whole = replaces and size >= _CELL
        if is_whole and at.offset in self.arrays:
            # The place may have passed to another array.
            self.arrays[at.offset] = value.is_secret
        for offset in _cells(at.offset, size):
            self.cells[offset] = value if is_whole else self.cells.get(offset, value).joined(value)
            value = _Value(value.is_secret, is_spill=value.is_spill)

    def copy(self) -> "_Memory":
        return _Memory(dict(self.cells), dict(self.arrays))


def _cells(offset: int, size: int) -> range:
    return range(offset - offset % _CELL, offset + max(1, size), _CELL)


@dataclass
class _State:
    secret: set[Cell]
    known: dict[int, _Value]
    """For whole general registers. Their secrecy is in `secret`."""
    stack: _Memory

    def copy(self) -> "_State":
        return _State(set(self.secret), dict(self.known), self.stack.copy())

    def joined(self, other: "_State") -> "_State":
        known = {
            name: self.known.get(name, _PUBLIC).joined(other.known.get(name, _PUBLIC))
            for name in self.known | other.known
        }
        cells, arrays = other.stack.cells | self.stack.cells, other.stack.arrays | self.stack.arrays
        cells |= {at: cells[at].joined(value) for at, value in other.stack.cells.items() - cells.items()}
        arrays |= {at: True for at, is_secret in other.stack.arrays.items() if is_secret}
        return _State(self.secret | other.secret, known, _Memory(cells, arrays))

    def get(self, register: int) -> _Value:
        value = self.known.get(RegisterExt.full_register(register), _PUBLIC)  # type: ignore[arg-type]
        return value if RegisterExt.size(register) >= _CELL else _PUBLIC  # type: ignore[arg-type]


def leaks_in_bytes(code: Code, artifact: Artifact) -> Iterator[tuple[Kind, Instruction]]:
    """`eKey` has a secret wherever any export can put one, so all are followed until that is settled."""
    follower, before = _Follower(code, artifact), None
    while before != follower.ekey:
        before = follower.ekey.copy()
        follower.start_again()
        for name, row in artifact.exports.items():
            if name != "Wipe":
                follower.export(code.image.symbols[artifact.prefix + name], row)
    return ((kind, code.instructions[address]) for address, kind in sorted(follower.found.items()))


class _Follower:
    def __init__(self, code: Code, artifact: Artifact) -> None:
        self.code, self.artifact, self.convention = code, artifact, convention_of(artifact)
        self.word, self.ekey = artifact.bits // 8, _Memory()
        self.facts = {
            at: facts_of(code.image.read(at, each.len), artifact.bits)
            for at, each in code.instructions.items()
        }
        self.joins = {target for each in code.instructions.values() for target in code.targets(each)}
        self.start_again()

    def start_again(self) -> None:
        self.found: dict[int, Kind] = {}
        self._calls: dict[object, tuple[set[Cell], set[Cell], dict[int, _Value]]] = {}

    def export(self, entry: int, row: Export) -> None:
        state = _State(set(), {_SP: _Value(False, _STACK, 0, True)}, _Memory())
        free, place = list(self.convention.argument_registers), self.word + self.convention.home_bytes
        for argument in row.arguments:
            is_public = "*" not in argument.declaration or (argument.role == "chain" and row.mode == "ctr")
            memory = _STATE if argument.role == "state" else _SECRETS
            value, size = (
                _PUBLIC if is_public else _Value(False, memory, 0, True),
                max(self.word, argument.bits // 8),
            )
            if free:
                state.known[getattr(Register, free.pop(0).upper())] = value
            else:
                state.stack.write(_number(place), size, value, True)
                place += size
        self._function(entry, state)

    def _function(self, entry: int, start: _State) -> _State:
        states, pending, end = {entry: start}, [entry], None

        def reach(address: int, state: _State) -> None:
            joined = states[address].joined(state) if address in states else state.copy()
            if states.get(address) != joined:
                states[address] = joined
                if address not in pending:
                    heapq.heappush(pending, address)

        while pending:
            state = states[address := heapq.heappop(pending)].copy()
            while instruction := self.code.instructions.get(address):
                flow, address = instruction.flow_control, instruction.next_ip
                if flow == FlowControl.NEXT:
                    self._step(instruction, state)
                elif flow in (FlowControl.CALL, FlowControl.INDIRECT_CALL):
                    state = self._call(instruction, state)
                elif flow == FlowControl.RETURN:
                    end = end.joined(state) if end else state
                    break
                else:
                    self._expose(self.facts[instruction.ip].reads, Kind.BRANCH, instruction, state)
                    for target in self.code.targets(instruction):
                        reach(target, state)
                    if flow != FlowControl.CONDITIONAL_BRANCH:
                        break
                if address in self.joins:
                    reach(address, state)
                    break
        return end or start

    def _call(self, instruction: Instruction, state: _State) -> _State:
        """A function is followed once for each kind of arguments. Later calls replay only its registers."""
        targets, top = self.code.targets(instruction), state.known[_SP]
        if targets in ([], [instruction.next_ip]):
            return self._pushed(state, _PUBLIC) if targets else state
        stacked = (state.stack.cells.get(top.offset + _CELL * n, _PUBLIC) for n in range(_ARGUMENTS_COMPARED))
        passed = [(value.is_secret, value.memory) for value in stacked] if self.word == _CELL else []
        memories = frozenset((name, value.memory) for name, value in state.known.items() if value.memory)
        key = targets[0], *passed, memories, frozenset(state.secret.intersection(_GENERAL_CELLS))
        if key not in self._calls:
            self._calls[key] = set(), set(), {}
            after = self._function(targets[0], self._pushed(state.copy(), _PUBLIC))
            changed = {name: _PUBLIC for name, value in after.known.items() if state.known.get(name) != value}
            self._calls[key] = after.secret - state.secret, state.secret - after.secret, changed
            # Only a path that is never taken writes over a spill, such as a loop too wide for its buffer.
            spills = {at: cell for at, cell in state.stack.cells.items() if cell.is_spill}
            cells = {at: cell for at, cell in (after.stack.cells | spills).items() if at >= top.offset}
            arrays = {at: held for at, held in after.stack.arrays.items() if at >= top.offset}
            state.stack = _Memory(cells, arrays)
        gained, lost, changed = self._calls[key]
        kept = {getattr(Register, name.upper()) for name in self.convention.callee_saved}
        saved = {cell for register in kept for cell in cells_of(register)}
        state.secret = state.secret - (lost - saved) | gained - saved
        state.known |= dict.fromkeys(changed.keys() - map(RegisterExt.full_register, kept) - {_SP}, _PUBLIC)
        return state

    def _pushed(self, state: _State, value: _Value) -> _State:
        state.known[_SP] = state.known[_SP].plus(_number(-self.word))
        state.stack.write(state.known[_SP], self.word, value, True)
        return state

    def _expose(self, cells: tuple[Cell, ...], kind: Kind, instruction: Instruction, state: _State) -> None:
        if not state.secret.isdisjoint(cells):
            self.found.setdefault(instruction.ip, kind)

    def _place(self, instruction: Instruction, state: _State) -> _Value:
        place = _number(signed(instruction.memory_displacement & (1 << 8 * self.word) - 1, 8 * self.word))
        for register, scale in (
            (instruction.memory_base, 1),
            (instruction.memory_index, instruction.memory_index_scale),
        ):
            place = place.plus(state.get(register), scale) if register else place
        return place

    def _operand(self, instruction: Instruction, position: int, state: _State, loaded: _Value) -> _Value:
        kind = instruction.op_kind(position)
        if kind == OpKind.REGISTER:
            return state.get(instruction.op_register(position))
        return (
            loaded
            if kind == OpKind.MEMORY
            else _number(signed(instruction.immediate(position) & 0xFFFF_FFFF, 32))
        )

    def _step(self, instruction: Instruction, state: _State) -> None:
        facts, mnemonic = self.facts[instruction.ip], instruction.mnemonic
        if mnemonic in (Mnemonic.VZEROUPPER, Mnemonic.NOP):
            return
        if mnemonic == Mnemonic.LEAVE:
            state.known[_SP] = state.known.get(Register.RBP, state.known[_SP])
        is_popped = mnemonic in (Mnemonic.POP, Mnemonic.LEAVE)
        place = (
            state.known[_SP]
            if is_popped
            else self._place(instruction, state)
            if facts.size or facts.mnemonic == "lea"
            else _PUBLIC
        )
        memory = {_STACK: state.stack, _STATE: self.ekey}.get(place.memory)
        loaded = _PUBLIC
        if facts.loads:
            loaded = (
                memory.read(place, facts.size or self.word) if memory else _Value(place.memory == _SECRETS)
            )
        is_secret = loaded.is_secret or not state.secret.isdisjoint(facts.reads)
        self._expose(facts.address, Kind.ADDRESS, instruction, state)
        if facts.mnemonic in DIVISIONS and is_secret:
            self.found.setdefault(instruction.ip, Kind.VARIABLE_TIME)
        self._expose(
            facts.shift_count * self.artifact.shift_counts_leak, Kind.VARIABLE_TIME, instruction, state
        )
        value = loaded if is_popped else self._result(instruction, state, place, loaded)
        if mnemonic == Mnemonic.PUSH:
            self._pushed(state, value._replace(is_secret=is_secret, is_spill=not is_secret))
        elif facts.stores and memory is state.stack:
            # Only on the stack is it known what was written last.
            stored = _on_the_stack(instruction, value._replace(is_secret=is_secret), state)
            state.stack.write(place, facts.size, stored, True)
        elif facts.stores and memory:
            memory.write(place, facts.size, _Value(is_secret), False)
        if is_popped:
            state.known[_SP] = place.plus(_number(self.word))
        self._write(instruction, facts, state, value._replace(is_secret=is_secret))

    def _result(self, instruction: Instruction, state: _State, place: _Value, loaded: _Value) -> _Value:
        """As far as addresses need it."""
        mnemonic = instruction.mnemonic
        if mnemonic == Mnemonic.LEA:
            return place
        if mnemonic not in _MOVES_ADDRESSES and not self.facts[instruction.ip].mnemonic.startswith("cmov"):
            return _PUBLIC
        first, last = (self._operand(instruction, n, state, loaded) for n in (0, instruction.op_count - 1))
        if mnemonic in (Mnemonic.MOV, Mnemonic.PUSH):
            return last
        if mnemonic == Mnemonic.AND:
            return (
                first._replace(offset=first.offset & last.offset)
                if first.memory and last.is_exact
                else _PUBLIC
            )
        if mnemonic in _SIGNS:
            return first.plus(last if instruction.op_count > 1 else _number(1), _SIGNS[mnemonic])
        return first.joined(last)

    def _write(self, instruction: Instruction, facts: Facts, state: _State, value: _Value) -> None:
        if facts.swaps:
            swapped = [b for pair in facts.swaps for a, b in (pair, pair[::-1]) if a in state.secret]
            state.secret = state.secret.difference(*facts.swaps).union(swapped)
        elif instruction.mnemonic == Mnemonic.MOV and instruction.op0_kind == instruction.op1_kind:
            # Part by part, since a byte may be copied with its whole register.
            pairs = zip(cells_of(instruction.op0_register), cells_of(instruction.op1_register), strict=False)
            copied = [new for new, old in pairs if old in state.secret]
            state.secret = state.secret.difference(facts.writes).union(copied)
        elif value.is_secret:
            state.secret.update(facts.writes, facts.may_write)
        else:
            state.secret.difference_update(facts.writes)
        for cell in (*facts.writes, *facts.may_write):
            state.known.pop(_GENERAL_CELLS.get(cell, 0), None)
        target = instruction.op0_register if instruction.op_count else Register.NONE
        if value[1:] != _PUBLIC[1:] and target and instruction.mnemonic != Mnemonic.PUSH:
            state.known[RegisterExt.full_register(target)] = value._replace(is_secret=False)


def _on_the_stack(store: Instruction, value: _Value, state: _State) -> _Value:
    """A byte may be spilled with its whole register, whatever the rest still holds."""
    if store.mnemonic != Mnemonic.MOV:
        return value
    is_secret = not state.secret.isdisjoint(cells_of(store.op1_register)[:1])
    is_word = MemorySizeExt.size(store.memory_size) >= _CELL
    return value._replace(is_secret=is_secret, is_spill=is_word and not is_secret and value != _number(0))


_SIGNS = {Mnemonic.ADD: 1, Mnemonic.INC: 1, Mnemonic.SUB: -1, Mnemonic.DEC: -1}
_MOVES_ADDRESSES = {Mnemonic.MOV, Mnemonic.PUSH, Mnemonic.AND, *_SIGNS}
_GENERAL_CELLS = {cell: name for name in range(Register.RAX, Register.R15 + 1) for cell in cells_of(name)}
