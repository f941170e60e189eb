"""Describes an instruction in the words that machine files match on: a mnemonic and tags for its operands."""

from dataclasses import dataclass
from fnmatch import filter as glob_filter
from functools import cache
from types import ModuleType

from iced_x86 import (
    EncodingKind,
    Instruction,
    InstructionInfoFactory,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    Register_,
    RegisterExt,
)

READS = frozenset({OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE})
WRITES = frozenset({OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE})

OPERAND_TAGS = frozenset(
    {"any", "r", "r8", "r16", "r32", "r64", "high", "acc", "cl", "mm", "xmm", "ymm", "zmm", "i", "1", "label"}
    | {"m", "absolute", "sib", "scaled", "three_terms", "repeated"}
    | {"v", "k", "same", "masked", "rip", "broadcast"}
)

_CONDITIONS = ("o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")
_FAMILIES = {f"{stem}cc": [stem + condition for condition in _CONDITIONS] for stem in ("j", "set", "cmov")}
IMMEDIATES = frozenset(value for name, value in vars(OpKind).items() if name.startswith("IMMEDIATE"))
_LABELS = frozenset(value for name, value in vars(OpKind).items() if "BRANCH" in name)
HIGH_BYTES = frozenset({Register.AH, Register.CH, Register.DH, Register.BH})


@dataclass(frozen=True)
class Form:
    mnemonic: str
    operands: tuple[frozenset[str], ...]
    loads: bool
    stores: bool
    pushes: bool
    #: Its memory operand has an index register.
    indexed: bool
    #: It is of the classic shape: two operands, no VEX or EVEX prefix, and a first operand that is read.
    destructive: bool
    is_legacy: bool

    def has(self, tag: str) -> bool:
        return any(tag in tags for tags in self.operands)

    @property
    def register_file(self) -> str:
        """The widest kind of vector register among its operands, if any."""
        return next((kind for kind in ("zmm", "ymm", "xmm", "mm") if self.has(kind)), "")


@cache
def enum_names(enum: ModuleType) -> dict[int, str]:
    """The names of an iced-x86 enumeration, by value."""
    return {value: name for name, value in vars(enum).items() if name.isupper() and isinstance(value, int)}


@cache
def _mnemonics() -> frozenset[str]:
    return frozenset(name.lower() for name in enum_names(Mnemonic).values())


def mnemonic_of(instruction: Instruction) -> str:
    return enum_names(Mnemonic)[instruction.mnemonic].lower()


def is_repeated(instruction: Instruction) -> bool:
    return instruction.is_string_instruction and instruction.has_rep_prefix


@cache
def mnemonics_matching(word: str) -> frozenset[str]:
    """A word is a mnemonic, a family such as jcc, or a pattern such as padd*."""
    if word in _mnemonics():
        return frozenset({word})
    return frozenset(_FAMILIES.get(word) or glob_filter(_mnemonics(), word))


def form_key(instruction: Instruction) -> tuple[int, ...]:
    """Equal for instructions of the same form, and much cheaper than the form."""
    key: list[int] = [instruction.code, instruction.has_rep_prefix, instruction.is_broadcast]
    key.append(instruction.op_mask)
    for operand in range(instruction.op_count):
        kind = instruction.op_kind(operand)
        if kind == OpKind.REGISTER:
            key.append(instruction.op_register(operand))
        elif kind == OpKind.MEMORY:
            key += (-1, instruction.memory_base, instruction.memory_index, instruction.memory_index_scale)
            key.append(instruction.memory_displacement != 0)
        elif kind in IMMEDIATES:
            key.append(instruction.immediate(operand) == 1)
    return tuple(key)


def form_of(instruction: Instruction) -> Form:
    info = InstructionInfoFactory().info(instruction)
    accesses = {memory.access for memory in info.used_memory()}
    is_legacy = instruction.encoding == EncodingKind.LEGACY
    return Form(
        mnemonic_of(instruction),
        tuple(frozenset({"any", *_tags(instruction, operand)}) for operand in range(instruction.op_count)),
        loads=bool(accesses & READS),
        stores=bool(accesses & WRITES),
        pushes=instruction.stack_pointer_increment < 0,
        indexed=instruction.memory_index != Register.NONE,
        destructive=is_legacy and instruction.op_count == 2 and info.op0_access in READS,
        is_legacy=is_legacy,
    )


def _tags(instruction: Instruction, operand: int) -> set[str]:
    kind = instruction.op_kind(operand)
    if kind == OpKind.REGISTER:
        tags = {"same": _repeats_register(instruction, operand)}
        tags["masked"] = not operand and bool(instruction.op_mask)
        return _register_tags(instruction.op_register(operand)) | {tag for tag in tags if tags[tag]}
    if kind in IMMEDIATES:
        return {"i", "1"} if instruction.immediate(operand) == 1 else {"i"}
    if kind in _LABELS:
        return {"label"}
    has_base = instruction.memory_base != Register.NONE
    has_index = instruction.memory_index != Register.NONE
    tags = {
        "m": True,
        "rip": instruction.memory_base == Register.RIP,
        "broadcast": instruction.is_broadcast,
        "repeated": is_repeated(instruction),
        "absolute": kind == OpKind.MEMORY and not has_base and not has_index,
        "sib": has_index or instruction.memory_base in (Register.ESP, Register.RSP),
        "scaled": has_index and instruction.memory_index_scale > 1,
        "three_terms": has_base and has_index and instruction.memory_displacement != 0,
    }
    return {tag for tag, applies in tags.items() if applies}


def _repeats_register(instruction: Instruction, operand: int) -> bool:
    if not operand or instruction.op_kind(operand - 1) != OpKind.REGISTER or instruction.op_mask:
        return False
    before, this = (RegisterExt.full_register(instruction.op_register(n)) for n in (operand - 1, operand))
    return before == this


def _register_tags(register: Register_) -> set[str]:
    is_general = RegisterExt.is_gpr(register)
    tags = {
        "r": is_general, f"r{8 * RegisterExt.size(register)}": is_general, "high": register in HIGH_BYTES,
        "acc": register in (Register.AL, Register.AX, Register.EAX, Register.RAX),
        "cl": register == Register.CL, "mm": RegisterExt.is_mm(register), "xmm": RegisterExt.is_xmm(register),
        "ymm": RegisterExt.is_ymm(register), "zmm": RegisterExt.is_zmm(register),
        "v": RegisterExt.is_vector_register(register), "k": RegisterExt.is_k(register),
    }  # fmt: skip
    return {tag for tag, applies in tags.items() if applies}
