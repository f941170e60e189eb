"""The bytes of round keys lie in the order in which a word's fields meet them."""

from dataclasses import replace

import pytest
from builds import x86
from differential import Subject

from roundsmith.build import build, compiling, x86_ir
from roundsmith.options import Options
from roundsmith.prove import prove_artifact

SPEC = """block cipher Fields
keys 64
const S = [[u32(0x9E3779B9) * u32(x*x + 3*box + 1) for x in 0..32] for box in 0..8]
state K: u5[4][8]
schedule(key: u8[8]) {{
    for n in 0..4 {{ K[n] = u5(rotate_left(key, n) >> n) }}
    {more}
}}
fn f(x: u32, k: u5[8]) -> u32 {{ return xor_sum([S[i][u5(x >>> (4*i + 1)) ^ k[i]] for i in 0..8]) }}
encrypt(block: u32le[2]) -> u32le[2] {{
    var L, R = block
    for n in 0..4 {{ L, R = R, L ^ f(R, K[n]) }}
    return [L, R]
}}
"""
PLAIN = SPEC.format(more="")


def order_and_loads(text, constant_time=False):
    subject = Subject(text)
    subject.check_stages(constant_time=constant_time)
    with compiling():
        legal = x86_ir(subject.spec.program, x86("pentium2"), Options(constant_time=constant_time))
    loads = (op for op in legal.module.functions["Enc"].body.walk() if op.opcode == "load")
    sizes = [op.access.size for op in loads if op.access.region == "state.K"]
    return legal.layout.variants[0]["state.K"].order, sizes


def test_one_xor_serves_four_boxes():
    assert order_and_loads(PLAIN) == ((0, 2, 4, 6, 1, 3, 5, 7), [4] * 8)


def test_an_array_that_is_indexed_within_a_row_keeps_its_order():
    assert order_and_loads(SPEC.format(more="K[1][key[0] % 8] ^= 1")) == ((0,), [1] * 32)


@pytest.mark.parametrize("target", ["pentium2", "x86-64", "avx2"])
@pytest.mark.parametrize("emit", ["obj", "c", "llvm"])
def test_every_back_end_and_mode_agrees_on_the_order(emit, target):
    Subject(PLAIN).check_build(emit=emit, target=target, constant_time=False, modes=("ctr", "cbc"))


def test_the_prover_reads_the_order_from_the_layout():
    built = build(Subject(PLAIN).spec, Options(emit="obj", constant_time=False))

    def verdicts(layout):
        return {claim.status for claim in prove_artifact(built.artifact, built.program, [layout]).claims}

    layout = built.interface.layout
    assert verdicts(layout) == {"proved"}
    assert "failed" in verdicts(layout.with_orders({"state.K": (0,)}))


def test_a_slot_gives_the_offset_of_each_element():
    slot = build(Subject(PLAIN).spec, Options(emit="obj")).interface.layout.variants[0]["state.K"]
    assert slot.offsets == list(range(32))
    assert replace(slot, offset=16, order=(1, 2, 3, 0)).offsets[:8] == [19, 16, 17, 18, 23, 20, 21, 22]
