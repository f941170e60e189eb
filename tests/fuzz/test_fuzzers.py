"""The fuzzers' parts work, and a few of their trials pass."""

import random

import pytest
from campaign import NOT_RUN, PASSED, Trial, attempt, draw, shrunk
from lane_specs import lane_spec
from reader_targets import TARGETS, with_words_changed
from tools import missing

from roundsmith.compiler.ir import operations


@pytest.mark.parametrize("reader", TARGETS)
def test_changed_files_get_a_result_or_a_clear_error(reader, tmp_path):
    target = TARGETS[reader]
    seeds = target.seeds()
    assert len(seeds) > 4
    for number, seed in enumerate(seeds):
        target.attempt(with_words_changed(seed.encode(), target.words, number), tmp_path)


@pytest.mark.parametrize(
    ("kind", "target", "emit"),
    [
        ("block", "avx2", "obj"),
        ("block", "avx512", "llvm"),
        ("stream", "avx512", "obj"),
        ("hash", "x86-64", "obj"),
    ],
)
def test_specs_for_lanes(kind, target, emit):
    text = lane_spec(random.Random(f"{kind} {target}"), kind)
    outcome, details = attempt(Trial(text, 0, "build", {"target": target, "emit": emit}))
    if outcome == NOT_RUN:
        (pytest.skip if target == "avx512" else missing)(details)
    assert outcome == PASSED, details


def test_a_saved_trial_comes_back():
    trial = draw(1)
    assert Trial.read(trial.saved()) == trial


def test_a_fault_is_found_and_shrunk(monkeypatch):
    text = """block cipher Toy
keys 8
state K: u8
schedule(key: u8) { K = key }
encrypt(block: u8) -> u8 {
var x = block ^ K
for r in 0..2 {
x += 3
}
x *= x
x <<<= 1
return x
}
"""

    def with_wrong_products(opcode, *others):
        return operations.compute("add" if opcode == "mul" else opcode, *others)

    monkeypatch.setattr("ir_machine.compute", with_wrong_products)
    trial = Trial(text, 0, "stages", {})
    outcome, _ = attempt(trial)
    assert outcome.startswith("AssertionError")
    small = shrunk(trial, lambda simpler: attempt(simpler)[0] == outcome, seconds=600)
    assert "x *= x" in small.text and "for" not in small.text and "<<<" not in small.text
