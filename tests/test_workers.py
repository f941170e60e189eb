from dataclasses import replace

import pytest
from distributed import LocalCluster

from roundsmith import lab
from roundsmith.build import load_spec
from roundsmith.dsl.diagnostics import InputError
from roundsmith.options import Options
from roundsmith.run import CannotRun
from roundsmith.tune.search import tune

# Workers load the compiled search from its cache, which those tests fill.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("search")]

SMALL = Options(defines={"rounds": 2, "key_bits": 128}, tuning=False)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as started:
        yield started


def rows_of(heuristics, **where):
    results = lab.run("rc5", heuristics, "pentium2:port=load", seeds=2, options=SMALL, **where)
    return [replace(row, seconds=0) for row in results.rows]


def test_the_lab_gives_the_same_rows_everywhere(cluster, tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "def pick(ready, state):\n    return state.random.choice(ready)"
    )
    here = rows_of([str(path), "balanced"])
    assert len({row.code for row in here}) == 4
    assert rows_of([str(path), "balanced"], jobs=2) == here
    assert rows_of([str(path), "balanced"], cluster=cluster.scheduler_address) == here


def test_a_function_runs_on_a_worker_and_its_fault_comes_back(cluster):
    with pytest.raises(InputError, match=r"(?s):\d+: error: IndexError.*note: in rc5 with"):
        rows_of(lambda ready, state: ready[99], cluster=cluster.scheduler_address)


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("roundsmith.workers.code_digest", lambda: "another")
    with pytest.raises(CannotRun, match="another version"):
        rows_of([], cluster=cluster.scheduler_address)


def test_tuning_gives_the_same_decisions_on_a_cluster(cluster):
    spec = load_spec("rc5", SMALL)
    here = tune(spec, SMALL, 3000, seed=1)
    assert tune(spec, SMALL, 3000, seed=1, cluster=cluster.scheduler_address) == here
