"""The table that `bench` prints."""

from collections.abc import Sequence

from roundsmith.measure.benchmark import Benchmark, Figure
from roundsmith.tables import aligned
from roundsmith.wording import counted

_NOISY = 0.1


def benchmark_text(results: Sequence[Benchmark], cpu: str) -> str:
    first = results[0]
    bulk = list(dict.fromkeys(name for each in results for name in each.bulk))
    setup = list(dict.fromkeys(name for each in results for name in each.setup))
    # Only a kernel's first function has its cycles a byte.
    firsts = {next(iter(each.bulk)) for each in results}
    units = {name: ("block", "byte") if name in firsts else ("block",) for name in bulk}
    columns = [(name, unit) for name in bulk for unit in units[name]]
    rows = [["cipher", "emit", "key bits", "block", *(f"{name} a {unit}" for name, unit in columns), *setup]]
    for each in results:
        key_bits = "-" if each.key_bits is None else str(each.key_bits)
        cells = [each.cipher, each.emit, key_bits, str(each.block_bytes)]
        cells += [_bulk_cell(each, name, unit) for name, unit in columns]
        rows.append(cells + [_cell(each.setup.get(name), 0) for name in setup])
    clocks = sorted(each.ticks_per_cycle for each in results)
    clock = " to ".join(dict.fromkeys(f"{ticks:.2f}" for ticks in (clocks[0], clocks[-1])))
    loop = max(each.loop_cycles_per_block for each in results)
    runs, blocks = counted(first.runs, "run"), counted(first.blocks, "block")
    lines = [
        f"Core cycles, measured on {cpu}, for {first.target}",
        "",
        *aligned(rows, right=range(2, len(rows[0]))),
        "",
        f"Each is the least of {runs}, with the median's distance above it in brackets.",
        f"A run has {blocks}, less an empty loop of at most {loop:.2f} cycles a block.",
        f"A core cycle took {clock} ticks of the time-stamp counter.",
    ]
    if any(figure.spread > _NOISY for each in results for figure in each.bulk.values()):
        lines.append("The spread is wide: other work shares this core, so the least may be too high as well.")
    return "\n".join(lines)


def _bulk_cell(result: Benchmark, function: str, unit: str) -> str:
    figure = result.bulk.get(function)
    return f"{result.cycles_per_byte:,.2f}" if figure and unit == "byte" else _cell(figure, 1)


def _cell(figure: Figure | None, decimals: int) -> str:
    return f"{figure.cycles:,.{decimals}f} (+{figure.spread:.0%})" if figure else "-"
