"""RC6, Rijndael, Twofish and MARS, from their specs to programs that the usual tools link."""

import subprocess
from pathlib import Path

import iced_x86 as iced
import pytest
from builds import FINALISTS, built, shares_builds, spec_of, write_files
from differential import STRICT_C
from tools import SHARED_VECTORS, need, needs_shared_vectors

from roundsmith import run
from roundsmith.check import check_artifact, read_vectors
from roundsmith.dsl.interpreter import Interpreter

pytestmark = [pytest.mark.slow, shares_builds]
MAIN = Path(__file__).with_name("answers.c")
TARGETS = ("pentium4", "pentium2", "pentium2", "pentium2")
UBSAN = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


def shared_vectors(name):
    file = read_vectors(SHARED_VECTORS / "block" / f"{name}.rsp", spec_of(name).program.signature)
    assert file.vectors and not file.skipped
    return file.vectors


def assert_program_passes(artifact, vectors, folder, command):
    write_files(artifact, folder)
    names = [f'-DHEADER="{artifact.stem}.h"', f"-DPREFIX={artifact.prefix}"]
    subprocess.run([*command, *names, "-I.", MAIN, "-o", "answers"], cwd=folder, check=True)
    lines = [f"{v.key.hex()} {block.hex()}\n" for v in vectors for block in (v.plaintext, v.ciphertext)]
    done = subprocess.run(
        [folder / "answers"], input="".join(lines), text=True, capture_output=True, check=True
    )
    answers = done.stdout.split()
    assert answers[0::4] == [vector.ciphertext.hex() for vector in vectors]
    assert answers[3::4] == [vector.plaintext.hex() for vector in vectors]


def assert_object_passes(artifact, vectors, folder, *flags):
    (folder / "kernel.o").write_bytes(run.to_object(artifact))
    command = [need("gcc"), "-m32", *flags, "-Wl,--fatal-warnings", "kernel.o"]
    assert_program_passes(artifact, vectors, folder, command)


@needs_shared_vectors
@pytest.mark.parametrize("emit", ["nasm", "llvm"])
@pytest.mark.parametrize("name", FINALISTS)
def test_every_record_when_linked_by_gcc(name, emit, tmp_path):
    need("nasm")
    assert_object_passes(built(name, emit).artifact, shared_vectors(name), tmp_path, "-no-pie")


@needs_shared_vectors
@pytest.mark.parametrize(("name", "cc"), list(zip(FINALISTS, ["clang", "gcc"] * 2, strict=True)))
def test_every_record_in_strict_c_under_ubsan(name, cc, tmp_path):
    command = [need(cc), *STRICT_C, *UBSAN, f"{name}.c"]
    assert_program_passes(built(name, "c").artifact, shared_vectors(name), tmp_path, command)


def test_position_independent_code_links_with_no_text_relocation(tmp_path):
    need("nasm")
    build = built("twofish", pic=True)
    for artifact in (build.artifact, build.as_object()):
        assert_object_passes(artifact, build.program.vectors, tmp_path, "-pie", "-fPIE", "-Wl,-z,text")


# `make matrix` has every pair.
@pytest.mark.parametrize(("name", "target"), list(zip(FINALISTS, TARGETS, strict=True)))
def test_every_promise(name, target, models):
    build = built(name, target=target)
    report = check_artifact(build.as_object(), models[name], build.program.vectors)
    assert report.exit_status == 0, report.having("failed") + report.having("not run")


@pytest.fixture(scope="module")
def models():
    return {name: Interpreter(spec_of(name).program) for name in FINALISTS}


@pytest.mark.parametrize(("name", "pic"), [*((name, False) for name in FINALISTS), ("twofish", True)])
def test_nasm_makes_the_same_instructions_at_the_same_offsets(name, pic):
    need("nasm")
    build = built(name, pic=pic)
    theirs, ours = (run.link(run.to_object(artifact)) for artifact in (build.artifact, build.as_object()))
    assert listing(theirs) == listing(ours)


def listing(image):
    (text,) = [section for section in image.sections if section.name == ".text"]
    code = image.data[text.start - image.base : text.end - image.base]
    return [(each.ip, each.len, str(each)) for each in iced.Decoder(32, code, ip=text.start)]
