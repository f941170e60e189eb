"""Ordering and checking a run's memory accesses takes work in step with their number."""

import functools
import random
import sys

import pytest

from roundsmith.build import Spec, build
from roundsmith.compiler.x86.verify.terms import PRIME, SymbolicMemory, Terms
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

BOOKKEEPERS = {"neighbours", "prepare", "progress", "run", "scalar_select", "terms"}


def test_an_access_is_known_by_exactly_the_stores_that_may_overlap_it():
    rng, terms = random.Random(1), Terms()
    bases, memory, stores = [terms.term("first"), terms.term("second"), 0], SymbolicMemory(terms), []
    for value in range(400):
        base, offset, size = rng.choice(bases), rng.randrange(-200, 200), rng.choice((1, 4, 8, 64))
        address = (base + offset) % PRIME
        rivals = sorted(name for b, o, s, name in stores if b != base or -s < o - offset < size)
        assert memory.load("state", address, size) == terms.term("load", address, size, *rivals)
        memory.store("state", address, size, value)
        stores.append((base, offset, size, terms.term("store", address, size, value, *rivals)))
    assert sorted(memory.effects()) == sorted(name for *_, name in stores)


def bookkeeping_calls(stores):
    steps = "".join(f"K[{i}] += K[{(i - 1) % stores}] <<< 3\n" for i in range(stores))
    text = f"""
stream cipher Toy
keys 32
ivs 32
state K: u32[{stores}]
schedule(key: u32le) {{ K[0] = key }}
start(iv: u32le) {{ K[1] = iv }}
keystream() -> u32le {{ {steps} return K[0] }}
"""
    spec, calls = Spec(load_text(text)), 0

    def count(frame, *_):
        nonlocal calls
        calls += frame.f_globals.get("__name__", "").rpartition(".")[2] in BOOKKEEPERS

    sys.setprofile(count)
    try:
        build(spec, Options(emit="obj", only=frozenset({"Enc"})))
    finally:
        sys.setprofile(None)
    return calls


def test_three_times_the_stores_is_under_four_times_the_work():
    bookkeeping_calls(2)
    assert bookkeeping_calls(210) < 4 * bookkeeping_calls(70)


def test_xors_agree_in_any_order_and_repeats_cancel():
    terms = Terms()
    a, b, c = (terms.term(name) for name in "abc")

    def xor(*words):
        return functools.reduce(functools.partial(terms.binary, "xor"), words)

    assert xor(a, b, c) == xor(xor(c, a), xor(b, 0)) == xor(xor(a, b), xor(c, b), b)
    assert (xor(a, b, a), xor(xor(a, b), xor(b, a))) == (b, 0)
    assert len({xor(a, b), xor(a, c), xor(a, b, c), terms.binary("add", a, b), a, b}) == 6
