"""`roundsmith build`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, cast

from roundsmith import build as builder
from roundsmith.analyze.ways import cost_notes
from roundsmith.backends.artifact import SUFFIXES, Visibility
from roundsmith.check.soundness import require_sound
from roundsmith.cli.arguments import option
from roundsmith.cli.depfile import inputs_of, make_rule
from roundsmith.cli.files import write_files
from roundsmith.cli.options import SpecArgument, with_build_options, with_emit
from roundsmith.compiler.driver.passes import Observer
from roundsmith.compiler.driver.stages import STAGES
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.ir.text import print_module
from roundsmith.dsl.diagnostics import InputError, bad_input
from roundsmith.options import Options
from roundsmith.tune.use import tuning_use


@with_build_options
def build(
    spec: SpecArgument,
    options: Options,
    emit: Annotated[
        str | None, option("nasm|c|llvm|peachpy|obj", "The kind of output; by default nasm, and off x86 c.")
    ] = None,
    folder: Annotated[str, option("DIR", "Where to write.", "-o", "--output")] = ".",
    triple: Annotated[
        str | None,
        option("TRIPLE", "LLVM's name of the platform, such as arm64-apple-macos.", "--triple"),
    ] = None,
    visibility: Annotated[
        str, option("default|hidden", "Whether a shared library exports the functions.")
    ] = "default",
    depfile: Annotated[
        str | None, option("FILE", "Also write a rule for Make or Ninja, with the files that were read.")
    ] = None,
    dump: Annotated[str | None, option("PASS", "Print the IR after this pass.")] = None,
) -> None:
    options = replace(with_emit(options, emit), triple=triple, visibility=cast(Visibility, visibility))
    _require_folder(folder)
    loaded = builder.load_spec(spec, options)
    require_sound(loaded)
    built = builder.build(loaded, options, None if dump is None else _printer(dump))
    files = {Path(folder, name): content for name, content in built.artifact.files.items()}
    rule = {}
    if depfile is not None:
        if not Path(depfile).name or os.path.abspath(depfile) in map(os.path.abspath, files):
            raise bad_input(
                f"--depfile {depfile}", "this needs a file of its own", "name one, such as kernel.d"
            )
        rule = {Path(depfile): make_rule(list(files), inputs_of(loaded, built))}
    write_files(files | rule, "kernel or header")
    line = f"wrote {' and '.join(map(str, files))}; {tuning_use(loaded, built)}"
    print(line, *cost_notes(loaded, built), sep="\n", file=sys.stderr if dump else sys.stdout)


def _require_folder(folder: str) -> None:
    """A C compiler's `-o` names a file, and habit would leave a folder called `x.o`."""
    path, is_folder = Path(folder), os.path.isdir(folder) or folder.endswith(("/", os.sep))
    emit = next((f" --emit {name}" for name, suffix in SUFFIXES.items() if suffix == path.suffix), "")
    if (emit or path.suffix == ".h") and not is_folder:
        fix = f"write `-o {path.parent}{emit}`; for a folder of this name, `-o {folder}/`"
        raise bad_input(f"-o {folder}", "-o names a folder, and the files in it take the spec's name", fix)


def _printer(wanted: str) -> Observer:
    if wanted not in STAGES:
        raise InputError(f"--dump {wanted}: there is no such pass; use {', '.join(STAGES)}")

    def observe(stage: str, module: Module) -> None:
        if stage == wanted:
            print(print_module(module).rstrip("\n"), flush=True)

    return observe
