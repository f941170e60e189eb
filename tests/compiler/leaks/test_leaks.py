"""What leaks in a spec, in the machine code and in the IR, and what users are told."""

import json

import pytest
from builds import built, shares_builds
from memcheck import memcheck_leaks

from roundsmith.analyze.leaks import leaks_json, leaks_text
from roundsmith.build import Spec, build, load_spec
from roundsmith.cli import main
from roundsmith.compiler.leaks import by_line
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

TOY = """block cipher Toy
keys 32..=128 step 32
const T: u32[256] = [u32(i*i*i + 7) for i in 0..256]
state K: u32[4]
state steps: u8[40]
schedule(key: u32le[key_bits / 32]) {{
for i in 0..len(key) {{ K[i] = key[i] }}
for i in 0..40 {{ steps[i] = u8(3*i + len(key)) }}
{schedule}
}}
encrypt(block: u32le[2]) -> u32le[2] {{
var a, b = block + K[0..2]
{encrypt}
return [a + K[2], b + K[3]]
}}
"""
LINES = {"schedule": 9, "encrypt": 13}
CASES = {
    "look-up by data": ("encrypt", "a += T[u8(b)]", "address"),
    "look-up by key": ("encrypt", "a += T[u8(K[3])]", "address"),
    "look-up by a carry": ("encrypt", "a += T[u8(a < b)]", "address"),
    "store": ("encrypt", "var v: u32[80]; v[b % 80] = a; a += v[steps[1] % 80]", "address"),
    "by memory": ("encrypt", "var v: u8[256]; v[steps[0]] = u8(a); a += T[v[steps[1]]]", "address"),
    "division": ("encrypt", "a += b / a", "variable_time"),
    "loop": ("schedule", "var n = K[0] & 3; while n != 0 { K[1] += K[2] * n; n -= 1 }", "branch"),
    "on a late trip": (
        "schedule",
        "var p, q, r: u32; for _ in 0..900 { K[1] += T[u8(p)]; p, q, r = q + 1, r + 3, K[0] }",
        "address",
    ),
    "look-up by public state": ("encrypt", "a += T[steps[5]]", None),
    "loop on the key's length": ("schedule", "var n = steps[0]; while n != 0 { K[1] += K[2]; n -= 1 }", None),
    "choice": ("encrypt", "if a < b { a += 5 } else { b *= a }", None),
    "division by a constant": ("encrypt", "a += b / 7", None),
    "rotation": ("encrypt", "a <<<= b", None),
}  # fmt: skip
SMALL_FUNCTION = "fn f(x: u8) -> u8 { return (x*x + 3) ^ ((x*x*x + 1) <<< 3) }\n"


def toy(entry, code, top="", **options):
    text = TOY.format(**{"schedule": "", "encrypt": "", entry: code}) + top
    return build(Spec(load_text(text)), Options(**{"constant_time": False} | options))


def found(kernel):
    return {(leak.kind, leak.origin.place.line, leak.is_in_key_setup) for leak in kernel.leaks}


def instructions(kernel):
    return {(leak.kind, leak.offset) for leak in kernel.leaks if leak.kind != "variable_time"}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "options", [{"pic": True}, {"target": "x86-64"}, {"emit": "c"}], ids=["x86-32", "x86-64", "c"]
)
def test_kind_and_line(case, options):
    entry, code, kind = CASES[case]
    kernel = toy(entry, code, scheduler="source", **options)
    assert found(kernel) == ({(kind, LINES[entry], entry == "schedule")} if kind else set())
    assert f"#define Toy_CONSTANT_TIME {int(not kind)}\n" in kernel.artifact.header


@pytest.mark.parametrize("case", [case for case in CASES if case != "loop"])
def test_by_default_nothing_leaks(case):
    assert "#define Toy_CONSTANT_TIME 1\n" in toy(*CASES[case][:2], constant_time=True).artifact.header


@pytest.mark.parametrize("emit", ["nasm", "llvm"])
def test_a_pentium_4_shows_the_count_of_a_rotation(emit):
    kernel = toy("encrypt", "a <<<= b; b <<<= steps[0]", target="pentium4", emit=emit, interleave=1)
    assert [(leak.kind, leak.operation) for leak in kernel.leaks] == [("variable_time", "rol")]


def test_a_part_of_a_kernel_knows_which_state_is_secret():
    kernel = toy("encrypt", "a += T[u8(K[3])] + T[steps[5]]", only=frozenset({"Enc"}), interleave=1)
    assert [leak.exports for leak in kernel.leaks] == [("Enc",)]


def test_constant_time_adds_no_table():
    assert toy("encrypt", "a += u32(f(u8(b)))", SMALL_FUNCTION).leaks
    assert not toy("encrypt", "a += u32(f(u8(b)))", SMALL_FUNCTION, constant_time=True).leaks


