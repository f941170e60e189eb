"""Whatever a spec calls things, and whatever the prefix is, every output compiles and is right."""

import subprocess

import iced_x86 as iced
import pytest
from builds import write_files
from differential import STRICT_C, Subject
from tools import need

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.compiler.machines.forms import enum_names
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

NAMED = """block cipher {name}
keys 16, 32
const {table}: u8[4] = [9, 200, 31, 77]
state {state}: u8[4]
fn {function}(w: u8) -> u8 {{ return ((w * 3 + 1) <<< 1) ^ (w * w) }}
schedule(master: u8[key_bits / 8]) {{
    var {local} = [master[0], master[1], 3, 4]
    {local}[master[0] & 3] += {table}[master[1] & 3]
    {state} = {local} + master[len(master) - 1]
}}
encrypt(block: u8[4]) -> u8[4] {{
    section {function} {{ let {local} = {table}[block[0] & 3] + {function}(block[1]) + u8(key_bits) }}
    return block ^ {state} ^ {local}
}}
decrypt(block: u8[4]) -> u8[4] {{ return block ^ {table}[{state} & 3] }}
"""
ROLES = ("name", "table", "state", "function", "local")
PLAIN = NAMED.format(name="Toy", table="T", state="S", function="f", local="table_T")


def assert_every_output_is_right(subject, **options):
    need("nasm")
    for emit in ("nasm", "obj", "c", "llvm"):
        subject.check_build(emit=emit, **options)


@pytest.mark.parametrize(
    "names",
    [
        "eax rel dword byte ebx",
        "int uint32_t static void unsigned",
        "i32 ptr label entry loop",
        "rs data eKey wiped argument0",
        "aes key message tag more",
    ],
)
def test_names_in_the_spec(names):
    subject = Subject(NAMED.format_map(dict(zip(ROLES, names.split(), strict=True))))
    assert_every_output_is_right(subject)


@pytest.mark.parametrize("prefix", ["_", "rs", "v5", "buffer0", "llvm", "x" * 64])
def test_prefix(prefix):
    assert_every_output_is_right(Subject(PLAIN), prefix=prefix)


STREAM = """stream cipher Toy
keys 8
ivs 8
state s: u8
schedule(key: u8) { s = key }
start(iv: u8) { s += iv }
keystream() -> u8 { s += 1; return s }
absorb(a: u8) { s ^= a }
tag(aad_bytes: u64, msg_bytes: u64) -> u8 { return s }
"""
HASH = """hash Toy
padding md64be
state h: u64
compress(block: u64be[2]) { h += block[0] * block[1] }
digest() -> u64be { return h }
"""


@pytest.mark.parametrize("text", [STREAM, HASH], ids=["stream", "hash"])
def test_prefixes_that_make_a_function_an_instruction(text):
    need("nasm")
    spec, mnemonics = Spec(load_text(text)), [name.lower() for name in enum_names(iced.Mnemonic).values()]
    functions = build(spec, Options()).interface.exported
    prefixes = {
        mnemonic[: -len(name)]
        for mnemonic in mnemonics
        for name in functions
        if mnemonic.endswith(name.lower())
    }
    assert len(prefixes) > 2
    for prefix in sorted(prefixes - {""}):
        image = run.link(run.to_object(build(spec, Options(prefix=prefix)).artifact))
        assert image.exports == {prefix + name for name in functions}


def test_names_from_an_import(tmp_path):
    (tmp_path / "inner.cipher").write_text(PLAIN)
    outer = """block cipher Outer
import "inner.cipher" as inner
keys 16
state k: inner[2]
schedule(key: u8[2]) { k[0].schedule(key); k[1].schedule(reverse(key)) }
encrypt(block: u8[4]) -> u8[4] { return k[1].decrypt(k[0].encrypt(block)) ^ inner.T[block & 3] }
"""
    (tmp_path / "outer.cipher").write_text(outer)
    subject = Subject(tmp_path / "outer.cipher")
    subject.check_stages()
    assert_every_output_is_right(subject)


@pytest.mark.parametrize("text", [PLAIN, STREAM, HASH], ids=["block", "stream", "hash"])
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
def test_header_alone_and_twice(compiler, text, tmp_path):
    write_files(build(Spec(load_text(text)), Options(emit="c")).artifact, tmp_path)
    source = '#include "spec.h"\n' * 2 + "char e[Toy_EKEY_BYTES];\nint main(void) { ToyWipe(e); return 0; }\n"
    (tmp_path / "main.c").write_text(source)
    language = ["-x", "c++", "-std=c++11", *STRICT_C[1:]] if "++" in compiler else STRICT_C
    subprocess.run([need("gcc"), "-c", "spec.c"], cwd=tmp_path, check=True)
    subprocess.run([need(compiler), "spec.o", *language, "main.c"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@pytest.mark.parametrize("stem", ['a"b', "a\nb", "a??=b"])
def test_a_file_name_that_c_cannot_include(stem):
    with pytest.raises(InputError, match="rename the spec"):
        build(Spec(load_text(PLAIN, name=f"{stem}.cipher")), Options(emit="c"))
