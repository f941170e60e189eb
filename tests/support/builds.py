"""Builds of the built-in specs, shared between tests."""

import functools

from roundsmith.build import build, load_spec
from roundsmith.compiler.elaborate.api import Elaboration
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.machines import load_machine
from roundsmith.compiler.x86.select.target import X86
from roundsmith.options import Options

FINALISTS = ("rc6", "rijndael", "twofish", "mars")


def spec_of(name, target="pentium2"):
    """Rijndael has kernels for each key length, so targets other than the default get only one."""
    return _spec_of(name, name == "rijndael" and target != "pentium2")


@functools.cache
def _spec_of(name, is_cut_down):
    return load_spec(name, Options(defines={"key_bits": 128} if is_cut_down else {}))


def built(name, emit="nasm", target="pentium2", pic=False):
    return _built(name, emit, target, pic)


@functools.cache
def _built(name, emit, target, pic):
    return build(spec_of(name, target), Options(target=target, emit=emit, pic=pic))


def write_files(artifact, folder):
    for name, content in artifact.files.items():
        (folder / name).write_bytes(content)


def x86(name):
    return X86(load_machine(name))


def elaborated(program):
    """The module and the layout of eKey, before any pass."""
    source = Elaboration(program, Plan())
    return source.module, source.layout