def test_only_a_loop_on_a_secret_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.cipher").write_text(TOY.format(schedule=CASES["loop"][1], encrypt="a += T[u8(b)]"))
    with pytest.raises(SystemExit) as stop:
        main(["build", "toy.cipher"])
    message = capsys.readouterr().err
    assert stop.value.code == 2 and "toy.cipher:9:" in message and "toy.cipher:13:" not in message
    assert "--no-constant-time" in message
    assert [path.name for path in tmp_path.iterdir()] == ["toy.cipher"]


def test_report():
    kernel = toy("encrypt", "a += T[u8(b)]", interleave=1)
    assert "spec.cipher:13      1  secret address: T  Enc  a += T[u8(b)]" in leaks_text(kernel)
    report = json.loads(json.dumps(leaks_json(kernel)))
    assert not report["constant_time"] and not report["key_setup"]
    assert [(each["kind"], each["line"], each["region"]) for each in report["data"]] == [("address", 13, "T")]


BOXES = """const S: u8[256] = [u8(2*i*i + 5*i + 3) for i in 0..256]
const S_2: u8[256] = [u8((i*i*i) >> 3) for i in 0..256]
const table: u8[4] = [1, 5, 2, 9]
"""


@pytest.mark.parametrize("emit", ["nasm", "c"])
@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("a += join_le(S[bytes_le(b)])", ["S"]),
        ("a += u32(S_2[u8(b)])", ["S_2"]),
        ("a += u32(table[u2(b)])", ["table"]),
        ("a += join_le(invert(S)[bytes_le(b)])", []),
        ("a += u32(invert(S)[u8(b)])  # a table", []),
        ("a += K[b & 3]", ["K"]),
        ("var v_1: u32[80]; v_1[b % 80] = a; a += v_1[7]", ["v_1"]),
        ("a += [a, b, a + 1, b + 1][b & 3]", []),
        ("a += u32(f(u8(b)))", ["f"]),
    ],
)
def test_only_the_names_of_the_spec_are_shown(code, names, emit):
    kernel = toy("encrypt", code, BOXES + SMALL_FUNCTION, emit=emit, interleave=1)
    assert [name for line in by_line(kernel.leaks) for name in line.subjects] == names
    assert f"  secret address{''.join(f': {name}' for name in names)}  " in leaks_text(kernel)
    assert {each["array"] for each in leaks_json(kernel)["data"]} == set(names or [None])


@shares_builds
def test_rijndael_has_its_look_ups():
    kernel = built("rijndael", constant_time=False)
    on_data = [leak for leak in kernel.leaks if not leak.is_in_key_setup]
    assert {leak.kind for leak in kernel.leaks} == {"address"} and len(on_data) < len(kernel.leaks)
    assert len(on_data) == 2 * 16 * (10 + 12 + 14)
    assert all("round" in leak.origin.place.text for leak in on_data)


@pytest.mark.parametrize("target", ["pentium2", "x86-64"])
def test_memcheck_finds_the_same_instructions_in_rijndael(target, tmp_path):
    kernel = built("rijndael", target=target, constant_time=False)
    assert memcheck_leaks(kernel, tmp_path, through_tables=True) == instructions(kernel)


@pytest.mark.parametrize("case", ["loop", "on a late trip", "look-up by public state"])
def test_memcheck_agrees_on_a_toy(case, tmp_path):
    kernel = toy(*CASES[case][:2], scheduler="source")
    complaints = memcheck_leaks(kernel, tmp_path)
    assert complaints <= instructions(kernel) and bool(complaints) == bool(kernel.leaks)


@pytest.mark.parametrize(
    ("name", "target", "defines"),
    [
        ("chacha20", "pentium2", {"rounds": 2}),
        ("chacha20", "avx2", {"rounds": 2}),
        ("serpent", "pentium2", {"rounds": 2, "key_bits": 128}),
    ],
)
def test_neither_finds_any(name, target, defines, tmp_path):
    options = Options(target=target, defines=defines, scheduler="source")
    kernel = build(load_spec(name, options), options)
    assert not kernel.leaks and not memcheck_leaks(kernel, tmp_path)


def test_memcheck_agrees_on_gathers(tmp_path):
    rounds = "for r in 0..6 { a = (a <<< 7) * b + (a ^ K[1]) * K[2]; b = (b <<< 9) * a + (b ^ K[3]) * a }"
    kernel = toy("encrypt", f"{rounds}; a += T[u8(b)]", target="avx2", scheduler="source")
    assert "vpgatherdd" in {leak.operation for leak in kernel.leaks}
    assert memcheck_leaks(kernel, tmp_path) == instructions(kernel)
