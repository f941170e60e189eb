"""The forms of the operations on vectors. `size` is always the bytes of a vector."""

from collections.abc import Sequence
from itertools import permutations

from roundsmith.compiler.ir.vectors import reordered_table
from roundsmith.compiler.x86.isa.forms import (
    AS_MASK,
    MEMORY,
    RESULT,
    SECOND_RESULT,
    UOP,
    Address,
    Blank,
    Form,
    Line,
)
from roundsmith.compiler.x86.isa.instructions import Imm, Reg
from roundsmith.compiler.x86.isa.registers import GENERAL, K0, MASKS, NARROW_VECTOR, V0, VECTOR
from roundsmith.compiler.x86.isa.vectors import BY_MNEMONIC, READS_FIRST_REGISTER, SUFFIXES

_LOGIC = ("vpand", "vpandn", "vpor", "vpxor")
_SHIFTS = ("vpsll", "vpsrl", "vpsra")
_PREDICATES = {"vpcmpequ": 0, "vpcmpltu": 1}


def move_name(size: int, has_avx: bool) -> str:
    """`movups` is a byte shorter than `movdqu`."""
    return {8: "movq", 64: "vmovdqu32"}.get(size, "vmovdqu" if has_avx else "movups")


def _file(size: int) -> int:
    return VECTOR if size == 64 else NARROW_VECTOR


def load(address: Address, size: int, has_avx: bool) -> list[Form]:
    line: Line = move_name(size, has_avx), (Blank(RESULT, size), address)
    return [Form((line,), address.needs, (_file(size),), (-1,))]


def store(address: Address, size: int, has_avx: bool) -> list[Form]:
    return [Form(((move_name(size, has_avx), (address, Blank(0, size))),), {0: _file(size)} | address.needs)]


def store_mask(address: Address) -> list[Form]:
    place = address._replace(template=address.template._replace(size=4))
    return [Form((("kmovd", (place, Blank(0, 4))),), {0: MASKS} | address.needs)]


def broadcast(address: Address, size: int) -> list[Form]:
    of_a_row = "vbroadcasti32x4" if size == 64 else "vbroadcasti128"
    suffix = SUFFIXES.get(8 * address.template.size)
    line: Line = f"vpbroadcast{suffix}" if suffix else of_a_row, (Blank(RESULT, size), address)
    return [Form((line,), address.needs, (_file(size),), (-1,))]


def gather(address: Address, size: int) -> list[Form]:
    """The result is cleared first, or the gather would wait for its old value."""
    result, everywhere = Blank(RESULT, size), Blank(SECOND_RESULT, size)
    lines: tuple[Line, ...]
    if size == 64:
        start = ("kxnorw", (Blank(SECOND_RESULT), Reg(K0), Reg(K0))), ("vpxord", (result,) * 3)
        lines = *start, ("vpgatherdd", (result, Blank(SECOND_RESULT, AS_MASK), address))
    else:
        cleared = ("vpcmpeqd", (everywhere,) * 3), ("vpxor", (result,) * 3)
        lines = *cleared, ("vpgatherdd", (result, address, everywhere))
    return [Form(lines, address.needs, (VECTOR, MASKS if size == 64 else VECTOR), (-1, -1), 3 * UOP, True)]


def from_scalar(name: str, size: int, has_avx: bool, immediates: Sequence[int]) -> list[Form]:
    """The operations with a scalar operand."""
    low, prefix = Blank(RESULT, min(size, 16)), "v" * has_avx
    if name == "vpinsrd":
        vectors = (low, Blank(0, 16)) if has_avx else (Blank(0, 16),)
        line: Line = prefix + name[1:], (*vectors, Blank(1), Imm(immediates[0]))
        return [Form((line,), {0: NARROW_VECTOR, 1: GENERAL}, (NARROW_VECTOR,), (-1 if has_avx else 0,))]
    scalar = Blank(0, 8 if name[-1] == "q" else 4)
    lines: list[Line] = [(prefix + ("movq" if name[-1] == "q" else "movd"), (low, scalar))]
    if size == 64:
        lines = [(name, (Blank(RESULT, size), scalar))]
    elif name != "vmovd":
        lines.append((name, (Blank(RESULT, size), low)))
    return [Form(tuple(lines), {0: GENERAL}, (_file(size),), (-1,), UOP * len(lines))]


