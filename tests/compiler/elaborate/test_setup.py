"""What makes key schedules quick, on specs that the compiler has not seen."""

import pytest
from builds import elaborated, spec_of, x86
from differential import Subject

from roundsmith.build import compiling, x86_ir
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

SPEC = """
block cipher Setup
keys 128
const BOXES: u4[2][16] = [[(7*x + 3) % 16 for x in 0..16], [(x*x*2 + x + 5) % 16 for x in 0..16]]
state K: u32[40][4]
schedule(key: u32le[4]) {{
{body}
}}
encrypt(block: u32le[4]) -> u32le[4] {{ return block ^ K[0] ^ K[39] ^ K[u5(block[0])] }}
"""


def schedule_of(body):
    subject = Subject(SPEC.format(body=body), key_count=2)
    subject.check_build(emit="obj", constant_time=False)
    with compiling():
        module, _ = elaborated(subject.spec.program)
    return list(module.functions["schedule"].body.walk())


def test_a_loop_that_chooses_its_box_by_its_index_gets_circuits():
    ops = schedule_of("for i in 0..40 { K[i] = bitslice(BOXES[(3 - i) % 2], key + u32(i)) }")
    assert not any(op.opcode == "load" and op.index for op in ops)


@pytest.mark.parametrize(("first", "is_cleared"), [(0, False), (1, True)])
def test_an_array_is_cleared_only_if_a_zero_can_be_read(first, is_cleared):
    ops = schedule_of(
        f"""var w: u32[160]
        for i in {first}..160 {{ w[i] = key[i % 4] * u32(2*i + 1) }}
        for i in 0..40 {{ K[i] = w[4*i..4*i + 4] }}"""
    )
    zeros = [op for op in ops if op.opcode == "store" and op.args[-1].constant == 0]
    assert bool(zeros) == is_cleared


def test_a_while_loop_is_one_straight_run():
    ops = schedule_of("var x = key[0] % 1000\nwhile x > 7 { x = x/2 + 1 }\nK[0][0] = x")
    assert not any(inner.blocks for op in ops if op.opcode == "loop" for inner in op.blocks[0].ops)


PADDED = """block cipher Toy
keys 8..=800 step 8
state S: u8
schedule(key: u8[key_bits / 8]) {
    var padded: u8[128]
    padded[3..3 + len(key)] = key
    S = padded[len(key)] + padded[len(key) + 2] * 3 + padded[len(key) + 3]
}
encrypt(x: u8) -> u8 { return x ^ S }
"""


@pytest.mark.parametrize(("name", "has_loops"), [("rc6", False), ("blowfish", True)])
@pytest.mark.parametrize("target", ["pentium2", "avx2"])
def test_only_a_short_key_schedule_is_straight(target, name, has_loops):
    with compiling():
        module = x86_ir(spec_of(name).program, x86(target), Options(constant_time=False)).module
    schedule = next(function for name, function in module.functions.items() if name.startswith("schedule"))
    assert any(op.opcode == "loop" for op in schedule.body.walk()) == has_loops


def test_a_slice_of_a_run_time_length_is_stored_with_no_list_of_positions():
    module, _ = elaborated(load_text(PADDED))
    stores = (op for op in module.functions["schedule"].body.walk() if op.opcode == "store" and op.index)
    indices = [op.index for op in stores]
    assert indices and all(index.opcode != "load" for index in indices)
    Subject(PADDED).check_build(emit="obj")
