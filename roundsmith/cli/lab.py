"""`roundsmith lab`."""

from __future__ import annotations

import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roundsmith.cli.endings import NOT_RUN
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import with_build_options
from roundsmith.dsl.diagnostics import InputError

if TYPE_CHECKING:
    from roundsmith.options import Options

_SPECS_HELP = (
    "Files, built-in names, or block, stream, hash or all. By default rc6, rijndael, twofish and mars."
)
_SCHEDULER_HELP = "A heuristic to rank, as in mine.py or beam:width=2,4; repeat it. By default, `builtin`."
_TARGET_HELP = "A target, as in pentium2 or pentium2:port=none,alu,load; repeat it."


def _with_other_build_options(command: Callable[..., None]) -> Callable[..., None]:
    """The lab has its own `--target` and `--scheduler`, which can be repeated."""
    whole, own = with_build_options(command), {"target": None, "scheduler": None}
    narrowed = functools.wraps(whole)(lambda **arguments: whole(**arguments, **own))
    parameters = [each for name, each in inspect.signature(whole).parameters.items() if name not in own]
    vars(narrowed)["__signature__"] = inspect.Signature(parameters)
    return narrowed


@_with_other_build_options
def lab(
    options: Options,
    specs: Annotated[
        list[str] | None, typer.Argument(metavar="[SPEC]...", help=_SPECS_HELP, show_default=False)
    ] = None,
    schedulers: Annotated[
        list[str] | None, typer.Option("--scheduler", "-s", metavar="NAME|FILE.py", help=_SCHEDULER_HELP)
    ] = None,
    targets: Annotated[list[str] | None, typer.Option("--target", metavar="T", help=_TARGET_HELP)] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="For heuristics that take chances.")] = 1,
    decrypt: Annotated[bool, typer.Option("--decrypt", help="Time Dec in place of Enc.")] = False,
    effort: Annotated[
        float | None, typer.Option(metavar="X", min=0, help="The exact scheduler's; 0 leaves it out.")
    ] = None,
    results: Annotated[
        str, typer.Option(metavar="FILE", help="Where results are kept, to resume from.")
    ] = "lab-results.jsonl",
    fresh: Annotated[bool, typer.Option("--fresh", help="Use no earlier result.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with a line for each kernel.")] = False,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also draw the ranking, as .png, .svg or .pdf.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
) -> None:
    """Rank scheduling heuristics on the simulator, over ciphers, targets and seeds."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from roundsmith.compare.size_plot import plot_format
    from roundsmith.lab.ciphers import FINALISTS
    from roundsmith.lab.experiment import run
    from roundsmith.lab.plot import ranking_plot
    from roundsmith.lab.text import results_csv, results_json, results_text

    if as_json and as_csv:
        raise InputError("lab: give --json or --csv, not both")
    if plot is not None:
        file_format = plot_format(Path(plot))
        require_writable(Path(plot), "plot")
    console, command = Console(stderr=True), shlex.join(["roundsmith", *sys.argv[1:]])
    columns = ("trying", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("", total=None)
            found = run(
                specs or FINALISTS, schedulers or "builtin", targets or options.target, seeds=seeds,
                options=options, decrypt=decrypt, effort=effort, jobs=jobs or os.cpu_count() or 1,
                cluster=cluster, results=results, fresh=fresh, command=command,
                progress=lambda done, total: bar.update(task, completed=done, total=total),
            )  # fmt: skip
    except KeyboardInterrupt:
        print(
            f"interrupted; the same command{', less --fresh,' * fresh} goes on from {results}",
            file=sys.stderr,
        )
        raise
    if found.reused:
        print(f"{found.reused} of {len(found.rows)} results are from {results}", file=sys.stderr)
    print(results_csv(found) if as_csv else (results_json if as_json else results_text)(found) + "\n", end="")
    checks = {row.check for row in found.rows}
    if plot is not None and "failed" not in checks:
        write_files({Path(plot): ranking_plot(found, file_format)}, "plot")
    if checks != {"passed"}:
        raise typer.Exit(1 if "failed" in checks else NOT_RUN)
