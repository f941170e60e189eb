import re
from importlib.resources import files

import pytest

from roundsmith.compiler.machines import load_machine
from roundsmith.dsl.diagnostics import InputError, SpecError

HEAD = 'format = 1\nextends = "pentium2"\n'
RULE = HEAD + '[[instructions]]\nmnemonics = "add"\nuops = ["alu"]\n[[instructions]]\n'
PAIRED = 'format = 1\nextends = "pentium"\n[pipeline]\n'


@pytest.mark.parametrize(
    ("text", "line", "cause", "fix"),
    [
        ("format = 1\ntitle = \n", 2, "not TOML", "syntax"),
        ("title = 'x'\n", 1, "'format' is missing", "add a line"),
        ("# new\nformat = 2\n", 2, "reads format 1", "upgrade"),
        ("format = 1\n", 1, "'title' is missing", "add a line"),
        ('format = 1\nextends = "pentum2"\n', 2, "unknown built-in machine", "'pentium2'"),
        (HEAD + "titel = 'x'\n", 3, "unknown key 'titel'", "'title'"),
        (HEAD + "bits = 16\n", 3, "'bits' is 16", "32 or 64"),
        (HEAD + "core = 'vliw'\n", 3, "unknown kind of core", "out_of_order"),
        (HEAD + "decoders = []\n", 3, "1 to 8 decoders", "[4, 1, 1]"),
        (HEAD + "cpuid_features = [\n'MMXX']\n", 4, "unknown CPUID feature", "'MMX'"),
        (HEAD + "[ports]\np0 = 'alu'\n", 4, "'p0' is 'alu'", "a list"),
        (HEAD + "[pipeline]\nwindw = 4\n", 4, "unknown setting", "'window'"),
        (HEAD + "[pipeline]\nwindow = 0\n", 4, "'window' cannot be 0", "1 to 1023"),
        (HEAD + "[pipeline]\nwindow = 'big'\n", 4, "cannot be 'big'", "whole number"),
        (HEAD + "[pipeline]\nline_bytes = 48\n", 4, "cannot be 48", "16, 32 or 64"),
        (
            HEAD + "[pipeline]\nwindow = { default = 4, low = 5, high = 6 }\n",
            4,
            "outside its range",
            "low <=",
        ),
        (HEAD + "[pipeline]\nwindow = { default = 4 }\n", 4, "'low' is missing", "add"),
        (HEAD + "[parameters]\nwindow = 4\n", 4, "is a setting", "[pipeline]"),
        (HEAD + "[common]\nload = []\n", 4, "has no µops", "at least one"),
        (PAIRED + "issue_width = 3\n", 4, "a pipe for each", "add a port"),
        (PAIRED + "ticks_per_cycle = 2\n", 4, "whole cycles", "remove"),
        (RULE + 'mnemonics = "add xorr"\nuops = []\n', 7, "no instruction is called 'xorr'", "mnemonic"),
        (RULE + 'mnemonics = "add"\n', 6, "'uops' is missing", "add a line"),
        (RULE + 'mnemonics = "add"\nuops = ["allu"]\n', 8, "unknown unit 'allu'", "'alu'"),
        (RULE + 'mnemonics = "add"\noperands = ["r,mem"]\nuops = []\n', 8, "kind of operand", "'m"),
        (RULE + 'mnemonics = "add"\nuops = [{ unit = "alu", latency = 0.5 }]\n', 8, "ticks", "round it"),
        (RULE + 'mnemonics = "add"\nuops = [{ unit = "alu", count = 99 }]\n', 8, "too many", "keep to"),
        (RULE + 'mnemonics = "add"\nuops = [{ unit = "alu", busy = "x" }]\n', 8, "unknown parameter", "use"),
        (RULE + 'mnemonics = "add"\nuops = [{ unit = "none", alone = 2 }]\n', 8, "no port", "unit"),
    ],
)
def test_an_error_has_its_place_cause_and_fix(tmp_path, text, line, cause, fix):
    path = tmp_path / "cpu.toml"
    path.write_text(text)
    with pytest.raises(SpecError) as caught:
        load_machine(path)
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.place.source.name, diagnostic.place.line) == (str(path), line)
    assert cause in diagnostic.cause
    assert fix in diagnostic.fix


def test_an_unknown_target_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'pentium4'"):
        load_machine("pentiun4")


def test_unreadable_files(tmp_path):
    path = tmp_path / "cpu.toml"
    with pytest.raises(InputError, match="No such file"):
        load_machine(path)
    path.write_bytes(b"\x7fELF\0")
    with pytest.raises(InputError, match="not text"):
        load_machine(path)


@pytest.mark.parametrize("wrong", ["[[]]", "-1", "{ a = 1 }", "nan"])
def test_a_value_of_the_wrong_kind_never_gives_a_traceback(tmp_path, wrong):
    text = files("roundsmith.compiler.machines").joinpath("pentium.toml").read_text()
    path = tmp_path / "cpu.toml"
    first_uses = {found[1]: found for found in reversed(list(re.finditer(r"(?m)^(\w+) = (.*[^[\n])$", text)))}
    assert len(first_uses) > 25
    for found in first_uses.values():
        path.write_text(text[: found.start(2)] + wrong + text[found.end(2) :])
        with pytest.raises(SpecError, match="fix:"):
            load_machine(path)
