"""A broken kernel is reported in the same words by the native driver and by the emulator."""

from dataclasses import replace

import calls
import pytest

from roundsmith import run

from .toys import as_object, need_native, toy


@pytest.fixture(params=["native", "emulated"])
def engine(request):
    if request.param == "native":
        need_native()
    return request.param


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("mov eax, [0]", "toyEnc crashes at toyEnc, where it reads address 0x0"),
        ("nop\nud2", r"crashes at toyEnc\+0x1 with an illegal instruction"),
        ("xor ecx, ecx\ndiv ecx", "with a division fault"),
        ("mov byte [toyDec], 0", "where it writes address"),
        ("jmp addends", "jumps to 0x8001000, which is not code"),
        ("mov eax, [esp+4]\nmov al, [eax+8]", r"reads in\[8\], outside its 8 bytes, at toyEnc\+0x4"),
        ("mov eax, [esp+16]\nmov byte [eax-2], 0", r"out\[-2\], outside its 8 bytes, was written"),
        ("inc esi", "toyEnc does not keep esi"),
        ("ret 4", "toyEnc does not keep esp"),
        ("mov dword [esp+20], 0", "does not keep the caller's stack frame"),
    ],
)
def test_a_fault_is_described(engine, code, message):
    kernel = run.load(toy("block.asm", ("toyEnc:", f"toyEnc:\n{code}")), engine=engine)
    with pytest.raises(run.KernelFault, match=message):
        calls.encrypt(kernel, bytes(8), bytes(8))


def test_an_endless_loop_is_stopped(engine):
    script = run.Script()
    script.call("toyEnc")
    kernel = run.load(toy("block.asm", ("toyEnc:", "toyEnc: jmp $")), engine=engine)
    (outcome,) = kernel.run([script, script], seconds=0.05)
    assert outcome.crash.endless
    assert "it was at toyEnc" in outcome.crash.cause


def test_the_state_left_by_a_call_is_seen(engine):
    script = run.Script()
    script.call("toyEnc")
    script.call("toySupported")
    edit = ("toyEnc:", "toyEnc: pxor mm0, mm0\nstd\nmov eax, -1\nret")
    dirty, clean = run.load(toy("block.asm", edit), engine=engine).run([script])[0].results
    assert (dirty.value, dirty.mmx_in_use, dirty.direction_flag) == (-1, True, True)
    assert (clean.value, clean.mmx_in_use, clean.direction_flag) == (1, False, False)


def test_an_undefined_symbol_is_named():
    with pytest.raises(run.UndefinedSymbols, match="memcpy"):
        run.load(toy("block.asm", ("toyEnc:", "extern memcpy\ntoyEnc: call memcpy")))


def test_the_assembler_s_complaint_is_passed_on():
    with pytest.raises(run.KernelFault, match=r"nasm rejects the kernel:\ntoy.asm:\d+: error"):
        run.load(toy("block.asm", ("rol edx, 5", "rol edx")))


@pytest.mark.parametrize("size", [0, 30, 200, -20])
def test_a_damaged_object_is_a_fault(size):
    obj = as_object(toy("block.asm"))
    with pytest.raises(run.KernelFault, match="object"):
        run.load(replace(obj, content=obj.content[:size]))
