import json
import re

import pytest

from roundsmith.run.engines import choice as engines

from ..run.toys import need_native

QUICK = "--target pentium2 --blocks 100 --runs 3"


@pytest.fixture(autouse=True)
def on_this_cpu():
    need_native()


def test_the_table_says_that_it_is_measured(cli):
    status, out, _ = cli(f"bench toy.cipher {QUICK}")
    assert status == 0
    assert out.startswith("Core cycles, measured on")
    assert "toy.cipher" in out


def test_cycles_a_byte_name_their_function_and_stand_beside_it(cli):
    lines = cli(f"bench toy.cipher sha1 {QUICK}").out.splitlines()
    heading, block, digest = (re.split(r"  +", line) for line in lines[2:5])
    assert heading[4:8] == ["Enc a block", "Enc a byte", "Update a block", "Update a byte"]
    assert (block[6:8], digest[4:6]) == (["-", "-"], ["-", "-"])
    assert float(block[5]) == pytest.approx(float(block[4].split()[0]) / 8, abs=0.02)
    assert re.search(r"Enc a byte +CTR a block +KS", cli(f"bench toy.cipher {QUICK} --modes ctr").out)


def test_json_has_a_result_for_each_back_end(cli):
    document = json.loads(cli(f"bench toy.cipher {QUICK} --emit obj,llvm --json").out)
    assert [(each["emit"], each["blocks"]) for each in document["results"]] == [("obj", 100), ("llvm", 100)]
    assert (document["timing"], document["failures"]) == ("measured", [])


def test_a_target_that_the_cpu_lacks_is_not_run(cli, monkeypatch):
    monkeypatch.setattr(engines, "host_features", frozenset)
    status, out, err = cli(f"bench toy.cipher {QUICK} --json")
    assert (status, json.loads(out)["results"]) == (3, [])
    assert "not run: pentium2 code cannot be timed here: this CPU lacks" in err


@pytest.mark.parametrize(
    "arguments", ["", "toy.cipher --blocks 0", "toy.cipher absent", "toy.cipher --emit x"]
)
def test_bad_input(cli, arguments):
    assert cli(f"bench {arguments}")[:2] == (2, "")


def test_compare_can_measure(cli):
    document = json.loads(cli("compare toy.cipher --measure --table speed,hash --json").out)
    assert (document["timing"], document["failures"]) == ("measured", [])
    assert document["cpu"]
    assert "cycles_per_block" in document["tables"]["speed"][0]["figures"]
