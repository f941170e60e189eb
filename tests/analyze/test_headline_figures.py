"""The simulated Pentium II figures must not get worse. When one improves, lower it here."""

import pytest

from roundsmith.analyze.analysis import analyze
from roundsmith.analyze.subject import subject_of_build
from roundsmith.build import build, load_spec
from roundsmith.options import Options

VARIANTS = {
    "default": {},
    "one block": {"interleave": 1},
    "untuned": {"tuning": False},
    "untuned, one block": {"tuning": False, "interleave": 1},
    "no MMX": {"mmx": False},
}
# Cycles a block for each variant, encrypting and decrypting.
CYCLES = {
    "rc6": [(187, 196.5), (209, 204), (212.5, 226), (226.67, 226), (196.5, 192)],
    "rijndael": [(227, 232), (227, 232), (258, 262.5), (258, 262.5), (257.38, 263)],
    "twofish": [(256, 252), (256, 252), (304, 303), (304, 303), (259, 263)],
    "mars": [(289, 279), (289, 279), (323, 315.67), (323, 315.67), (285, 288)],
}
HAND_WRITTEN_UOPS = {"rc6": 329, "rijndael": 601, "twofish": 595, "mars": 572}


@pytest.mark.parametrize("name", CYCLES)
def test_no_figure_gets_worse(name):
    spec = load_spec(name, Options(defines={"key_bits": 128}))
    for (variant, changes), ceilings in zip(VARIANTS.items(), CYCLES[name], strict=True):
        built = build(spec, Options(emit="obj", **changes))
        encrypting, decrypting = (analyze(subject_of_build(built, function)) for function in ("Enc", "Dec"))
        assert encrypting.cycles_per_block <= ceilings[0], variant
        assert decrypting.cycles_per_block <= ceilings[1], variant
        if changes.get("interleave") == 1:
            assert encrypting.uops_per_block <= 1.1 * HAND_WRITTEN_UOPS[name], variant


@pytest.mark.parametrize("name", CYCLES)
def test_the_modes_are_within_a_tenth_of_ecb(name):
    built = build(name, Options(emit="obj", defines={"key_bits": 128}, modes=("ctr", "cbc")))
    modes = analyze(subject_of_build(built, "Enc")).mode_cycles_per_block
    encrypting, decrypting = CYCLES[name][0]
    assert encrypting * 0.9 < modes["CTR"] <= encrypting * 1.1
    assert decrypting * 0.9 < modes["CBCDec"] <= decrypting * 1.1
