"""Several targets in one file, shared libraries, Windows, Mach-O and CET."""

import contextlib
import functools
import re
import subprocess
from dataclasses import replace

import calls
import pytest
from builds import write_files
from small_specs import small_block_cipher, small_starter
from tools import need

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.check import check_artifact
from roundsmith.check.choice import check_choice
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow

EVERY = "avx512,x86-64,avx2"
LARGE_FRAME = """var t: u32[3000]
    for i in 0..3000 { t[i] = u32(i) * K[0] }
    K[1] ^= t[K[0] & 2047]"""


@functools.cache
def toy(emit="nasm", target=EVERY, **options):
    return build(small_block_cipher(rounds=1, has_table=True), Options(target, emit, interleave=1, **options))


@functools.cache
def for_windows():
    spec = small_block_cipher(rounds=4, more=LARGE_FRAME)
    return build(spec, Options("x86-64,avx2", interleave=2, abi="win64", modes=("ctr",)))


def tool(folder, name, *arguments):
    done = subprocess.run([need(name), *arguments], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def assembled(built, folder, form):
    write_files(built.artifact, folder)
    tool(folder, "nasm", "-f", form, f"{built.artifact.stem}.asm", "-o", "kernel.o")


def problems(built):
    report = check_artifact(built.artifact, Interpreter(built.program), built.program.vectors)
    return [f for f in report.findings if f.status != "passed" and f.check != "vectors"]


def choices(artifact, program):
    need("qemu-x86_64")
    findings = check_choice(run.load(artifact), Interpreter(program), 0, 5)
    return {f.check.removeprefix("choice of target on "): (f.status, f.detail) for f in findings}


@pytest.mark.parametrize("emit", ["obj", "c", "llvm"])
def test_each_cpu_gets_its_best_target(emit):
    found = choices(toy(emit).artifact, toy(emit).program)
    assert {status for status, _ in found.values()} == {"passed"}
    assert found["a CPU without AVX-512"][1] == "avx2"
    assert found["a CPU without AVX2"][1] == found["a CPU without XSAVE"][1] == "x86-64"


def test_a_choice_that_ignores_the_cpu_is_found():
    artifact = toy().artifact
    rash = re.sub(rb"call +Toy_avx2_Supported", b"mov eax, 1", artifact.content)
    found = choices(replace(artifact, content=rash), toy().program)
    assert found["a CPU without AVX2"][0] == "failed"
    assert found["a CPU without AVX-512"][0] == "passed"


def test_a_library_for_any_cpu_has_only_the_variants_that_gain():
    chained = build(small_starter("hash"), Options("x86-64-any", "obj"))
    assert [part.machine.name for part in chained.parts] == ["x86-64", "avx2"]
    text = """block cipher Toy
        keys 128
        state K: u8[16]
        schedule(key: u8[16]) { K = key }
        encrypt(x: u8[16]) -> u8[16] { return aes_round(aes_round(aes_round(x ^ K, K), K), K) }"""
    built = build(Spec(load_text(text)), Options("x86-64-any", "obj"))
    found = choices(built.artifact, built.program)
    assert {status for status, _ in found.values()} == {"passed"}
    assert {"x86-64", "x86-64+aes", "avx2+vaes"} <= {part.machine.name for part in built.parts}


def test_the_cpu_is_asked_once_in_a_process(tmp_path):
    counting = b"extern asked\n" + toy().artifact.content.replace(
        b" cpuid", b" inc dword [rel asked]\n cpuid"
    )
    assembled(replace(toy(), artifact=replace(toy().artifact, content=counting)), tmp_path, "elf64")
    (tmp_path / "main.c").write_text("""#include "toy.h"
        int asked;
        int main(void) {
            static _Alignas(64) unsigned char eKey[Toy_EKEY_BYTES], key[64];
            int failed = ToyKS(key, Toy_MIN_KEY_BITS, eKey), at_first = asked;
            failed |= ToyKS(key, Toy_MIN_KEY_BITS, eKey) || !ToySupported();
            return failed || !asked || asked != at_first;
        }""")
    tool(tmp_path, "gcc", "main.c", "kernel.o")
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@pytest.mark.parametrize(("fault", "is_sound"), [(b"", True), (b"mov [rdi - 4096], al\n", False)])
def test_bochs_runs_avx_512_between_guard_pages(fault, is_sound):
    need("bochs")
    built = toy(target="icelake")
    artifact = replace(
        built.artifact, content=built.artifact.content.replace(b"\nToyEnc:\n", b"\nToyEnc:\n" + fault)
    )
    key, text, kernel = (
        bytes(range(built.artifact.signature.key_bits[0] // 8)),
        bytes(range(256)) * 2,
        run.load(artifact, engine="bochs"),
    )
    with contextlib.nullcontext() if is_sound else pytest.raises(run.KernelFault):
        assert calls.encrypt(kernel, key, text) == Interpreter(built.program).encrypt(key, text)


def test_a_pinned_library_has_one_target():
    pinned = toy("obj").pinned()
    assert [each.artifact.target for each in pinned] == ["x86-64", "avx2", "avx512"]
    assert {each.artifact.ekey_bytes for each in pinned} == {toy("obj").artifact.ekey_bytes}
    assert problems(pinned[0]) == []


@pytest.mark.parametrize(("kind", "target"), [("hash", "x86-64,avx2"), ("stream", "pentium,pentium2")])
def test_hashes_and_streams_choose_too(kind, target):
    built = build(small_starter(kind), Options(target, "obj", pic=True))
    assert {status for status, _ in choices(built.artifact, built.program).values()} == {"passed"}


@pytest.mark.parametrize("target", ["x86-64,avx2", "pentium,pentium2"])
def test_a_key_schedule_may_read_a_table(target):
    built = build(small_block_cipher(more="K[1] ^= T[K[0] & 15]"), Options(target, "obj", pic=True))
    assert problems(built.pinned()[0]) == []


def test_windows_convention_is_kept():
    need("qemu-x86_64")
    assert problems(for_windows()) == []


def test_gcc_calls_it_through_ms_abi(tmp_path):
    built = for_windows()
    assembled(built, tmp_path, "elf64")
    (tmp_path / "main.c").write_text(
        """#include <stdio.h>
        #include "toy.h"
        int main(void) {
            _Alignas(Toy_EKEY_ALIGN) unsigned char eKey[Toy_EKEY_BYTES], text[1024] = {0}, ctr[16] = {0};
            if (!ToySupported() || ToyKS("12345678", 64, eKey)) return 1;
            uint32_t used = 0;
            ToyCTR(text, sizeof text, eKey, text, ctr, &used);
            for (int i = 0; i < 1024; i++) printf("%02x", text[i]);
        }"""
    )
    tool(tmp_path, "gcc", "-O2", "-Wall", "main.c", "kernel.o", "-o", "main")
    expected = Interpreter(built.program).encrypt(b"12345678", b"".join(n.to_bytes(16) for n in range(64)))
    assert tool(tmp_path, str(tmp_path / "main")) == expected.hex()


def test_the_unwind_data_describes_every_move_of_the_stack(tmp_path):
    built = for_windows()
    assembled(built, tmp_path, "win64")
    tool(tmp_path, "lld-link", "/dll", "/noentry", "/export:ToyKS", "kernel.o", "/out:toy.dll")
    records = tool(tmp_path, "llvm-readobj", "--unwind", "toy.dll").split("RuntimeFunction {")[1:]
    decoded = {}
    for record in records:
        start, end = (int(address, 16) - 0x1_8000_1000 for address in re.findall(r"0x(\w+)\)", record)[:2])
        codes = re.findall(r"0x(\w\w): (\w+) (?:reg|size)=(\w+)(?:, offset=0x(\w+))?", record)
        decoded[start] = end, [(int(at, 16), *rest) for at, *rest in reversed(codes)]
    assembly = built.compiled.assembly
    for name, code in assembly.placed.items():
        start, expected = assembly.starts[name], []
        for instruction, offset, size in code:
            mnemonic, operands, at = instruction.mnemonic, instruction.operands, offset + size - start
            first, has_frame = str(operands[0]) if operands else "", any("FPREG" in e[1] for e in expected)
            if mnemonic == "push":
                expected.append((at, "PUSH_NONVOL", first.upper(), ""))
            elif mnemonic == "mov" and str(operands[1]) == "rsp":
                expected.append((at, "SET_FPREG", first.upper(), "0"))
            elif mnemonic == "movaps" and has_frame and instruction.memory is operands[0]:
                expected.append((at, "SAVE_XMM128", str(operands[1]).upper(), f"{operands[0].offset:X}"))
            elif first == "rsp" and mnemonic != "add" and not has_frame:
                assert mnemonic == "sub"
                kind = "ALLOC_SMALL" if operands[1].value <= 128 else "ALLOC_LARGE"
                expected.append((at, kind, str(operands[1].value), ""))
        end = code[-1].offset + code[-1].size
        assert decoded.get(start) == ((end, expected) if expected else None), name
    assert {"SAVE_XMM128", "ALLOC_LARGE"} <= {code[1] for _, codes in decoded.values() for code in codes}


def test_a_large_frame_is_probed():
    text = for_windows().artifact.content.decode()
    entries = {name: text.split(f"\nToy{name}:")[1].split(".finish:")[0] for name in ("KS", "Enc")}
    assert re.search(r"mov +eax, [23]\n\.probe:\n +sub +rsp, 0x1000\n +test +\[rsp\]", entries["KS"])
    assert ".probe" not in entries["Enc"]


def test_mach_o_has_its_underscores(tmp_path):
    assembled(toy(), tmp_path, "macho64")
    names = tool(tmp_path, "llvm-nm", "--extern-only", "--format=just-symbols", "kernel.o").split()
    assert names == sorted(f"_Toy{name}" for name in ("KS", "KSEnc", "Enc", "Dec", "Wipe", "Supported"))
    kinds = set(re.findall(r"X86_64_RELOC_\w+", tool(tmp_path, "llvm-readobj", "-r", "kernel.o")))
    assert kinds == {"X86_64_RELOC_SIGNED"}


def test_the_wrong_format_is_refused(tmp_path):
    write_files(toy().artifact, tmp_path)
    done = subprocess.run([need("nasm"), "-f", "win64", "toy.asm"], cwd=tmp_path, capture_output=True)
    assert done.returncode
    assert b"--abi" in done.stderr


@pytest.mark.parametrize("pic", [True, False])
def test_a_shared_library_has_text_relocations_only_without_pic(pic, tmp_path):
    assembled(toy("nasm", "pentium2", pic=pic), tmp_path, "elf32")
    tool(tmp_path, "ld.lld", "-shared", "-z", "text" if pic else "notext", "kernel.o", "-o", "kernel.so")
    assert ("R_386" in tool(tmp_path, "llvm-readobj", "--relocations", "kernel.so")) != pic


@pytest.mark.parametrize("target", ["pentium2", "x86-64"])
@pytest.mark.parametrize("emit", ["nasm", "obj", "llvm"])
def test_cet_survives_linking(emit, target, tmp_path):
    built = toy(emit, target, cet=True)
    (tmp_path / "kernel.o").write_bytes(run.to_object(built.artifact))
    tool(tmp_path, "ld.lld", "-shared", "-z", "notext", "kernel.o", "-o", "kernel.so")
    assert "IBT, SHSTK" in tool(tmp_path, "llvm-readobj", "--notes", "kernel.so")
    image = run.linked(built.artifact)
    mark = bytes.fromhex("f30f1efb" if image.bits == 32 else "f30f1efa")
    assert {image.read(image.symbols[name], 4) for name in image.exports} == {mark}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options("pentium2,avx2"), "32-bit and 64-bit"),
        (Options("avx2,avx2"), "cannot be ranked"),
        (Options("x86-64,avx2", "peachpy"), "one target"),
        (Options("x86-64,avx2", "llvm", triple="aarch64-linux-gnu"), "one target"),
        (Options(abi="win64"), "32-bit target"),
        (Options("avx2", "c", abi="win64"), "chooses the convention"),
        (Options(abi="fast"), "no such convention"),
        (Options("pentium", cet=True), "faults on endbr32"),
        (Options(emit="c", cet=True), "-fcf-protection"),
    ],
)
def test_what_cannot_be_built_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        build("rc5", options)
