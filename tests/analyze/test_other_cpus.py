"""ROM, RAM and cycles off x86, and what the commands say of these targets."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tools import need

from roundsmith.build import build
from roundsmith.cli import main
from roundsmith.compiler.machines import host, load_machine
from roundsmith.dsl.diagnostics import InputError
from roundsmith.options import Options
from roundsmith.run import Image
from roundsmith.run.other_cpus.instructions import Instructions
from roundsmith.run.resident import host as resident

SHORT = ["-D", "key_bits=128", "-D", "rounds=4"]


def command(capsys, *words, status=0):
    try:
        main(list(words))
        code = 0
    except SystemExit as stop:
        code = stop.code
    said = capsys.readouterr()
    assert code == status, said.err
    return said.err if status else said.out


@pytest.mark.parametrize(
    ("target", "code", "log", "cycles"),
    [
        # ldr; ldr; str r0, [r1, r2]; adds; str r0, [r1, r2]; push {r4, r5, lr}; udiv; bx lr
        (
            "cortex-m4", "0868 4868 8850 4018 8850 30b5 b0fbf1f0 7047",
            [(0, 8, -1), (2, 8, -1), (4, -1, 8), (6, -1, -1), (8, -1, 8), (10, -1, 8),
             (12, -1, -1), (16, -1, -1)],
            2 + 1 + 1 + 1 + 2 + 4 + 12 + 3,
        ),
        # c.lw; mul; mulhu; a jump over c.nop; c.jr
        (
            "rv32", "0841 3305b502 3335b502 11a0 0100 8280",
            [(0, 8, -1), (2, -1, -1), (6, -1, -1), (10, -1, -1), (14, -1, -1)], 2 + 3 + 4 + 3 + 3,
        ),
    ],
)  # fmt: skip
def test_cycles_are_those_of_the_manual(target, code, log, cycles):
    image = Image(0, bytes.fromhex(code), {}, frozenset(), (), {}, False, ())
    instructions = Instructions(image, load_machine(target).other)
    assert instructions.cycles(np.array(log)) == cycles
    assert instructions.first_misaligned(np.array(log)) is None
    odd = [(at, loaded + (loaded > 0), stored + (stored > 0)) for at, loaded, stored in log]
    assert instructions.first_misaligned(np.array(odd)) == (10 if target == "cortex-m4" else 0)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "8051"])
def test_analyze_gives_rom_ram_and_cycles(capsys, target):
    need("s51" if target == "8051" else "ld.lld")
    small, longer = (
        json.loads(
            command(
                capsys,
                "analyze",
                "rc6",
                "--target",
                target,
                "--optimize",
                "size",
                "--json",
                *SHORT[:2],
                "-D",
                rounds,
            )
        )
        for rounds in ("rounds=10", "rounds=20")
    )
    assert small["timing"] == "simulated" and small["unit"] == "cycles"
    assert small["ekey_bytes"] == 4 * (2 * 10 + 4)
    assert small["ram_bytes"] == small["ekey_bytes"] + small["stack_bytes"] + small["static_bytes"]
    assert 1.6 < longer["cycles_per_byte"] / small["cycles_per_byte"] < 2
    assert 200 < longer["rom_bytes"] < 1.1 * small["rom_bytes"]


@pytest.mark.slow
def test_compare_gives_them_for_several_specs(capsys):
    need("ld.lld")
    lines = command(capsys, "compare", "rc6", "sha1", "--target", "rv32", "--jobs", "1").splitlines()
    assert "simulated on rv32" in lines[0] and lines[2].split()[3:5] == ["ROM", "RAM"]
    assert [line.split()[0] for line in lines[3:5]] == ["rc6", "sha1"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [("serpent", "pentium2"), ("chacha20-poly1305", "avx2")])
def test_small_code_for_x86_is_small_and_right(capsys, name, target):
    options = Options(target, "obj", defines={"key_bits": 128} if name == "serpent" else {})
    usual, small = (build(name, replace(options, optimize=goal)).artifact for goal in ("speed", "size"))
    assert len(small.content) < 0.8 * len(usual.content) and small.widest_step == 1
    defines = SHORT[:2] * (name == "serpent")
    command(capsys, "check", name, "--target", target, "--optimize", "size", "--emit", "obj", *defines)


def test_build_writes_c_by_default(capsys, tmp_path):
    command(capsys, "build", "rc6", *SHORT, "--target", "8051", "-o", str(tmp_path))
    assert "const __xdata void *master" in (tmp_path / "rc6.h").read_text()
    assert (tmp_path / "rc6.c").exists()


@pytest.mark.parametrize(
    "target",
    [
        "cortex-m4 --triple thumbv7em-none-eabihf",
        "rv64 --triple riscv64-linux-gnu",
        "aarch64 --triple arm64-apple-macos",
    ],
)
def test_a_second_build_replaces_the_object(capsys, tmp_path, target):
    words, made = ["build", "rc6", "--emit", "obj", "-o", str(tmp_path), "--target", *target.split()], []
    for rounds in ("rounds=2", "rounds=3"):
        command(capsys, *words, *SHORT[:2], "-D", rounds)
        made.append((tmp_path / "rc6.o").read_bytes())
    assert made[0] != made[1]


def test_an_object_for_macos_is_mach_o():
    options = Options(
        "aarch64,aarch64+crypto", "obj", defines={"key_bits": 128, "rounds": 2}, triple="arm64-apple-macos"
    )
    content = build("rc6", options).artifact.content
    assert content[:8] == bytes.fromhex("cffaedfe0c000001") and b"_RC6Enc" in content


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("build --target 8051 --emit obj", "has only C"),
        ("build --target aarch64 --emit nasm", "use --emit c, llvm or obj"),
        ("build --target rv32+crypto", "the only one is aarch64+crypto"),
        ("build --target aarch64,avx2", "different architectures"),
        ("build --target rv64 --cet", "--cet"),
        ("build --target rv32 --emit obj --triple aarch64-linux-gnu", "another architecture"),
        ("build --optimize small", "use speed or size"),
        ("prove --target cortex-m4", "`prove` works on x86 code alone"),
        ("bench --target aarch64", "`bench` works on x86 code alone"),
        ("analyze --target rv32 --blocks 3", "--blocks works on x86 code alone"),
    ],
)
def test_what_a_target_cannot_have_is_bad_input(capsys, words, cause):
    name, *rest = words.split()
    assert cause in command(capsys, name, "rc6", *SHORT, *rest, status=2)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('extends = "rv32"\nloads_leak = "no"', "only if the CPU has no cache"),
        ('extends = "8051"\nloads_leak = true', "cannot be hidden"),
        ('extends = "rv32"\n[cycles]\nlaod = 3', "did you mean 'load'"),
        ('architecture = "rv32imc"', "'title' is missing"),
    ],
)
def test_a_wrong_machine_file_says_why(tmp_path, lines, cause):
    (path := tmp_path / "chip.toml").write_text(f"format = 1\n{lines}\n")
    with pytest.raises(InputError, match=cause):
        load_machine(path)


def test_load_takes_neon_on_an_arm_host(monkeypatch):
    monkeypatch.setattr(host.platform, "machine", lambda: "arm64")
    monkeypatch.setattr(host.platform, "system", lambda: "Darwin")
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: "arm64-apple-darwin23")
    for name in ("_llvm_features", "host_features"):
        monkeypatch.setattr(host, name, getattr(host, name).__wrapped__)
    artifact = build("rijndael", resident.host_options("native", {"key_bits": 128}, True)).artifact
    assert artifact.target == "aarch64+crypto" and b"llvm.aarch64.crypto.aese" in artifact.content
