"""Builds a spec once, and then only reschedules its kernels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from roundsmith.build import Build, Options, Spec, build, compiling, target_of
from roundsmith.compiler.driver.stages import Compiled, widest_step
from roundsmith.compiler.schedule.kernels import Preferences, Scheduled, schedule_function
from roundsmith.compiler.x86.emit.assembly import Routine, assemble
from roundsmith.compiler.x86.emit.generate import routine_of


class Rebuilder:
    def __init__(self, spec: Spec, options: Options) -> None:
        options = replace(options, emit="obj")
        self.first = build(spec, options)
        assert self.first.compiled is not None
        self.target, self._module = target_of(self.first.machine, options), self.first.parts[0].module
        with compiling():
            self._parts = {name: self._part(made) for name, made in self.first.compiled.functions.items()}

    def _part(self, scheduled: Scheduled) -> tuple[Scheduled, Routine]:
        return scheduled, routine_of(scheduled.skeleton, scheduled.kernels, self.target)[0]

    def build(self, preferences: Preferences, names: Iterable[str] | None = None) -> Build:
        """An object with the functions `names`, or all hot ones, scheduled anew. The header stays."""
        module, target, parts = self._module, self.target, dict(self._parts)
        with compiling():
            for name in names or (name for name, function in module.functions.items() if function.is_hot):
                parts[name] = self._part(
                    schedule_function(module, module.functions[name], target, preferences)
                )
            assembly = assemble(
                [routine for _, routine in parts.values()], module.tables, target.pic, target.bits
            )
        compiled = Compiled(assembly, {name: scheduled for name, (scheduled, _) in parts.items()})
        built = replace(self.first, compiled=compiled)
        return replace(built, artifact=replace(built.as_object(), widest_step=widest_step(compiled.module)))
