"""Picks the encoding of each instruction, which is the shortest, as in NASM, and has iced-x86 encode it."""

import functools
from collections import defaultdict
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import OpCodeOperandKind, OpKind, Register

from roundsmith.compiler.machines.forms import enum_names
from roundsmith.compiler.x86.isa.instructions import Imm, Label, Masked, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import K1, MM0, V0

_IMMEDIATE_KINDS = {
    "IMM8_CONST_1": (OpKind.IMMEDIATE8, 1, 1),
    "IMM8SEX32": (OpKind.IMMEDIATE8TO32, -128, 127),
    "IMM8SEX64": (OpKind.IMMEDIATE8TO64, -128, 127),
    "IMM8": (OpKind.IMMEDIATE8, -128, 255),
    "IMM16": (OpKind.IMMEDIATE16, -(1 << 15), (1 << 16) - 1),
    "IMM32": (OpKind.IMMEDIATE32, -(1 << 31), (1 << 31) - 1),
    "IMM32SEX64": (OpKind.IMMEDIATE32TO64, -(1 << 31), (1 << 31) - 1),
    "IMM64": (OpKind.IMMEDIATE64, -(1 << 63), (1 << 63) - 1),
}
_SYNONYMS = {"jz": "je", "jnz": "jne", "cmovz": "cmove", "cmovnz": "cmovne"}


class _Form(NamedTuple):
    code: iced.Code_
    kinds: tuple[str, ...]
    memory_size: int
    broadcast_size: int
    has_vex: bool


@functools.cache
def _codes() -> dict[str, list[iced.Code_]]:
    mnemonics = enum_names(iced.Mnemonic)
    codes: dict[str, list[iced.Code_]] = defaultdict(list)
    for code, name in enum_names(iced.Code).items():
        if not name.startswith(("XOP", "MVEX", "D3NOW", "VEX_KNC")) and not name.endswith("_82"):
            info = iced.OpCodeInfo(code)  # type: ignore[arg-type]
            codes[mnemonics[info.mnemonic].lower()] += [info.code] * info.is_instruction
    return codes


@functools.cache
def _forms(mnemonic: str, bits: int) -> list[_Form]:
    names, forms = enum_names(OpCodeOperandKind), []
    for info in map(iced.OpCodeInfo, _codes()[_SYNONYMS.get(mnemonic, mnemonic)]):
        kinds = tuple(names[kind] for kind in info.op_kinds())
        is_16_bit_control = info.operand_size == 16 and not any("16" in k and "BR" not in k for k in kinds)
        if (info.mode32 if bits == 32 else info.mode64) and not is_16_bit_control:
            whole, repeated = map(iced.MemorySizeExt.size, (info.memory_size, info.broadcast_memory_size))
            forms.append(_Form(info.code, kinds, whole, repeated, info.encoding != iced.EncodingKind.LEGACY))
    return forms


def _fits(operand: Operand, kind: str, form: _Form, is_short: bool) -> bool:
    if isinstance(operand, Reg):
        name = str(operand).upper()
        family = f"R{8 * operand.size}" if operand.number < MM0 else name.rstrip("0123456789")
        return kind.startswith(family + "_") or kind == name
    if isinstance(operand, Mem):
        if operand.is_gather:
            return kind == f"MEM_VSIB32{'XYZ'[operand.vector // 32]}"
        size = form.broadcast_size if operand.vector else form.memory_size
        return kind == "MEM" or (kind.endswith("_OR_MEM") and size == operand.size)
    if isinstance(operand, Imm):
        limits = _IMMEDIATE_KINDS.get(kind)
        return limits is not None and limits[1] <= operand.value <= limits[2]
    return kind in (("BR32_1", "BR64_1") if is_short else ("BR32_4", "BR64_4"))


def _register(number: int | None, size: int, is_high: bool = False) -> iced.Register_:
    name = "NONE" if number is None else str(Reg(number, size, is_high)).upper()
    found: iced.Register_ = getattr(Register, name.removesuffix("B") + "L" * name.endswith("B"))
    return found


