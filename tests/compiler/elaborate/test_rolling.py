"""A kernel that would not fit in the instruction cache keeps its largest loop rolled."""

import random

import calls
import pytest

from roundsmith.build import Spec, build
from roundsmith.compiler.machines import load_machine
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

SPEC = """
block cipher Long
keys 32
const TURNS = [3, 11, 7, 19, 1, 29, 13, 5]
state K: u32[1300]
schedule(key: u32le) {{ for i in 0..len(K) {{ K[i] = (key + u32(i)) * 0x9E3779B9 }} }}
encrypt(block: u32le[2]) -> u32le[2] {{
    var a, b = block
    for i in {trips} {{
        a, b = b, ((a + K[i]) <<< TURNS[i % 8]) ^ (b >> 3) ^ u32(i)
        if i % 4 == 1 {{ a = ~a }}
    }}
    return [a, b]
}}
"""


@pytest.mark.parametrize(
    "trips",
    ["0..600", "5..=611", "reverse(0..603)", "reverse(3..600)", "1..1290 step 2", "reverse(2..1299 step 3)"],
)
def test_a_long_loop_is_rolled_in_part_and_still_right(trips):
    program = load_text(SPEC.format(trips=trips))
    built = build(Spec(program), Options(emit="obj", target="pentiumpro"))
    kernel = built.compiled.assembly.placed["Enc"]
    assert kernel[-1].offset - kernel[0].offset < load_machine("pentiumpro").pipeline.l1_code_bytes
    key, blocks = b"\x01\x23\x45\x67", random.Random(trips).randbytes(24)
    assert calls.encrypt(built.artifact, key, blocks) == Interpreter(program).encrypt(key, blocks)


def test_each_copy_of_the_body_knows_the_low_bits_of_its_index():
    built = build(
        Spec(load_text(SPEC.format(trips="reverse(3..600)"))), Options(emit="obj", target="pentiumpro")
    )
    assert not built.compiled.assembly.tables
