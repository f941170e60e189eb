"""The instructions of setup code's loops are reordered where the core's window is small."""

from collections import Counter

import pytest
from builds import spec_of, x86

from roundsmith.build import compiling, x86_ir
from roundsmith.compiler.driver.setup_loops import settled_loops
from roundsmith.compiler.x86.allocate.clock import cycles_a_trip
from roundsmith.compiler.x86.emit.generate import in_source_order, skeleton_of
from roundsmith.options import Options


def loops_on(target):
    with compiling():
        program = spec_of("e2", constant_time=False).program
        module = x86_ir(program, target, Options(constant_time=False)).module
        return settled_loops(skeleton_of(module, module.functions["schedule_128"], target), target)


def test_the_same_instructions_come_in_a_quicker_order():
    ((run, code),) = loops_on(target := x86("pentium2")).items()
    before = in_source_order(run, target)
    assert Counter(code) == Counter(before)
    assert cycles_a_trip(code, target.effects) < cycles_a_trip(before, target.effects)


@pytest.mark.parametrize("target", ["pentium", "skylake-32"])
def test_other_cores_keep_the_source_order(target):
    assert not loops_on(x86(target))
