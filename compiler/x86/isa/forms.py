"""The ways to do each operation: instructions with blanks for registers, and what each blank needs.

The allocator knows no instruction. It takes whichever form costs least where the values are at the moment.
"""

from collections.abc import Sequence
from typing import NamedTuple

from roundsmith.compiler.x86.isa.instructions import Imm, Masked, Mem, Operand, Reg
from roundsmith.compiler.x86.isa.registers import (
    EAX,
    ECX,
    EDX,
    GENERAL,
    LEGACY,
    MASKS,
    MMX,
    VECTOR,
    WITH_BYTES,
)

MEMORY = 1 << 62
"""Beside the registers in a mask: a slot of the frame."""
INPUTS, RESULTS = 4, 2
RESULT, SECOND_RESULT = INPUTS, INPUTS + 1
AS_MASK = 0
"""The size of a blank that masks the operand before it."""
UOP = 10
"""The cost of one µop. Lesser drawbacks are fractions of it."""

_MMX_NAMES = {"xor": "pxor", "and": "pand", "or": "por", "add": "paddd", "sub": "psubd"}


class Blank(NamedTuple):
    """Where an input, or from `RESULT` on a result, is when the instruction runs."""

    position: int
    size: int = 4
    is_high: bool = False


class Address(NamedTuple):
    """`template`, with the registers of two inputs filled in."""

    template: Mem
    base: int | None = None
    scaled: int | None = None
    is_gather: bool = False

    @property
    def needs(self) -> dict[int, int]:
        files = (self.base, GENERAL), (self.scaled, VECTOR if self.is_gather else GENERAL)
        return {position: file for position, file in files if position is not None}


Line = tuple[str, tuple["Blank | Address | Operand", ...]]


class Form(NamedTuple):
    lines: tuple[Line, ...]
    needs: dict[int, int]
    """The places in which each input can be."""
    gives: tuple[int, ...] = ()
    """The registers in which each result can be. One that the operation does not have is scratch."""
    ties: tuple[int, ...] = ()
    """The input that each result overwrites, or -1."""
    cost: int = UOP
    writes_early: bool = False
    """It writes a result before it has read every input."""


_0, _1, _2, _3, _R, _S = map(Blank, range(INPUTS + RESULTS))

COPY, UNPARK, RELOAD, PARK, SPILL = range(5)
MOVES_A_FILE = 5


def moves(word: int, vector: int, vector_move: str) -> list[Form]:
    """Those of the general registers, of the vector registers and of the masks. Only the first can park."""

    def of_file(file: int, mnemonic: str, size: int) -> list[Form]:
        line: Line = mnemonic, (Blank(RESULT, size), Blank(0, size))
        places = (file, file), (MMX, GENERAL), (MEMORY, file), (GENERAL, MMX), (file, MEMORY)
        return [
            Form((("movd", (_R, _0)) if MMX in (source, target) else line,), {0: source}, (target,))
            for source, target in places
        ]

    # The search times every form, even those of a file that the target lacks.
    unused = of_file(GENERAL, "mov", word)
    vectors = of_file(VECTOR, vector_move, vector) if vector else unused
    return [*unused, *vectors, *(of_file(MASKS, "kmovd", 4) if vector == 64 else unused)]


def widened(forms: Sequence[Form]) -> list[Form]:
    """The same on 64 bits."""

    def wide(line: Line) -> Line:
        operands = (o._replace(size=8) if isinstance(o, Blank) and o.size == 4 else o for o in line[1])
        return line[0], tuple(operands)

    return [form._replace(lines=tuple(map(wide, form.lines))) for form in forms]


def with_loads_fused(forms: Sequence[Form]) -> list[Form]:
    """No form costs a whole µop more than it has instructions. One that loads loses a tie."""

    def fused(form: Form) -> Form:
        least = UOP * len(form.lines)
        is_cheaper = form.cost >= least + UOP - 1 and MMX not in form.gives
        return form._replace(cost=least + 1 + (form.cost - least + 1) % UOP) if is_cheaper else form

    return list(map(fused, forms))


def _in_place(lines: Sequence[Line], needs: dict[int, int], tied: int = 0, cost: int = UOP) -> Form:
    return Form(tuple(lines), {tied: GENERAL} | needs, (needs.get(tied, GENERAL),), (tied,), cost)


