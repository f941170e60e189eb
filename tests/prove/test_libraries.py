"""Faults outside a kernel's loop: in keying, lengths, tags, secrecy and the choice of a target."""

import functools
import re
from dataclasses import replace

import pytest
from tools import need

from roundsmith.build import build
from roundsmith.options import Options
from roundsmith.prove import prove_artifact

pytestmark = pytest.mark.slow

SHORT = {"rounds": 2, "key_bits": 128}
BUILDS = {
    "block": ("rc6", Options("x86-64", defines=SHORT)),
    "modes": ("rc6", Options("x86-64", defines=SHORT, modes=("ctr", "cbc"))),
    "aead": ("chacha20-poly1305", Options("x86-64")),
    "library": ("rc6", Options("x86-64,avx2", defines=SHORT)),
}


@functools.cache
def built(name):
    need("nasm")
    return build(*BUILDS[name])


def claims(name, export, function, old, new):
    """With the first match of `old` after the function's label replaced."""
    artifact = built(name).artifact
    head, label, tail = artifact.content.decode().partition(f"\n{artifact.prefix}{function}:")
    tail, count = re.subn(old, new, tail, count=1)
    assert count == 1
    edited = replace(artifact, content=(head + label + tail).encode())
    return prove_artifact(edited, built(name).program, built(name).layouts, only=[export]).claims


def test_a_key_schedule_that_is_wrong_for_one_key_in_four_billion_is_refuted():
    wrapper = """
        push rdi
        push rdx
        push rdx
        call .usual
        pop rdx
        pop rdx
        pop rdi
        cmp dword [rdi], 0x5EED1234
        sete al
        add [rdx + 16], al
        ret
    .usual:
    """
    (claim,) = claims("block", "KS", "_schedule", "\n", wrapper)
    assert claim.status == "failed", claim.detail
    assert claim.counterexample.key[:4] == (0x5EED1234).to_bytes(4, "little")


def test_a_count_that_is_masked_to_24_bits_is_refuted():
    (claim,) = claims("block", "Enc", "Enc", "\n", "\nand esi, 0xFFFFFF\n")
    assert claim.status == "failed"
    assert re.match(r"on 16,777,2\d\d blocks", claim.detail), claim.detail


@pytest.mark.parametrize(
    ("export", "old", "new", "cause"),
    [
        ("Enc", "\n", "\ncmp byte [rdx], 7\nje .on\nnop\n.on:\n", "a secret decides"),
        ("Enc", "\n", "\nmovd xmm15, [rdx]\n", "a secret in vector register 15"),
        ("Enc", "\n", "\nsub rsp, 4096\npush qword [rdx]\nadd rsp, 4104\n", "a secret on the stack"),
        ("Wipe", "\n", "\nret\n", "differs from the spec"),
        ("Supported", r"0x6008000", "0x6000000", "the result differs"),
    ],
)
def test_a_broken_promise_is_refuted(export, old, new, cause):
    (claim,) = claims("block", export, export, old, new)
    assert claim.status == "failed" and cause in claim.detail, claim.detail


def test_a_counter_that_loses_its_carry_is_refuted():
    (claim,) = claims("modes", "CTR", "_ctr", r"sbb +(\w+), \w+", r"xor \1, \1")
    assert claim.status == "failed", claim.detail


def test_a_register_that_is_not_cleared_is_judged_by_the_callees_own_code():
    (claim,) = claims("block", "KS", "KS", r"xor +r11d, r11d", "")
    assert claim.status in ("proved", "failed"), claim.detail


def test_a_tag_that_is_always_accepted_is_refuted():
    (claim,) = claims("aead", "Verify", "Verify", r"\n    ret", "\nxor eax, eax\nret")
    assert claim.status == "failed", claim.detail


def test_a_target_that_is_chosen_on_a_cpu_without_it_is_refuted():
    found = claims("library", "KS", "_avx2_Supported", "0x128", "0x108")
    assert {claim.status for claim in found} == {"failed"}


def test_a_call_that_goes_to_another_target_than_keying_chose_is_refuted():
    found = claims("library", "Enc", "Enc", r"RC6_x86_64_Enc\b", "RC6_avx2_Enc")
    assert {claim.target: claim.status for claim in found} == {"x86-64": "failed", "avx2": "proved"}


def test_a_proof_that_runs_out_of_time_is_undecided():
    made = built("block")
    proof = prove_artifact(made.artifact, made.program, made.layouts, only=["KS"], seconds=0)
    assert proof.status == "undecided" and "--seconds" in proof.claims[0].detail
    assert proof.not_proved == ("RC6KS",)
