"""`roundsmith compare`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roundsmith.cli.endings import BAD_INPUT, NOT_RUN
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import emit_named, with_build_options
from roundsmith.dsl.diagnostics import InputError

if TYPE_CHECKING:
    from roundsmith.compare.comparison import Comparison, Entrant, Failure
    from roundsmith.options import Options


@with_build_options
def compare(
    options: Options,
    sweep: Mapping[str, Sequence[int | str]],
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SPEC]...", help="By default, the 15 AES candidates.", show_default=False),
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(
            metavar="keys|speed|sizes|hash|rounds", help="Only these tables; repeat it, or use commas."
        ),
    ] = None,
    emit: Annotated[
        str, typer.Option(metavar="nasm|c|llvm|obj", help="Whose code: ours, gcc's from our C, or LLVM's.")
    ] = "nasm",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with a line for each figure.")] = False,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also draw the size sweep, as .png, .svg or .pdf.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Ciphers at a time; by default, one for each core.")
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Time on this CPU in place of the simulator.")
    ] = False,
) -> None:
    """Compare ciphers, simulated or measured, in the tables of Schneier et al., beside their figures."""
    from roundsmith.compare.comparison import entrants
    from roundsmith.compare.published import load_papers
    from roundsmith.compare.size_plot import plot_format, size_plot
    from roundsmith.compare.text import comparison_csv, comparison_text

    if as_json and as_csv:
        raise InputError("compare: give --json or --csv, not both")
    options, tables = replace(options, emit=emit_named(emit)), _tables_named(table)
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
    from roundsmith.compare.comparison import TITLES

    names = [name.strip() for names in lists or TITLES for name in names.split(",")]
    for name in names:
        if name not in TITLES:
            raise InputError(f"--table {name}: there is no such table; use {', '.join(TITLES)}")
    return list(dict.fromkeys(names))


def _with_progress(
    specs: Sequence[Entrant], options: Options, tables: Sequence[str], jobs: int, measure: bool
) -> Comparison:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from roundsmith.compare.gather import compare as compare_specs
    from roundsmith.compare.timer import MeasuredTimer, SimulatedTimer

    console = Console(stderr=True)
    columns = ("comparing", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=len(specs))

        def on_done(failure: Failure | None) -> None:
            if failure:
                print(f"{failure.cipher} failed:\n{failure.message}", file=sys.stderr)
            bar.advance(task)

        return compare_specs(
            specs, options, tables, jobs, on_done, MeasuredTimer if measure else SimulatedTimer
        )
