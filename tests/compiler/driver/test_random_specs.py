"""Every stage and every back end agrees with the interpreter on random specs.

ROUNDSMITH_FUZZ=100 tries a hundred times as many, with new seeds each time. See also tests/fuzz/.
"""

import os
import random

import pytest
from careless_specs import careless_text
from differential import TARGETS, Subject, unless_it_loops_on_a_secret
from hypothesis import HealthCheck, Phase, given, note, reject, settings
from hypothesis import strategies as st
from random_specs import random_spec
from tools import need

from roundsmith.dsl.diagnostics import SpecError

pytestmark = pytest.mark.slow

SCALE = int(os.environ.get("ROUNDSMITH_FUZZ", "1"))
SEEDS = st.integers(0, 1 << 32)
OPTIONS = st.fixed_dictionaries(
    {
        "target": st.sampled_from(TARGETS[::-1]),
        "pic": st.booleans(),
        "mmx": st.sampled_from([True, True, False]),
        "interleave": st.sampled_from([1, 1, 2, 3]),
        "constant_time": st.booleans(),
    }
)


def examples(count):
    """A smaller seed is no simpler a spec, so nothing is shrunk."""
    return settings(
        max_examples=count * SCALE,
        derandomize=SCALE == 1,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def subject_of(seed, kind="block"):
    note(text := careless_text(seed) if kind == "careless" else random_spec(random.Random(seed), kind))
    try:
        return Subject(text, seed)
    except SpecError:
        # The checker may refuse a sound spec whose bounds it cannot follow. Nothing is compiled yet.
        reject()


@pytest.mark.parametrize("kind", ["block", "careless"])
@examples(8)
@given(seed=SEEDS, word_bits=st.sampled_from([32, 64]), has_select=st.booleans(), blocks=st.integers(1, 3))
def test_every_stage(kind, seed, word_bits, has_select, blocks):
    subject_of(seed, kind).check_stages(word_bits, has_select, blocks)


@examples(10)
@given(SEEDS, OPTIONS, st.sampled_from(["random", "balanced", "source"]), st.sampled_from(["obj", "nasm"]))
def test_any_heuristic(seed, options, scheduler, emit):
    need("nasm")
    with unless_it_loops_on_a_secret():
        subject_of(seed).check_build(emit=emit, scheduler=scheduler, **options)


@examples(8)
@given(SEEDS, OPTIONS)
def test_any_order_and_any_choices(seed, options):
    with unless_it_loops_on_a_secret():
        subject_of(seed).check_random_choices(**options)


@examples(7)
@given(SEEDS, OPTIONS, st.sampled_from(["gcc", "clang"]))
def test_c_and_llvm(seed, options, cc):
    subject = subject_of(seed)
    with unless_it_loops_on_a_secret():
        subject.check_build(emit="c", cc=need(cc), **options)
        subject.check_build(emit="llvm", **options)


@pytest.mark.parametrize("kind", ["stream", "hash"])
@examples(3)
@given(seed=SEEDS, options=OPTIONS, emit=st.sampled_from(["c", "llvm"]))
def test_streams_and_hashes(kind, seed, options, emit):
    subject = subject_of(seed, kind)
    with unless_it_loops_on_a_secret():
        subject.check_build(emit="obj", scheduler="random", **options)
        subject.check_build(emit=emit, **options)
