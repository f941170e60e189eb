"""`roundsmith compare`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from roundsmith.analyze.other_cpus import for_other_cpu
from roundsmith.cli.arguments import AsJson, Jobs, WhoseCode, argument, flag, option, progress_bar
from roundsmith.cli.endings import BAD_INPUT, NOT_RUN
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import emit_named, with_build_options
from roundsmith.compare.comparison import BUDGET, TITLES, Comparison, Entrant, Failure, entrants
from roundsmith.compare.gather import compare as compare_specs
from roundsmith.compare.published import load_papers
from roundsmith.compare.size_plot import plot_format, size_plot
from roundsmith.compare.text import comparison_csv, comparison_text
from roundsmith.compare.timer import MeasuredTimer, SimulatedTimer
from roundsmith.dsl.diagnostics import InputError
from roundsmith.options import Options, machines_of, require_x86


@with_build_options
def compare(
    options: Options,
    sweep: Mapping[str, Sequence[int | str]],
    specs: Annotated[list[str] | None, argument("[SPEC]...", "By default, the 15 AES candidates.")] = None,
    table: Annotated[
        list[str] | None,
        option("keys|speed|sizes|hash|rounds", "Only these tables; repeat it, or use commas."),
    ] = None,
    emit: WhoseCode = "nasm",
    as_json: AsJson = False,
    as_csv: Annotated[bool, flag("Print CSV, with a line for each figure.", "--csv")] = False,
    plot: Annotated[str | None, option("FILE", "Also draw the size sweep, as .png, .svg or .pdf.")] = None,
    jobs: Jobs = None,
    measure: Annotated[bool, flag("Time on this CPU in place of the simulator.", "--measure")] = False,
) -> None:
    if as_json and as_csv:
        raise InputError("compare: give --json or --csv, not both")
    options, tables = replace(options, emit=emit_named(emit)), _tables_named(table)
    if (machine := machines_of(options)[0]).other:
        for name, given in ("--table", table), ("--plot", plot), ("--measure", measure):
            if given:
                require_x86(machine, name)
        options, tables = for_other_cpu(options), [BUDGET]
    specs = list(dict.fromkeys(specs or load_papers().candidates))
    if plot is not None:
        if "sizes" not in tables:
            raise InputError("--plot: it draws the table `sizes`, so add that to --table")
        require_writable(Path(plot), "plot")
        file_format = plot_format(Path(plot))

    # Timings taken side by side would disturb each other.
    jobs = jobs or (1 if measure else os.cpu_count() or 1)
    comparison = _with_progress(entrants(specs, sweep), options, tables, jobs, measure)
    if as_json:
        print(json.dumps(asdict(comparison), indent=2))
    elif as_csv:
        print(comparison_csv(comparison), end="")
    elif any(comparison.tables.values()) or not comparison.failures:
        print(comparison_text(comparison))
    if plot is not None and comparison.tables["sizes"]:
        write_files({Path(plot): size_plot(comparison, file_format)}, "plot")
    if comparison.failures:
        raise typer.Exit(BAD_INPUT if any(each.is_bad_input for each in comparison.failures) else NOT_RUN)


def _tables_named(lists: Sequence[str] | None) -> list[str]:
    names = [name.strip() for names in lists or TITLES for name in names.split(",")]
    for name in names:
        if name not in TITLES:
            raise InputError(f"--table {name}: there is no such table; use {', '.join(TITLES)}")
    return list(dict.fromkeys(names))


def _with_progress(
    specs: Sequence[Entrant], options: Options, tables: Sequence[str], jobs: int, measure: bool
) -> Comparison:
    with progress_bar("comparing", len(specs)) as update:

        def on_done(failure: Failure | None) -> None:
            if failure:
                print(f"{failure.cipher} failed:\n{failure.message}", file=sys.stderr)
            update(advance=1)

        timer = MeasuredTimer if measure else SimulatedTimer
        return compare_specs(specs, options, tables, jobs, on_done, timer)
