"""The list of commands."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from roundsmith import __version__
from roundsmith.cli.analyze import analyze
from roundsmith.cli.bench import bench
from roundsmith.cli.build import build
from roundsmith.cli.catalog import catalog
from roundsmith.cli.check import check
from roundsmith.cli.compare import compare
from roundsmith.cli.endings import ending_cleanly
from roundsmith.cli.lab import lab
from roundsmith.cli.new import new
from roundsmith.cli.prove import prove
from roundsmith.cli.trace import trace
from roundsmith.cli.tune import tune

COMMANDS: dict[str, Callable[..., None]] = {
    "new": new,
    "build": build,
    "check": check,
    "trace": trace,
    "prove": prove,
    "analyze": analyze,
    "bench": bench,
    "tune": tune,
    "compare": compare,
    "lab": lab,
    "list": catalog,
}


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"roundsmith {__version__}")
        raise typer.Exit


def _roundsmith(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A compiler for cipher kernels: one spec in, scheduled x86 assembly, C or LLVM IR out."""


def run(arguments: Sequence[str] | None = None) -> None:
    """Always ends with SystemExit."""
    for stream in (sys.stdout, sys.stderr):
        # Reports say µop, and paths can hold anything, whatever the terminal's encoding is.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_roundsmith)
    for name, command in COMMANDS.items():
        app.command(name)(ending_cleanly(command))
    app(args=arguments, prog_name="roundsmith")
