"""`roundsmith bench`."""

from __future__ import annotations

import functools
import json
import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from roundsmith.cli.drafts import load_draft
from roundsmith.cli.endings import FAILED, NOT_RUN
from roundsmith.cli.options import SPEC_HELP, emits_named, with_build_options

if TYPE_CHECKING:
    from roundsmith.options import Options


@functools.partial(with_build_options, default_target="native")
def bench(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help=SPEC_HELP, show_default=False)],
    options: Options,
    emit: Annotated[
        list[str] | None,
        typer.Option(metavar="nasm|c|llvm|peachpy|obj", help="Whose code; repeat it, or use commas."),
    ] = None,
    blocks: Annotated[int, typer.Option(metavar="N", min=1, help="Blocks in one call.")] = 8000,
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="Calls to take the least of.")
    ] = 500,
    key_bits: Annotated[
        int | None, typer.Option(metavar="N", help="The key's length; by default 128, or the nearest.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Time encryption, decryption and key setup on this CPU, in core cycles."""
    import shutil

    from roundsmith.build import build
    from roundsmith.measure import benchmark, cpu_name
    from roundsmith.measure.text import benchmark_text
    from roundsmith.run import CannotRun, KernelFault

    # An object holds the same machine code as the NASM source.
    emits = emits_named(emit or ["nasm" if shutil.which("nasm") else "obj"])
    loaded = {name: load_draft(name, options) for name in specs}
    results, failures, status = [], [], 0
    for name, spec in loaded.items():
        for each in emits:
            try:
                artifact = build(spec, replace(options, emit=each)).artifact
                results.append(replace(benchmark(artifact, blocks, runs, key_bits), cipher=name))
            except (CannotRun, KernelFault) as problem:
                is_fault = isinstance(problem, KernelFault)
                status = FAILED if is_fault else status or NOT_RUN
                verdict = "failed" if is_fault else "not run"
                failures.append({"cipher": name, "emit": each, "status": verdict, "message": str(problem)})
                print(f"{name} ({each}): {verdict}: {problem}", file=sys.stderr)
    if as_json:
        document = {"timing": "measured", "cpu": cpu_name(), "results": [asdict(each) for each in results]}
        print(json.dumps(document | {"failures": failures}, indent=2))
    elif results:
        print(benchmark_text(results, cpu_name()))
    raise typer.Exit(status)
