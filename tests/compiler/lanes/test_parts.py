import random
from itertools import product

import calls
import pytest
from builds import x86
from ir_machine import Machine

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.ir.vectors import join, split
from roundsmith.compiler.lanes.arithmetic import LaneArithmetic
from roundsmith.compiler.lanes.logic import cover_logic
from roundsmith.compiler.lanes.regrouping import regroup
from roundsmith.compiler.lanes.transposes import interleaved, separated
from roundsmith.compiler.passes.dead_code import remove_dead_code
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

LEVELS = {128: "x86-64", 256: "avx2", 512: "avx512"}


@pytest.mark.parametrize("bits", [128, 256, 512])
@pytest.mark.parametrize("lane", [16, 32, 64])
@pytest.mark.parametrize("words", [1, 2, 4, 16, 32])
def test_a_transpose_gives_each_block_a_lane(bits, lane, words):
    b = Builder(Module(), "")
    math = LaneArithmetic(b, x86(LEVELS[bits]), lane)
    memory = [
        b.const(part, bits) for part in split(join(range(words * math.count), lane), words * bits, bits)
    ]
    vectors = separated(math, memory)
    firsts = split(vectors[0].ones, bits, lane)
    assert sorted(firsts) == list(range(0, words * math.count, words))
    assert [split(v.ones, bits, lane) for v in vectors] == [
        [n + word for n in firsts] for word in range(words)
    ]
    assert interleaved(math, vectors) == memory


@pytest.mark.parametrize("bits", [256, 512])
@pytest.mark.parametrize("seed", range(10))
def test_covered_logic_computes_the_same_with_fewer_operations(bits, seed):
    rng, module = random.Random(seed), Module()
    b = Builder(module, "f", [("", bits)] * 4)
    values = [*b.parameters, b.vector(("xor", 32), [b.parameters[0], b.const(-1, bits)], bits)]
    values.append(b.vector(("and", 32), [values[-1], values[1]], bits))
    for _ in range(30):
        values.append(
            b.vector(
                rng.choice([("and", 32), ("or", 32), ("xor", 32), ("xor", 32), ("not_and", 32)]),
                rng.sample(values[-6:], 2),
                bits,
            )
        )
    function, given = b.finish(values[5], *values[-3:]), [rng.getrandbits(bits) for _ in range(4)]
    before, size = Machine(module).call("f", *given), len(function.body.ops)
    cover_logic(function, x86(LEVELS[bits]))
    assert Machine(module).call("f", *given) == before
    assert len(function.body.ops) < size * (0.8 if bits == 512 else 1.01)
    assert function.body.results[0].attr[0] != "and"


def regrouped_users_of_the_block(make, bits=256):
    """`make` gets the builder, a vector of blocks and a word of the key in each lane."""
    rng, module = random.Random(1), Module()
    b = Builder(module, "f", [("", bits), ("", 32)])
    block, word = b.parameters
    function = b.finish(*make(b, block, b.vector(("splat", 32), [word], bits)))
    given = rng.getrandbits(bits), rng.getrandbits(32)
    before = Machine(module).call("f", *given)
    remove_dead_code(regroup(function))
    assert Machine(module).call("f", *given) == before
    users = [block]
    users += (op for op in function.body.ops if any(arg in users for arg in op.args))
    return len(users) - 1


@pytest.mark.parametrize("names", [*product([("add", 16), ("sub", 16), ("sub", 32)], repeat=2)], ids=str)
@pytest.mark.parametrize("orders", [*product([1, -1], repeat=2)], ids=str)
@pytest.mark.parametrize("keeps_inner", [False, True])
def test_a_constant_and_a_key_word_are_summed_first(names, orders, keeps_inner):
    def make(b, block, key):
        inner = b.vector(names[0], [block, b.const(3**160, 256)][:: orders[0]], 256)
        return [b.vector(names[1], [inner, key][:: orders[1]], 256), *[inner] * keeps_inner]

    has_one_width = names[0][-1] == names[1][-1]
    assert regrouped_users_of_the_block(make) == (1 if has_one_width and not keeps_inner else 2)


@pytest.mark.parametrize("bits", [128, 512])
def test_two_constant_shuffles_become_one_that_keeps_their_zeros(bits):
    def make(b, block, _):
        for seed in range(2):
            block = b.vector(
                ("shuffle_bytes", 8), [block, b.const(random.Random(seed).getrandbits(bits), bits)], bits
            )
        return [block]

    assert regrouped_users_of_the_block(make, bits) == 1


ROUNDS = {
    "whole": "return aes_inv_round(aes_last_round(aes_round(x ^ K, K), x), [7; 16]) ^ K",
    "bytes between": """var y = aes_round(x, K)
        y[3] += y[9]
        return rotate_left(aes_inv_last_round(y, rotate_left(K, 1)), 5)""",
}


@pytest.mark.parametrize("name", ROUNDS)
def test_the_librarys_aes_rounds_become_instructions(name):
    text = f"""block cipher Toy
keys 128
state K: u8[16]
schedule(key: u8[16]) {{ K = key }}
encrypt(x: u8[16]) -> u8[16] {{
    {ROUNDS[name]}
}}"""
    spec = Spec(load_text(text))
    built = build(spec, Options(target="avx2"))
    assert b"vaesenc" in built.artifact.content
    assert b"vpinsrd" not in built.artifact.content
    assert not built.leaks
    key, data = bytes(range(16)), random.Random(0).randbytes(16 * 19)
    assert calls.encrypt(run.load(built.as_object()), key, data) == Interpreter(spec.program).encrypt(
        key, data
    )
