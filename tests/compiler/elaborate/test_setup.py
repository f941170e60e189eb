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


def legal(text, target="pentiumpro"):
    subject = Subject(text, key_count=3)
    subject.check_build(emit="obj", target=target, constant_time=False)
    with compiling():
        return x86_ir(subject.spec.program, x86(target), Options(constant_time=False)).module.functions


def has_loop(function):
    return any(op.opcode == "loop" for op in function.body.walk())


def regions_stored(function):
    return {op.access.region for op in function.body.walk() if op.opcode == "store"}


FOLDING = """block cipher Folding
keys 128
state forward, backward: u8[28][16]
schedule(key: u32le[4]) {
    var k = key
    for n in 0..28 {
        k = [if (i + n)%3 == 0 { k[i] <<< (8*(n%3) + 8) } else { k[i] ^ u32(n / 3) } for i in 0..4]
        forward[n] = regroup_le[8](k)
        backward[n] = xor_sum([rotate_left(forward[n], 4*i) & (0xF0 >> i) for i in 0..3])
    }
    forward[27] = backward[27]
}
encrypt(x: u8[16]) -> u8[16] { return x ^ forward[u4(x[0])] ^ forward[27] }
decrypt(x: u8[16]) -> u8[16] { return x ^ backward[7] }
"""


def test_a_long_loop_is_unrolled_where_most_of_it_then_folds():
    assert has_loop(elaborated(load_text(FOLDING))[0].functions["schedule"])
    functions = legal(FOLDING)
    assert not has_loop(functions["schedule"]) and not has_loop(functions["schedule_enc"])
    assert regions_stored(functions["schedule"]) == {"state.forward", "state.backward"}
    assert regions_stored(functions["schedule_enc"]) == {"state.forward"}


BYTES = """block cipher Bytes
keys 128
state K: u8[22][16]
schedule(key: u8[16]) {
    var k = key
    for n in 0..22 {
        k = rotate_left(k <<< 3, 1) + u8(n)
        K[n] = k
    }
}
encrypt(x: u8[16]) -> u8[16] { return x ^ K[u4(x[0])] ^ K[21] }
"""


@pytest.mark.parametrize(("target", "is_rolled"), [("pentiumpro", True), ("skylake-32", False)])
def test_a_schedule_is_rolled_where_it_would_outgrow_the_instruction_cache(target, is_rolled):
    assert has_loop(legal(BYTES, target)["schedule"]) == is_rolled


LENGTHS = """block cipher Lengths
keys 32, 64
const N = if key_bits == 32 { 100 } else { 2000 }
state K: u32[N]
schedule(key: u32le[key_bits / 32]) {
    var x = xor_sum(key)
    for n in 0..N {
        x = (x <<< 5) + u32(n)
        K[n] = x
    }
}
encrypt(x: u32le) -> u32le { return x ^ K[u6(x)] ^ K[N - 1] }
"""


def test_a_loop_rolled_for_one_key_length_stays_straight_for_another():
    schedules = {name: has_loop(f) for name, f in legal(LENGTHS).items() if name.startswith("schedule")}
    assert schedules == {"schedule_32": False, "schedule_64": True}
