"""The tables' arithmetic and the papers' figures, with a timer that builds nothing."""

import re
import shutil

import pytest

from roundsmith.compare.comparison import TITLES, entrants
from roundsmith.compare.gather import compare
from roundsmith.compare.published import load_papers
from roundsmith.compare.text import comparison_csv, comparison_text
from roundsmith.compiler.machines import builtin_machines
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import builtin_names, locate
from roundsmith.options import Options
from roundsmith.workers import as_done


class MadeUpTimer:
    label, usual_key_bits = "made up", 128

    def __init__(self, spec, options):
        self.rounds = options.defines.get("rounds", 100)

    def block_cycles(self, key_bits):
        return 16.0 * self.rounds

    def setup_cycles(self, key_bits):
        return {"KS": 10 * key_bits}

    def text_cycles(self, key_bits, size):
        return 320 + 2 * size


def compared(specs, tables, timer_type=MadeUpTimer, **options):
    return compare(entrants(specs.split(), {}), Options(**options), tables.split(), timer_type=timer_type)


def test_the_data_file_names_what_exists():
    papers = load_papers()
    assert len(papers.candidates) == 15
    assert set(papers.candidates) == papers.minimal_rounds.keys() <= set(builtin_names())
    for series in papers.series:
        assert series["source"] in papers.sources
        assert set(series["targets"]) <= set(builtin_machines())
        assert set(series["tables"]) <= TITLES.keys()
        for cipher in series["values"]:
            assert cipher in builtin_names()
            where = (series["tables"][0], cipher, series["targets"][0], series.get("key_bits"))
            assert min(figure.value for figure in papers.figures(*where, series.get("defines", {}))) > 0


def test_another_format_is_refused(tmp_path):
    (path := tmp_path / "published.toml").write_text("format = 2")
    with pytest.raises(InputError, match="format 2"):
        load_papers(path)


def test_key_lengths():
    rows = compared("blowfish idea", "keys").tables["keys"]
    assert [(row.cipher, row.key_bits, row.figures["key_setup"]) for row in rows] == [
        ("blowfish", 128, 1280), ("blowfish", 192, 1920), ("blowfish", 256, 2560), ("idea", 128, 1280),
    ]  # fmt: skip


def test_estimates_are_starred_and_ours_carry_the_timers_label():
    comparison = compared("rc6", "speed sizes hash", target="pentium")
    text = comparison_text(comparison)
    assert text.count("(made up on pentium)") == 3
    assert re.search(r"^rc6 +128 +1,280 +16 +1,600 +700\* +100$", text, re.M)
    assert re.search(r"^rc6 +22\.0 +12\.0 .*\n  \[SKW asm\] +146\* +95\* ", text, re.M)
    assert "hash,rc6,pentium,128,cycles_per_byte,146,estimate,SKW asm," in comparison_csv(comparison)


@pytest.mark.parametrize(
    ("spec", "options", "values"),
    [
        ("rc6", {}, {1700, 260, 250, 223}),
        ("rc6", {"target": "pentiumpro", "defines": {"key_bits": 128}}, {1700, 260, 250}),
        ("rc6", {"target": "pentium4"}, set()),
        ("rc6", {"defines": {"rounds": 12}}, set()),
        ("rc6.cipher", {}, set()),
        ("rc5", {"target": "pentium"}, set()),
        ("rc5", {"target": "pentium", "defines": {"rounds": 16}}, {25}),
    ],
)
def test_a_paper_is_shown_only_for_what_it_timed(spec, options, values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(locate("rc6"), tmp_path)
    (row,) = compared(spec, "speed", **options).tables["speed"]
    assert {figure.value for figure in row.published} == values


def test_minimal_rounds():
    rows = compared("aes magenta mars hpc rc5", "rounds").tables["rounds"]
    assert [row.figures.get("cycles_per_block") for row in rows] == [16 * 8, 16 * 11, None, None]
    for row, words in zip(rows[1:], ["lower bound", "cannot do 20 rounds", "no minimal count"], strict=True):
        assert words in row.note


def test_a_count_that_the_spec_refuses_is_no_failure():
    class Refusing(MadeUpTimer):
        def __init__(self, spec, options):
            raise InputError("rounds come in fives")

    comparison = compared("aes", "rounds", Refusing)
    assert comparison.failures == []
    assert "aes: the spec cannot do 8 rounds: rounds come in fives" in comparison_text(comparison)


def test_a_fault_keeps_the_tables_before_it():
    class Faulty(MadeUpTimer):
        def text_cycles(self, key_bits, size):
            raise KeyError(size)

    comparison = compared("rc5", "speed sizes", Faulty)
    (failure,) = comparison.failures
    assert (len(comparison.tables["speed"]), failure.is_bad_input) == (1, False)
    assert "KeyError" in failure.message


def test_a_process_that_dies_gives_none():
    def lost(task, cause):
        return str(cause)

    found = dict(as_done(eval, ["1", "__import__('os')._exit(1)", "3", "4"], 2, if_lost=lost))
    assert "a worker was ended" in found.pop(1)
    assert found == {0: 1, 2: 3, 3: 4}
