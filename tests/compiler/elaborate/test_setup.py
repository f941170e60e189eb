"""What makes key schedules quick, on specs that the compiler has not seen."""

import pytest
from builds import elaborated
from differential import Subject

from roundsmith.build import compiling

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
