"""Puts the instructions for AES and SHA-256 in the place of code that computes the same.

Needs word IR, and leaves `row`s. Each finder is exact: it compares normal forms, and takes no samples.
"""

import contextlib
from collections.abc import Callable, Mapping, Set
from functools import partial

from roundsmith.compiler.idioms.aes_rounds import find_aes_rounds
from roundsmith.compiler.idioms.on_demand import Maker, OnDemand, TooEarly
from roundsmith.compiler.idioms.sha_rounds import find_sha_rounds
from roundsmith.compiler.ir.core import Block, Function, Module, Op
from roundsmith.compiler.passes.dead_code import remove_dead_code

_FINDERS: dict[str, Callable[[Module, Block], Mapping[Op, Maker]]] = {
    "aes_round": find_aes_rounds,
    "sha_rounds": partial(find_sha_rounds, 2),
    "sha_upper_words": partial(find_sha_rounds, 4),
}


def with_instructions(module: Module, function: Function, instructions: Set[str]) -> Function:
    for name in sorted(instructions):
        blocks = [function.body, *(block for op in function.body.walk() for block in op.blocks)]
        straight = (
            block for block in blocks if not any(op.blocks or op.opcode == "call" for op in block.ops)
        )
        if found := {block: makers for block in straight if (makers := _FINDERS[name](module, block))}:
            with contextlib.suppress(TooEarly):
                made = OnDemand(Module({}, module.tables), function, found).run()
                function, made.unrolled = made, function.unrolled
                remove_dead_code(function)
    return function
