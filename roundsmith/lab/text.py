"""The lab's results as a table, CSV and JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, astuple, fields

from roundsmith.lab.journal import FORMAT
from roundsmith.lab.ranking import BASELINE, Results, Standing, mean_cycles
from roundsmith.lab.trial import Row
from roundsmith.tables import aligned, csv_text

HEADING = ("heuristic", "cycles", "over seeds", f"vs {BASELINE}", "spills", "distance", "compile s")
_MOST_COLUMNS = 8


def results_text(results: Results) -> str:
    targets = list(dict.fromkeys(row.target for row in results.rows))
    parts = [_target_text(results, target) for target in targets]
    if len(targets) > 1:
        parts.append(_across_targets(results, targets))
    return "\n\n".join([*parts, "\n".join(_notes(results))])


def ranking_cells(standing: Standing) -> list[str]:
    is_steady = standing.best_seed == standing.worst_seed
    return [
        standing.heuristic,
        f"{standing.cycles:.1f}",
        "-" if is_steady else f"{standing.best_seed:.1f} to {standing.worst_seed:.1f}",
        f"{standing.speedup:.3f}x" if standing.speedup else "-",
        f"{standing.spills:.1f}",
        f"{standing.distance:.1%}",
        f"{standing.seconds:.1f}",
    ]


def _target_text(results: Results, target: str) -> str:
    standings = [standing for standing in results.ranking if standing.target == target]
    rows = [row for row in results.rows if row.target == target]
    ciphers, names = list(dict.fromkeys(row.cipher for row in rows)), [each.heuristic for each in standings]
    scope = ciphers[0] if len(ciphers) == 1 else f"the geometric mean of {len(ciphers)} ciphers"
    lines = [f"{target}: cycles a block (simulated), {scope}"]
    lines += aligned([HEADING, *map(ranking_cells, standings)], range(1, len(HEADING)))
    if timed := [(each.measured, each) for each in standings if each.measured]:
        lines += ["", f"{target}: cycles a block (measured on {results.record['cpu']})", *_beside(timed)]

    def cell(cipher: str, name: str) -> str:
        return f"{mean_cycles(row for row in rows if (row.cipher, row.heuristic) == (cipher, name)):.1f}"

    for start in range(0, len(ciphers) * (len(ciphers) > 1), _MOST_COLUMNS):
        shown = ciphers[start : start + _MOST_COLUMNS]
        table = [["", *shown], *([name, *(cell(cipher, name) for cipher in shown)] for name in names)]
        lines += ["", *aligned(table, range(1, len(shown) + 1))]
    return "\n".join(lines)


def _beside(timed: list[tuple[float, Standing]]) -> list[str]:
    """By measured cycles. Equal figures share a rank."""
    baseline = next((cycles for cycles, each in timed if each.heuristic == BASELINE), None)
    table = [
        [
            each.heuristic,
            f"{cycles:.1f}",
            f"{baseline / cycles:.3f}x" if baseline else "-",
            str(1 + sum(other < cycles for other, _ in timed)),
            str(1 + sum(other.cycles < each.cycles for _, other in timed)),
        ]
        for cycles, each in sorted(timed, key=lambda pair: pair[0])
    ]
    return aligned([["heuristic", "cycles", f"vs {BASELINE}", "rank", "simulated rank"], *table], range(1, 5))


def _across_targets(results: Results, targets: list[str]) -> str:
    best = [next((s for s in results.ranking if s.target == target), None) for target in targets]
    standings = list(filter(None, best))
    fewest = standings[0].cycles if standings else 0
    table = [[s.target, s.heuristic, f"{s.cycles:.1f}", f"{fewest / s.cycles:.3f}x"] for s in standings]
    return "\n".join(aligned([["target", "best heuristic", "cycles", "vs the first"], *table], (2, 3)))


def _notes(results: Results) -> Iterator[str]:
    rows = results.rows
    for row in rows:
        if row.check != "passed":
            verdict = "WRONG" if row.check == "failed" else "not checked"
            kernel = f"{row.cipher} with {row.heuristic} on {row.target}, seed {row.seed}"
            yield f"{verdict}: {kernel}: {row.problem}"
    passed = sum(row.check == "passed" for row in rows)
    yield f"{passed} of {len(rows)} kernels ran and gave the right answers."
    yield "distance: above what the ports and the issue width allow a kernel with no copy or spill."
    if bounded := [row for row in rows if row.bound is not None]:
        best = sum(row.model_cycles == row.bound for row in bounded)
        yield f"The exact scheduler proves one section optimal in {best} of {len(bounded)} kernels."


def results_csv(results: Results) -> str:
    return csv_text([[f.name for f in fields(Row)], *map(astuple, results.rows)])


def results_json(results: Results) -> str:
    tables = {"ranking": list(map(asdict, results.ranking)), "rows": list(map(asdict, results.rows))}
    return json.dumps({"format": FORMAT, "label": "simulated", **tables, "run": results.record}, indent=2)
