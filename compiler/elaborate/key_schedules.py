"""One key length's schedule, which KS and KSEnc share, with its loops unrolled more or less."""

from collections.abc import Callable, Set
from dataclasses import replace

from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.ir.core import Function, Module
from roundsmith.compiler.ir.rewriter import Copier
from roundsmith.compiler.passes.dead_code import remove_dead_code

ROLLED, USUAL, STRAIGHT = 0, Plan.longest_straight, 3 * Plan.longest_straight
"""Values of `Plan.longest_straight`."""


class KeySchedule:
    """Each form has a plan of its own, so a loop rolled for one key length can be straight for another."""

    def __init__(self, module: Module, plan: Plan, elaborate: Callable[[Plan], Function]) -> None:
        self._module, self._first_plan, self._elaborate = module, plan, elaborate
        self._forms: dict[int, tuple[Plan, Function]] = {}

    def _form(self, limit: int) -> tuple[Plan, Function]:
        if limit not in self._forms:
            plan = replace(self._first_plan.fork(), longest_straight=limit)
            self._forms[limit] = plan, self._elaborate(plan)
        return self._forms[limit]

    def differs_at(self, limit: int) -> bool:
        return self._form(USUAL)[0].differs_at(limit)

    def function(self, name: str, unread: Set[str], limit: int = USUAL) -> Function:
        """It stores nothing in the regions `unread` that it does not read again itself."""
        whole = replace(self._form(limit)[1], name=name)
        remove_dead_code(copy := Copier(Module({}, self._module.tables), whole).run(), unread)
        return copy
