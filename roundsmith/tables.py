"""Lays out tables, as plain text and as CSV."""

import csv
import io
from collections.abc import Container, Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@")


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """`right` has the numbers of the columns that are set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if number in right else str.ljust for number in range(len(widths))]
    cells = ((pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in rows)
    return ["  ".join(line).rstrip() for line in cells]


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_never_a_formula, row) for row in rows)
    return text.getvalue()


def _never_a_formula(cell: object) -> object:
    """A spreadsheet takes what follows an apostrophe for text, and any carriage return for a new row."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", " ")
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
