"""Finds where a secret decides an address, a branch, or how long an instruction takes."""

from roundsmith.compiler.leaks.findings import Kind, Leak, SpecLine, by_line
from roundsmith.compiler.leaks.in_code import leaks_in_code
from roundsmith.compiler.leaks.in_ir import leaks_in_ir, secret_state, secret_values
from roundsmith.compiler.leaks.refusal import refuse_leaks

__all__ = [
    "Kind", "Leak", "SpecLine", "by_line", "leaks_in_code", "leaks_in_ir", "refuse_leaks", "secret_state",
    "secret_values",
]  # fmt: skip
