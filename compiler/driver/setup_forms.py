"""Judges whether a key schedule gains from having its loops unrolled further, or less far."""

from collections.abc import Mapping

from roundsmith.compiler.elaborate.api import Elaboration
from roundsmith.compiler.elaborate.key_schedules import ROLLED, STRAIGHT
from roundsmith.compiler.ir.core import Function, Module
from roundsmith.compiler.ir.loops import executed
from roundsmith.compiler.machines import Machine

_BYTES_AN_OPERATION = 5
"""Straight setup code has more spills and long displacements than a kernel."""
_SLOWDOWN_OUTSIDE_THE_CACHE = 2
_WORTH_A_CHANGE = 0.8
_MOST_TO_STRAIGHTEN = 6000
"""Of operations executed. A longer schedule is seldom worth the time of a trial."""


def forms_to_try(source: Elaboration, legal: Module, machine: Machine) -> dict[str, Function]:
    """Rolled where the code outgrows the instruction cache, and straight where much of it then folds."""
    forms = {}
    for name, (schedule, unread) in source.setups.items():
        # Hiding its look-ups a second time would lengthen the build by a third.
        if name not in legal.functions or legal.functions[name].ways:
            continue
        usual = executed(source.module.functions[name].body)
        if not _fits(legal.functions[name], machine):
            if schedule.differs_at(ROLLED):
                forms[name] = schedule.function(name, unread, ROLLED)
        elif usual < _MOST_TO_STRAIGHTEN and schedule.differs_at(STRAIGHT):
            form = schedule.function(name, unread, STRAIGHT)
            if executed(form.body) < _WORTH_A_CHANGE * usual:
                forms[name] = form
    return forms


def quicker_forms(
    forms: Mapping[str, Function], new: Module, old: Module, machine: Machine
) -> dict[str, Function]:
    """`new` has them as legal IR."""

    def time(function: Function) -> int:
        return executed(function.body) * (1 if _fits(function, machine) else _SLOWDOWN_OUTSIDE_THE_CACHE)

    gaining = (n for n in forms if time(new.functions[n]) < _WORTH_A_CHANGE * time(old.functions[n]))
    return {name: forms[name] for name in gaining}


def _fits(function: Function, machine: Machine) -> bool:
    return _BYTES_AN_OPERATION * sum(1 for _ in function.body.walk()) <= machine.pipeline.l1_code_bytes
