"""Gathers the tables of Schneier et al. for a set of ciphers."""

import contextlib
import functools
import os
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from roundsmith.analyze.other_cpus import budget_of
from roundsmith.build import load_spec
from roundsmith.compare.cipher_rows import CipherRows
from roundsmith.compare.comparison import BUDGET, Comparison, Entrant, Failure, Row
from roundsmith.compare.published import load_papers
from roundsmith.compare.timer import MeasuredTimer, SimulatedTimer, Timer
from roundsmith.compiler.machines import load_machine
from roundsmith.compiler.schedule.heuristics.loader import load_heuristic
from roundsmith.dsl.diagnostics import InputError
from roundsmith.measure import cpu_name
from roundsmith.options import Options, validate
from roundsmith.run import CannotRun, KernelFault
from roundsmith.workers import as_done

_OF_A_BUDGET = "rom_bytes", "ram_bytes", "key_setup", "block_bytes", "cycles_per_block", "cycles_per_byte"


@dataclass
class _Outcome:
    rows: dict[str, list[Row]] = field(default_factory=dict)
    failure: Failure | None = None


def compare(
    specs: Sequence[Entrant],
    options: Options,
    tables: Sequence[str],
    jobs: int = 1,
    on_done: Callable[[Failure | None], None] = lambda failure: None,
    timer_type: type[Timer] = SimulatedTimer,
) -> Comparison:
    """`on_done` is called as each spec ends. What would fail every spec alike is raised at once."""
    validate(options)
    machine = load_machine(options.target)
    if options.scheduler is not None:
        load_heuristic(options.scheduler)
    work = functools.partial(_outcome_of, options=options, tables=tables, timer_type=timer_type)
    outcomes = dict.fromkeys(specs, _Outcome())
    tasks = list(outcomes)
    with contextlib.closing(as_done(work, tasks, jobs, if_lost=_lost)) as results:
        for number, outcome in results:
            outcomes[tasks[number]] = outcome
            on_done(outcome.failure)
    done = outcomes.values()
    rows = {table: [row for each in done for row in each.rows.get(table, [])] for table in tables}
    cited = {figure.source for table in rows.values() for row in table for figure in row.published}
    sources = {name: source for name, source in load_papers().sources.items() if name in cited}
    failures = [outcome.failure for outcome in outcomes.values() if outcome.failure]
    cpu = cpu_name() if timer_type is MeasuredTimer else None
    defines = dict(options.defines)
    return Comparison(
        machine.name,
        options.emit,
        timer_type.label,
        defines,
        rows,
        sources,
        failures,
        cpu,
        options.constant_time,
    )


def _lost(spec: Entrant, cause: CannotRun) -> _Outcome:
    return _Outcome(failure=Failure(str(spec), _message(cause)))


def _outcome_of(spec: Entrant, options: Options, tables: Sequence[str], timer_type: type[Timer]) -> _Outcome:
    """It keeps the tables that were done before a failure."""
    outcome = _Outcome()
    try:
        if BUDGET in tables:
            return _Outcome({BUDGET: [_budget_row(spec, options)]})
        cipher = CipherRows(spec, options, timer_type)
        for table in tables:
            outcome.rows[table] = cipher.rows(table)
    except Exception as problem:
        if os.environ.get("ROUNDSMITH_TRACEBACK") == "1":
            traceback.print_exc()
        outcome.failure = Failure(str(spec), _message(problem), isinstance(problem, InputError))
    return outcome


def _budget_row(entrant: Entrant, options: Options) -> Row:
    options = replace(options, defines={**options.defines, **dict(entrant.params)})
    budget = budget_of(load_spec(entrant.spec, options), options)
    figures = {name: getattr(budget, name) for name in _OF_A_BUDGET}
    note = "" if budget.unit == "cycles" else f"these are {budget.unit}, not cycles"
    return Row(str(entrant), budget.key_bits, figures, note=note)


def _message(problem: Exception) -> str:
    if isinstance(problem, InputError):
        return str(problem)
    if isinstance(problem, CannotRun | KernelFault | OSError | MemoryError):
        return f"error: {str(problem) or 'out of memory'}"
    cause = str(problem).partition("\n")[0][:200]
    return f"internal error: {type(problem).__name__}: {cause}; ROUNDSMITH_TRACEBACK=1 shows the details"