def number_of(register: iced.Register_) -> int | None:
    """Our number for one of iced-x86's registers."""
    ext = iced.RegisterExt
    number = ext.number(ext.full_register(register))
    if ext.is_k(register):
        return K1 + number - 1 if number else None
    if ext.is_vector_register(register):
        return V0 + number
    return number if ext.is_gpr(register) else MM0 + number if ext.is_mm(register) else None


def _make(form: _Form, operands: tuple[Operand, ...], bits: int) -> iced.Instruction:
    made = iced.Instruction.create(form.code)
    made.code_size = iced.CodeSize.CODE32 if bits == 32 else iced.CodeSize.CODE64
    for position, (kind, operand) in enumerate(zip(form.kinds, operands, strict=True)):
        if isinstance(operand, Reg):
            made.set_op_kind(position, OpKind.REGISTER)
            made.set_op_register(position, _register(*operand))
        elif isinstance(operand, Mem):
            made.set_op_kind(position, OpKind.MEMORY)
            _set_address(made, operand, bits)
        elif isinstance(operand, Imm):
            made.set_op_kind(position, _IMMEDIATE_KINDS[kind][0])
            made.set_immediate_i64(position, operand.value)
        else:
            made.set_op_kind(position, OpKind.NEAR_BRANCH32 if bits == 32 else OpKind.NEAR_BRANCH64)
    return made


def _set_address(made: iced.Instruction, place: Mem, bits: int) -> None:
    word = bits // 8
    place = place.as_nasm_has_it()
    made.memory_base = Register.RIP if is_relative(place, bits) else _register(place.base, word)
    made.memory_index = _register(place.index, place.vector if place.is_gather else word)
    made.memory_index_scale = place.scale if place.index is not None else 1
    made.memory_displacement = place.offset & (1 << bits) - 1
    made.memory_displ_size = word if place.symbol or place.base is None else 1 if place.offset else 0
    made.is_broadcast = bool(place.vector) and not place.is_gather


def is_relative(place: Mem, bits: int) -> bool:
    """To the instruction pointer."""
    return bits == 64 and bool(place.symbol) and place.base is None


@functools.lru_cache(maxsize=1 << 16)
def _choose(
    mnemonic: str, given: tuple[Operand, ...], is_short: bool, bits: int
) -> tuple[iced.Instruction, bytes]:
    best: tuple[iced.Instruction, bytes] | None = None
    operands = tuple(operand for operand in given if not isinstance(operand, Masked))
    absolute = bits == 32 and any(isinstance(o, Mem) and o.base is None and o.index is None for o in operands)
    for form in _forms(mnemonic, bits):
        plain = tuple("MEM" if kind == "MEM_OFFS" and absolute else kind for kind in form.kinds)
        fits = (_fits(o, k, form, is_short) for o, k in zip(operands, plain, strict=True))
        if len(plain) == len(operands) and all(fits):
            made, encoder = _make(form, operands, bits), iced.Encoder(bits)
            for masked in (operand for operand in given if isinstance(operand, Masked)):
                made.op_mask = _register(masked.number, 4)
            made.len = made.next_ip = encoder.encode(made, 0)
            if best is None or made.len < best[0].len:
                best = made, encoder.take_buffer()
            if form.has_vex:
                # Here NASM takes the first that fits.
                break
    if best is None:
        raise ValueError(f"x86 has no {mnemonic} {given}")
    return best


@functools.lru_cache(maxsize=1 << 17)
def encoded(
    mnemonic: str, operands: tuple[Operand, ...], is_short: bool = False, bits: int = 32
) -> tuple[iced.Instruction, bytes]:
    """A symbol counts as address 0, and so does a label. The result is shared: copy it before changing it."""
    unnamed = (Label("") if isinstance(o, Label) else o for o in operands)
    anonymous = tuple(
        o._replace(region="", symbol="?" * bool(o.symbol)) if isinstance(o, Mem) else o for o in unnamed
    )
    return _choose(mnemonic, anonymous, is_short, bits)
