"""Make builds a kernel again when any file that went into it has changed, and only then."""

import os
import subprocess
from pathlib import Path

from tools import need

MAIN = """block cipher Toy
keys 32
import "the parts/part #1.cipher" as part
state K: u32
schedule(key: u32le) { K = key }
encrypt(block: u32le) -> u32le { return part.mix(block ^ K) }
"""
PART = """block cipher Part
keys 32
fn mix(x: u32) -> u32 { return x <<< 3 }
schedule(key: u32le) { }
encrypt(block: u32le) -> u32le { return mix(block) }
"""


def is_up_to_date():
    rules = "out/toy.asm:\n\tfalse\ninclude toy.d\n"
    return subprocess.run([need("make"), "-q", "-f", "-"], input=rules.encode()).returncode == 0


def test_make_follows_imports_and_machine_files(cli):
    (part := Path("the parts", "part #1.cipher")).parent.mkdir()
    texts = {Path("toy.cipher"): MAIN, part: PART, Path("chip.toml"): 'format = 1\nextends = "pentium2"\n'}
    for path, text in texts.items():
        path.write_text(text)
    for _ in range(2):
        status, _, error = cli("build toy.cipher --target chip.toml -o out --depfile toy.d")
        assert status == 0, error
    made = Path("out/toy.asm").stat().st_mtime
    for path in texts:
        assert is_up_to_date()
        os.utime(path, (made + 1, made + 1))
        assert not is_up_to_date()
        os.utime(path, (made - 1, made - 1))


def test_it_replaces_no_other_file(cli, toy):
    Path("Makefile").write_text(text := "toy.o: toy.c\n")
    assert cli("build toy.cipher --depfile Makefile").status == 2
    assert Path("Makefile").read_text() == text and not Path("toy.asm").exists()
