"""The search, on tables of every kind."""

import random
from operator import and_, or_, xor

import numpy as np
import pytest

from roundsmith.compiler.circuits import search
from roundsmith.compiler.circuits.circuit import INPUTS, ONES
from roundsmith.compiler.circuits.gates import AND, OR, gate_of
from roundsmith.compiler.circuits.ordering import ordered
from roundsmith.compiler.circuits.search import circuit_for

_RNG = random.Random(4)
TABLES = [
    *(tuple(_RNG.sample(range(16), 16)) for _ in range(3)),
    *(tuple(_RNG.choices(range(16), k=16)) for _ in range(3)),
    tuple(_RNG.choices((0, 15), k=16)),
    (0,) * 15 + (9,),
]


def table_of(circuit):
    """Runs the gates on words of its own, in which column `i` holds the index `15 - i`."""
    words = {0: 0, ONES: -1}
    words |= zip(INPUTS, (0x5555, 0x3333, 0x0F0F, 0x00FF), strict=True)
    for signal, (operator, left, right) in circuit.gates:
        assert operator in (and_, or_, xor)
        words[signal] = operator(words[left], words[right])
    results = [words[signal] for signal in circuit.outputs]
    return tuple(sum((word >> 15 - i & 1) << n for n, word in enumerate(results)) for i in range(16))


@pytest.mark.parametrize("table", TABLES)
def test_circuit_computes_its_table(table):
    assert table_of(circuit_for(table)) == table


@pytest.mark.parametrize(
    ("function", "gates"),
    [(lambda x: x, 0), (lambda x: 10, 0), (lambda x: x ^ 15, 4), (lambda x: x ^ x >> 1, 3), (bool, 3)],
)
def test_simple_table_gets_its_smallest_circuit(function, gates):
    table = tuple(int(function(x)) for x in range(16))
    assert (table_of(circuit_for(table)), len(circuit_for(table).gates)) == (table, gates)


def test_table_is_searched_once_and_always_gives_the_same_circuit():
    assert circuit_for(TABLES[0]) is circuit_for(TABLES[0])
    assert circuit_for.__wrapped__(TABLES[0]) == circuit_for(TABLES[0])


@pytest.mark.parametrize("table", [(0,) * 8, (16,) * 16, (-1,) * 16])
def test_other_shapes_are_refused(table):
    with pytest.raises(ValueError, match="16 entries of 4 bits"):
        circuit_for(table)


def test_wrong_circuit_is_caught(monkeypatch):
    a, b, c, _ = INPUTS
    monkeypatch.setattr(search, "_polished", lambda *_: [np.array([gate_of(AND, a, c) & ~ONES | a & b])])
    with pytest.raises(AssertionError, match="is wrong"):
        circuit_for.__wrapped__(tuple(int(x & 3 == 3) for x in range(16)))


def test_order_lets_each_gate_overwrite_an_operand():
    a, b, c, d = INPUTS
    gates = np.array([gate_of(OR, b, c), gate_of(AND, a, b)])
    moves, most_live, order = ordered(gates, np.array([a & b, b | c, c, d]), 4)
    assert (moves, most_live, list(order & ONES)) == (0, 4, [a & b, b | c])
