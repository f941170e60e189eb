"""The results of a run, and the heuristics in order of merit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, geometric_mean

from roundsmith.lab.trial import Row

BASELINE = "source"


@dataclass(frozen=True)
class Standing:
    """One heuristic on one target."""

    target: str
    heuristic: str
    cycles: float
    """The geometric mean over ciphers and seeds."""
    best_seed: float
    worst_seed: float
    """The least and the greatest geometric mean over ciphers that one seed gave."""
    speedup: float | None
    """The baseline's cycles on the same target, over these."""
    spills: float
    """The arithmetic mean, since it is often 0."""
    distance: float
    """From the geometric mean of the cycles over their floor."""
    seconds: float
    """The sum over ciphers."""
    measured: float | None = None
    """Cycles on this CPU, as a mean like `cycles`."""


@dataclass(frozen=True, repr=False)
class Results:
    rows: list[Row]
    record: dict[str, object]
    """What is needed to repeat the run."""
    reused: int = 0
    """How many rows came from an earlier run."""

    @cached_property
    def ranking(self) -> list[Standing]:
        """For each target, the fastest first. A heuristic with a wrong kernel there has no standing."""
        ranking = []
        for target in dict.fromkeys(row.target for row in self.rows):
            groups: dict[str, list[Row]] = {}
            for row in self.rows:
                if row.target == target:
                    groups.setdefault(row.heuristic, []).append(row)
            right = {name: rows for name, rows in groups.items() if all(row.cycles for row in rows)}
            baseline = mean_cycles(right[BASELINE]) if BASELINE in right else None
            ranking += sorted((_standing(rows, baseline) for rows in right.values()), key=lambda s: s.cycles)
        return ranking

    def __repr__(self) -> str:
        from roundsmith.lab.text import results_text

        return results_text(self)


def mean_cycles(rows: Iterable[Row]) -> float:
    return geometric_mean(row.cycles for row in rows if row.cycles)


def _standing(rows: Sequence[Row], baseline: float | None) -> Standing:
    seeds = [mean_cycles(row for row in rows if row.seed == seed) for seed in {row.seed for row in rows}]
    cycles, ratios = mean_cycles(rows), [1 + (row.distance or 0) for row in rows]
    times = [row.measured for row in rows if row.measured]
    return Standing(
        rows[0].target, rows[0].heuristic, round(cycles, 2), round(min(seeds), 2), round(max(seeds), 2),
        round(baseline / cycles, 4) if baseline else None, round(fmean(row.spills or 0 for row in rows), 2),
        round(geometric_mean(ratios) - 1, 4), round(sum(row.seconds for row in rows) / len(seeds), 2),
        round(geometric_mean(times), 2) if len(times) == len(rows) else None,
    )  # fmt: skip
