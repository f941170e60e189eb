"""Each way to hide a look-up is chosen where it should be, is right, and passes the three witnesses."""

import random

import pytest

from roundsmith.analyze.ways import choices, cost_notes
from roundsmith.build import Spec, build
from roundsmith.check import check_artifact
from roundsmith.compiler.machines import load_machine
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options
from roundsmith.run.engines.choice import host_lacks

pytestmark = pytest.mark.slow

SPEC = """block cipher Toy
keys 64
const RANDOM: u8[256] = {random}
const NIBBLES: u4[16] = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]
const WORDS: u32[300] = [u32(i*i*i + 7) * 0x9E3779B9 for i in 0..300]
const INVERSION = [(gf_pow(u8(x) <<< 3, 254, 0x1F5) >>> 1) ^ 0x5A for x in 0..256]
const LONG = [u103(i + 5) * 0x7654321F0E1D2C3B4A59687766 for i in 0..16]
const OTHER = reverse(RANDOM)
const MATRIX: u8[4][4] = [[2, 3, 1, 1], [1, 2, 3, 1], [1, 1, 2, 3], [3, 1, 0, 2]]
const DOUBLED = [gf_mul(u8(x), 2, 0x11B) for x in 0..256]
state K: u32[2]
state KEYED: u32[256]
schedule(key: u32le[2]) {{
    K = key
    for i in 0..256 {{ KEYED[i] = (key[0] + u32(i)) * (key[1] | 1) }}
}}
encrypt(block: u32le[2]) -> u32le[2] {{
    var a, b = block
    for r in 0..3 {{
        let x = a ^ K[r % 2]
        {step}
        a, b = b <<< 5, a
    }}
    return [a, b]
}}
"""
STEPS = {
    "random": "b ^= join_le(RANDOM[bytes_le(x)])",
    "nibbles": "b ^= join_le(NIBBLES[split_le[4](x)])",
    "inversion": "b ^= join_le(INVERSION[bytes_le(x)])",
    "words": "b += WORDS[x % 300] * x",
    "keyed": "b += KEYED[u8(x)] ^ KEYED[u8(x >> 8)]",
    "keyed_by_key": "b ^= join_le(NIBBLES[split_le[4](x)]) ^ KEYED[u8(K[1])]",
    "affine_by_key": "b ^= join_le(NIBBLES[split_le[4](x)]) ^ u32(DOUBLED[u8(K[1])])",
    "mixed": "let y = [RANDOM[u8(x)], RANDOM[u8(x >> 8) ^ 3] ^ 7, OTHER[u8(x >> 16)], OTHER[u8(x >> 24)]]; "
    "b += join_le(gf_matrix_mul(MATRIX, y, 0x11D)) + u32(y[2])",
    "wide_entries": "b ^= xor_sum([WORDS[u32(y)] for y in bytes_le(x)]) + u32(OTHER[u8(b) & 63])",
    "long_entries": "b ^= u32(LONG[x & 15] >> 70) + u32(LONG[x >> 28] >> 3)",
    "store": "var v: u16[37]; v[x % 37] = u16(x >> 9); b += u32(v[b % 37]) + u32(v[3])",
    "division": "b += x / (b | 1)",
    "rotation": "b = b <<< x",
}


def toy(step):
    return Spec(load_text(SPEC.format(random=random.Random(0).sample(range(256), 256), step=STEPS[step])))


@pytest.mark.parametrize(
    ("step", "target", "emit", "ways"),
    [
        ("random", "pentium", "obj", {"a circuit", "a bitsliced circuit"}),
        ("random", "avx2", "obj", {"byte shuffles"}),
        ("random", "avx2", "llvm", {"byte shuffles"}),
        ("nibbles", "pentium2", "obj", {"a choice of constants", "a bitsliced circuit"}),
        ("nibbles", "x86-64", "c", {"a bitsliced circuit"}),
        ("inversion", "pentium2", "obj", {"a bitsliced circuit"}),
        ("inversion", "avx2", "obj", {"the AES instruction"}),
        ("inversion", "avx512", "obj", {"the AES instruction"}),
        ("mixed", "avx2", "obj", {"byte shuffles"}),
        ("mixed", "avx2", "c", {"byte shuffles"}),
        ("wide_entries", "avx2", "llvm", {"byte shuffles"}),
        ("long_entries", "avx2", "llvm", {"shuffles of nibbles"}),
        ("words", "x86-64", "obj", {"a scan"}),
        ("keyed", "pentiumpro", "c", {"a scan"}),
        ("keyed", "avx2", "obj", {"a scan", "byte shuffles"}),
        ("keyed_by_key", "pentium2", "obj", {"a scan"}),
        ("keyed_by_key", "avx2", "obj", {"a scan"}),
        ("affine_by_key", "pentium2", "obj", {"a bitsliced circuit"}),
        ("affine_by_key", "avx2", "obj", set()),
        ("store", "pentium2", "llvm", {"a scan"}),
        ("store", "avx2", "obj", {"a scan"}),
        ("division", "pentium2", "obj", {"long division"}),
        ("rotation", "pentium4", "obj", {"shifts by constants"}),
    ],
)
def test_way(step, target, emit, ways):
    built = build(toy(step), Options(target, emit))
    assert ways <= {choice.way for choice in choices(built)}
    if lacking := host_lacks(load_machine(target).cpuid_features):
        pytest.skip(f"this CPU lacks {', '.join(lacking)}")
    report = check_artifact(built.artifact, Interpreter(built.program), [])
    assert not report.having("failed")
    assert {"constant time (analysis)", "nothing left behind"} <= {
        each.check for each in report.having("passed")
    }


@pytest.mark.parametrize(("target", "pic", "bits"), [("pentium2", True, 64), ("pentium4", False, 128)])
def test_planes_of_bits_are_in_mmx_or_xmm(target, pic, bits):
    built = build(toy("nibbles"), Options(target, "obj", pic=pic, modes=("ctr",)))
    assert built.artifact.widest_step == bits
    assert not check_artifact(built.artifact, Interpreter(built.program), []).having("failed")
    assert build(toy("nibbles"), Options(target, "obj", mmx=False)).artifact.widest_step == 32


def test_one_block_has_its_linear_layer_done_in_the_vector():
    (part,) = build(toy("mixed"), Options("avx2", "obj", modes=("cbc",))).parts
    ops = list(part.module.functions["CBCEnc"].body.walk())
    rounds = sum(op.lanewise == "pick_rows" for op in ops)
    assert sum(not op.is_vector for op in ops) < 20 + 30 * rounds < 120


def test_a_high_cost_is_told_with_its_line_and_the_option():
    spec = toy("keyed")
    (note,) = cost_notes(spec, build(spec, Options()))
    assert note.startswith("spec.cipher:21: note: constant time makes Enc about")
    assert STEPS["keyed"] in note and "--no-constant-time" in note
    assert not cost_notes(spec, build(spec, Options(constant_time=False)))


def test_no_cost_is_told_where_nothing_is_hidden():
    spec = toy("rotation")
    assert not cost_notes(spec, build(spec, Options()))