def _fresh(lines: Sequence[Line], needs: dict[int, int], cost: int = UOP, gives: int = GENERAL) -> Form:
    return Form(tuple(lines), needs, (gives,), (-1,), cost)


def _or_from_slot(form: Form, position: int) -> list[Form]:
    """Also with one input read straight from the frame."""
    return [form, form._replace(needs=form.needs | {position: MEMORY}, cost=form.cost + UOP - 1)]


def _lea(base: int | None, index: int | None, scale: int = 1, offset: int = 0) -> Form:
    if base is None and scale <= 2:
        # Without a base, an index would need four bytes of displacement.
        base, index, scale = index, index if scale == 2 else None, 1
    address = Address(Mem("", None, offset, None, scale), base, index)
    return _fresh([("lea", (_R, address))], address.needs, UOP + 3)


def constant(value: Imm) -> list[Form]:
    return [_fresh([("mov", (_R, value))], {})]


def load(address: Address) -> list[Form]:
    return [_fresh([("mov" if address.template.size >= 4 else "movzx", (_R, address))], address.needs)]


def address_of(place: Mem) -> list[Form]:
    return [_fresh([("lea", (_R, place))], {})]


def located(address: Address) -> list[Form]:
    return [_fresh([("lea", (_R, address))], address.needs)]


def scaled_sum(has_base: bool, scale: int, offset: int) -> list[Form]:
    """Input 0 times `scale`, plus input 1 and `offset`."""
    return [_lea(1 if has_base else None, 0, scale, offset)]


def store(address: Address, value: Imm | None, with_bytes: int = WITH_BYTES) -> list[Form]:
    size = address.template.size
    if value is not None:
        stored = Imm(value.value & (1 << 8 * size) - 1) if size < 4 else value
        return [Form((("mov", (address, stored)),), address.needs)]
    needs = {0: with_bytes if size == 1 else GENERAL} | address.needs
    forms = [Form((("mov", (address, Blank(0, size))),), needs)]
    return forms + [Form((("movd", (address, _0)),), {0: MMX} | address.needs, cost=UOP + 1)] * (size == 4)


def part(low: int, size: int, is_top: bool, with_bytes: int = WITH_BYTES) -> list[Form]:
    """The byte at bit 0 or 8, or the low 16 or 32 bits. `is_top` says that no bit above it is set."""
    line: Line = "movzx" if size < 4 else "mov", (_R, Blank(0, size, low == 8))
    if low:
        shifted = _in_place([("shr", (_0, Imm(8)))], {}, cost=UOP + 3)
        return [_fresh([line], {0: WITH_BYTES}, gives=LEGACY), *[shifted] * is_top]
    extended = _fresh([line], {0: with_bytes if size == 1 else GENERAL})
    masked = _in_place([("and", (_0, Imm((1 << 8 * size) - 1)))], {}, cost=UOP + 3)
    return [extended, extended._replace(needs={0: MEMORY}), *[masked] * (size < 4)]


ONE_INSTRUCTION = {"bswap": "bswap"}
"""For each operation on words that is just one, its mnemonic. It overwrites its first operand."""


def one_instruction(opcode: str, operands: int) -> list[Form]:
    needs = dict.fromkeys(range(1, operands), GENERAL)
    return [_in_place([(ONE_INSTRUCTION[opcode], (_0, _1, _2)[:operands])], needs)]


def unary(mnemonic: str, count: int | None = None, bits: int = 32, has_bmi2: bool = False) -> list[Form]:
    if count is None:
        return [_in_place([(mnemonic, (_0,))], {})]
    others = [_lea(None, 0, 1 << count)] if mnemonic == "shl" and count <= 3 else []
    if has_bmi2 and mnemonic in ("rol", "ror"):
        line: Line = "rorx", (_R, _0, Imm(count if mnemonic == "ror" else bits - count))
        # A rotation by 1 is two µops in its short form.
        others = _or_from_slot(_fresh([line], {0: GENERAL}, UOP + (-1 if count in (1, bits - 1) else 1)), 0)
    if mnemonic == "rol" and count > bits // 2:
        mnemonic, count = "ror", bits - count
    line = ("add", (_0, _0)) if (mnemonic, count) == ("shl", 1) else (mnemonic, (_0, Imm(count)))
    return [_in_place([line], {}), *others]


