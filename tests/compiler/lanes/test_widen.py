"""Each way of putting a loop in lanes, forced whatever it costs, against the interpreter."""

import random

import calls
import pytest
from builds import x86
from ir_machine import Machine
from tools import missing

from roundsmith import run
from roundsmith.build import Spec, build, compiling
from roundsmith.compiler.driver.stages import legal_ir
from roundsmith.compiler.lanes import widen
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow


def block_cipher(word, count, body, more=""):
    plain = word.removesuffix("le").removesuffix("be")
    return f"""
block cipher Toy
keys 64
state K: {plain}[8]
{more}
schedule(key: u64le) {{
    for i in 0..8 {{ K[i] = {plain}((key <<< (7*i)) & {(1 << int(plain[1:])) - 1}) }}
    {"for i in 0..256 { T[i] = u32(i) * (u32(key >> 32) | 1); U[i] = u8(T[i] >> 24) }" * ("state T" in more)}
}}
encrypt(block: {word}[{count}]) -> {word}[{count}] {{
    var x = block
    {body}
    return x
}}
"""


TABLES = """
const SMALL = [u8((i*7 + 3) % 16) for i in 0..16]
const SHORT = [u32(i*i + 1) * 0x9E3779B9 for i in 0..8]
const ODD = [u32(i*i + 5) * 0x9E3779B9 for i in 0..64]
const BYTES = [u8((i*i*i + 5*i + 1) % 256) for i in 0..256]
"""
# Each with the lane width that it should get, and the targets that can do it.
EVERY, FROM_AVX2 = ("x86-64", "avx2", "avx512"), ("avx2", "avx512")
SPECS = {
    "words": (
        block_cipher(
            "u32be", 4,
            """x[0] = (x[0] + K[0]) <<< 8; x[1] = (x[1] - x[0]) <<< 16; x[2] = (x[2] * x[1]) >>> 7
            x[3] = (x[3] & ~x[2]) ^ (x[0] | (x[1] >> 9)) ^ (x[2] << 1) ^ (K[1] + K[2])
            x[0] = if x[3] < x[1] { x[0] } else if x[2] & 3 == 1 { x[0] + 1 } else { K[3] }""",
        ),
        32, EVERY,
    ),
    "varying counts": (
        block_cipher("u32le", 2,
            "x[0] = (x[0] <<< x[1]) ^ (x[1] >>> K[0]); x[1] += K[1] >>> (x[0] <<< 5)"),
        32, FROM_AVX2,
    ),
    "halves": (
        block_cipher(
            "u16be", 4,
            """for i in 0..8 {
                let high, low = split_be[16](mul_wide(x[i % 4], K[i]))
                x[(i + 1) % 4] ^= if low < high { low - high + 1 } else { low - high }
            }""",
        ),
        16, EVERY,
    ),
    "long words": (
        block_cipher(
            "u64le", 4,
            """for i in 0..8 {
                x[i % 4] = ((x[i % 4] >>> 8) + x[(i + 1) % 4] * K[i]) ^ (x[(i + 2) % 4] <<< 35)
            }""",
        ),
        None, EVERY,
    ),
    "bytes": (
        block_cipher("u8", 8, "for i in 0..8 { x[i] += x[(i + 3) % 8] + K[i] }"),
        None, EVERY,
    ),
    "constant tables": (
        block_cipher(
            "u32le", 2,
            """x[0] += SHORT[(x[1] >> 5) & 7] + ODD[x[1] >> 26] + u32(SMALL[x[1] & 15])
            x[1] += u32(BYTES[(x[0] >> 8) & 255])""",
            TABLES,
        ),
        32, FROM_AVX2,
    ),
    "tables in the key": (
        block_cipher(
            "u32le", 8,
            "for i in 0..8 { x[i] += T[(x[(i + 1) % 8] >> 16) & 255] + u32(U[x[(i + 2) % 8] & 255]) }",
            "state T: u32[256]\nstate U: u8[256]",
        ),
        32, FROM_AVX2,
    ),
    "rolled": (
        block_cipher(
            "u32le", 2, "for i in 0..400 { x[0], x[1] = x[1], (x[0] <<< 3) + (x[1] ^ K[i % 8]) + u32(i) }"
        ),
        32, EVERY,
    ),
    "choices made before a rolled loop": (
        block_cipher(
            "u32le", 2,
            """let inside, after = x[0] < x[1], x[0] & 5 == x[1] & 5
            for i in 0..400 { x[0], x[1] = x[1], (x[0] <<< 3) + (if inside { x[1] } else { K[i % 8] }) }
            x[0] = if after { x[0] } else { x[1] ^ K[0] }
            x[1] += if inside { 1 } else { 0 }""",
        ),
        32, EVERY,
    ),
}  # fmt: skip
COUNTED = """
stream cipher Toy
keys 64
ivs 32
state K: u64
state N: u32
schedule(key: u64le) { K = key }
start(iv: u32le) { N = iv }
keystream(counter: u64) -> u32be[8] {
    let high, low = split_be[32](counter)
    return [(high ^ N) + (low <<< (3*i + 1)) + u32(K >> 32) for i in 0..8]
}
"""


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setattr(widen, "_WORTH_THE_TAILS", 0)


