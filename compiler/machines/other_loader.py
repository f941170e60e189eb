"""Reads the machine file of a CPU that is no x86."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from roundsmith.compiler.machines.architectures import (
    AARCH64,
    ARCHITECTURES,
    CRYPTO,
    KINDS_OF_CYCLES,
    MCS51,
    OtherCpu,
)
from roundsmith.compiler.machines.document import Value
from roundsmith.compiler.machines.model import Core, Machine
from roundsmith.compiler.machines.pipeline import Pipeline
from roundsmith.compiler.machines.timing import TimingTable
from roundsmith.dsl.diagnostics import bad_input

FOLDER = Path(__file__).with_name("other_cpus")
_REQUIRED = ("architecture", "title", "llvm_cpu", "loads_leak", "code_bytes", "table_bytes", "sources")
_MOST_BYTES, _MOST_CYCLES = 1 << 26, 1000
_WIDE_ISSUE, _BYTES_AN_INSTRUCTION = 4, 4


def other_machines() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in FOLDER.glob("*.toml")))


def is_other(keys: Mapping[str, Value]) -> bool:
    return "architecture" in keys or ("extends" in keys and keys["extends"].content in other_machines())


@dataclass(frozen=True)
class OtherFile:
    """A file merged with the one it extends."""

    name: str
    root: Value
    keys: dict[str, Value]
    cycles: dict[str, Value]

    @staticmethod
    def of(name: str, root: Value, read: Callable[[Path], Value]) -> "OtherFile":
        keys = root.table({"format", "extends", "cycles", *_REQUIRED})
        cycles = keys["cycles"].table(KINDS_OF_CYCLES) if "cycles" in keys else {}
        if "extends" in keys:
            if "architecture" in keys:
                raise keys["architecture"].error("`extends` gives the architecture", "remove one of the two")
            level = keys["extends"].choice(other_machines(), "built-in machine")
            base = OtherFile.of(level, read(FOLDER / f"{level}.toml"), read)
            keys, cycles = base.keys | keys, base.cycles | cycles
        root.require(keys, _REQUIRED)
        return OtherFile(name, root, keys, cycles)

    def build(self, overrides: Mapping[str, int]) -> Machine:
        if overrides:
            raise bad_input("", f"{self.name} has no parameters", "change its machine file instead")
        keys, cpu = self.keys, self._cpu()
        width, code = 1 if cpu.is_small else _WIDE_ISSUE, keys["code_bytes"].integer(1 << 10, _MOST_BYTES)
        # The passes ask only how wide it is, and how much code and table a kernel may have.
        pipeline = Pipeline(
            fetch_bytes=16, issue_width=width, window=width, load_latency=cpu.cycles.get("load", 4),
            l1_data_bytes=keys["table_bytes"].integer(0, _MOST_BYTES) * 4 // 3, l1_data_ways=1,
            l1_code_bytes=code, l1_code_ways=1, line_bytes=64, l2_bytes=0, l2_ways=1, l2_latency=0,
            memory_latency=0, misprediction=0, uop_cache_uops=code // _BYTES_AN_INSTRUCTION * (width > 1),
        )  # fmt: skip
        return Machine(
            name=self.name, title=keys["title"].text(), bits=cpu.architecture.bits, core=Core.OUT_OF_ORDER,
            llvm_cpu=cpu.llvm_cpu, cpuid_features=frozenset(), ports=(), decoders=(1,) * width,
            sources=tuple(source.text() for source in keys["sources"].elements()), pipeline=pipeline,
            parameters={}, overrides={}, timings=TimingTable((), {}, 1, False), blueprint=self, other=cpu,
        )  # fmt: skip

    def _cpu(self) -> OtherCpu:
        keys = self.keys
        architecture = ARCHITECTURES[keys["architecture"].choice(ARCHITECTURES, "architecture")]
        if type(loads_leak := keys["loads_leak"].content) is not bool:
            fix = "write false only if the CPU has no cache, and otherwise true"
            raise keys["loads_leak"].error(f"'loads_leak' is {loads_leak!r}", fix)
        if loads_leak and architecture == MCS51:
            raise keys["loads_leak"].error("look-ups cannot be hidden on an 8051", "write false")
        if architecture not in (AARCH64, MCS51):
            self.root.require(self.cycles, KINDS_OF_CYCLES)
        if not (name := keys["llvm_cpu"].text()).replace("-", "").isalnum() or not name.isascii():
            raise keys["llvm_cpu"].error(f"'llvm_cpu' is {name!r}", "give LLVM's name, such as cortex-m4")
        cycles = {kind: value.integer(1, _MOST_CYCLES) for kind, value in self.cycles.items()}
        return OtherCpu(architecture, name, loads_leak, cycles)


def with_extensions(machine: Machine, extensions: list[str]) -> Machine:
    for extension in extensions:
        if extension != CRYPTO or not machine.other or machine.other.architecture != AARCH64:
            raise bad_input("", f"{machine.name} cannot have '{extension}'", "the only one is aarch64+crypto")
    if not extensions:
        return machine
    return replace(machine, name=f"{machine.name}+{CRYPTO}", cpuid_features=frozenset({CRYPTO}))
