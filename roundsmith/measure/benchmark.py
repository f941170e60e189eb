"""The figures of `bench`, by Aoki and Lipmaa's method. The names of the fields are the keys of its JSON."""

from dataclasses import dataclass

from roundsmith.backends.artifact import Artifact
from roundsmith.dsl.diagnostics import InputError
from roundsmith.measure.stopwatch import Reading, Stopwatch
from roundsmith.measure.workload import Workload

BLOCKS, RUNS = 8000, 500

_MOST_BYTES = 1 << 27
_QUICK_BYTES = 8192


@dataclass(frozen=True)
class Figure:
    cycles: float
    """The least of the runs."""
    median: float
    spread: float
    """How far the median lies above the least, as a fraction of it."""


@dataclass(frozen=True)
class Benchmark:
    cipher: str
    target: str
    emit: str
    key_bits: int | None
    block_bytes: int
    blocks: int
    runs: int
    cycles_per_block: float
    cycles_per_byte: float
    """Both of Enc, or of a hash's Update."""
    bulk: dict[str, Figure]
    """Cycles a block for each function that takes or gives a text of any length."""
    setup: dict[str, Figure]
    """Cycles a call for each of KS, KSEnc, IV and Init that there is."""
    loop_cycles_per_block: float
    """What was subtracted from `bulk` for the empty loop."""
    ticks_per_cycle: float


def benchmark(
    artifact: Artifact, blocks: int = BLOCKS, runs: int = RUNS, key_bits: int | None = None
) -> Benchmark:
    signature = artifact.signature
    if key_bits is not None and signature.key_bits and key_bits not in signature.key_bits:
        fix = "`list` shows them"
        raise InputError(f"--key-bits {key_bits}: {signature.name} has no key of this length; {fix}")
    if blocks > (most := most_blocks(artifact)):
        raise InputError(f"--blocks {blocks}: for {signature.name}, give at most {most}")
    watch, work = Stopwatch(artifact), Workload(artifact, blocks * signature.block_bytes, key_bits)
    exports, takes_aad = artifact.exports, signature.most_bytes("aad") >= blocks * signature.block_bytes
    functions = [*exports.at("bulk"), *exports.of_modes, *exports.at("whole")]
    functions += ["AAD"] * takes_aad + ["Squeeze"] * bool(signature.squeeze_bytes)
    bulk = {name: time_bulk(watch, work, name, blocks, runs) for name in functions}
    figures = {name: _figure(reading, reading.loop, blocks) for name, reading in bulk.items()}
    first, cycles = bulk[functions[0]], figures[functions[0]].cycles
    return Benchmark(
        cipher=signature.name, target=artifact.target, emit=artifact.emit,
        key_bits=work.key_bits if signature.key_bits else None, block_bytes=signature.block_bytes,
        blocks=blocks, runs=runs, cycles_per_block=cycles,
        cycles_per_byte=round(cycles / signature.block_bytes, 3), bulk=figures,
        setup={name: _figure(reading) for name, reading in time_setup(watch, work, runs).items()},
        loop_cycles_per_block=round(first.loop / blocks, 2), ticks_per_cycle=round(first.ticks_per_cycle, 4),
    )  # fmt: skip


def quick_cycles(
    kernel: Artifact | Stopwatch, function: str | None = None, key_bits: int | None = None, runs: int = 30
) -> float:
    """Cycles a block of Enc, Dec or Update in L1, loop included, in a few milliseconds.

    The artifact needs only that function and the setup before it: KS, and IV for a stream; or Init.
    """
    watch = kernel if isinstance(kernel, Stopwatch) else Stopwatch(kernel)
    artifact = watch.artifact
    signature, step = artifact.signature, artifact.widest_step
    blocks = min(max(2, _QUICK_BYTES // (signature.block_bytes * step)) * step, most_blocks(artifact))
    work = Workload(artifact, blocks * signature.block_bytes, key_bits)
    function = function or artifact.exports.at("bulk")[0]
    return time_bulk(watch, work, function, blocks, runs).least / blocks


def most_blocks(artifact: Artifact) -> int:
    """A stream's counter may run out sooner than memory."""
    signature = artifact.signature
    return min(_MOST_BYTES // signature.block_bytes, signature.most_blocks)


def time_bulk(watch: Stopwatch, work: Workload, function: str, blocks: int, runs: int) -> Reading:
    """The empty loop has as many trips as the kernel's, which does several blocks in each."""
    artifact = watch.artifact
    before = artifact.exports.before(function)
    if any(artifact.prefix + name not in watch.image.exports for name in before):
        before = artifact.exports.before(function, is_least=True)
    calls = [*work.calls(*before[1:]), work.call(function)]
    return watch.time(work.after(*before[:1]), calls, runs, trips=-(-blocks // artifact.widest_step))[-1]


def time_setup(watch: Stopwatch, work: Workload, runs: int) -> dict[str, Reading]:
    functions = watch.artifact.exports.at("keying", "starting")
    return dict(zip(functions, watch.time(work.after(), work.calls(*functions), runs), strict=True))


def _figure(reading: Reading, loop: float = 0, blocks: int = 1) -> Figure:
    least, median = (max(0.0, cycles - loop) / blocks for cycles in (reading.least, reading.median))
    return Figure(round(least, 2), round(median, 2), round(median / least - 1, 4) if least else 0.0)
