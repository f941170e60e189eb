"""The fixed sample of `make matrix`: each built-in spec gives its published answers in one build."""

import pytest
from builds import IN_LIBRARIES, LOOP_ON_THE_KEY, shares_builds, with_one_key_length
from tools import missing

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.compiler.machines import load_machine
from roundsmith.dsl.loader import builtin_names, load
from roundsmith.errors import MissingTool
from roundsmith.lab.answers import verdict
from roundsmith.options import Options
from roundsmith.run.engines.choice import host_lacks

pytestmark = [pytest.mark.slow, shares_builds]
# The specs that are slow to build go to the targets and back ends that are quick.
SAMPLE = {
    ("pentium", "obj"): "blowfish magenta mag present",
    ("pentium", "llvm"): "rc5 dfc",
    ("pentiumpro", "nasm"): "e2 hermes8",
    ("pentium2", "obj"): "loki97 phelix py",
    ("pentium2", "c"): "frog serpent",
    ("pentium4", "llvm"): "crypton idea mir1",
    ("skylake-32", "nasm"): "mars saferplus",
    ("x86-64", "obj"): "grain hpc ripemd160 twofish",
    # gcc -O2 once dropped CAST-256's key schedule, whose stores it addresses from 0.
    ("x86-64", "c"): "cast256 dragon sha256",
    ("x86-64", "peachpy"): "rabbit",
    ("avx2", "nasm"): "des salsa20 tdes",
    ("avx2", "llvm"): "sha1 sm4 square",
    ("avx2", "obj"): "deal rc6 rijndael skinny",
    ("avx2", "c"): "chacha20",
    ("pentium2", "nasm"): "ascon-aead128 chacha20-poly1305 poly1305 siphash",
    ("avx512", "obj"): "rc6 rijndael",
    ("avx512", "c"): "chacha20",
}
BUILDS = [(name, *where) for where, names in SAMPLE.items() for name in names.split()]


def kernel_of(program, target, emit):
    try:
        return run.load(
            build(
                Spec(program),
                Options(emit=emit, target=target, constant_time=program.stem not in LOOP_ON_THE_KEY),
            ).artifact
        )
    except MissingTool as absent:
        missing(f"a tool for {emit} ({absent})")
    except run.NoEngine as lack:
        missing(str(lack))


def test_every_built_in_is_in_the_sample_or_is_compared_with_a_library():
    sampled = {name for name, target, _ in BUILDS if target != "avx512"}
    assert sampled.union(IN_LIBRARIES) == set(builtin_names())


@pytest.mark.parametrize(("name", "target", "emit"), BUILDS)
def test_published_answers(name, target, emit):
    if target == "avx512" and (lacking := host_lacks(load_machine(target).cpuid_features)):
        pytest.skip(f"this CPU lacks {', '.join(lacking)}")
    program = with_one_key_length(name)
    kernel = kernel_of(program, target, emit)
    assert program.vectors
    for function in kernel.artifact.exports.at("bulk"):
        assert verdict(kernel, program.vectors, function) == ("passed", "")


@pytest.mark.parametrize("name", ["blowfish", "phelix", "py"])
def test_a_range_of_key_lengths_can_be_narrowed_to_one(name):
    assert list(load(name, {"key_bits": 128}).signature.key_bits) == [128]
