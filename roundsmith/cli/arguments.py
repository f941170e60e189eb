"""How the commands declare their arguments, and show their progress."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer


def argument(metavar: str, meaning: str) -> Any:
    return typer.Argument(metavar=metavar, help=meaning, show_default=False)


def option(metavar: str, meaning: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, **settings)


def flag(meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning)


AsJson = Annotated[bool, flag("Print one JSON document.", "--json")]
Decrypt = Annotated[bool, flag("Time Dec in place of Enc.", "--decrypt")]
Jobs = Annotated[int | None, option("N", "By default, one for each core.", min=1)]
WhoseCode = Annotated[str, option("nasm|c|llvm|obj", "Whose code: ours, gcc's from our C, or LLVM's.")]


@contextlib.contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """On a terminal only. It gives rich's `update`, which takes `advance`, `completed` and `total`."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield functools.partial(bar.update, bar.add_task(title, total=total))
