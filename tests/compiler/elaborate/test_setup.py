"""The shape of setup code."""

import pytest
from builds import elaborated, spec_of, x86
from differential import Subject

from roundsmith.build import compiling, x86_ir
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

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


@pytest.mark.parametrize(("target", "has_loops"), [("pentium2", True), ("avx2", False)])
def test_a_short_key_schedule_is_straight_on_a_wide_core(target, has_loops):
    with compiling():
        module = x86_ir(spec_of("rc6").program, x86(target), Options(constant_time=False)).module
    schedule = next(function for name, function in module.functions.items() if name.startswith("schedule"))
    assert any(op.opcode == "loop" for op in schedule.body.walk()) == has_loops


def test_a_slice_of_a_run_time_length_is_stored_with_no_list_of_positions():
    module, _ = elaborated(load_text(PADDED))
    stores = (op for op in module.functions["schedule"].body.walk() if op.opcode == "store" and op.index)
    indices = [op.index for op in stores]
    assert indices and all(index.opcode != "load" for index in indices)
    Subject(PADDED).check_build(emit="obj")