def loaded(built):
    try:
        return run.load(built.artifact)
    except run.CannotRun as lack:
        (pytest.skip if built.artifact.target == "avx512" else missing)(str(lack))


CASES = [(name, target) for name, (_, _, targets) in SPECS.items() for target in targets]


@pytest.mark.parametrize(("name", "target"), CASES)
def test_the_widened_ir_agrees_with_the_interpreter(name, target):
    text, lane, _ = SPECS[name]
    program, rng = load_text(text), random.Random(0)
    with compiling():
        module, layout, *_ = legal_ir(
            program, x86(target), 64, name == "words", blocks=2, is_constant_time=False
        )
    lanes, size = module.functions["Enc_lanes"].lanes, program.signature.block_bytes
    assert lane in (None, {"x86-64": 128, "avx2": 256, "avx512": 512}[target] // lanes)
    key, data = rng.randbytes(8), rng.randbytes((4 * lanes - 1) * size)
    expected = Interpreter(program).encrypt(key, data)
    for count in (1, 4 * lanes - 1):
        made = Machine(module).ecb("Enc", layout.size, key, data[: count * size], size)
        assert made == expected[: count * size]


@pytest.mark.parametrize(
    ("name", "target", "constant_time"),
    [*((*case, True) for case in CASES), *((*case, False) for case in CASES if "tables" in case[0])],
)
def test_the_code_is_right_at_every_length(name, target, constant_time):
    spec, rng = Spec(load_text(SPECS[name][0])), random.Random(1)
    built = build(spec, Options(target=target, emit="obj", interleave=2, constant_time=constant_time))
    size, most = spec.program.signature.block_bytes, 2 * built.artifact.widest_step
    key, data = rng.randbytes(8), rng.randbytes(most * size)
    expected, ends = Interpreter(spec.program).encrypt(key, data), range(0, len(data) + 1, size)
    assert calls.encrypt_many(loaded(built), [(key, data[:end]) for end in ends]) == [
        expected[:end] for end in ends
    ]


@pytest.mark.parametrize("target", EVERY)
def test_a_counter_carries_within_a_vector(target):
    spec = Spec(load_text(COUNTED))
    built = build(spec, Options(target=target, emit="obj"))
    assert "encrypt_lanes" in built.compiled.functions
    key, iv, message, offset = bytes(range(8)), b"abcd", bytes(range(251)) * 9, 32 * ((1 << 32) - 21) + 5
    expected = Interpreter(spec.program).stream(key, iv, message, b"", offset)
    assert calls.stream(loaded(built), key, iv, [message], b"", offset) == expected
