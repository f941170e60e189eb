"""`roundsmith analyze`."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roundsmith.cli.drafts import load_draft
from roundsmith.cli.files import require_writable, write_files
from roundsmith.cli.options import SPEC_HELP, emit_named, with_build_options
from roundsmith.dsl.diagnostics import InputError

if TYPE_CHECKING:
    from roundsmith.options import Options


@with_build_options
def analyze(
    options: Options,
    spec: Annotated[str | None, typer.Argument(metavar="SPEC", help=SPEC_HELP, show_default=False)] = None,
    emit: Annotated[
        str, typer.Option(metavar="nasm|c|llvm|obj", help="Whose code: ours, gcc's from our C, or LLVM's.")
    ] = "nasm",
    decrypt: Annotated[bool, typer.Option("--decrypt", help="Time Dec in place of Enc.")] = False,
    asm: Annotated[str | None, typer.Option(metavar="FILE", help="Time this NASM file instead.")] = None,
    blocks: Annotated[
        int | None, typer.Option(metavar="N", help="Also time one call over N blocks, with the real caches.")
    ] = None,
    binary: Annotated[
        str | None, typer.Option(metavar="FILE", help="Time a function in a linked ELF file, with no SPEC.")
    ] = None,
    symbol: Annotated[str | None, typer.Option(metavar="NAME", help="The function, for --binary.")] = None,
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write a page with the code and its timeline.")
    ] = None,
    no_exact: Annotated[
        bool,
        typer.Option("--no-exact", help="Leave out the distance to the best order, which takes a solver."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Simulate a kernel: cycles, µops by port and section, what bounds them, and advice."""
    options = replace(options, emit=emit_named(emit))
    if binary is not None:
        has_more = (
            decrypt or (spec, asm, blocks, html) != (None,) * 4 or options != type(options)(options.target)
        )
        if symbol is None or has_more:
            raise InputError("--binary: give it --symbol NAME, and besides only --target and --json")
        from roundsmith.analyze.analysis import analyze_binary
        from roundsmith.analyze.text import binary_text

        timed = analyze_binary(binary, symbol, options.target)
        print(json.dumps(asdict(timed), indent=2) if as_json else binary_text(timed))
        return
    if spec is None or symbol is not None:
        raise InputError("analyze: give either a SPEC, or --binary FILE and --symbol NAME")
    if asm is not None and options.emit != "nasm":
        raise InputError("--asm: the file is NASM source, so leave out --emit")
    if blocks is not None and blocks < 1:
        raise InputError(f"--blocks {blocks}: give 1 or more")
    if html is not None and not Path(html).name:
        raise InputError(f"--html {html!r}: give the name of a file to write, such as report.html")
    if html is not None:
        require_writable(Path(html), "report page")
    from roundsmith.analyze.review import review_of
    from roundsmith.analyze.text import review_text

    review = review_of(
        load_draft(spec, options), options, decrypt=decrypt, asm=asm, blocks=blocks, is_exact=not no_exact
    )
    if html is not None:
        from roundsmith.analyze.page import page_of

        write_files({Path(html): page_of(review).encode(errors="replace")}, "report page")
    print(json.dumps(review.as_json(), indent=2) if as_json else review_text(review))
    if html is not None and not as_json:
        print(f"\nwrote {html}")
