import csv
import json
import re
from pathlib import Path

import pytest
from tools import manual

from roundsmith.compiler.schedule.heuristics.builtin import BUILTIN

pytestmark = pytest.mark.slow

TUTORIAL = manual("scheduling", "A heuristic of your own")
QUICK = "lab toy.cipher --effort 0 -s balanced"


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)


def test_the_tutorial_runs(cli):
    Path("mine.py").write_text(re.search(r"```python\n(.*?)```", TUTORIAL, re.S)[1])
    endings = [cli(line) for line in re.findall(r"```sh\nroundsmith (.*?)\n```", TUTORIAL)]
    assert [ending.status for ending in endings] == [0] * 4
    ranked, swept, machines, _ = endings
    cycles = {name: float(n) for name, n in re.findall(r"^(\S+) +([\d.]+) .*%", ranked.out, re.M)}
    assert cycles.keys() == {"mine.py", *BUILTIN}
    assert list(cycles.values()) == sorted(cycles.values())
    assert cycles["mine.py"] < cycles["source"]
    assert "2 of 4 results are from" in swept.err
    assert Path("ranking.png").read_bytes().startswith(b"\x89PNG")
    assert "vs the first" in machines.out


def test_json_and_csv_hold_the_same_rows(cli):
    document, lines = json.loads(cli(f"{QUICK} --json").out), cli(f"{QUICK} --csv").out.splitlines()
    assert document["format"] == 1
    assert [standing["heuristic"] for standing in document["ranking"]] in (
        ["source", "balanced"],
        ["balanced", "source"],
    )
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in document["rows"]]
    assert list(csv.DictReader(lines)) == as_text


def test_a_kernel_that_misses_a_vector_is_not_ranked(cli, toy):
    toy.write_text(toy.read_text().replace("0200000002000000", "0200000002000001"))
    ending = cli(f"{QUICK} --json")
    assert ending.status == 1
    assert json.loads(ending.out)["ranking"] == []
    assert "WRONG: toy.cipher with balanced" in cli(QUICK).out


def test_a_kernel_that_cannot_be_run_is_not_shown_as_checked(cli, monkeypatch):
    from roundsmith import run

    def refuse(artifact):
        raise run.CannotRun("no engine")

    monkeypatch.setattr(run, "load", refuse)
    ending = cli(QUICK)
    assert ending.status == 3
    assert "0 of 2 kernels ran" in ending.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--json --csv", "not both"),
        ("--plot ranking.gif", "end the name"),
        ("--results absent/r.jsonl", "cannot write"),
        ("--results toy.cipher", "not a file of lab results"),
        ("--effort inf", "effort of 0 or more"),
        ("--decrypt", "has no decryption"),
        ("--cluster nonsense://", "dask scheduler"),
        ("-s worst", "no such heuristic"),
    ],
)
def test_bad_usage(cli, arguments, message):
    ending = cli(f"{QUICK} {arguments}")
    assert (ending.status, ending.out) == (2, "")
    assert message in ending.err
