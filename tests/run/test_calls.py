"""Right kernels give right answers, from every form and on every engine."""

import random
from dataclasses import replace

import calls
import pytest
from tools import need

from roundsmith import run
from roundsmith.run.tools import toolchain

from .toys import MODELS, as_llvm, as_object, need_native, toy

KEY, IV, DATA = bytes(range(16)), bytes(range(8)), random.Random(1).randbytes(104)
FORMS = {
    "nasm": lambda: toy("block.asm"),
    "obj": lambda: as_object(toy("block.asm")),
    "c": lambda: toy("block.c"),
    "llvm": lambda: as_llvm(toy("block.c")),
}


@pytest.mark.parametrize("engine", ["native", "emulated"])
@pytest.mark.parametrize("form", FORMS)
def test_a_block_cipher_agrees_with_its_model(form, engine):
    if engine == "native":
        need_native()
    kernel = run.load(FORMS[form](), engine=engine)
    jobs = [(KEY, DATA), (KEY[:8], DATA[:8]), (KEY, b"")]
    assert calls.encrypt_many(kernel, jobs) == [MODELS["block"].encrypt(*job) for job in jobs]
    assert calls.decrypt(kernel, KEY, DATA) == MODELS["block"].decrypt(KEY, DATA)


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("cflags", [("-O0",), ("-O2", "-fPIC"), ("-Os", "-fPIC", "-fno-plt")])
def test_what_c_compilers_emit_is_linked(cc, cflags):
    kernel = run.load(toy("block.c"), cc=need(cc), cflags=cflags)
    assert calls.encrypt(kernel, KEY, DATA) == MODELS["block"].encrypt(KEY, DATA)


def test_c_may_divide_64_bit_words():
    division = "uint32_t h = 0x123456789abcdefULL / s->length + 0x123456789abcdefULL % s->h;"
    kernel = toy(
        "hash.c", ("uint32_t h = mix(s->h, s->length);", division), ("s->h = mix(s->h, in[i])", "s->h++")
    )
    expected = 0x123456789ABCDEF // 104 + 0x123456789ABCDEF % 105
    assert calls.digest(kernel, DATA) == expected.to_bytes(8, "little")[:4]


def test_a_stream_is_sought_and_cut():
    offset = (3 << 32) + 1
    expected = MODELS["counter"].stream(KEY, IV, DATA, offset=offset)
    assert calls.stream(toy("counter.c"), KEY, IV, [DATA[:5], DATA[5:]], offset=offset) == expected


def test_a_stream_gives_its_tag_in_both_directions():
    kernel = run.load(toy("tagged.c"))
    ciphertext, tag = MODELS["tagged"].stream(KEY[:8], IV, DATA, b"head")
    assert calls.stream(kernel, KEY[:8], IV, DATA, b"head") == (ciphertext, tag)
    assert calls.stream(kernel, KEY[:8], IV, ciphertext, b"head", decrypting=True) == (DATA, tag)


def test_a_hash_takes_pieces():
    assert calls.digest(toy("hash.c"), [DATA[:3], b"", DATA[3:]]) == MODELS["hash"].digest(DATA)


def test_a_refused_call_is_a_fault():
    with pytest.raises(run.KernelFault, match="nasm: toyKS returns -1"):
        calls.encrypt(toy("block.asm"), KEY[:9], DATA)


def test_c_runs_on_the_host_where_no_compiler_targets_x86_32(monkeypatch):
    monkeypatch.setattr(toolchain, "_makes_objects", lambda command, bits: False)
    kernel = run.load(toy("counter.c"))
    assert kernel.engine == "hosted"
    expected = MODELS["counter"].stream(KEY, IV, DATA, offset=1 << 33)
    assert calls.stream(kernel, KEY, IV, DATA, offset=1 << 33) == expected
    with pytest.raises(run.KernelFault, match="toyUpdate crashes with SIGSEGV"):
        calls.digest(toy("hash.c", ("i < size", "i <= size")), DATA)


def test_an_object_needs_no_tool(monkeypatch):
    source = toy("block.asm")
    obj = as_object(source)
    monkeypatch.setenv("PATH", "")
    assert calls.encrypt(obj, KEY, DATA) == MODELS["block"].encrypt(KEY, DATA)
    with pytest.raises(run.MissingTool, match="NASM is not installed"):
        run.load(source)


def test_emulation_can_be_forced(monkeypatch):
    monkeypatch.setenv("ROUNDSMITH_EMULATE", "1")
    assert run.load(toy("block.asm")).engine == "emulated"


def test_an_object_must_have_the_target_s_word_size():
    with pytest.raises(run.KernelFault, match="holds 32-bit code"):
        run.load(replace(as_object(toy("block.asm")), bits=64))
