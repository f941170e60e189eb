"""`roundsmith lab`."""

from __future__ import annotations

import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from roundsmith.cli.arguments import AsJson, Decrypt, Jobs, argument, flag, option, progress_bar
from roundsmith.cli.endings import NOT_RUN
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import with_build_options
from roundsmith.compare.size_plot import plot_format
from roundsmith.dsl.diagnostics import InputError
from roundsmith.lab.ciphers import FINALISTS
from roundsmith.lab.experiment import run
from roundsmith.lab.plot import ranking_plot
from roundsmith.lab.text import results_csv, results_json, results_text
from roundsmith.options import Options
from roundsmith.wording import NOT_CONSTANT_TIME

_SPECS_HELP = "Files, names, or block, stream, hash or all. By default RC6, Rijndael, Twofish and MARS."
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
    specs: Annotated[list[str] | None, argument("[SPEC]...", _SPECS_HELP)] = None,
    schedulers: Annotated[
        list[str] | None, option("NAME|FILE.py", _SCHEDULER_HELP, "--scheduler", "-s")
    ] = None,
    targets: Annotated[list[str] | None, option("T", _TARGET_HELP, "--target")] = None,
    seeds: Annotated[int, option("N", "For heuristics that take chances.", min=1)] = 1,
    decrypt: Decrypt = False,
    measure: Annotated[bool, flag("Also rank by timing the kernels on this CPU.", "--measure")] = False,
    effort: Annotated[float, option("X", "Also run the exact scheduler, this long; try 0.2.", min=0)] = 0,
    results: Annotated[str, option("FILE", "Where results are kept, to resume from.")] = "lab-results.jsonl",
    fresh: Annotated[bool, flag("Use no earlier result.", "--fresh")] = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, flag("Print CSV, with a line for each kernel.", "--csv")] = False,
    plot: Annotated[str | None, option("FILE", "Also draw the ranking, as .png, .svg or .pdf.")] = None,
    jobs: Jobs = None,
    cluster: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None,
) -> None:
    if as_json and as_csv:
        raise InputError("lab: give --json or --csv, not both")
    if plot is not None:
        file_format = plot_format(Path(plot))
        require_writable(Path(plot), "plot")
    command = shlex.join(["roundsmith", *sys.argv[1:]])
    try:
        with progress_bar("trying") as update:
            found = run(
                specs or FINALISTS, schedulers or "builtin", targets or options.target, seeds=seeds,
                options=options, decrypt=decrypt, effort=effort, jobs=jobs or os.cpu_count() or 1,
                cluster=cluster, results=results, fresh=fresh, command=command, measure=measure,
                progress=lambda done, total: update(completed=done, total=total),
            )  # fmt: skip
    except KeyboardInterrupt:
        again = "the same command, less --fresh," if fresh else "the same command"
        print(f"interrupted; {again} goes on from {results}", file=sys.stderr)
        raise
    if found.reused:
        print(f"{found.reused} of {len(found.rows)} results are from {results}", file=sys.stderr)
    if not options.constant_time:
        print(NOT_CONSTANT_TIME, file=sys.stderr if as_csv or as_json else sys.stdout, end="\n\n")
    print(results_csv(found) if as_csv else (results_json if as_json else results_text)(found) + "\n", end="")
    checks = {row.check for row in found.rows}
    if plot is not None and "failed" not in checks:
        write_files({Path(plot): ranking_plot(found, file_format)}, "plot")
    if checks != {"passed"}:
        raise typer.Exit(1 if "failed" in checks else NOT_RUN)
