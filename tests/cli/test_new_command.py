import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "kind", ["block", "tweakable", "stream", "aead", "hash", "xof", "mac", "permutation"]
)
def test_a_new_spec_passes_its_checks(cli, kind):
    assert cli(f"new specs/my-first --kind {kind}").status == 0
    status, out, _ = cli("check specs/my-first.cipher --emit obj")
    assert status == 0
    assert "My_first for pentium2: passed" in out


def test_nothing_is_overwritten(cli, toy):
    before = toy.read_text()
    Path("link.cipher").symlink_to("absent")
    for name in ("toy", "toy.cipher", "link"):
        status, _, err = cli(f"new {name}")
        assert (status, "exists already" in err) == (2, True)
    assert toy.read_text() == before
    assert not Path("absent").exists()


@pytest.mark.parametrize("arguments", ["3way", "a$b", "folder/", "é", "a --kind rsa", "toy.cipher/a"])
def test_bad_input_writes_nothing(cli, toy, arguments):
    assert cli(f"new {arguments}").status == 2
    assert list(Path().iterdir()) == [toy]


def test_errors_have_colour_only_where_it_is_wanted(cli, toy, monkeypatch):
    toy.write_text(toy.read_text().replace("a ^ (b + K)", "a ^ b + K"))
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    plain = cli("trace toy.cipher").err
    monkeypatch.setenv("FORCE_COLOR", "1")
    coloured = cli("trace toy.cipher").err
    assert "\x1b" not in plain
    assert re.search(r"\x1b\[\d+mfor\x1b", coloured)
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    monkeypatch.setenv("NO_COLOR", "1")
    assert cli("trace toy.cipher").err == plain
