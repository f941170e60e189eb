"""An array that rolls in a loop slides along a buffer, and gives the same bytes as if it were copied."""

import calls
import pytest
from differential import Subject

from roundsmith.build import build
from roundsmith.options import Options

SPEC = """
stream cipher Ring
keys 32
ivs 32
state R: u32[70]
state B: u8[81]
state s: u32
schedule(key: u32le) {{ for i in 0..len(R) {{ R[i] = (key + u32(i)) * 0x9E3779B9 }} }}
fn turn() {{
    s = (s <<< 5) + R[u6(s)] + u32(B[u6(s >> 9)])
    {step}
}}
start(iv: u32le) {{
    s = iv
    for _ in 0..50 {{ turn() }}
}}
keystream() -> u32le {{
    turn()
    return s ^ R[0] ^ R[69] ^ u32(B[0] + B[80])
}}
"""
SLIDING = {
    "up": "R = R[1..70] ++ [s ^ R[0]]",
    "down, by two": "R = [s, R[69] + 1] ++ R[0..68]",
    "twice, with a swap": """R[0], R[u6(s)] = R[u6(s)], R[0]
        R = R[1..70] ++ [s]
        B = B[3..81] ++ [u8(s), B[0], u8(R[5])]
        R = R[1..70] ++ [R[0] + R[30]]""",
}
COPIED = {
    "with an old copy": "let old = R\nR = R[1..70] ++ [s]\ns += old[0] ^ old[69]",
    "both ways": "R = R[2..70] ++ [s, R[0]]\nR = [R[69] ^ s] ++ R[0..69]",
    "on data": "if s % 3 == 0 { R = R[1..70] ++ [s] }",
}


@pytest.mark.parametrize("name", [*SLIDING, *COPIED])
def test_rolling_is_right_beyond_the_end_of_the_buffer(name):
    subject = Subject(SPEC.format(step=(SLIDING | COPIED)[name]))
    key, iv, pieces = b"key!", b"iv..", [bytes(size) for size in (3, 4200, 0, 9)]
    expected = subject.model.stream(key, iv, b"".join(pieces))
    for constant_time in (True, False):
        built = build(subject.spec, Options(emit="obj", scheduler="source", constant_time=constant_time))
        assert calls.stream(built.artifact, key, iv, pieces) == expected
    kernels = (k for f in built.compiled.functions.values() for k in f.skeleton.kernels if k.blocks)
    stores = [sum(op.opcode == "store" for op in kernel.run.ops) for kernel in kernels]
    assert any(count <= 8 for count in stores) == (name in SLIDING)


def test_an_array_that_each_trip_declares_anew_has_no_window():
    Subject("""block cipher Local
keys 32
state K: u32[2]
schedule(key: u32le) {
    for half in 0..2 {
        for i in 0..40 {
            var a: u32[66]
            a[u6(key + u32(i))] = key + K[half]
            a = a[1..66] ++ [a[0] + 7]
            K[half] += a[u6(key + u32(i) - 1)] + a[65]
        }
    }
}
encrypt(block: u32le[2]) -> u32le[2] { return block ^ K }
""").check_build(emit="obj")
