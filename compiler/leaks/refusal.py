"""The one thing that cannot be made constant-time: a `while` on a secret."""

from collections.abc import Sequence

from roundsmith.compiler.ir.core import BrokenIR
from roundsmith.compiler.leaks.findings import Kind, Leak, SpecLine, by_line
from roundsmith.dsl.diagnostics import Diagnostic, InputError


def refuse_leaks(leaks: Sequence[Leak], in_ir: Sequence[Leak]) -> None:
    """The IR knows the loops' lines. The passes hide all else, so any other leak is the compiler's fault."""
    if loops := [line for line in by_line(in_ir) if line.kind is Kind.BRANCH]:
        raise InputError("\n\n".join(map(_error, loops)))
    line = by_line(leaks)[0]
    raise BrokenIR(f"a {line.description} is left in {line.leaks[0].function}, at {line.place}")


def _error(line: SpecLine) -> str:
    cause = "the key or the data decides how long this loop runs, so it cannot be constant-time"
    fix = "use `for` with the most trips and an `if` inside it, or allow the leak with --no-constant-time"
    where = f"in {', '.join(line.exports)}"
    return (
        str(Diagnostic(line.place, cause, fix, (where,))) if line.place else f"error: {cause}, {where}; {fix}"
    )
