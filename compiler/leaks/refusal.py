"""The errors of `--constant-time`."""

from collections.abc import Sequence

from roundsmith.compiler.leaks.findings import Kind, Leak, SpecLine, by_line
from roundsmith.compiler.leaks.timing import DIVISIONS
from roundsmith.compiler.machines import Machine
from roundsmith.dsl.diagnostics import Diagnostic, InputError


def refuse_leaks(leaks: Sequence[Leak], machine: Machine) -> None:
    if leaks:
        errors = [_error(line, machine) for line in by_line(leaks)]
        summary = f"--constant-time: the timing of this kernel on {machine.name} depends on secrets"
        raise InputError("\n\n".join([*errors, summary]))


def _error(line: SpecLine, machine: Machine) -> str:
    subjects = ", ".join(f"`{subject}`" for subject in line.subjects)
    if line.kind is Kind.ADDRESS:
        cause = f"the key or the data decides which element of {subjects or 'an array'} is accessed"
        fix = "compute the value, use `bitslice`, or go through every element and keep one with `if`"
    elif line.kind is Kind.BRANCH:
        cause = "the key or the data decides how long this loop runs"
        fix = "use `for` with the largest number of trips, and `if` inside it"
    else:
        cause = f"on {machine.name}, the key or the data decides how long {subjects} takes"
        divides = DIVISIONS.intersection(line.subjects)
        fix = "divide only by constants" if divides else "shift only by constants, or choose another target"
    where = f"in {', '.join(line.exports)}"
    return str(Diagnostic(line.place, cause, fix, (where,))) if line.place else f"error: {cause}, {where}"
