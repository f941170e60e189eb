"""Draws the size sweep of a comparison. It needs matplotlib, which is an extra."""

import io
from pathlib import Path

from roundsmith.compare.comparison import TEXT_SIZES, Comparison
from roundsmith.compare.text import setting, size_name
from roundsmith.dsl.diagnostics import InputError
from roundsmith.errors import CannotRun, needs_extra

_FORMATS = ("png", "svg", "pdf")
_COLOURS = 10
_MARKERS = "os^Dv"
_LEGEND_ROWS = 24


def plot_format(path: Path) -> str:
    """Also makes sure that a plot can be drawn, so call it before the work."""
    if (ending := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise InputError(f"--plot {path}: end the name with one of .{', .'.join(_FORMATS)}")
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise CannotRun(needs_extra("--plot", "matplotlib", "plot")) from None
    return ending


def size_plot(comparison: Comparison, file_format: str) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(10, 6), dpi=130, layout="constrained")
    axes = figure.subplots()
    # The legend lists the lines in the order in which they end.
    rows = sorted(comparison.tables["sizes"], key=lambda row: -row.figures[str(TEXT_SIZES[-1])])
    legend: list[tuple[Line2D, str]] = []
    for number, row in enumerate(rows):
        colour, marker = f"C{number % _COLOURS}", _MARKERS[number // _COLOURS % len(_MARKERS)]
        ours = [row.figures[str(size)] for size in TEXT_SIZES]
        (line,) = axes.plot(TEXT_SIZES, ours, color=colour, marker=marker, markersize=4)
        legend.append((line, row.cipher.replace("$", r"\$")))
        if row.published:
            sizes, theirs = [int(p.figure) for p in row.published], [p.value for p in row.published]
            axes.plot(sizes, theirs, color=colour, linestyle="--", linewidth=1)
    for label in dict.fromkeys(theirs.label for row in rows for theirs in row.published):
        dashes = Line2D([], [], color="grey", linestyle="--")
        legend.append((dashes, f"{label}: published,\nmostly estimates"))
    axes.set(xscale="log", yscale="log", xlabel="bytes of text", ylabel="cycles a byte, with key setup")
    axes.set_title(f"Speed by size of text ({setting(comparison)})")
    axes.set_xticks(TEXT_SIZES, [size_name(size) for size in TEXT_SIZES])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    lines, labels = zip(*legend, strict=True)
    figure.legend(lines, labels, loc="outside right upper", ncols=-(-len(legend) // _LEGEND_ROWS))
    picture = io.BytesIO()
    figure.savefig(picture, format=file_format)
    return picture.getvalue()
