"""From legal IR to x86 code."""

from collections.abc import Collection
from dataclasses import dataclass, field

from roundsmith.compiler.driver.setup_loops import settled_loops
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.schedule.kernels import Preferences, Scheduled, schedule_function
from roundsmith.compiler.x86.emit.assembly import Assembly, Routine, assemble
from roundsmith.compiler.x86.emit.generate import routine_of
from roundsmith.compiler.x86.select.target import X86


@dataclass(frozen=True)
class Compiled:
    assembly: Assembly
    functions: dict[str, Scheduled] = field(default_factory=dict)
    routines: dict[str, Routine] = field(default_factory=dict)

    @property
    def module(self) -> Module:
        """The IR that the code was made from."""
        functions = {name: each.skeleton.function for name, each in self.functions.items()}
        return Module(functions, dict(self.assembly.tables))


def compile_x86(
    module: Module,
    target: X86,
    preferences: Preferences,
    earlier: Compiled | None = None,
    anew: Collection[str] = (),
) -> Compiled:
    """It takes from `earlier` all but the functions `anew`."""
    functions, routines = (dict(earlier.functions), dict(earlier.routines)) if earlier else ({}, {})
    for name in anew if earlier else module.functions:
        made = functions[name] = schedule_function(module, module.functions[name], target, preferences)
        loops = settled_loops(made.skeleton, target) if preferences.is_default else {}
        routines[name] = routine_of(made.skeleton, made.kernels | loops, target)[0]
    assembly = assemble([*routines.values()], module.tables, target.pic, target.bits)
    return Compiled(assembly, functions, routines)
