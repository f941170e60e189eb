"""`roundsmith tune`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roundsmith.cli.drafts import load_draft
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import SpecArgument, with_build_options

if TYPE_CHECKING:
    from roundsmith.options import Options

DEFAULT_STEPS = 12_000_000


@with_build_options
def tune(
    spec: SpecArgument,
    options: Options,
    steps: Annotated[int, typer.Option(metavar="N", min=1, help="The budget, in trials.")] = DEFAULT_STEPS,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same file.")] = 0,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="By default, beside the spec.")
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="Enc,CTR", help="Search these functions, and keep the rest.")
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Choose among the best candidates by timing them on this CPU.")
    ] = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Search on this Dask cluster.")
    ] = None,
) -> None:
    """Search for faster kernels on the simulator, and save the decisions for later builds."""
    from rich.console import Console
    from rich.progress import Progress

    from roundsmith.compiler.machines import load_machine
    from roundsmith.tune import search as tune

    if only is not None:
        options = replace(options, only=frozenset(name.strip() for name in only.split(",")))
    machine, loaded = load_machine(options.target), load_draft(spec, options)
    path = Path(output) if output else loaded.tuning_paths(machine)[0]
    require_writable(path, "tuning file")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"tuning {loaded.program.signature.name}", total=steps)
        result = tune.tune(
            loaded, options, steps, seed, jobs or os.cpu_count() or 1, lambda n: bar.advance(task, n),
            cluster=cluster, measure=measure,
        )  # fmt: skip
    write_files({path: result.decisions.text().encode()}, "tuning file")
    for found in result.loops:
        unit = f"{found.blocks} at a time" if found.blocks else "an inner loop"
        change = f"{found.before:.1f} -> {found.after:.1f}"
        each = "block" if found.blocks else "trip"
        print(f"{result.names[found.function]}, {unit}: {change} cycles a {each} (simulated)")
    for choice in result.choices:
        print(
            f"{result.names[choice.function]}, the best of {choice.candidates} candidates, "
            f"interleaved by {choice.width}: "
            f"{choice.before:.1f} -> {choice.after:.1f} cycles a block (measured)"
        )
    print(f"{'interrupted; wrote the best so far to' if result.was_interrupted else 'wrote'} {path}")
