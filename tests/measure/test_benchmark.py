"""What is timed, and how ticks become cycles. No test depends on how fast this machine is."""

import struct

import pytest

from roundsmith import run
from roundsmith.dsl.diagnostics import InputError
from roundsmith.measure import Stopwatch, benchmark, quick_cycles
from roundsmith.run.engines import choice as engines
from roundsmith.run.engines.script import Call

from ..run.toys import as_object, as_x86_64, need_native, toy


@pytest.fixture(autouse=True)
def on_this_cpu():
    need_native()


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(
    ("file", "bulk", "setup"),
    [
        ("block.c", ["Enc", "Dec"], ["KS", "KSEnc"]),
        ("counter.c", ["Enc", "Dec"], ["KS", "IV"]),
        ("hash.c", ["Update"], ["Init"]),
    ],
)
def test_every_kind_is_timed(file, bulk, setup, bits):
    result = benchmark(toy(file) if bits == 32 else as_x86_64(toy(file)), blocks=2000, runs=5)
    assert (list(result.bulk), list(result.setup)) == (bulk, setup)
    assert all(0 <= figure.cycles <= figure.median for figure in result.bulk.values())


def test_ticks_become_cycles_less_the_overheads(monkeypatch):
    """Two ticks a cycle and 40 for a lap; 1,000 blocks of 30 cycles, in a loop of 1 cycle a trip."""

    def ticks(watch, program, script, last):
        calls = last.buffer.size // (16 * 3) - 3
        runs = [[*[2 * cycles] * calls, 20_000, 2_000, 0] for cycles in (34_000, 31_000, 37_000)]
        return b"".join(struct.pack("<QQ", 1 << 40, (1 << 40) + 40 + lap) for laps in runs for lap in laps)

    monkeypatch.setattr(Stopwatch, "_run", ticks)
    result = benchmark(toy("block.asm"), blocks=1000, runs=3)
    assert (result.cycles_per_block, result.bulk["Enc"].median, result.bulk["Enc"].spread) == (30, 33, 0.1)
    assert (result.ticks_per_cycle, result.loop_cycles_per_block, result.setup["KS"].cycles) == (2, 1, 31_000)


@pytest.mark.parametrize("widen", [lambda artifact: artifact, as_x86_64])
def test_every_lap_gets_its_arguments(widen):
    counting = "if (lenBlk != 77) __builtin_trap(); if (++*(uint32_t *)out == %d) __builtin_trap(); return;"
    start = "const uint32_t *k = eKey;"
    for calls, is_reached in ((6, True), (7, False)):
        watch, script = Stopwatch(widen(toy("block.c", (start, start + counting % calls)))), run.Script()
        out = script.buffer("out", bytes(4))
        call = Call("toyEnc", (out, 77, out, out))
        if is_reached:
            with pytest.raises(run.KernelFault, match="while it was being timed"):
                watch.time(script, [call], runs=5)
        else:
            assert len(watch.time(script, [call], runs=5)) == 1


def test_an_object_is_timed_with_no_tool(monkeypatch):
    obj = as_object(toy("block.asm"))
    monkeypatch.setenv("PATH", "")
    assert quick_cycles(obj) > 0


def test_a_refused_call_is_not_timed():
    with pytest.raises(run.KernelFault, match="toyIV returns -1"):
        benchmark(toy("counter.c", ("bitLen != 32 && bitLen != 64", "1")), blocks=8, runs=2)


def test_a_crash_is_described():
    with pytest.raises(run.KernelFault, match="toyDec crashes at toyDec with an illegal instruction"):
        benchmark(toy("block.asm", ("toyDec:", "toyDec: ud2")), blocks=8, runs=2)


def test_no_emulator_is_timed(monkeypatch):
    monkeypatch.setattr(engines, "host_features", lambda: frozenset({"CMOV", "MMX"}))
    with pytest.raises(run.CannotRun, match="this CPU lacks AVX2"):
        benchmark(as_x86_64(toy("block.64.asm"), "AVX2"))


@pytest.mark.parametrize("arguments", [{"blocks": 1 << 30}, {"key_bits": 96}])
def test_what_the_cipher_cannot_do_is_refused(arguments):
    with pytest.raises(InputError, match="Toy"):
        benchmark(toy("block.asm"), **arguments)
