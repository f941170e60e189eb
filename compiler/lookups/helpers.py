"""The functions that look-ups call, each made once for a module."""

import hashlib
from collections.abc import Callable, Sequence

from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import NOTHING, Module, Op
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lanes.logic import cover_logic
from roundsmith.compiler.passes.dead_code import remove_dead_code

ARGUMENT = "argument"
"""The region of what a helper is given to work on."""
TABLE = "argument.table"
"""That of the table that it is given."""


def call_helper(b: Builder, costs: Costs, name: str, args: Values, body: Callable[..., Values | None]) -> Op:
    """`body` takes a builder and the parameters. All else that it depends on must be in `name`."""
    module: Module = b.module
    if name not in module.functions:
        own = Builder(module, name, [("", arg.bits) for arg in args])
        own.function.is_helper, own.flag_bits = True, b.flag_bits
        remove_dead_code(function := own.finish(*body(own, *own.parameters) or ()))
        if any(op.bits == costs.target.vector_bits > 0 for op in function.body.walk()):
            cover_logic(function, costs.target)
        costs.helpers[name] = costs.trip(function.body)
    results = module.functions[name].body.results
    return b.call(name, args, results[0].bits if results else NOTHING)


def name_for(values: Sequence[int]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
