"""Every check can fail: each kernel here breaks one promise."""

import re
from dataclasses import replace

import pytest

from roundsmith.check import check_artifact

from ..run.toys import as_llvm, model_of, toy, vectors_for

pytestmark = pytest.mark.slow


def first(function, code):
    return f"{function}:", f"{function}:\n{code}\n"


ENC_LOOP = "for (uint32_t n = 0; n < lenBlk; n++) {"
KS_ENC = "{ return toyKS(master, bitLen, eKey); }"
STREAM_GUARD = "if (!s->started) return -1;"
JUMP_TABLE = "xor eax, eax\njmp [.table+4*eax]\n.table: dd .case\n.case: bswap eax\ncmove eax, eax"
UNALIGNED_STACK = "lea eax, [esp+4]\ntest al, 15\njz .fine\nret\n.fine:"

# The file, the check that must fail, a pattern for its message, and the edits.
BROKEN = [
    ("block.asm", "builds", "toy.asm:", ("rol edx, 5", "rol edx")),
    ("block.asm", "exports", "toyKSEnc", ("toyKSEnc, ", "")),
    ("block.asm", "no undefined symbols", "memcpy", first("toyEnc", "extern memcpy\ncall memcpy")),
    ("block.asm", "no writable data", r"\.bss", ("section .text", "section .bss\nresd 1\nsection .text")),
    ("block.asm", "no writable data", r"\.text", ("section .text", "section .text write")),
    ("block.asm", "vectors", "writes address", first("toyEnc", "mov byte [toyDec], 0x53")),
    ("block.asm", "stack not executable", "GNU-stack", ("section .note.GNU-stack", "; ")),
    ("block.asm", "instruction sets", "pshufw.* toyKS.* SSE", ("emms", "pshufw mm0, mm0, 0\nemms")),
    ("block.asm", "instruction sets", "cmove.* CMOV", first("toyWipe", JUMP_TABLE)),
    (
        "block.asm", "vzeroupper", "toyWipe",
        first("toyWipe", "test esp, esp\njnz .on\nvpxor ymm0, ymm0\n.on:"),
    ),
    ("block.asm", "emms", "toyKS", ("emms", "nop")),
    ("block.asm", "calling convention", "toySupported.* ebx", ("pop ebx", "pop ecx")),
    ("block.asm", "calling convention", "toyWipe.* ebp", first("toyWipe", "inc ebp")),
    ("block.asm", "calling convention", "direction flag", first("toyWipe", "std")),
    ("block.asm", "stack alignment", "stack at 4", first("toyEnc", UNALIGNED_STACK)),
    ("block.asm", "nothing below esp", r"\[esp-8\]", first("toyDec", "mov [esp-8], eax")),
    (
        "block.asm", "nothing below esp", r"toyKS.* writes \[esp-4\]",
        first("toyKS", "mov eax, esp\nmov [eax-4], eax"),
    ),
    ("block.asm", "length 0", r"toyEnc\(in, 0,", ("jz .done", "nop")),
    ("block.asm", "bounds", r"reads in\[\d+\]", ("mov edx, [esi+4]", "mov edx, [esi+4]\nmov cl, [esi+8]")),
    ("block.asm", "bounds", r"reads in\[-1\]", ("mov edx, [esi+4]", "mov edx, [esi+4]\nmov cl, [esi-1]")),
    ("block.asm", "bounds", r"reads key\[8\]", ("movq mm0, [eax]", "movq mm0, [eax+8]\nmovq mm0, [eax]")),
    (
        "block.asm", "bounds", r"in\[-1\]",
        ("mov eax, [esi]", "mov eax, esi\nand eax, -4\nmov eax, [eax]\nmov eax, [esi]"),
    ),
    ("block.asm", "bounds", r"eKey\[16\]", ("mov ecx, 16", "mov ecx, 17")),
    (
        "block.asm", "read-only arguments", r"writes eKey\[0\]",
        ("xor ecx, ecx", "xor ecx, ecx\nor [ebx], ecx"),
    ),
    (
        "block.asm", "read-only arguments", r"writes in\[0\]",
        ("mov edx, [esi+4]", "mov edx, [esi+4]\nmov [esi], eax"),
    ),
    ("block.asm", "in == out", "in == out", (".block:", ".block:\nmov dword [edi], 0")),
    ("block.asm", "any alignment", "input at 1", ("test ebp, ebp", "and esi, -4\ntest ebp, ebp")),
    ("block.asm", "any alignment", "output at 1", ("test ebp, ebp", "and edi, -4\ntest ebp, ebp")),
    ("block.asm", "Supported", "without MMX", ("and eax, 1", "mov eax, 1")),
    ("block.asm", "Supported", "returns 0", ("and eax, 1", "xor eax, eax")),
    ("block.asm", "Wipe", "block 0", ("mov ecx, 16", "mov ecx, 15")),
    (
        "block.c", "no writable data", "bss",
        ("int toySupported(void) { return 1; }", "int n; int toySupported(void) { return ++n; }"),
    ),
    ("block.c", "vectors", "toyDec", ("x[0] = (x[0] ^ k[i]) - x[1]", "x[0] = (x[0] ^ k[i]) + x[1]")),
    ("block.c", "random inputs", "counts 7: block 6", (ENC_LOOP, f"lenBlk -= lenBlk == 7; {ENC_LOOP}")),
    ("block.c", "random inputs", "counts 275: block 19", (ENC_LOOP, f"lenBlk &= 255; {ENC_LOOP}")),
    (
        "block.c", "random inputs", "block 0",
        ("memcpy(eKey, master, 8);", "memcpy(eKey, master, 7); ((char *)eKey)[7] ^= ((char *)master)[7];"),
    ),
    ("block.c", "KSEnc", "KSEnc", (KS_ENC, "{ return bitLen != 64 && bitLen != 128 ? -1 : 0; }")),
    ("block.c", "key lengths", "of 65 bits returns 0", ("bitLen != 64", "bitLen / 8 != 8")),
    ("block.c", "key lengths", "writes to eKey", ("if (bitLen != 64", "toyWipe(eKey); if (bitLen != 64")),
    (
        "block.c", "new key", "then key",
        ("memcpy(eKey,", "static void *last; if (last == eKey) return 0; last = eKey; memcpy(eKey,"),
    ),
    (
        "counter.c", "memcpy", "toyEnc",
        ("s->started = 0;", "s->started = 0; s->unused = (uintptr_t)s;"),
        ("fold(s->key,", "fold(((State *)(uintptr_t)s->unused)->key,"),
    ),
    (
        "counter.c", "vectors", "keystream from byte 1000",
        ("s->position = offset;", "s->position = offset & 255;"),
    ),
    (
        "counter.c", "any pieces", "byte counts",
        (STREAM_GUARD, STREAM_GUARD + "s->position = (s->position + 3) & ~3ull;"),
    ),
    ("counter.c", "long input", "against pieces", (STREAM_GUARD, STREAM_GUARD + "size &= 0xffff;")),
    ("counter.c", "no IV yet", "before IV returns 0", (STREAM_GUARD, "if (!s->started) return 0;")),
    ("counter.c", "no IV yet", "toySeek before IV", ("!s->started || ", "")),
    ("counter.c", "no IV yet", "writes to out", (STREAM_GUARD, "if (!s->started) return *out = 0, -1;")),
    ("counter.c", "second IV", "toyEnc", ("s->nonce = fold", "s->key = s->nonce = fold")),
    ("counter.c", "IV lengths", "of 40 bits", ("bitLen != 32 && ", "bitLen != 32 && bitLen != 40 && ")),
    ("counter.c", "key lengths", "of 0 bits", ("if (bitLen != 64", "if (bitLen && bitLen != 64")),
    ("counter.c", "Seek", "from byte 4294967283", ("s->position >> 2", "(uint32_t)s->position >> 2")),
    ("counter.c", "spent counter", "2 bytes with 1 left", ("s->position + size > END", "s->position >= END")),
    (
        "counter.c", "spent counter", "toyEnc returns -1",
        ("s->position + size > END", "s->position + size >= END"),
    ),
    ("counter.c", "spent counter", "toySeek to byte", (" || offset > END", "")),
    ("counter.c", "length 0", "returns -1", (STREAM_GUARD, "if (!s->started || !size) return -1;")),
    ("counter.c", "in == out", "in == out", ("out[i] = in[i] ^", "out[i] = 0, out[i] = in[i] ^")),
    ("tagged.c", "vectors", "the tag of", ("memcpy(tag, &s->h, 4)", "memcpy(tag, &s->key, 4)")),
    (
        "tagged.c", "any pieces", "toyEnc",
        ("s->h = fold(s->h, in, size);", "s->h = fold(s->h, in, size) + !size;"),
    ),
    ("tagged.c", "IV lengths", "returns 0", ("bitLen != s->keyBits", "bitLen % 8 || bitLen > 128")),
    ("tagged.c", "late AAD", "after Enc returns 0", ("s->phase != HEADER", "s->phase == IDLE")),
    ("tagged.c", "wrong tag", "byte 3", ("right == given", "right << 8 == given << 8")),
    ("tagged.c", "after the tag", "after Tag", ("s->phase = IDLE; /* finished */", "")),
    ("tagged.c", "after the tag", "wrong tag", ("given ? 0 : -1", "given ? 0 : (s->phase = MESSAGE, -1)")),
    ("tagged.c", "Wipe", "eKey", ("sizeof(State)", "12")),
    ("hash.c", "vectors", "the digest of 3 bytes", ("s->length = 0;", "")),
    (
        "hash.c", "random inputs", "of 8 bytes",
        ("mix(s->h, s->length)", "mix(s->h, s->length + (s->length % 16 == 8))"),
    ),
    ("hash.c", "any pieces", r"of \d+\+\d+ bytes", ("s->length += size", "s->length = size")),
    ("hash.c", "length 0", r"0\+1\+0", ("s->length += size", "s->length += size ? size : 1")),
    ("hash.c", "second Init", "the digest", ("s->h = 1;", "s->h = s->length == 17 ? 2 : 1;")),
    (
        "hash.c", "memcpy", "a copy of ctx",
        ("s->length = 0;", "s->length = (uintptr_t)s;"),
        ("mix(s->h, s->length)", "mix(s->h, s->length - (uintptr_t)s)"),
    ),
    (
        "hash.c", "bounds", r"digest\[4\]",
        ("memcpy(digest, &h, 4);", "memcpy(digest, &h, 4); ((char *)digest)[4] = 0;"),
    ),
    ("hash.c", "Wipe", "ctx", ("sizeof(State)", "4")),
]  # fmt: skip


