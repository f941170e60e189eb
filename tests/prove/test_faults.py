"""Edits of one small kernel: which must be refuted, which may only not pass, and which must still prove."""

import functools
import json
import re
from dataclasses import replace

import calls
import pytest
from mutations import campaign
from tools import need

from roundsmith.build import build, load_spec
from roundsmith.cli import main
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.options import Options
from roundsmith.prove import prove_artifact

pytestmark = pytest.mark.slow

SPEC = """block cipher Toy
keys 64
const S = [u32(x*x*x + 7) * 0x01000193 for x in 0..256]
state K: u32[2]
schedule(key: u32le[2]) { K = key }
encrypt(block: u32le[2]) -> u32le[2] {
    var a, b = block
    a += K[0]
    b = (b ^ S[u8(a)]) * (2*a + 1)
    return [a ^ (b <<< a), b + K[1]]
}
"""
KERNEL = """bits 32
section .text
global ToyEnc
ToyEnc:
    push ebx
    push esi
    push edi
    push ebp
    mov esi, [esp + 20]
    mov ebp, [esp + 28]
    mov edi, [esp + 32]
    cmp dword [esp + 24], 0
    jz .end
.block:
    mov ecx, [esi]
    mov ebx, [esi + 4]
    add ecx, [ebp]
    movzx eax, cl
    xor ebx, [table + 4*eax]
    lea eax, [2*ecx + 1]
    imul ebx, eax
    mov eax, ebx
    rol eax, cl
    xor eax, ecx
    add ebx, [ebp + 4]
    mov [edi], eax
    mov [edi + 4], ebx
    add esi, 8
    add edi, 8
    dec dword [esp + 24]
    jnz .block
.end:
    pop ebp
    pop edi
    pop esi
    pop ebx
    ret
section .rodata
table:
%assign x 0
%rep 256
    dd (x*x*x + 7) * 0x01000193 & 0xFFFFFFFF
%assign x x + 1
%endrep
next:
    dd 0, 0
"""
NEEDS_THE_SOLVER = (
    "rol eax, cl",
    "shl eax, cl\nmov edx, ebx\nshr edx, 1\nnot ecx\nshr edx, cl\nnot ecx\nor eax, edx",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need("nasm")
    (path := tmp_path_factory.mktemp("toy") / "toy.cipher").write_text(SPEC)
    return path.parent


@functools.cache
def toy(folder):
    return build(folder / "toy.cipher", Options(constant_time=False))


def edited(old, new):
    assert old in KERNEL
    return KERNEL.replace(old, new)


def claim_of(folder, text):
    built = toy(folder)
    artifact = replace(built.artifact, content=text.encode(), clears=False)
    (claim,) = prove_artifact(artifact, built.program, built.layouts, only=["Enc"]).claims
    return claim


@pytest.mark.parametrize(
    "text",
    [
        KERNEL,
        re.sub("esi|edi", lambda name: {"esi": "edi", "edi": "esi"}[name[0]], KERNEL),
        edited("xor eax, ecx\n    add ebx, [ebp + 4]", "add ebx, [ebp + 4]\n    xor eax, ecx"),
        edited("lea eax, [2*ecx + 1]\n    imul ebx, eax", "mov eax, ecx\nimul eax, ebx\n"
               "lea ebx, [ebx + 2*eax]"),
        edited(*NEEDS_THE_SOLVER),
        edited("jz .end", "jz .end\ntest dword [esp + 24], -1\njnz .block\nud2"),
        edited("mov eax, ebx\n", "mov edx, esp\nsub esp, 64\nand esp, -64\nmov [esp + 60], ebx\n"
               "mov eax, [esp + 60]\nmov esp, edx\n"),
    ],
    ids=["as written", "renamed", "reordered", "multiplied out", "by shifts", "dead code", "aligned"],
)  # fmt: skip
def test_a_harmless_edit_is_proved(folder, text):
    claim = claim_of(folder, text)
    assert claim.status == "proved", claim.detail


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rol eax, cl", "ror eax, cl", "on 1 block, block 0 differs"),
        ("add esi, 8", "nop", "on 2 blocks, block 1 differs"),
        ("mov ebx, [esi + 4]", "mov dword [edi + 4], 0\nmov ebx, [esi + 4]", "in place, block 0 differs"),
        ("mov [edi + 4], ebx", "mov [edi + 4], bx", "block 0 differs"),
        ("add ecx, [ebp]", "adc ecx, [ebp]\nadd ecx, edx", "block 0 differs"),
        ("jz .end", "nop", "on 0 blocks.*reads bytes 0 to 3 of the input, which has 0"),
        ("add esi, 8", "mov edx, [esi + 5]\nadd esi, 8", "reads bytes 5 to 8 of the input"),
        ("add esi, 8", "mov edx, [ebp + 16]\nadd esi, 8", "reads bytes 16 to 19 of eKey"),
        ("add esi, 8", "add dword [ebp], 0\nadd esi, 8", "writes to eKey"),
        ("add esi, 8", "add dword [esi], 0\nadd esi, 8", "writes to the input"),
        ("add esi, 8", "mov [esp - 4], eax\nadd esi, 8", "writes outside its frame"),
        ("add esi, 8", "mov [esp + 36], eax\nadd esi, 8", "writes outside its frame"),
        ("add esi, 8", "mov edx, esp\nsub esp, 64\nand esp, -64\nmov [esp + 64], eax", "aligned frame"),
        ("mov ecx, [esi]", "movdqa xmm0, [esp]\nmov ecx, [esi]", "a multiple of 16"),
        ("table + 4*eax", "table + 4*eax + 64", "bytes 64 to 1087 of table.*out of bounds"),
        ("movzx eax, cl", "mov eax, ecx", "for some data.*out of bounds"),
        (".end:", ".end: mov [esp + 16], esi", "return"),
        ("global ToyEnc", "", "does not export"),
        ("push ebx", "push ecx", "does not keep ebx"),
        ("jz .end", "jz .end\nand dword [esp + 24], 0xFFFFFF\njz .end", "on 16,777,2\\d\\d blocks"),
        (
            "mov ecx, [esi]",
            "movd xmm0, [esi]\nmov ecx, [esi]",
            "no instruction of the target",
        ),
    ],
)
def test_a_fault_is_refuted(folder, old, new, cause):
    claim = claim_of(folder, edited(old, new))
    assert claim.status == "failed", claim.detail
    assert re.search(cause, claim.detail), claim.detail


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("movzx eax, cl", "movzx eax, cl\nsub eax, ebx\nadd eax, ebx", "unknown bits"),
        ("add esi, 8", "rdtsc\nadd esi, 8", "no meaning for this instruction"),
        ("jz .end", "jz .end\ncmp dword [esp + 24], 70000\njne .block\nud2", "no meaning"),
        ("add esi, 8", "cmp dword [esp + 24], 70000\njne .on\ninc dword [edi]\n.on: add esi, 8", "a loop"),
    ],
)
def test_what_cannot_be_followed_is_undecided(folder, old, new, cause):
    claim = claim_of(folder, edited(old, new))
    assert claim.status == "undecided"
    assert cause in claim.detail


