"""The ROM, RAM and time of a kernel for ARM, RISC-V or the 8051, from one run in an emulator."""

from dataclasses import dataclass, replace

from roundsmith.build import Spec, build
from roundsmith.dsl.diagnostics import InputError
from roundsmith.errors import KernelFault
from roundsmith.measure.workload import Workload
from roundsmith.options import Options, machines_of
from roundsmith.run.engines.script import Call, Return, Script, Work
from roundsmith.run.other_cpus import load_other
from roundsmith.tables import aligned
from roundsmith.wording import NOT_CONSTANT_TIME

_LONG_TEXT = {"emulated": 4096, "s51": 256}
_SECONDS = 60


@dataclass(frozen=True)
class Budget:
    """The names of the fields are the keys of its JSON. AArch64 has instructions in the place of cycles."""

    cipher: str
    target: str
    emit: str
    optimize: str
    function: str
    key_bits: int | None
    constant_time: bool
    rom_bytes: int
    ram_bytes: int
    ekey_bytes: int
    stack_bytes: int
    static_bytes: int
    unit: str
    key_setup: int
    """With the IV, if there is one."""
    block_bytes: int
    cycles_per_block: int
    """Of a whole call for one block."""
    text_bytes: int
    cycles_per_byte: float
    """Of a whole call for `text_bytes`."""
    timing: str = "simulated"


def for_other_cpu(options: Options) -> Options:
    """In the place of our own assembly, it takes LLVM's object, or for the 8051 C."""
    other = machines_of(options)[0].other
    assert other is not None
    if options.emit != "nasm":
        return options
    return replace(options, emit="obj" if other.architecture.triple else "c")


def budget_of(spec: Spec, options: Options, decrypts: bool = False) -> Budget:
    artifact = build(spec, options).artifact
    if not (function := artifact.exports.bulk(decrypts)):
        raise InputError(f"--decrypt: {artifact.signature.name} has no decryption; leave it out")
    kernel, block = load_other(artifact), artifact.signature.block_bytes
    size = max(block, _LONG_TEXT[kernel.engine] // block * block)
    load = Workload(artifact, size)
    setup = load.calls(*artifact.exports.before(function, is_least=options.only is not None))
    steps = [*load.buffers.steps, *setup, load.call(function, block), *setup, load.call(function)]
    (outcome,) = kernel.run([Script(steps)], _SECONDS)
    if outcome.crash:
        raise KernelFault(f"a call {outcome.crash.cause}")
    for step, result in zip(steps, outcome.results, strict=True):
        if isinstance(step, Call) and isinstance(result, Return) and step.status not in (None, result.value):
            raise KernelFault(f"{step.symbol} returns {result.value}")
    works = [each.work for each in outcome.results if isinstance(each, Return) and each.work]
    stack, ekey = max(work.stack_bytes for work in works), artifact.ekey_bytes * bool(setup)
    return Budget(
        cipher=artifact.signature.name, target=artifact.target, emit=options.emit, optimize=options.optimize,
        function=function, key_bits=load.key_bits or None, constant_time=artifact.is_constant_time,
        rom_bytes=kernel.rom_bytes, ram_bytes=ekey + stack + kernel.static_bytes, ekey_bytes=ekey,
        stack_bytes=stack, static_bytes=kernel.static_bytes, block_bytes=block, text_bytes=size,
        unit="cycles" if works[0].cycles else "instructions", key_setup=sum(map(_time, works[: len(setup)])),
        cycles_per_block=_time(works[len(setup)]), cycles_per_byte=_time(works[-1]) / size,
    )  # fmt: skip


def _time(work: Work) -> int:
    return work.cycles or work.instructions or 0


def budget_text(x: Budget) -> str:
    parts = f"eKey {x.ekey_bytes:,}, stack {x.stack_bytes:,}, static {x.static_bytes:,}"
    rows = [
        ["ROM", f"{x.rom_bytes:,}", "bytes: the code and tables of every export"],
        ["RAM", f"{x.ram_bytes:,}", f"bytes: {parts}"],
        ["setup", f"{x.key_setup:,}", x.unit + (f", with a key of {x.key_bits} bits" if x.key_bits else "")],
        [
            "a block",
            f"{x.cycles_per_block:,}",
            f"{x.unit} for one call of {x.function} on {x.block_bytes} bytes",
        ],
        ["a byte", f"{x.cycles_per_byte:,.2f}", f"{x.unit} in one call on {x.text_bytes:,} bytes"],
    ]
    title = f"{x.cipher} for {x.target}, --emit {x.emit}, --optimize {x.optimize} (simulated)"
    return "\n".join([title, "", *aligned(rows, right={1}), *["", NOT_CONSTANT_TIME] * (not x.constant_time)])