def shift(mnemonic: str, has_bmi2: bool = False) -> list[Form]:
    if has_bmi2 and mnemonic in ("shl", "shr"):
        return [_fresh([(mnemonic + "x", (_R, _0, _1))], {0: GENERAL, 1: GENERAL})]
    return [_in_place([(mnemonic, (_0, Blank(1, 1)))], {0: GENERAL & ~(1 << ECX), 1: 1 << ECX})]


def and_not() -> list[Form]:
    """Input 1 without the bits of input 0."""
    return _or_from_slot(_fresh([("andn", (_R, _0, _1))], {0: GENERAL, 1: GENERAL}), 1)


def funnel(count: int, bits: int = 32) -> list[Form]:
    left = _in_place([("shld", (_0, _1, Imm(count)))], {1: GENERAL})
    return [left, _in_place([("shrd", (_1, _0, Imm(bits - count)))], {0: GENERAL}, tied=1)]


def times_constant(factor: Imm) -> list[Form]:
    if factor.value in (3, 5, 9):
        return [_lea(0, 0, factor.value - 1)]
    return _or_from_slot(_fresh([("imul", (_R, _0, factor))], {0: GENERAL}), 0)


def wide_product(has_bmi2: bool = False) -> list[Form]:
    forms = []
    for tied in (0, 1):
        if has_bmi2:
            line: Line = "mulx", (_S, _R, Blank(1 - tied))
            needs = {tied: 1 << EDX, 1 - tied: GENERAL}
            forms += _or_from_slot(Form((line,), needs, (GENERAL & ~(1 << EDX),) * 2, (-1, -1)), 1 - tied)
            continue
        needs = {tied: 1 << EAX, 1 - tied: GENERAL}
        product = Form((("mul", (Blank(1 - tied),)),), needs, (1 << EAX, 1 << EDX), (tied, -1))
        forms += _or_from_slot(product, 1 - tied)
    return forms


def division() -> list[Form]:
    lines = (("mov", (_S, Imm(0))), ("div", (_1,)))
    needs = {0: 1 << EAX, 1: GENERAL & ~(1 << EDX)}
    return _or_from_slot(Form(lines, needs, (1 << EAX, 1 << EDX), (0, -1), writes_early=True), 1)


def with_carry(mnemonic: str, constants: Sequence[Imm | None]) -> list[Form]:
    """Inputs 0 and 1, low and high, plus or minus inputs 2 and 3, which `constants` may stand for."""
    ways = []
    names = (mnemonic, "adc" if mnemonic == "add" else "sbb")
    for limb, (name, known) in enumerate(zip(names, constants, strict=True)):
        orders = [(limb, limb + 2)] + [(limb + 2, limb)] * (mnemonic == "add" and not known)
        ways.append(
            [
                (
                    (name, (Blank(tied), known or Blank(other))),
                    {tied: GENERAL} | ({} if known else {other: where}),
                    tied,
                )
                for tied, other in orders
                for where in (GENERAL, MEMORY)[: 1 if known else 2]
            ]
        )
    return [
        Form(
            (low[0], high[0]),
            needs,
            (GENERAL, GENERAL),
            (low[2], high[2]),
            UOP * (2 + [*needs.values()].count(MEMORY)),
            True,
        )
        for low in ways[0]
        for high in ways[1]
        for needs in [low[1] | high[1]]
    ]


def compare(right: Imm | None) -> list[Form]:
    """Of input 0 with input 1, or with `right`."""
    if right is None:
        both = Form((("cmp", (_0, _1)),), {0: GENERAL, 1: GENERAL})
        return [*_or_from_slot(both, 1), _or_from_slot(both, 0)[1]]
    forms = _or_from_slot(Form((("cmp", (_0, right)),), {0: GENERAL}), 0)
    return [Form((("test", (_0, _0)),), {0: GENERAL}), forms[1]] if right.value == 0 else forms


def below(comparisons: Sequence[Form]) -> list[Form]:
    return [_fresh([*form.lines, ("sbb", (_R, _R))], form.needs, form.cost) for form in comparisons]


