"""`roundsmith bench`."""

from __future__ import annotations

import functools
import json
import shutil
import sys
from dataclasses import asdict, replace
from typing import Annotated

import typer

from roundsmith.build import build
from roundsmith.cli.arguments import AsJson, argument, option
from roundsmith.cli.drafts import load_draft
from roundsmith.cli.endings import FAILED, NOT_RUN
from roundsmith.cli.options import SPEC_HELP, emits_named, with_build_options
from roundsmith.measure import benchmark, cpu_name
from roundsmith.measure.text import benchmark_text
from roundsmith.options import Options
from roundsmith.run import CannotRun, KernelFault


@functools.partial(with_build_options, default_target="native")
def bench(
    specs: Annotated[list[str], argument("SPEC...", SPEC_HELP)],
    options: Options,
    emit: Annotated[
        list[str] | None, option("nasm|c|llvm|peachpy|obj", "Whose code; repeat it, or use commas.")
    ] = None,
    blocks: Annotated[int, option("N", "Blocks in one call.", min=1)] = 8000,
    runs: Annotated[int, option("N", "Calls to take the least of.", min=1, max=100_000)] = 500,
    key_bits: Annotated[int | None, option("N", "The key's length; by default 128, or the nearest.")] = None,
    as_json: AsJson = False,
) -> None:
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
