"""64-bit kernels: right ones pass on every engine, and each promise of their ABI can fail."""

import re
from dataclasses import replace

import calls
import pytest
from tools import missing, need

from roundsmith import run
from roundsmith.check import check_artifact
from roundsmith.run.engines import choice as engines
from roundsmith.run.engines import conventions

from ..run.toys import MODELS, as_x86_64, need_native, toy, vectors_for

pytestmark = pytest.mark.slow

AVX = ("bits 64", "bits 64\n%define AVX")
KEY, DATA = bytes(range(16)), bytes(range(104))


def kernel(*edits):
    return as_x86_64(toy("block.64.asm", *edits), *["AVX", "XSAVE"] * (AVX in edits))


def check(artifact, file="block.asm", **options):
    return check_artifact(artifact, MODELS[file.partition(".")[0]], vectors_for(file), **options)


def need_engine(engine, artifact):
    if reason := engines.obstacle(engine, artifact):
        missing(f"the engine `{engine}` ({reason})")


@pytest.mark.parametrize(
    ("engine", "edits"), [("native", []), ("emulated", []), ("native", [AVX]), ("qemu", [AVX])]
)
def test_a_right_kernel_passes(engine, edits):
    artifact = kernel(*edits)
    need_engine(engine, artifact)
    report = check(artifact, engine=engine)
    assert (report.engine, report.having("failed"), report.having("not run")) == (engine, [], [])
    assert {"nothing below the red zone", "position independence"} <= {f.check for f in report.findings}


@pytest.mark.parametrize("file", ["counter.c", "hash.c"])
def test_c_passes(file):
    assert check(as_x86_64(toy(file)), file).exit_status == 0


def first(function, code):
    return f"{function}:", f"{function}:\n{code}\n"


BROKEN = [
    ("calling convention", "toyWipe.* r13", first("toyWipe", "mov r13d, r13d")),
    ("calling convention", "mxcsr", first("toyWipe", "push 0x9f80\nldmxcsr [rsp]\npop rax")),
    ("vectors", "toyKS", ("toyKS:\n", "toyKS:\n    cmp rsi, 256\n    ja toyWipe\n")),
    ("vectors", "reads address", ("add rdi, 8", "add edi, 8")),
    ("stack alignment", "stack at 16", first("toyEnc", "lea eax, [rsp+8]\ntest al, 31\njz .on\nret\n.on:")),
    ("position independence", "absolute address", ("lea r10, [addends]", "mov r10d, addends")),
    ("instruction sets", "rorx.* BMI2", ("ror r8d, 5", "rorx r8d, r8d, 5")),
    ("nothing below the red zone", r"\[rsp-81h\]", first("toyWipe", "mov [rsp-129], al")),
    ("nothing below the red zone", r"writes \[rsp-136\]", ("rsp-128", "rsp-136")),
    ("nothing below the red zone", "overwritten between instructions", AVX, ("rsp-128", "rsp-136")),
    ("vzeroupper", "toyKS", AVX, ("vzeroupper", "nop")),
    ("Supported", "without AVX returns 1", AVX, ("0x18000000", "0x08000000")),
    ("Supported", "without AVX state", AVX, ("test al, 6", "test al, 2")),
    ("Supported", "before it has asked", AVX, first("toySupported", "vzeroupper")),
]


@pytest.mark.parametrize("case", BROKEN, ids=lambda case: case[0])
def test_a_broken_promise_is_reported(case):
    name, pattern, *edits = case
    failed = {finding.check: finding.detail for finding in check(kernel(*edits)).having("failed")}
    assert re.search(pattern, failed[name])


@pytest.mark.parametrize("engine", ["native", "emulated", "qemu"])
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("mov al, [rdi+8]", r"reads in\[8\], outside its 8 bytes, at toyEnc"),
        ("mov [rcx+8], al", r"writes out\[8\]"),
        ("nop\nud2", r"crashes at toyEnc\+0x1 with an illegal instruction"),
    ],
)
def test_every_engine_describes_a_fault_alike(engine, code, message):
    artifact = kernel(first("toyEnc", code))
    need_engine(engine, artifact)
    with pytest.raises(run.KernelFault, match=message):
        calls.encrypt(run.load(artifact, engine=engine), KEY, bytes(8))


@pytest.mark.parametrize("placement", ["", "in == out"])
def test_every_length_up_to_three_steps_is_tried(placement):
    loop = "for (uint32_t n = 0; n < lenBlk; n++) {"
    fault = f"lenBlk -= lenBlk == 43 && (in == out) == {int(bool(placement))}; {loop}"
    artifact = replace(as_x86_64(toy("block.c", (loop, fault))), widest_step=16)
    assert (placement or "random inputs") in {finding.check for finding in check(artifact).having("failed")}


def test_qemu_stands_in_for_a_cpu_without_bmi(monkeypatch):
    need("qemu-i386")
    monkeypatch.setattr(engines, "host_features", lambda: frozenset({"CMOV", "MMX"}))
    artifact = toy("block.asm", ("rol edx, 5", "rorx edx, edx, 27"))
    loaded = run.load(replace(artifact, cpuid_features=artifact.cpuid_features | {"BMI2"}))
    assert (loaded.engine, calls.encrypt(loaded, KEY, DATA)) == ("qemu", MODELS["block"].encrypt(KEY, DATA))


def test_a_kernel_that_nothing_runs_is_read_but_not_passed(monkeypatch):
    need_native()
    monkeypatch.setattr(engines, "host_features", lambda: frozenset({"CMOV", "MMX", "SSE", "SSE2"}))
    monkeypatch.setattr(engines.bochs, "available", lambda: False)
    report = check(as_x86_64(toy("block.64.asm"), "AVX512F"))
    (left,) = report.having("not run")
    lack = "Bochs, which would stand in for it, is not installed; Debian has it in bochs and bochs-term"
    assert (left.detail, report.exit_status) == (f"this CPU lacks AVX512F, and {lack}", 3)
    assert "instruction sets" in {finding.check for finding in report.having("passed")}


@pytest.mark.parametrize("engine", ["native", "emulated"])
def test_the_windows_convention(engine):
    source = as_x86_64(toy("block.c"))
    need_engine(engine, source)
    options = {
        "engine": engine,
        "cc": need("gcc"),
        "cflags": ("-O2", "-mabi=ms"),
        "convention": conventions.WIN64,
    }
    assert calls.encrypt(run.load(source, **options), KEY, DATA) == MODELS["block"].encrypt(KEY, DATA)
    careless = as_x86_64(
        toy(
            "block.c",
            ("const uint32_t *k = eKey;", 'const uint32_t *k = eKey; __asm__("pxor %xmm9, %xmm9");'),
        )
    )
    with pytest.raises(run.KernelFault, match="does not keep xmm9"):
        calls.encrypt(run.load(careless, **options), KEY, DATA)


def test_a_relative_jump_table_is_followed():
    jump = "lea rax, [cases]\nmovsxd rcx, dword [rax]\nadd rax, rcx\njmp rax\nonly_case: rorx eax, eax, 1"
    table = ("section .text", "cases: dd only_case - cases\nsection .text")
    failed = check(kernel(first("toyWipe", jump), table)).having("failed")
    assert "instruction sets" in {finding.check for finding in failed}