def select(suffix: str, opposite: str, test: Form, size: int = 4) -> list[Form]:
    """Input 2 if the comparison holds, and otherwise input 3."""
    forms = []
    for name, tied, other in ((suffix, 3, 2), (opposite, 2, 3)):
        line: Line = f"cmov{name}", (Blank(tied, size), Blank(other, size))
        forms += _or_from_slot(_in_place([*test.lines, line], test.needs | {other: GENERAL}, tied), other)
    return forms


def step_by(amount: Imm, has_quick_inc: bool) -> list[Form]:
    short = {1: "inc", -1: "dec"}.get(amount.value) if has_quick_inc else None
    return [_in_place([(short, (_0,)) if short else ("add", (_0, amount))], {})]


# The terms of a sum. Input 0 is the total so far; a form that does not need it starts the sum.


def value_term(mnemonic: str) -> list[Form]:
    forms = _or_from_slot(_in_place([(mnemonic, (_0, _1))], {1: GENERAL}), 1)
    if mnemonic != "sub":
        forms += _or_from_slot(_in_place([(mnemonic, (_1, _0))], {0: GENERAL}, tied=1), 0)
    if mnemonic in _MMX_NAMES:
        forms.append(_in_place([(_MMX_NAMES[mnemonic], (_0, _1))], {0: MMX, 1: MMX}, cost=2 * UOP))
    return forms + [_lea(0, 1)] * (mnemonic == "add")


def constant_term(mnemonic: str, value: Imm, has_quick_inc: bool) -> list[Form]:
    if mnemonic == "add":
        return [*step_by(value, has_quick_inc), _lea(0, None, 1, value.value), *constant(value)]
    line: Line = ("not", (_0,)) if (mnemonic, value.value) == ("xor", -1) else (mnemonic, (_0, value))
    return [_in_place([line], {}), *constant(value)]


def scaled_term(scale: int) -> list[Form]:
    return [_lea(0, 1, scale), _lea(None, 1, scale)]


def memory_term(mnemonic: str, address: Address, in_mmx: bool) -> list[Form]:
    """A separate load costs no more µops than a folded one, and any decoder takes it."""
    needs, fetch = address.needs, load(address)[0].lines[0][0]
    lines = ((fetch, (_S, address)), (mnemonic, (_0, _S)))
    apart = Form(lines, {0: GENERAL} | needs, (GENERAL, GENERAL), (0, -1), 2 * UOP + 4)
    folded = _in_place([(mnemonic, (_0, address))], needs, cost=2 * UOP)
    forms = [folded] * (address.template.size >= 4) + [apart]
    if mnemonic != "sub":
        swapped = _fresh([(fetch, (_R, address)), (mnemonic, (_R, _0))], {0: GENERAL} | needs, 2 * UOP + 2)
        forms += [*(form._replace(writes_early=True) for form in _or_from_slot(swapped, 0)), *load(address)]
    if in_mmx and address.template.size == 4 and mnemonic in _MMX_NAMES:
        lines = (("movd", (_S, address)), (_MMX_NAMES[mnemonic], (_0, _S)))
        forms.append(Form(lines, {0: MMX} | needs, (MMX, MMX), (0, -1), 2 * UOP))
        forms += [_fresh([("movd", (_R, address))], needs, 2 * UOP, MMX)] * (mnemonic != "sub")
    return forms


def filled(line: Line, places: Sequence[Reg | Mem]) -> tuple[str, tuple[Operand, ...]]:
    """The instruction, given where each input and result is."""
    operands: list[Operand] = []
    for operand in line[1]:
        if isinstance(operand, Blank):
            place = places[operand.position]
            if isinstance(place, Mem):
                operands.append(place if place.size == operand.size else place._replace(size=operand.size))
            elif operand.size == AS_MASK:
                operands.append(Masked(place.number))
            else:
                operands.append(place if operand.size == 4 else Reg(place.number, *operand[1:]))
        elif isinstance(operand, Address):
            template = operand.template
            base = template.base if operand.base is None else places[operand.base][0]
            index = None if operand.scaled is None else places[operand.scaled][0]
            if base is None and template.scale == 1 and not operand.is_gather:
                base, index = index, None
            operands.append(Mem(template.region, base, template.offset, index, *template[4:]))  # type: ignore[arg-type]
        else:
            operands.append(operand)
    match line[0], operands:
        case "mov", [Reg(number, 8), Imm(value)] if 0 <= value < 1 << 31:
            operands[0] = Reg(number)
    return line[0], tuple(operands)
