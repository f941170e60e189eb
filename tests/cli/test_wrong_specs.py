"""A spec that fails its own tests is never handed over as code, and is never blamed on a back end."""

import re
from pathlib import Path

import pytest

import roundsmith

pytestmark = pytest.mark.slow

FEISTEL = """block cipher F
param rounds = 4
keys 32, 64, 96, 128, 160, 192, 224
state K: u32
schedule(key: u32le[key_bits / 32]) { K = sum(key) }
encrypt(block: u32le[2]) -> u32le[2] {
    var a, b = block
    for _ in 0..rounds { a, b = b, a ^ ((b + K) <<< 3) }
    return [a, b]
}
decrypt(block: u32le[2]) -> u32le[2] {
    var a, b = block
    for _ in 0..rounds { a, b = b ^ ((a + K) <<< 3), a }
    return [a ^ u32(SLIP), b]
}
vector { key = "00000000"; plaintext = "0100000000000000"; ciphertext = "4100000000020000" }
vector when rounds = 1 { key = "00000000"; plaintext = "0100000000000000"; ciphertext = "0000000001000000" }
"""
SOUND = FEISTEL.replace("SLIP", "false")
WRONG = {
    "vector": SOUND.replace("41000000", "42000000"),
    "vector when": SOUND.replace("0000000001000000", "0000000002000000"),
    "decrypt": FEISTEL.replace("SLIP", "a > 5"),
    "one key length": FEISTEL.replace("SLIP", "key_bits == 160"),
    "a zero key": FEISTEL.replace("SLIP", "K == 0 and a != 1"),
    "a block of ones": FEISTEL.replace("SLIP", "(a & b) == 0xffffffff"),
}


def test_a_sound_spec_passes_with_each_vector_under_its_own_params(cli, toy):
    toy.write_text(SOUND)
    assert cli("build toy.cipher").status == 0
    status, out, _ = cli("check toy.cipher --emit obj -v")
    assert (status, "passed: vectors with rounds = 1, key_bits = 32: 1 record" in out) == (0, True)
    assert out.endswith("passed (interpreter, obj)\n")


@pytest.mark.parametrize("fault", WRONG)
def test_no_code_comes_of_a_wrong_spec(cli, toy, fault):
    toy.write_text(WRONG[fault])
    for command in ("build", "prove"):
        status, out, err = cli(f"{command} toy.cipher")
        assert (status, out) == (1, "")
        assert re.match(r"toy.cipher:\d+.*: error: ", err)
    assert not Path("toy.h").exists()
    with pytest.raises(roundsmith.InputError, match=r"toy.cipher:\d+"):
        roundsmith.load(toy)
    status, out, _ = cli("check toy.cipher --emit obj")
    assert (status, out.endswith("FAILED (interpreter)\n")) == (1, True)


def test_a_build_with_other_params_still_answers_for_the_usual_ones(cli, toy):
    toy.write_text(WRONG["vector"])
    assert cli("build toy.cipher -D rounds=9").status == 1


@pytest.mark.parametrize("command", ["trace", "analyze --no-exact", "bench --runs 2 --blocks 8"])
def test_a_draft_can_be_studied(cli, toy, command):
    toy.write_text(WRONG["decrypt"])
    status, out, err = cli(f"{command} toy.cipher")
    assert (status, bool(out)) == (0, True)
    assert "warning: `decrypt` does not undo `encrypt`" in err


def test_a_rare_block_is_found_on_a_kernel_and_confirmed_on_the_interpreter(cli, toy):
    toy.write_text(FEISTEL.replace("SLIP", "u16(a * b + K) == 0x1234"))
    status, out, _ = cli("check toy.cipher --emit obj")
    assert (status, out.endswith("FAILED (interpreter)\n")) == (1, True)
    assert "failed: round trip: interpreter: key " in out


def test_a_rare_fault_of_a_kernel_is_not_the_specs(cli, toy):
    toy.write_text(FEISTEL.replace("SLIP", "u16(a * b + K) == 0x1234"))
    assert cli("build toy.cipher").status == 0
    toy.write_text(SOUND)
    status, out, _ = cli("check toy.cipher --asm toy.asm")
    assert (status, out.endswith("FAILED (nasm)\n"), "though it does on the interpreter" in out) == (
        1,
        True,
        True,
    )


def test_a_block_count_of_16_bits_fails(cli):
    cli("build toy.cipher --target x86-64")
    Path("toy.asm").write_text(Path("toy.asm").read_text().replace("ToyEnc:\n", "ToyEnc:\n movzx esi, si\n"))
    status, out, _ = cli("check toy.cipher --target x86-64 --asm toy.asm")
    assert (status, "failed: long input" in out) == (1, True)


def test_records_that_are_not_run_are_counted_in_the_verdict(cli, toy):
    record = "KEY = {}\nPLAINTEXT = 0000000000000000\nCIPHERTEXT = 0200000002000000\n\n"
    Path("v.rsp").write_text(
        record.format("01000000") + record.format("010000") + "[Other]\n" + record.format("00")
    )
    Path("v.rsp").write_text("[Toy]\n" + Path("v.rsp").read_text())
    toy.write_text(toy.read_text() + 'vector when rounds = 1 { key = "00"; plaintext = ""; ciphertext = "" }')
    status, out, _ = cli("check toy.cipher --emit obj --vectors v.rsp")
    assert (status, out.endswith("passed (interpreter, obj); 2 records not run\n")) == (0, True)
