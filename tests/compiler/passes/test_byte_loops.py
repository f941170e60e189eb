"""A `while` over bytes loses its masks and moves words, but only where that changes nothing."""

import pytest
from builds import x86
from differential import Subject

from roundsmith.build import compiling, x86_ir
from roundsmith.options import Options

SPEC = """block cipher Mover
keys 256
state K: u8[32]
schedule(key: u8[32]) {{
    var a = key
    var b = reverse(key)
    for i in 0..32 {{
        let last = u8({last})
        var j = {first}
        while j < last {{
            {move}
            j += 1
        }}
        a[j % 32] += b[i] + j
    }}
    K = a ^ b
}}
encrypt(x: u8[32]) -> u8[32] {{ return x ^ K }}
"""


def loops_moving_words(move, last="31 - i", first="key[i] & 15"):
    subject = Subject(SPEC.format(move=move, last=last, first=first), key_count=8)
    subject.check_stages()
    subject.check_build(emit="obj", constant_time=False)
    with compiling():
        module = x86_ir(subject.spec.program, x86("pentium2"), Options(constant_time=False)).module
    loops = (op.blocks[0] for op in module.functions["schedule"].body.walk() if op.opcode == "loop")
    return sum(any(op.opcode == "store" and op.access[2:] == (1, 4) for op in body.ops) for body in loops)


@pytest.mark.parametrize("move", ["a[j % 32] = a[(j + 1) % 32]", "a[(j + 1) % 32] = b[j % 32]"])
def test_a_move_goes_by_words(move):
    assert loops_moving_words(move)


def test_a_remainder_by_any_constant_goes():
    assert loops_moving_words("a[j % 31] = b[j % 31]")


@pytest.mark.parametrize(
    ("move", "last"),
    [
        pytest.param("a[(j + 1) % 32] = a[j % 32]", "31 - i", id="reads what it wrote"),
        pytest.param("a[j % 32] = a[(j + 2) % 32]", "31 - i", id="wraps by one"),
        pytest.param("a[j % 32] = a[(j + 1) % 32]", "30 - i", id="limit wraps"),
        pytest.param("a[j % 32] = a[(j + 1) % 32] + 1", "31 - i", id="computes"),
    ],
)
def test_other_loops_keep_to_bytes(move, last):
    assert not loops_moving_words(move, last)
