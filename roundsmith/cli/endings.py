"""Turns each way in which a command can stop into a message and an exit status."""

import functools
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import typer

from roundsmith.cli import INTERRUPTED, interrupts
from roundsmith.dsl.diagnostics import InputError, SpecError, WrongSpec

FAILED = 1
BAD_INPUT = 2
NOT_RUN = 3
PIPE_CLOSED = 141
"""As a shell reports SIGPIPE."""


def ending_cleanly(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: object) -> None:
        try:
            try:
                command(**arguments)
            finally:
                sys.stdout.flush()
        except (typer.Exit, typer.BadParameter):
            raise
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(PIPE_CLOSED) from None
        except Exception as failure:
            if interrupts.count:
                raise typer.Exit(INTERRUPTED) from None
            if os.environ.get("ROUNDSMITH_TRACEBACK") == "1":
                traceback.print_exc()
            status, message = _explained(failure)
            print(message, file=sys.stderr)
            if isinstance(failure, OSError) and failure.filename is None:
                _discard_output()
            raise typer.Exit(status) from None

    return guarded


def _discard_output() -> None:
    """Python would flush it again on its way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _errors_have_colour() -> bool:
    from rich.console import Console

    console = Console(stderr=True)
    return console.color_system is not None and not console.no_color


def _explained(failure: Exception) -> tuple[int, str]:
    if isinstance(failure, SpecError):
        return BAD_INPUT, failure.text(_errors_have_colour())
    if isinstance(failure, InputError):
        return FAILED if isinstance(failure, WrongSpec) else BAD_INPUT, str(failure)
    from roundsmith.errors import CannotRun

    if isinstance(failure, OSError) and failure.filename is not None:
        return BAD_INPUT, f"{failure.filename}: error: {failure.strerror}"
    if isinstance(failure, CannotRun | OSError):
        return NOT_RUN, f"error: {failure}"
    if isinstance(failure, MemoryError):
        return NOT_RUN, "error: out of memory"
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    cause = " ".join([str(failure).partition("\n")[0][:200], *getattr(failure, "__notes__", [])]).strip()
    return NOT_RUN, (
        f"internal error: this is a fault of Roundsmith, not of your input\n"
        f"    note: {type(failure).__name__} at {Path(frame.filename).name}:{frame.lineno}: {cause}\n"
        f"    fix: report it with the spec and the command; ROUNDSMITH_TRACEBACK=1 shows the details"
    )
