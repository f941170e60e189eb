"""A comparison as tables for a terminal, and as CSV."""

import textwrap
from collections.abc import Iterator, Sequence

from roundsmith.compare.comparison import BUDGET, TEXT_SIZES, TITLES, Comparison, Row
from roundsmith.compare.published import Published
from roundsmith.tables import aligned, csv_text
from roundsmith.wording import NOT_CONSTANT_TIME

_HEADINGS = {
    "rom_bytes": "ROM", "ram_bytes": "RAM",
    "key_setup": "KS", "encrypt_key_setup": "KSEnc", "iv_setup": "IV", "full_rounds": "rounds",
    "rounds": "minimal", "block_bytes": "block", "cycles_per_block": "a block", "cycles_per_byte": "a byte",
}  # fmt: skip
_COUNTS = ("block_bytes", "full_rounds", "rounds", "rom_bytes")
_CSV_COLUMNS = ("table", "cipher", "target", "key_bits", "figure", "value", "basis", "source", "note")
_WIDTH = 110
_BUDGET_TITLE = "Bytes of ROM, and of RAM with the stack; cycles for a key, for one block, and a byte of many"


def comparison_text(comparison: Comparison) -> str:
    parts = []
    for table, rows in comparison.tables.items():
        if rows:
            lines = _size_lines(rows) if table == "sizes" else _lines(rows, table)
            notes = [f"{row.cipher}: {row.note}" for row in rows if row.note]
            title = f"{_BUDGET_TITLE if table == BUDGET else TITLES[table]} ({setting(comparison)})"
            parts.append([title, "", *lines, *[""] * bool(notes), *notes])
    if not parts:
        parts.append(["None of these ciphers has a row in these tables."])
    elif not comparison.constant_time:
        parts.append([NOT_CONSTANT_TIME])
    if comparison.sources:
        parts.append(list(_legend(comparison)))
    if comparison.failures:
        parts.append(["Failed: " + ", ".join(failure.cipher for failure in comparison.failures)])
    return "\n\n".join("\n".join(part) for part in parts)


def comparison_csv(comparison: Comparison) -> str:
    """One line for each figure, ours or a paper's."""
    lines: list[Sequence[object]] = [_CSV_COLUMNS]
    for table, rows in comparison.tables.items():
        for row in rows:
            place = (table, row.cipher, comparison.target, row.key_bits)
            for figure, value in row.figures.items():
                basis = "count" if figure in _COUNTS else comparison.timing
                lines.append([*place, figure, value, basis, f"Roundsmith {comparison.emit}", row.note])
            for theirs in row.published:
                basis = "estimate" if theirs.estimate else "published"
                lines.append([*place, theirs.figure, f"{theirs.value:.10g}", basis, theirs.label, ""])
    for failure in comparison.failures:
        cause = failure.message.partition("\n")[0]
        lines.append(["", failure.cipher, comparison.target, "", "", "", "failed", "", cause])
    return csv_text(lines)


def setting(comparison: Comparison) -> str:
    place = f"{comparison.cpu}, for {comparison.target}" if comparison.cpu else comparison.target
    words = [f"{comparison.timing} on {place}"]
    words += [f"--emit {comparison.emit}"] * (comparison.emit != "nasm")
    return ", ".join(words + [f"{name} = {value}" for name, value in comparison.defines.items()])


def size_name(size: int) -> str:
    return f"{size >> 10}K" if size >= 1024 else str(size)


def _lines(rows: Sequence[Row], table: str) -> list[str]:
    """Each paper has a column to the right of ours."""
    columns = [["cipher", *(row.cipher for row in rows)]]
    columns.append(["key bits", *(_ours(row.key_bits) for row in rows)])
    for figure, heading in _HEADINGS.items():
        theirs = [{p.label: _theirs(p) for p in row.published if p.figure == figure} for row in rows]
        if any(theirs) or any(figure in row.figures for row in rows):
            heading = "cycles " * (table in ("hash", "rounds") and figure not in _COUNTS) + heading
            columns.append([heading, *(_ours(row.figures.get(figure)) for row in rows)])
        for label in sorted({label for cells in theirs for label in cells}):
            columns.append([f"[{label}]", *(cells.get(label, "") for cells in theirs)])
    return aligned(list(zip(*columns, strict=True)), right=range(1, len(columns)))


def _size_lines(rows: Sequence[Row]) -> list[str]:
    """Each paper has a line below ours."""
    lines = [["bytes", *(size_name(size) + " " for size in TEXT_SIZES)]]
    for row in rows:
        lines.append([row.cipher, *(_ours(row.figures[str(size)]) + " " for size in TEXT_SIZES)])
        for label in dict.fromkeys(theirs.label for theirs in row.published):
            cells = {p.figure: _theirs(p) for p in row.published if p.label == label}
            lines.append([f"  [{label}]", *(cells.get(str(size), "") for size in TEXT_SIZES)])
    return aligned(lines, right=range(1, len(lines[0])))


def _ours(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 99.95 else f"{value:.1f}"


def _theirs(figure: Published) -> str:
    return f"{figure.value:,.10g}{'*' if figure.estimate else ' '}"


def _legend(comparison: Comparison) -> Iterator[str]:
    yield f"Ours are {comparison.timing}. Those headed [ ] are published, and * marks the authors' estimates."
    for name, source in comparison.sources.items():
        text = f"[{name}] {source.citation}. {source.caveat}"
        yield from textwrap.wrap(text, _WIDTH, subsequent_indent="    ")
