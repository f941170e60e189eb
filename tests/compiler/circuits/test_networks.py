"""Circuits for whole tables."""

import random
import statistics

import pytest
from builds import shares_builds

from roundsmith.compiler.circuits.inversion import INVERSES, as_inversion
from roundsmith.compiler.circuits.tables import network_for
from roundsmith.compiler.ir.aes import BOX
from roundsmith.dsl.loader import load
from roundsmith.dsl.tree import Const, reachable


def affine_permutation(rng):
    while True:
        table = [rng.randrange(256)]
        for _ in range(8):
            column = rng.randrange(256)
            table += [entry ^ column for entry in table]
        if len(set(table)) == 256:
            return table


def outputs(network, index):
    gates = {"and": int.__and__, "or": int.__or__, "xor": int.__xor__, "not_and": lambda a, b: ~a & b}
    bits = network.run(
        [0, 1, *(index >> n & 1 for n in range(network.inputs))], lambda name, a, b: gates[name](a, b)
    )
    return sum(bit << n for n, bit in enumerate(bits))


@pytest.mark.parametrize(("inputs", "width"), [(1, 1), (2, 5), (3, 3), (4, 4), (5, 2), (7, 7), (9, 3)])
def test_any_table_gets_a_circuit(inputs, width):
    rng = random.Random(inputs)
    entries = tuple(rng.getrandbits(width) | (n == 0) for n in range(1 << inputs))
    network = network_for(entries)
    assert tuple(outputs(network, index) for index in range(1 << inputs)) == entries


def test_the_same_table_gets_the_same_circuit():
    entries = tuple(random.Random(0).sample(range(16), 16))
    assert network_for.__wrapped__(entries) == network_for(entries)


@pytest.mark.parametrize("seed", range(3))
def test_inversion_is_found_between_any_affine_maps(seed):
    before, after = (affine_permutation(random.Random(2 * seed + n)) for n in range(2))
    entries = tuple(after[INVERSES[x]] for x in before)
    found = as_inversion(entries)
    assert tuple(found.after[INVERSES[x]] for x in found.before) == entries
    assert len(network_for(entries).gates) < 160


def test_a_table_that_is_nearly_inversion_is_not_taken_for_it():
    entries = list(BOX)
    entries[7], entries[200] = entries[200], entries[7]
    assert as_inversion(tuple(BOX)) and not as_inversion(tuple(entries))


@pytest.mark.slow
@shares_builds
def test_the_boxes_of_des_take_55_gates():
    encrypt = load("des").variants[0].entries["encrypt"].function
    tables = (
        node.value for node in reachable(encrypt) if isinstance(node, Const) and isinstance(node.value, tuple)
    )
    boxes = next(
        table for table in tables if len(table) == 8 and isinstance(table[0], tuple) and len(table[0]) == 64
    )
    assert statistics.mean(len(network_for(tuple(box)).gates) for box in boxes) <= 55
