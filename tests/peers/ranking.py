"""Ranks the built-in heuristics for the docs. An interrupted run goes on from build/ranking.jsonl."""

import argparse
import os

from pages import FIGURES, ROOT, rewrite, table

from roundsmith import lab
from roundsmith.lab.text import HEADING, ranking_cells


def ranking_text(results):
    if wrong := [row for row in results.rows if row.check != "passed"]:
        raise SystemExit(f"not every kernel was found right: {wrong[0]}")
    rows = [[f"`{name}`", *figures] for name, *figures in map(ranking_cells, results.ranking)]
    return table(HEADING, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    is_writing = parser.parse_args().write
    (ROOT / "build").mkdir(exist_ok=True)
    text = ranking_text(
        lab.run("block", seeds=3, jobs=os.cpu_count(), results=ROOT / "build" / "ranking.jsonl")
    )
    print(text)
    if is_writing:
        rewrite(FIGURES, "ranking", text)
