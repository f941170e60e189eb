"""Bytes that keep to their lanes move among words by masked exchanges, and all others stay right."""

import random

import pytest
from builds import elaborated
from differential import Subject
from ir_machine import Machine

from roundsmith.build import compiling
from roundsmith.compiler.driver.passes import Settings, run_passes

SPEC = """
block cipher Mingle
keys 32
const MOVE = {move}
state K: u32
schedule(key: u32be) {{ K = key | 1 }}
encrypt(block: u32le[{count}]) -> u32le[{count}] {{
    let moved = regroup_le[8](block * K)[MOVE]
    return (regroup_le[32](moved) ^ (block * 7)) * K
}}
"""
STRAIGHT, REVERSED, ROTATED, SWAPPED = (0, 1, 2, 3), (3, 2, 1, 0), (1, 2, 3, 0), (1, 0, 3, 2)


def operations_before_and_after(move):
    subject = Subject(SPEC.format(move=move, count=len(move) // 4))
    settings = Settings(32, True, 1 << 16)
    with compiling():
        module, layout = elaborated(subject.spec.program)
        run_passes(module, settings, ["simplify", "merge_memory", "fuse"])
        before = len(list(module.functions["Enc"].body.walk()))
        run_passes(module, settings, ["exchanges"])
    answers = [Machine(module).ecb("Enc", layout.size, *job, len(move)) for job in subject.jobs]
    assert answers == subject.answers["Enc"]
    return before, len(list(module.functions["Enc"].body.walk()))


@pytest.mark.parametrize("lanes", [STRAIGHT, REVERSED, ROTATED, SWAPPED])
def test_four_shifted_rows_take_four_exchanges(lanes):
    before, after = operations_before_and_after([4 * ((i + j) % 4) + j for i in range(4) for j in lanes])
    assert after < before


@pytest.mark.parametrize("seed", range(24))
def test_any_permutation_within_lanes_is_right(seed):
    rng, count = random.Random(seed), 2 + seed % 3
    sources = [rng.sample(range(count), count) for _ in range(4)]
    orders = rng.choices([STRAIGHT, REVERSED, ROTATED, SWAPPED], k=count)
    before, after = operations_before_and_after(
        [4 * sources[lane][word] + lane for word in range(count) for lane in orders[word]]
    )
    assert after <= before


@pytest.mark.parametrize(
    "move",
    [[4 * j + i for i in range(4) for j in range(4)], [0, 5, 2, 7, 0, 1, 6, 3], [0, 6, 5, 3, 4, 2, 1, 7]],
    ids=["a transposition", "a byte twice", "lanes that no rotation reaches"],
)
def test_other_moves_are_left_alone(move):
    before, after = operations_before_and_after(move)
    assert after == before
