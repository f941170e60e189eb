"""The checker refuses wrong code, and accepts every order that `dependences` allows."""

import random

import pytest
from differential import Subject, shuffled

from roundsmith.build import Spec, build
from roundsmith.compiler.machines import load_machine
from roundsmith.compiler.x86.allocate.dependences import dependences, reordered
from roundsmith.compiler.x86.isa.instructions import Imm, Instruction, Mem, Reg
from roundsmith.compiler.x86.isa.registers import EBX, EDX, MM0
from roundsmith.compiler.x86.verify.checker import WrongCode, check_run
from roundsmith.compiler.x86.verify.terms import Terms
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options, target_of

BUSY = """block cipher Busy
keys 32
const T: u32[256] = [u32(i*i*i * 0x9E3779B9 + 5) for i in 0..256]
state k: u32[4]
schedule(key: u32le) { k = key <<< [0, 1, 2, 3] }
encrypt(block: u32le[6]) -> u32le[6] {
    var x = block
    for i in 0..4 {
        x[i] ^= T[u8(x[i + 1])] ^ T[u8(x[i + 1] >> 8)] ^ (T[u8(x[i + 1] >> 16)] + k[i])
        x[5] = (x[5] * x[i] - 77) <<< x[i + 1]
    }
    x[0..2] = split_le[32](join_le(x[0..2]) + mul_wide(x[2], x[3]))
    x[4] = min(x[4], x[0]) + swap_bytes(x[1])
    return x
}
"""
OTHER_MNEMONIC = {"add": "sub", "sub": "add", "xor": "or", "rol": "ror", "shr": "shl", "adc": "add"}
OTHER_MNEMONIC |= {"cmovb": "cmovae", "cmovae": "cmovb", "pxor": "por", "dec": "inc", "imul": "add"}


@pytest.fixture(scope="module")
def kernel():
    made = build(Spec(load_text(BUSY)), Options(interleave=1, constant_time=False))
    ((run, code),) = made.compiled.functions["Enc"].kernels.items()
    return run, list(code), target_of(made.machine, made.options).effects


def changed(operand):
    match operand:
        case Imm():
            return Imm(operand.value + 1)
        case Mem():
            return operand._replace(offset=operand.offset + 4)
        case Reg() if operand.number >= MM0:
            return operand._replace(number=operand.number ^ 1)
    return operand._replace(number=EDX if operand.number == EBX else EBX)


def mutants_of(code):
    for position, instruction in enumerate(code):
        operands = instruction.operands
        replacements = [
            [instruction._replace(operands=(*operands[:i], changed(operand), *operands[i + 1 :]))]
            for i, operand in enumerate(operands)
            if operand != Reg(1, 1)
        ]
        if instruction.mnemonic in OTHER_MNEMONIC:
            replacements.append([instruction._replace(mnemonic=OTHER_MNEMONIC[instruction.mnemonic])])
        for replacement in ([], *replacements):
            yield position, [*code[:position], *replacement, *code[position + 1 :]]


def is_accepted(run, code):
    try:
        check_run(run, code)
    except WrongCode:
        return False
    return True


def test_mutated_code_is_refused(kernel):
    run, code, effects = kernel
    assert is_accepted(run, code)
    survivors = [(position, mutant) for position, mutant in mutants_of(code) if is_accepted(run, mutant)]
    for position, mutant in survivors:
        # The one harmless change is to read another register that holds a copy of the same value.
        pairs = zip(code[position].operands, mutant[position].operands, strict=True)
        (registers,) = [{old.number, new.number} for old, new in pairs if old != new]
        writers = [
            each for each in code[:position] if any(effects.of(each).writes >> n & 1 for n in registers)
        ]
        assert (
            writers[-1].mnemonic in ("mov", "movd") and {o.number for o in writers[-1].operands} == registers
        )


def test_every_allowed_order_passes(kernel):
    run, code, effects = kernel
    orders = {tuple(shuffled(code, effects, random.Random(seed))) for seed in range(100)}
    assert len(orders) > 50
    assert all(is_accepted(run, order) for order in orders)


def test_an_order_that_breaks_a_dependence_is_refused(kernel):
    _, code, effects = kernel
    order = list(range(len(code)))
    assert reordered(code, order, effects) == code
    later = next(
        position for position, others in enumerate(dependences(code, effects)) if position - 1 in others
    )
    order[later - 1 : later + 1] = later, later - 1
    assert reordered(code, order, effects) is None
    assert reordered(code, order[1:], effects) is None


def test_a_borrow_that_is_also_a_comparison_is_accepted_on_64_bits():
    text = BUSY[: BUSY.index("encrypt")] + "encrypt(x: u64le) -> u64le { return u64(524288 / (u128(x) | 1)) }"
    Subject(text).check_build(target="x86-64", emit="obj", scheduler="source")


@pytest.mark.parametrize(("size", "may_swap"), [(8, True), (4, False)])
def test_sums_of_two_widths_keep_their_order(size, may_swap):
    effects = target_of(load_machine("x86-64"), Options()).effects
    terms = [(Reg(EBX, size), Reg(EDX, size)), (Reg(EBX, 8), Imm(5)), (Reg(EDX + 4), Imm(1))]
    code = [Instruction("add", operands) for operands in terms]
    assert (0 not in dependences(code, effects)[1]) == may_swap


def test_a_field_of_a_sum_that_cancels_is_the_same_however_it_is_taken():
    terms = Terms()
    word = terms.term("input")
    constant = terms.binary("sub", terms.binary("add", word, 2048), word)
    assert (
        terms.field(constant, 0, 16, 64, 32) == terms.binary("and", terms.narrowed(constant), 0xFFFF) == 2048
    )


@pytest.mark.parametrize("target", ["pentium2", "x86-64"])
def test_the_lowest_constant_can_be_subtracted(target):
    body = "encrypt(x: u32le[2]) -> u32le[2] { return [x[0] - (x[1] + 0x80000000), x[1]] }"
    Subject(BUSY[: BUSY.index("encrypt")] + body).check_build(target=target, emit="obj")


@pytest.mark.parametrize(
    "body",
    [
        "encrypt(x: u32le[2]) -> u32le[2] { return [x[1] - ((~x[1] ^ x[0]) + (x[1] + 0x80000000)), x[0]] }",
        "encrypt(x: u40be) -> u40be { return x + u40(u8(x) >> 6) }",
        "encrypt(x: u32be[2]) -> u32be[2] { return [mul_high(x[1] - (x[1] + 0x80000000), x[0]), x[1]] }",
    ],
    ids=[
        "a partial sum that is a wrapped constant",
        "the top of a byte that was loaded as 64 bits",
        "a wrapped constant that is widened",
    ],
)
def test_right_code_is_accepted_on_64_bits(body):
    text = BUSY[: BUSY.index("encrypt")] + body
    Subject(text).check_build(target="x86-64", emit="obj", scheduler="source")
