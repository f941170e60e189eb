"""Byte networks become word operations, and bit permutations never reach a back end bit by bit."""

from collections import Counter

from builds import elaborated
from ir_machine import Machine

from roundsmith.build import compiling
from roundsmith.compiler.driver.passes import Settings, run_passes
from roundsmith.dsl.loader import load


def opcodes(module):
    ops = module.functions["Enc"].body.walk()
    return Counter("look-up" if op.opcode == "load" and op.index else op.opcode for op in ops)


def before_and_after(name, defines):
    with compiling():
        module, layout = elaborated(program := load(name, defines))
        before = opcodes(module)
        run_passes(module, Settings(32, True, 1 << 16), ["simplify", "merge_memory", "fuse"])
    vector, size = program.vectors[0], program.signature.block_bytes
    assert Machine(module).ecb("Enc", layout.size, vector.key, vector.plaintext, size) == vector.ciphertext
    return before, opcodes(module)


def test_two_words_of_one_linear_layer_share_their_look_ups():
    before, after = before_and_after("e2", {"key_bits": 128})
    assert before["look-up"] == 12 * 16
    # Unshared there would be 24 a round. The half that is both an index and the output repeats one layer.
    assert after["look-up"] <= 12 * 16 + 8
    assert before["xor"] == 490
    assert after["xor"] <= 294


def test_a_bit_permutation_is_one_operation_until_it_is_fused():
    before, after = before_and_after("des", {})
    assert before["linear"] == 16 * 9 + 2
    assert "linear" not in after