@pytest.mark.parametrize(
    "fault",
    [
        "cmp ebx, 0x5EED1234\nsete dl\nmovzx edx, dl\nxor ebx, edx",
        "lea edx, [ebx + 1]\ncmp ebx, 0x5EED1234\ncmove ebx, edx",
        "cmp ebx, 0x5EED1234\njne .usual\ninc ebx\n.usual:",
    ],
)
def test_a_fault_on_one_value_of_a_word_is_found(folder, fault):
    claim = claim_of(folder, edited("lea eax, [2*ecx + 1]", f"{fault}\nlea eax, [2*ecx + 1]"))
    assert claim.status == "failed", claim.detail
    example, program = claim.counterexample, toy(folder).program
    block = example.input[8 * int(example.where.split()[-1]) :][:8]
    a, b = (int.from_bytes(block[n : n + 4], "little") for n in (0, 4))
    x = a + int.from_bytes(example.ekey[:4], "little") & 0xFF
    assert b ^ (x**3 + 7) * 0x01000193 & 0xFFFFFFFF == 0x5EED1234
    assert Interpreter(program).encrypt(example.ekey[:8], block) == example.expected != example.actual


def test_a_counterexample_is_what_the_cpu_computes(folder):
    built = toy(folder)
    artifact = replace(built.artifact, content=re.sub(rb"(?m)^    rol ", b"    ror ", built.artifact.content))
    example = prove_artifact(artifact, built.program, built.layouts, only=["Enc"]).claims[0].counterexample
    assert calls.encrypt(artifact, example.key, example.input) == example.actual
    assert (
        Interpreter(built.program).encrypt(example.key, example.input) == example.expected != example.actual
    )


@pytest.mark.parametrize(("name", "status"), [("state.H", "failed"), (".total", "undecided")])
def test_a_wrong_state_after_a_step_is_not_proved(name, status):
    need("nasm")
    options = Options(only=frozenset({"Update"}))
    built = build(load_spec("sha1", options), options)
    layout, slots = built.interface.layout, dict(built.interface.layout.variants[0])
    slots[name] = replace(slots[name], offset=slots[".buffer"].offset)
    layouts = [replace(layout, variants=(slots,))]
    (claim,) = prove_artifact(built.artifact, built.program, layouts, only=["Update"]).claims
    assert claim.status == status, claim.detail


def test_no_mutant_that_changes_a_result_is_proved():
    need("nasm")
    verdicts = campaign([("rc6", "pentium2", {"rounds": 2, "key_bits": 128}, ())], count=12, seed=1)
    assert verdicts["failed"] >= 6
    assert verdicts.keys() <= {"failed", "undecided", "proved"}


@pytest.mark.parametrize(
    ("new", "status", "word"),
    [("rol", 0, "proved"), ("ror", 1, "failed"), ("rdtsc\n    rol", 3, "undecided")],
    ids=["right", "wrong", "unknown"],
)
def test_the_command_says_what_it_found(folder, capsys, new, status, word):
    text = toy(folder).artifact.content.decode()
    (folder / "edited.asm").write_text(text.replace("    rol ", f"    {new} "))
    printed, flags = [], ["--no-constant-time", "--jobs", "1"]
    for more in ([], ["--json"]):
        with pytest.raises(SystemExit) as stop:
            main(["prove", str(folder / "toy.cipher"), "--asm", str(folder / "edited.asm"), *flags, *more])
        assert stop.value.code == status
        printed.append(capsys.readouterr().out)
    assert f"toy for pentium2: {word}" in printed[0].lower()
    assert ("Not proved: ToyEnc" in printed[0]) == (word != "proved")
    document = json.loads(printed[1])
    assert document["status"] == word
    assert any(claim["counterexample"] for claim in document["claims"]) == (word == "failed")


@pytest.mark.parametrize(("text", "header", "cause"), [("mov eax,", "", "rejects"), (KERNEL, "96", "layout")])
def test_a_file_that_cannot_be_proved_is_bad_input(folder, capsys, text, header, cause):
    (folder / "bad.asm").write_text(text)
    (folder / "bad.h").write_text(f"#define Toy_EKEY_BYTES {header}\n")
    with pytest.raises(SystemExit) as stop:
        main(["prove", str(folder / "toy.cipher"), "--asm", str(folder / "bad.asm")])
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err
