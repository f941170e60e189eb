"""How many vectors a kernel works on at a time, and how its rounds are rolled to hold them."""

import pytest
from builds import x86

from roundsmith.build import compiling, load_spec
from roundsmith.compiler.driver.stages import legal_ir
from roundsmith.compiler.ir.text import print_function
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.options import Options

pytestmark = pytest.mark.slow


def in_lanes(cipher, target, modes=()):
    cpu, program = x86(target), load_spec(cipher, Options()).program
    with compiling():
        module = legal_ir(program, cpu, 64, True, modes=modes, is_constant_time=False).module
    return next(function for function in module.functions.values() if function.lanes > 1), Costs(cpu)


@pytest.mark.parametrize(
    ("cipher", "target", "needed", "taken"),
    [("chacha20", "avx512", 1, 2), ("rc6", "avx2", 3, 4), ("des", "avx512", 1, 2)],
)
def test_rounds_are_rolled_to_make_room_for_more_vectors(cipher, target, needed, taken):
    function, costs = in_lanes(cipher, target)
    assert (costs.copies(function).needed, costs.copies_of(function)) == (needed, taken)
    assert costs.fullness(function, taken) <= 1


def test_no_vector_is_added_beyond_the_registers():
    function, costs = in_lanes("chacha20", "avx2")
    assert costs.copies_of(function) == 1


def test_a_kernel_that_would_leave_its_lanes_if_rolled_tighter_keeps_them():
    function, costs = in_lanes("cast256", "avx512")
    assert (function.name, costs.copies_of(function), costs.copies(function).helpful) == ("Enc_lanes", 1, 2)


def test_a_rolling_that_was_rejected_leaves_no_trace_when_a_mode_is_added():
    plain, with_mode = (in_lanes("serpent", "avx512", modes)[0] for modes in ((), ("ctr",)))
    assert print_function(with_mode) == print_function(plain)


def test_vectors_that_fill_every_register_leave_room_for_their_spills():
    function, costs = in_lanes("serpent", "zen3")
    assert (costs.copies_of(function), costs.fullness(function, 4) < 1) == (3, True)
