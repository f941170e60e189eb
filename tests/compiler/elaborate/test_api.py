"""What is built around the entry points."""

import pytest
from builds import elaborated
from differential import Subject
from ir_machine import Machine

from roundsmith.dsl.loader import load_text

TWO_SCHEDULES = """block cipher Toy
keys 8
state forward, backward, partly: u32[40]
schedule(key: u8) {
    for i in 0..40 { forward[i] = u32(key) + i }
    backward = reverse(forward)
    partly[key & 31] = 1
}
encrypt(block: u32le) -> u32le { return block ^ sum(forward) ^ sum(partly) }
decrypt(block: u32le) -> u32le { return block ^ backward[block & 31] }
"""


def state_after(function):
    module, layout = elaborated(load_text(TWO_SCHEDULES))
    ekey = bytearray(b"\xee" * layout.size)
    assert Machine(module).call(function, b"\3", 8, ekey) == [0]
    return {name: ekey[slot.offset : slot.offset + slot.size] for name, slot in layout.variants[0].items()}


def test_ksenc_skips_what_only_dec_reads():
    whole, part = state_after("KS"), state_after("KSEnc")
    assert whole["state.backward"][:4] == (3 + 39).to_bytes(4, "little")
    assert part == whole | {"state.backward": b"\xee" * 160}


def test_state_that_is_written_only_in_part_starts_at_zero():
    assert state_after("KS")["state.partly"] == bytes(12) + b"\1" + bytes(147)


@pytest.mark.parametrize("emit", ["obj", "c"])
def test_dec_that_equals_one_variant_of_enc(emit):
    text = """block cipher Toy
keys 8, 16
state k: u8
schedule(key: u8[key_bits / 8]) { k = sum(key) }
encrypt(block: u8) -> u8 { return (block ^ k) + key_bits }
decrypt(block: u8) -> u8 { return (block ^ k) + 8 }
"""
    Subject(text).check_build(emit=emit)
