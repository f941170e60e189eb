import errno
import os
from pathlib import Path

import pytest

from roundsmith.compiler.driver.stages import STAGES

pytestmark = pytest.mark.slow


def contents(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(("emit", "suffix"), [("nasm", "asm"), ("c", "c"), ("llvm", "ll"), ("obj", "o")])
def test_writes_the_header_and_the_kernel(cli, emit, suffix):
    assert cli(f"build toy.cipher --emit {emit} -o a/b --prefix my").status == 0
    files = contents("a/b")
    assert files.keys() == {"toy.h", f"toy.{suffix}"}
    assert all(b"myEnc" in content for content in files.values())


@pytest.mark.parametrize("value", ["2", "0x2", "02", "FEW"])
def test_a_define_is_a_number_or_a_constant(cli, value):
    assert cli(f"build toy.cipher -D rounds={value}").status == 0
    text = Path("toy.asm").read_text()
    assert "rounds = 2" in text
    assert ".round.2:" in text
    assert ".round.3:" not in text


@pytest.mark.parametrize("emit", ["nasm", "c"])
@pytest.mark.parametrize("stage", STAGES)
def test_dump_prints_the_ir_once_and_nothing_else(cli, stage, emit):
    status, out, err = cli(f"build toy.cipher --dump {stage} --emit {emit}")
    assert status == 0
    assert out.count("function schedule\n") == 1
    assert "wrote" in err
    assert "wrote" not in out


def test_a_failed_build_leaves_earlier_files_whole(cli, toy):
    cli("build toy.cipher -o out")
    before = contents("out")
    toy.write_text(toy.read_text().replace("b + K", "b + L"))
    status, _, err = cli("build toy.cipher -o out")
    assert status == 2
    assert err.startswith("toy.cipher:9:")
    assert contents("out") == before


def test_a_full_disk_leaves_earlier_files_whole(cli, monkeypatch):
    cli("build toy.cipher -o out")
    before, write = contents("out"), Path.write_bytes

    def fills_up(path, content):
        write(path, content[:10])
        if content.startswith(b";"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fills_up)
    status, _, err = cli("build toy.cipher -o out --prefix other")
    assert status == 2
    assert "toy.asm: error: cannot write" in err
    assert contents("out") == before


def test_a_folder_in_the_way_stops_every_file(cli):
    Path("toy.asm").mkdir()
    assert cli("build toy.cipher").status == 2
    assert not Path("toy.h").exists()


@pytest.mark.parametrize("name", ["toy.h", "toy.asm"])
def test_never_overwrites_the_spec(cli, toy, name):
    toy.rename(name)
    Path("link").symlink_to(".")
    text = Path(name).read_text()
    status, _, err = cli(f"build {name} -o link")
    assert status == 2
    assert "overwrite" in err
    assert Path(name).read_text() == text


def test_says_what_became_of_a_saved_tuning(cli, toy):
    def said(options=""):
        (line,) = cli(f"build toy.cipher {options}").out.splitlines()
        return line.partition("; ")[2]

    assert said() == "no saved tuning for pentium2"
    assert cli("tune toy.cipher --steps 200 --jobs 1").status == 0
    assert said() == said("--emit obj --prefix my") == "replayed toy.pentium2.tuning"
    assert said("--target pentium4") == "no saved tuning for pentium4, only for pentium2"
    assert said("--modes ctr").endswith("but it was not tuned for CTR")
    for options in ("--no-tuning", "--scheduler", "--emit c"):
        assert said(options + " source" * (options == "--scheduler")).count("not used") == 1
    assert "only a hint" in said("--interleave 3")
    toy.write_text(toy.read_text().replace("b + K", "b * K").partition("vector")[0])
    assert "only a hint" in said()


def test_a_built_in_tuning_is_named_without_its_folder(cli):
    assert cli("build rc6").out == "wrote rc6.h and rc6.asm; replayed the built-in rc6.pentium2.tuning\n"


@pytest.mark.parametrize(
    ("name", "fix"), [("x.o", "`-o . --emit obj`"), ("a/x.c", "`-o a --emit c`"), ("x.h", "`-o .`")]
)
def test_a_file_is_no_folder_to_write_to(cli, name, fix):
    status, _, err = cli(f"build toy.cipher -o {name}")
    assert (status, fix in err, contents().keys()) == (2, True, {"toy.cipher"})
    assert cli(f"build toy.cipher -o {name}/").status == 0
    assert cli(f"build toy.cipher -o {name}").status == 0
