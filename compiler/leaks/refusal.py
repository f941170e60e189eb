"""The one thing that cannot be made constant-time: a `while` on a secret."""

from collections.abc import Sequence

from roundsmith.compiler.ir.core import BrokenIR
from roundsmith.compiler.leaks.findings import Kind, Leak, SpecLine, by_line
from roundsmith.dsl.diagnostics import Diagnostic, InputError


def refuse_leaks(leaks: Sequence[Leak]) -> None:
    """The passes hide all else, so any other leak is the compiler's fault."""
    lines = by_line(leaks)
    if branches := [line for line in lines if line.kind is Kind.BRANCH]:
        raise InputError("\n\n".join(map(_error, branches)))
    if lines:
        raise BrokenIR(
            f"a {lines[0].description} is left in {lines[0].leaks[0].function}, at {lines[0].place}"
        )


def _error(line: SpecLine) -> str:
    cause = "the key or the data decides how long this loop runs, so it cannot be constant-time"
    fix = "use `for` with the most trips and an `if` inside it, or allow the leak with --no-constant-time"
    where = f"in {', '.join(line.exports)}"
    return (
        str(Diagnostic(line.place, cause, fix, (where,))) if line.place else f"error: {cause}, {where}; {fix}"
    )
