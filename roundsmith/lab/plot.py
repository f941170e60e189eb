"""Draws a ranking. It needs matplotlib, which is an extra."""

import io

from roundsmith.lab.ranking import BASELINE, Results, mean_cycles


def ranking_plot(results: Results, file_format: str) -> bytes:
    """A bar for each geometric mean and a dot for each cipher, against the baseline on the first target."""
    from matplotlib.figure import Figure

    first = [row for row in results.rows if (row.target, row.heuristic) == (results.rows[0].target, BASELINE)]
    baseline = {row.cipher: row.cycles for row in first if row.cycles}
    whole, ranking = mean_cycles(first), results.ranking
    targets = list(dict.fromkeys(standing.target for standing in ranking))
    figure = Figure(figsize=(9, min(100, 1.6 + 0.32 * len(ranking))), dpi=130, layout="constrained")
    axes = figure.subplots()
    for place, standing in enumerate(ranking):
        speed = whole / standing.cycles
        spread = [[max(0, speed - whole / standing.worst_seed)], [max(0, whole / standing.best_seed - speed)]]
        axes.barh(place, speed, xerr=spread, color=f"C{targets.index(standing.target)}", alpha=0.55)
        own = [r for r in results.rows if (r.target, r.heuristic) == (standing.target, standing.heuristic)]
        dots = [cycles / mean_cycles(r for r in own if r.cipher == name) for name, cycles in baseline.items()]
        axes.plot(dots, [place] * len(dots), "k.", markersize=4)
    names = [f"{s.heuristic} on {s.target}" if len(targets) > 1 else s.heuristic for s in ranking]
    axes.set_yticks(range(len(ranking)), names, parse_math=False)
    axes.invert_yaxis()
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xlabel(f"times as fast as {BASELINE} on {results.rows[0].target} (simulated)", parse_math=False)
    axes.set_title("Bars: geometric mean. Dots: ciphers. Lines: spread over seeds.", fontsize=10)
    picture = io.BytesIO()
    figure.savefig(picture, format=file_format)
    return picture.getvalue()
