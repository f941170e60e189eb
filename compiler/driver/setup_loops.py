"""Reorders the finished instructions of setup code's innermost loops, on a core with a small window.

A heuristic's order was tried too. It takes three times as long to find, and is no quicker than the source's.
"""

from roundsmith.compiler.machines import Core
from roundsmith.compiler.schedule.settling import settled
from roundsmith.compiler.x86.allocate.clock import cycles_a_trip
from roundsmith.compiler.x86.emit.generate import in_source_order
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.compiler.x86.select.lower import Skeleton
from roundsmith.compiler.x86.select.run import Run
from roundsmith.compiler.x86.select.target import X86

_LENGTHS_WORTH_THE_TIME = range(24, 400)
"""In operations. The window holds a shorter loop whole."""


def settled_loops(skeleton: Skeleton, target: X86) -> dict[Run, list[Instruction]]:
    """Code that hides look-ups is long, and gains too little."""
    function, machine, pieces = skeleton.function, target.machine, skeleton.pieces
    if function.is_hot or function.ways or machine.is_wide or machine.core is Core.PAIRED:
        return {}
    loops = {}
    for label, run, jump in zip(pieces, pieces[1:], pieces[2:], strict=False):
        if isinstance(label, Instruction) and isinstance(run, Run) and isinstance(jump, Instruction):
            is_loop = label.mnemonic == "label" and label.operands == jump.operands
            if is_loop and len(run.ops) in _LENGTHS_WORTH_THE_TIME:
                code = in_source_order(run, target)
                orders = code, settled(code, target.effects)
                loops[run] = min(orders, key=lambda order: cycles_a_trip(order, target.effects))
    return loops
