"""Right kernels pass every check, and the report is honest about what did not run."""

from dataclasses import replace

import pytest

from roundsmith.check import Finding, Report, check_artifact, exit_status
from roundsmith.dsl.signature import Vector
from roundsmith.run.engines import choice as engines
from roundsmith.run.tools import toolchain

from ..run.toys import MODELS, as_llvm, as_object, model_of, need_native, toy, vectors_for

EVERY_CALL = {"bounds", "read-only arguments", "calling convention", "emms", "Supported", "no writable data"}
EVERY_CALL |= {"stack probing"}
EVERY_KIND = {"vectors", "random inputs", "memcpy", "Wipe", "length 0", "any alignment", "stack alignment"}
EVERY_KIND |= {"long input"}
OBJECT = {"no undefined symbols", "stack not executable", "instruction sets"}
BLOCK = {"KSEnc", "new key", "key lengths", "in == out"}
STREAM = {"key lengths", "IV lengths", "in == out", "any pieces", "no IV yet", "second IV"}
ASSEMBLY = OBJECT | {"nothing below esp"}


def check(artifact, file="block.asm", **options):
    return check_artifact(artifact, model_of(file), vectors_for(file), **options)


def statuses(report):
    return {finding.check: finding.status for finding in report.findings}


@pytest.mark.parametrize(
    ("file", "form", "checks"),
    [
        ("block.asm", None, BLOCK | ASSEMBLY),
        ("block.c", None, BLOCK),
        ("block.c", as_llvm, BLOCK | OBJECT),
        ("counter.c", as_object, STREAM | ASSEMBLY | {"Seek", "spent counter"}),
        ("tagged.c", as_object, STREAM | ASSEMBLY | {"late AAD", "wrong tag", "after the tag", "limits"}),
        ("hash.c", as_object, ASSEMBLY | {"any pieces", "second Init", "out of order"}),
    ],
)
def test_a_right_kernel_passes(file, form, checks):
    report = check(form(toy(file)) if form else toy(file), file)
    if file != "block.asm":  # It has no unwind tables.
        checks = checks | {"unwinding"}
    assert statuses(report) == dict.fromkeys(EVERY_CALL | EVERY_KIND | checks, "passed")
    assert report.exit_status == 0


def test_the_emulator_stands_in_for_the_host():
    report = check(toy("block.asm"), engine="emulated")
    assert (report.engine, report.exit_status) == ("emulated", 0)


def test_a_cipher_without_decryption_needs_no_dec():
    artifact = toy("block.c", ("void toyDec", "static void unused"))
    assert check(replace(artifact, signature=replace(artifact.signature, decrypts=False))).exit_status == 0


def test_data_among_the_code_is_not_decoded():
    table = ("toyWipe:", "pshufw mm0, mm0, 0\ntoyWipe:")
    assert check(toy("block.asm", table)).exit_status == 0


def test_position_independent_code_passes():
    lookup = "call .here\n.here: pop edi\nadd edx, [edi+4*ecx+near_addends-.here]\nmov edi, [esp]\nadd esp, 4"
    edits = [
        ("toySupported:", "near_addends: dd 0x9e3779b9, 0x7f4a7c15, 0xf39cc060\ntoySupported:"),
        ("add edx, [addends+4*ecx]", f"push edi\n{lookup}"),
        ("sub edx, [addends+4*ecx]", f"push edi\n{lookup.replace('add edx', 'sub edx')}"),
    ]
    report = check(replace(toy("block.asm", *edits), pic=True))
    assert (statuses(report)["position independence"], report.exit_status) == ("passed", 0)


def test_a_mismatch_names_the_back_end_the_key_and_the_block():
    key, plaintext = bytes(range(8)), bytes(range(24))
    right = MODELS["block"].encrypt(key, plaintext)
    wrong = Vector("my.rsp:7", plaintext, right[:16] + bytes(8), key)
    (failure,) = check_artifact(toy("block.c"), MODELS["block"], [wrong]).having("failed")
    assert failure.detail == (
        "c: my.rsp:7: key 0001020304050607: toyEnc with block counts 3: "
        f"block 2 (input 1011121314151617) is {right[16:].hex()}, not 0000000000000000"
    )


def test_the_seed_decides_the_inputs():
    broken = toy("block.c", ("0x9e3779b9", "0"))
    assert check(broken, seed=1) == check(broken, seed=1) != check(broken, seed=2)


def test_no_vectors_is_not_a_pass():
    report = check_artifact(toy("block.c"), MODELS["block"], [])
    assert (statuses(report)["vectors"], report.exit_status) == ("not run", 3)


def test_a_missing_tool_is_not_a_pass(monkeypatch):
    artifact = toy("block.asm")
    monkeypatch.setenv("PATH", "")
    report = check(artifact)
    assert (set(statuses(report).values()), report.exit_status) == ({"not run"}, 3)
    assert "NASM is not installed" in report.findings[0].detail


def test_c_for_the_host_says_what_it_could_not_see(monkeypatch):
    monkeypatch.setattr(toolchain, "_makes_objects", lambda command, bits: False)
    report = check(toy("block.c"))
    assert (report.engine, statuses(report)["vectors"]) == ("hosted", "passed")
    assert [finding.check for finding in report.having("not run")] == ["no writable data"]


def test_a_cpu_that_the_kernel_refuses_is_not_a_pass(monkeypatch):
    need_native()
    monkeypatch.setattr(engines, "host_features", lambda: frozenset({"MMX"}))
    report = check(toy("block.c", ("return 1;", '__asm__("cmove %eax, %eax"); return 0;')))
    found = statuses(report)
    assert (found["vectors"], found["bounds"], report.exit_status) == ("not run", "not run", 3)


@pytest.mark.parametrize(("features", "left"), [({"AVX", "AVX2"}, "every other check"), (set(), "vectors")])
def test_the_emulator_is_not_trusted_with_avx(features, left):
    artifact = toy(
        "block.asm",
        ("toyWipe:", "toyWipe: vpxor ymm0, ymm0, ymm0\ncall clean"),
        ("toyKSEnc:", "clean: vzeroupper\nret\ntoyKSEnc:"),
    )
    found = statuses(
        check(replace(artifact, cpuid_features=artifact.cpuid_features | features), engine="emulated")
    )
    assert (found[left], found["vzeroupper"]) == ("not run", "passed")


def test_a_crash_leaves_the_other_checks_to_run():
    report = check(toy("block.asm", ("toyWipe:", "toyWipe: int3")))
    found = statuses(report)
    assert (found["Wipe"], found["key lengths"], found["calling convention"]) == (
        "failed",
        "passed",
        "not run",
    )


def test_an_endless_loop_fails_and_ends_the_run():
    report = check(toy("block.asm", ("toyDec:", "toyDec: jmp $")), seconds=0.1)
    (failure,) = report.having("failed")
    assert "toyDec(in, 2, eKey, out) does not return" in failure.detail
    assert statuses(report)["Wipe"] == "not run"


@pytest.mark.parametrize(
    ("found", "status"),
    [(["passed", "passed"], 0), (["passed", "not run"], 3), (["not run", "failed"], 1), ([], 3)],
)
def test_exit_status(found, status):
    assert exit_status([Report("c", (Finding("vectors", each),)) for each in found]) == status