def failures(artifact, file, **options):
    report = check_artifact(artifact, model_of(file), vectors_for(file), **options)
    assert report.exit_status == 1
    return {finding.check: finding.detail for finding in report.having("failed")}


@pytest.mark.parametrize("case", BROKEN, ids=lambda case: f"{case[0]}-{case[1]}")
def test_a_broken_promise_is_reported(case):
    file, check, pattern, *edits = case
    artifact = toy(file, *edits)
    detail = failures(artifact, file)[check]
    assert detail.startswith(f"{artifact.emit}: ")
    assert re.search(pattern, detail)


def test_an_absolute_address_is_not_position_independent():
    assert list(failures(replace(toy("block.asm"), pic=True), "block.asm")) == ["position independence"]


def test_the_target_decides_which_instructions_are_allowed():
    artifact = toy("block.asm")
    found = failures(replace(artifact, cpuid_features=artifact.cpuid_features - {"MMX"}), "block.asm")
    assert list(found) == ["instruction sets"]


def test_llvm_may_not_call_a_library_although_c_may():
    source = toy("block.c", ("memcpy(eKey, master, 8);", "memcpy(eKey, master, bitLen / 8);"))
    assert check_artifact(source, model_of("block.c"), vectors_for("block.c")).exit_status == 0
    assert "memcpy" in failures(as_llvm(source), "block.c")["no undefined symbols"]