def memory_position(name: str, size: int) -> int | None:
    """The operand that the instruction can take from memory, if any."""
    operands = BY_MNEMONIC[name].operation.operands
    if name.startswith("vpblendm"):
        # It would read only the lanes of its mask, which may be secret.
        return None
    if name in ("vpblendvb", READS_FIRST_REGISTER):
        return 1
    if name == "vpunpckldq" and size == 8:
        # It reads only half a vector.
        return None
    if (
        operands in ("s", "vsi", "w", "hh")
        or name.endswith("d2m")
        or (name[:-1] in _SHIFTS and operands == "vi")
    ):
        return None
    return operands.rindex("v")


def operation(
    name: str, size: int, has_avx: bool, immediates: Sequence[int], folded: tuple[int, Address] | None = None
) -> list[Form]:
    """With `folded`, that input is loaded from that address."""
    described, has_avx = BY_MNEMONIC[name].operation, has_avx and BY_MNEMONIC[name].row.has_vex
    if described.operands in ("w", "hh"):
        return [_on_halves(name, size)]
    count = described.operands.count("v")
    is_free = described.commutes or name == "vpternlogd"
    forms = []
    for order in permutations(range(count)) if is_free else [tuple(range(count))]:
        extras = [reordered_table(immediates[0], order)] if name == "vpternlogd" else immediates
        form = _arranged(name, size, has_avx, extras, order)
        last = order[memory_position(name, size) or 0]
        if folded is None:
            forms.append(form)
            if memory_position(name, size) is not None:
                forms.append(form._replace(needs=form.needs | {last: MEMORY}, cost=UOP + 2))
        elif last == folded[0]:
            mnemonic, operands = form.lines[0]
            operands = tuple(folded[1] if o == Blank(last, size) else o for o in operands)
            needs = {position: need for position, need in form.needs.items() if position != last}
            forms.append(form._replace(lines=((mnemonic, operands),), needs=needs | folded[1].needs))
    return forms


def _on_halves(name: str, size: int) -> Form:
    half, operation = size // 2, BY_MNEMONIC[name].name
    if operation == "join_halves":
        line: Line = name, (Blank(RESULT, size), Blank(0, size), Blank(1, half), Imm(1))
    elif operation == "upper_half":
        line = name, (Blank(RESULT, half), Blank(0, size), Imm(1))
    else:
        line = name, (Blank(RESULT, half), Blank(0, half))
    return Form(
        (line,),
        dict.fromkeys(range(1 + (operation == "join_halves")), NARROW_VECTOR),
        (NARROW_VECTOR,),
        (-1,),
    )


def masked(name: str, size: int) -> list[Form]:
    """Of inputs 1 and 2, into those lanes of input 0 that input 3 has."""
    line: Line = name, (Blank(0, size), Blank(3, AS_MASK), Blank(1, size), Blank(2, size))
    return [Form((line,), {0: VECTOR, 1: VECTOR, 2: VECTOR, 3: MASKS}, (VECTOR,), (0,))]


def _arranged(name: str, size: int, has_avx: bool, immediates: Sequence[int], order: Sequence[int]) -> Form:
    """With the vector inputs in this order, all in registers."""
    described = BY_MNEMONIC[name].operation
    mnemonic = name.partition("_")[0] + "d" * (size == 64 and name in _LOGIC)
    if name[:-1] in _PREDICATES:
        mnemonic, immediates = "vpcmpu" + name[-1], [_PREDICATES[name[:-1]]]
    needs = dict.fromkeys(order, _file(size))
    inputs = [Blank(position, size) for position in order]
    if name == READS_FIRST_REGISTER:
        needs, inputs = dict.fromkeys((0, 1), NARROW_VECTOR & ~(1 << V0)) | {2: 1 << V0}, inputs[:2]
    is_tied = (len(order) == 3 and name != "vpblendvb") or not (
        has_avx or (name.startswith("vpshuf") and described.operands == "vi")
    )
    target = inputs.pop(0) if is_tied else Blank(RESULT, 4 if described.gives_mask else size)
    where = []
    if "k" in described.operands:
        needs[len(order)], where = MASKS, [Blank(len(order), AS_MASK)]
    line: Line = mnemonic if has_avx else mnemonic[1:], (target, *where, *inputs, *map(Imm, immediates))
    return Form(
        (line,), needs, (MASKS if described.gives_mask else needs[0],), (order[0] if is_tied else -1,)
    )
