"""Rijndael is written as SubBytes and MixColumns, and compiles to tables of words."""

import functools
from collections import Counter

import pytest
from builds import elaborated, x86
from differential import Subject
from ir_machine import Machine

from roundsmith.build import build, compiling, x86_ir
from roundsmith.compiler.driver.passes import Settings, run_passes
from roundsmith.dsl.loader import load
from roundsmith.options import Options

pytestmark = pytest.mark.slow

ROUNDS = 10
ROOMY, CRAMPED = 64 * 1024, 1536


@functools.cache
def fused(table_budget):
    with compiling():
        module, layout = elaborated(program := load("rijndael", {"key_bits": 128}))
        run_passes(module, Settings(32, True, table_budget), ["simplify", "merge_memory", "fuse"])
    vector = program.vectors[0]
    assert Machine(module).ecb("Enc", layout.size, vector.key, vector.plaintext, 16) == vector.ciphertext
    assert Machine(module).ecb("Dec", layout.size, vector.key, vector.ciphertext, 16) == vector.plaintext
    return module


def look_ups(module, function):
    loads = (op for op in module.functions[function].body.walk() if op.opcode == "load")
    return Counter(op.access.region for op in loads if op.access.region in module.tables)


@pytest.mark.parametrize("function", ["Enc", "Dec"])
@pytest.mark.parametrize("budget", [ROOMY, CRAMPED])
def test_sixteen_look_ups_a_round(function, budget):
    assert look_ups(fused(budget), function).total() == 16 * ROUNDS


@pytest.mark.parametrize("function", ["Enc", "Dec"])
def test_a_small_cache_shares_one_rotated_table(function):
    roomy, cramped = look_ups(fused(ROOMY), function), look_ups(fused(CRAMPED), function)
    assert [count for _, count in roomy.most_common(4)] == [4 * (ROUNDS - 1)] * 4
    assert cramped.most_common(1)[0][1] >= 16 * (ROUNDS - 1)
    assert sum(len(fused(CRAMPED).tables[name].bytes) for name in cramped) <= CRAMPED


def test_a_byte_is_not_packed_with_one_that_is_looked_up_by_it():
    text = """block cipher Chain
keys 8
schedule(key: u8) { }
encrypt(block: u8[3]) -> u8[3] {
    let p, q = AES_SBOX[block[0]], AES_INV_SBOX[block[1]]
    let a = gf_mul(p, 91, 0x169) ^ gf_mul(q, 7, 0x169)
    let b = gf_mul(p, 13, 0x169) ^ gf_mul(AES_SBOX[a], 91, 0x169)
    return [AES_SBOX[b], block[1], block[2]]
}
"""
    Subject(text).check_stages()


NIBBLES = """
block cipher Nibbles
keys 32
const S = [[u4((j*j*(2*i + 3) + 7*j + i + j/4*5) % 16) for j in 0..16] for i in 0..8]
state K: u32
schedule(key: u32le) { K = key }
encrypt(block: u32le) -> u32le {
    var x = block
    for r in 0..3 {
        let n = split_le[4](x + K)
        x = join_le([S[i][n[i]] for i in 0..8]) <<< 11
    }
    return x
}
"""


def test_two_nibbles_take_one_look_up():
    subject = Subject(NIBBLES)
    with compiling():
        module = x86_ir(subject.spec.program, x86("pentium2"), Options(constant_time=False)).module
    assert look_ups(module, "Enc").total() == 3 * 4
    subject.check_everything()


def test_a_vector_keeps_the_tables_of_nibbles():
    (part,) = build(Subject(NIBBLES).spec, Options("avx512", "obj", constant_time=False)).parts
    assert "Enc_lanes" in part.module.functions
    assert not part.why_scalar
    assert {len(table.values) for table in part.module.tables.values()} == {16}
