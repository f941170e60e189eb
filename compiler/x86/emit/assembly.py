"""A whole module as machine code: instructions with their offsets, and bytes with their relocations."""

import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import iced_x86 as iced

from roundsmith.compiler.ir.core import Table, unique_name
from roundsmith.compiler.ir.vectors import split
from roundsmith.compiler.x86.isa.encoding import encoded, is_relative
from roundsmith.compiler.x86.isa.instructions import CPU_WORD, LITERAL, TABLES, Imm, Instruction, Label
from roundsmith.compiler.x86.select.lower import GOT

CODE_ALIGNMENT = 16
TABLE_ALIGNMENT = 64
_NOP = b"\x90"
_WIDE_IMMEDIATE = Imm(1 << 30)


@dataclass(frozen=True)
class Routine:
    name: str
    is_exported: bool
    code: list[Instruction]


class Relocation(NamedTuple):
    offset: int
    kind: Literal["absolute", "from_got", "got", "relative"]
    symbol: str


class Placed(NamedTuple):
    instruction: Instruction
    offset: int
    size: int


@dataclass
class Assembly:
    routines: list[Routine]
    tables: Mapping[str, Table]
    pic: bool
    bits: int = 32
    text: bytes = b""
    placed: dict[str, list[Placed]] = field(default_factory=dict)
    starts: dict[str, int] = field(default_factory=dict)
    relocations: list[Relocation] = field(default_factory=list)
    data: bytes = b""
    table_offsets: dict[str, int] = field(default_factory=dict)

    @property
    def has_cpu_word(self) -> bool:
        return any(relocation.symbol == CPU_WORD for relocation in self.relocations)

    @property
    def uses_got(self) -> bool:
        return self.pic and self.bits == 32 and bool(self.tables or self.has_cpu_word)


def is_jump(instruction: Instruction) -> bool:
    return instruction.mnemonic[0] == "j"


def assemble(routines: list[Routine], tables: Mapping[str, Table], pic: bool, bits: int = 32) -> Assembly:
    """A relocated field holds its addend, which is the offset within the tables.

    That of a relative one is less the bytes from the field to the end of its instruction.
    """
    routines, tables = _with_constants(routines, tables)
    assembly = Assembly(routines, tables, pic, bits)
    data = bytearray()
    for name, table in tables.items():
        data += bytes(-len(data) % TABLE_ALIGNMENT)
        assembly.table_offsets[name] = len(data)
        data += table.bytes
    labels, end = {}, 0
    for routine in routines:
        assembly.starts[routine.name] = end + -end % CODE_ALIGNMENT
        name = routine.name
        assembly.placed[name], labels[name] = _place(routine.code, assembly.starts[name], bits)
        end = assembly.placed[routine.name][-1].offset + assembly.placed[routine.name][-1].size
    text = bytearray()
    for routine in routines:
        text += _NOP * (assembly.starts[routine.name] - len(text))
        visible = assembly.starts | labels[routine.name]
        for placed in assembly.placed[routine.name]:
            text += _encode(assembly, placed, visible)
    assembly.text, assembly.data = bytes(text), bytes(data)
    return assembly


def _with_constants(
    routines: list[Routine], tables: Mapping[str, Table]
) -> tuple[list[Routine], dict[str, Table]]:
    """Makes a table of each literal."""
    names: dict[str, str] = {}
    every, sizes = dict(tables), Counter[str]()
    for place in (each.memory for routine in routines for each in routine.code):
        if place and place.symbol.startswith(LITERAL):
            sizes[place.symbol] = max(sizes[place.symbol], place.size)

    def named(instruction: Instruction) -> Instruction:
        place = instruction.memory
        if place is None or not place.symbol.startswith(LITERAL):
            return instruction
        if place.symbol not in names:
            name = names[place.symbol] = unique_name(f"vector{len(names)}", every)
            every[name] = Table(4, tuple(split(int(place.symbol[1:], 16), 8 * sizes[place.symbol], 32)))
        return instruction.at(place._replace(symbol=names[place.symbol]))

    return [replace(routine, code=list(map(named, routine.code))) for routine in routines], every


def _place(code: list[Instruction], start: int, bits: int) -> tuple[list[Placed], dict[str, int]]:
    """Every jump starts short, and grows if it does not reach."""
    sizes = [_least_size(instruction, bits) for instruction in code]
    while True:
        placed, labels, offset = [], {}, start
        for instruction, size in zip(code, sizes, strict=True):
            if instruction.mnemonic == "label":
                labels[_target(instruction)] = offset
            padding = -offset % CODE_ALIGNMENT if instruction.mnemonic == "align" else 0
            placed.append(Placed(instruction, offset, size + padding))
            offset += placed[-1].size
        short = ((n, i, at + size) for n, (i, at, size) in enumerate(placed) if is_jump(i) and size == 2)
        too_far = [n for n, jump, end in short if not -128 <= labels[_target(jump)] - end < 128]
        if not too_far:
            return placed, labels
        for position in too_far:
            sizes[position] = len(encoded(code[position].mnemonic, code[position].operands, bits=bits)[1])


def _target(instruction: Instruction) -> str:
    label = instruction.operands[-1]
    assert isinstance(label, Label)
    return label.name


def _least_size(instruction: Instruction, bits: int) -> int:
    if instruction.mnemonic in ("label", "align"):
        return 0
    if instruction.mnemonic == "add_got":
        return len(encoded("add", (instruction.operands[0], _WIDE_IMMEDIATE))[1])
    return len(encoded(instruction.mnemonic, instruction.operands, is_jump(instruction), bits)[1])


def _encode(assembly: Assembly, placed: Placed, labels: Mapping[str, int]) -> bytes:
    instruction, offset, size = placed
    if instruction.mnemonic in ("label", "align"):
        return _NOP * size
    if instruction.mnemonic == "add_got":
        assembly.relocations.append(Relocation(offset + size - 4, "got", GOT))
        opcode = encoded("add", (instruction.operands[0], _WIDE_IMMEDIATE))[1][:-4]
        return opcode + struct.pack("<i", offset + size - 4 - labels[_target(instruction)])
    bits, place = assembly.bits, instruction.memory
    is_short = is_jump(instruction) and size == 2
    made, plain = encoded(instruction.mnemonic, instruction.operands, is_short, bits)
    if not (place.symbol if place else any(isinstance(operand, Label) for operand in instruction.operands)):
        return plain
    made, encoder = made.copy(), iced.Encoder(bits)
    if place is None:
        made.near_branch64 = labels[_target(instruction)]
        encoder.encode(made, offset)
        return encoder.take_buffer()
    encoder.encode(made, 0)
    at = encoder.get_constant_offsets().displacement_offset
    distance = place.offset + (
        0 if place.symbol in (TABLES, CPU_WORD) else assembly.table_offsets[place.symbol]
    )
    if is_relative(place, bits):
        distance -= size - at
        assembly.relocations.append(Relocation(offset + at, "relative", place.symbol))
    elif bits == 32:
        kind: Literal["from_got", "absolute"] = "from_got" if assembly.pic else "absolute"
        assembly.relocations.append(Relocation(offset + at, kind, place.symbol))
    return plain[:at] + struct.pack("<i", distance) + plain[at + 4 :]
