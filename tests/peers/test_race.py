"""The race's referee, on one small cipher and one library."""

from dataclasses import replace

import pytest
import race
import race_builds
from race_libraries import LIBRARIES
from tools import missing, need

from roundsmith.run import KernelFault
from roundsmith.run.engines import native

pytestmark = pytest.mark.slow

TOMCRYPT = next(library for library in LIBRARIES if library.title == "LibTomCrypt")


def finished(target, cipher, **times):
    entrants = [
        race.Entrant(title, None, race.ECB, "-", "agrees", ns, ns, "1") for title, ns in times.items()
    ]
    return race.Race(target, cipher, entrants)


def test_the_rival_is_the_fastest_library():
    row = race.cells(finished("x86-64", "rc6", ours=1, gcc=0.5, Botan=9, LibTomCrypt=1.8))
    found = dict(zip(race.HEADING, row, strict=True))
    assert (found["rival"], found["ratio"], found["over our C"]) == ("LibTomCrypt", "1.80", "0.50 (gcc)")


def test_the_means_are_geometric():
    if not native.available(64):
        missing("an x86-64 host")
    races = [
        finished("x86-64", "rc6", ours=1, gcc=4, clang=1),
        finished("x86-64", "mars", ours=1, gcc=1, clang=9),
    ]
    assert [row[2:] for row in race.means(races)] == [("2", "2.00", "3.00", "1.00")]


def test_the_page_takes_the_table_with_its_losses(tmp_path):
    need("gcc"), need("clang")
    (page := tmp_path / "figures.md").write_bytes(race.FIGURES.read_bytes())
    races = [
        finished("x86-64", "rc6", ours=2, Botan=1),
        race.Race("avx512", "des", obstacle="not run: no AVX-512"),
    ]
    race.rewrite(page, "race", race.page_text(races, 1024, "make bench"))
    assert "| 1,000 | 0.50 |" in page.read_text("utf-8")
    assert "| des |  |  | not run: no AVX-512 |" in page.read_text("utf-8")


def test_outputs_are_compared(tmp_path, monkeypatch):
    need("gcc"), need("nasm")
    if not native.available(64):
        missing("an x86-64 host")
    monkeypatch.setattr(race_builds, "CACHE", tmp_path)
    try:
        libraries = {TOMCRYPT.title: race_builds.library_entrant(TOMCRYPT)}
    except KernelFault:
        missing(TOMCRYPT.package)
    ready = race.prepared(race.Race("x86-64", "rc5"), False, libraries)
    assert [each.verdict for each in race.timed(ready, 1024, 0).entrants] == ["agrees"] * 3
    ours, ecb, ctr = ready.entrants
    wrong = race.timed(replace(ready, entrants=[ours, ecb, replace(ctr, name="xtea")]), 1024, 0)
    assert (wrong.has_failed, wrong.obstacle) == (True, "FAILED: our output is not that of LibTomCrypt CTR")
