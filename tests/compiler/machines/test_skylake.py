import pytest
from iced_x86 import Decoder

from roundsmith.compiler.machines import host, load_machine
from roundsmith.compiler.machines.features import OPTIONAL_FEATURES
from roundsmith.compiler.machines.forms import mnemonics_matching
from roundsmith.compiler.x86.isa.vectors import BY_MNEMONIC
from roundsmith.dsl.diagnostics import InputError


def decode(code):
    return Decoder(64, bytes.fromhex(code)).decode()


@pytest.mark.parametrize(
    ("code", "ports", "latency", "slots"),
    [
        ("01d8", "0156", 1, 1),  # add eax, ebx
        ("030486", "23 0156", 6, 1),  # add eax, [rsi+rax*4]
        ("0106", "23 0156 4 237", 6, 2),  # add [rsi], eax
        ("890486", "4 23", 1, 1),  # mov [rsi+rax*4], eax
        ("89d8", "-", 1, 1),  # mov eax, ebx
        ("0fb6c3", "-", 1, 1),  # movzx eax, bl
        ("0fb6c0", "0156", 1, 1),  # movzx eax, al
        ("d3c0", "06 06 06", 1, 3),  # rol eax, cl
        ("8d441801", "1", 3, 1),  # lea eax, [rax+rbx+1]
        ("c4e37bf00605", "23 06", 6, 2),  # rorx eax, [rsi], 5
        ("0fefc1", "05", 1, 1),  # pxor mm0, mm1
        ("c5f5fec2", "015", 1, 1),  # vpaddd ymm0, ymm1, ymm2
        ("c5f5fe06", "23 015", 8, 1),  # vpaddd ymm0, ymm1, [rsi]
        ("c5f5fe0406", "23 015", 8, 2),  # vpaddd ymm0, ymm1, [rsi+rax]
        ("62f17548fec2", "05", 1, 1),  # vpaddd zmm0, zmm1, zmm2
        ("62f2754815c2", "0", 1, 1),  # vprolvd zmm0, zmm1, zmm2
        ("62f2754840c2", "05 05", 10, 2),  # vpmulld zmm0, zmm1, zmm2
        ("62f2754876c2", "5", 3, 1),  # vpermi2d zmm0, zmm1, zmm2
        ("62f2754827ca", "5", 3, 1),  # vptestmd k1, zmm1, zmm2
        ("c5f8900e", "23 5", 6, 1),  # kmovw k1, [rsi]
        ("62f27d485806", "23", 8, 1),  # vpbroadcastd zmm0, [rsi]
    ],
)
def test_skylake_gives_the_published_uops(code, ports, latency, slots):
    machine = load_machine("avx512")
    timing = machine.timing(decode(code))
    found = " ".join("".join(machine.port_names(uop.ports)).replace("p", "") or "-" for uop in timing.uops)
    assert (found, timing.latency, timing.slots) == (ports, latency, slots)


def test_every_vector_operation_has_a_rule():
    covered = set().union(*(rule.mnemonics for rule in load_machine("avx512").timings.rules))
    assert {name for name in BY_MNEMONIC if mnemonics_matching(name)} <= covered


@pytest.mark.parametrize(
    ("code", "machines"),
    [
        ("c4e37bf0c305", {"skylake-32", "avx2", "avx512"}),  # rorx
        ("660fefc1", {"skylake-32", "x86-64", "avx2", "avx512"}),  # pxor xmm0, xmm1
        ("c4e271dcc2", {"avx2", "avx512"}),  # vaesenc xmm0, xmm1, xmm2
        ("62f2754815c2", {"avx512"}),  # vprolvd
        ("c4e275dcc2", set()),  # vaesenc ymm0, ymm1, ymm2
    ],
)
def test_instruction_sets(code, machines):
    names = ("skylake-32", "x86-64", "avx2", "avx512")
    assert {name for name in names if load_machine(name).supports(decode(code))} == machines


@pytest.mark.parametrize(
    ("marks", "lacking", "name"),
    [
        ({"avx512fp16", "serialize"}, "", "sapphirerapids"),
        ({"avx512fp16"}, "", "icelake"),
        ({"avx512fp16", "serialize", "sse4a"}, "", "zen4"),
        ({"sse4a"}, "AVX512F", "zen3+gfni"),
        (set(), "SHA", "avx512+vaes+vpclmulqdq+gfni+vbmi+ifma"),
        ({"avx512fp16", "serialize"}, "AVX512BW", "avx2+vaes+vpclmulqdq+sha+gfni"),
        (set(), "AES", "x86-64+pclmulqdq+sha+gfni"),
    ],
)
def test_native_is_the_nearest_machine_that_the_host_runs(monkeypatch, marks, lacking, name):
    monkeypatch.setattr(host, "_llvm_features", lambda: marks)
    monkeypatch.setattr(host, "host_features", lambda: OPTIONAL_FEATURES - {lacking})
    assert load_machine("native").name == name


def test_native_on_another_kind_of_computer(monkeypatch):
    monkeypatch.setattr(host, "host_features", frozenset)
    with pytest.raises(InputError, match="--target x86-64"):
        load_machine("native")
