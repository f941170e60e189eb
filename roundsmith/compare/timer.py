"""Where the cycles of a comparison come from. The tables know only `Timer`."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import ClassVar, Protocol

from roundsmith.analyze.analysis import cycles_per_block
from roundsmith.analyze.subject import Subject, subject_of_build
from roundsmith.build import Options, Spec, build
from roundsmith.compiler.simulator.simulation import Simulator, simulate
from roundsmith.compiler.simulator.trace import Trace
from roundsmith.measure.benchmark import quick_cycles, time_setup
from roundsmith.measure.stopwatch import Stopwatch
from roundsmith.measure.workload import Workload, usual_bits

_EXPORTS = frozenset({"KS", "KSEnc", "IV", "Enc", "Tag", "Init", "Update", "Final"})
_RUNS = 200


class Timer(Protocol):
    """Builds one spec and times it. `key_bits` is 0 for a hash."""

    label: ClassVar[str]
    usual_key_bits: int

    def __init__(self, spec: Spec, options: Options) -> None: ...

    def block_cycles(self, key_bits: int) -> float:
        """In steady state."""

    def setup_cycles(self, key_bits: int) -> dict[str, int]:
        """For each of KS, KSEnc, IV and Init that there is."""

    def text_cycles(self, key_bits: int, size: int) -> int:
        """For every call that one text of `size` bytes needs, from the key to the tag or digest."""


class SimulatedTimer:
    label: ClassVar[str] = "simulated"

    def __init__(self, spec: Spec, options: Options) -> None:
        emit = "obj" if options.emit == "nasm" else options.emit
        function = "Update" if spec.program.signature.kind == "hash" else "Enc"
        built = subject_of_build(build(spec, replace(options, emit=emit, only=_EXPORTS)), function)
        self._subject = _TextSubject(
            built.artifact, built.image, built.machine, function, built.code, built.sections
        )
        self.usual_key_bits = built.key_bits

    def block_cycles(self, key_bits: int) -> float:
        return cycles_per_block(self._keyed(key_bits))

    def setup_cycles(self, key_bits: int) -> dict[str, int]:
        subject = self._keyed(key_bits)
        return {
            name: simulate(trace, subject.machine).cycles for name, trace in subject.setup_traces().items()
        }

    def text_cycles(self, key_bits: int, size: int) -> int:
        subject = self._keyed(key_bits)
        traces, simulator = subject.text_traces(size), Simulator(subject.machine)
        # The calls share the caches, which a first such text has warmed.
        for trace in traces:
            simulator.run(trace)
        return sum(simulator.run(trace).cycles for trace in traces)

    def _keyed(self, key_bits: int) -> _TextSubject:
        self._subject.key_bits = key_bits
        return self._subject


class MeasuredTimer:
    """Core cycles on this CPU, each the least of many runs."""

    label: ClassVar[str] = "measured"

    def __init__(self, spec: Spec, options: Options) -> None:
        emit = "obj" if options.emit == "nasm" else options.emit
        built = build(spec, replace(options, emit=emit, only=_EXPORTS)).artifact
        self._watch = Stopwatch(built)
        self.usual_key_bits = usual_bits(built.signature.key_bits)

    def block_cycles(self, key_bits: int) -> float:
        return round(quick_cycles(self._watch, key_bits=key_bits, runs=_RUNS), 2)

    def setup_cycles(self, key_bits: int) -> dict[str, int]:
        readings = time_setup(self._watch, Workload(self._watch.artifact, 0, key_bits), _RUNS)
        return {name: round(reading.least) for name, reading in readings.items()}

    def text_cycles(self, key_bits: int, size: int) -> int:
        work, signature = Workload(self._watch.artifact, size, key_bits), self._watch.artifact.signature
        functions = {
            "block": ("KSEnc", "Enc"),
            "stream": ("KS", "IV", "Enc", *["Tag"] * bool(signature.tag_bytes)),
            "hash": ("Init", "Update", "Final"),
        }[signature.kind]
        return round(
            sum(each.least for each in self._watch.time(work.after(), work.calls(*functions), _RUNS))
        )


class _TextSubject(Subject):
    def text_traces(self, size: int) -> list[Trace]:
        """A block cipher pads the text to whole blocks."""
        signature, calls = self.signature, self._setup_calls(every=True)
        if "KSEnc" in calls:
            del calls["KS"]
        blocks = -(-size // signature.block_bytes)
        padded = blocks * signature.block_bytes
        self._tracer.write(self.data, random.Random(1).randbytes(padded))
        output = self.data + padded + -padded % 64
        calls[self.function] = (self.data, blocks if signature.kind == "block" else size, self.ekey, output)
        if signature.kind == "hash":
            calls["Final"] = (self.ekey, output)
        elif signature.tag_bytes:
            calls["Tag"] = (self.ekey, output + padded)
        traces = []
        for function, arguments in calls.items():
            with self._calling(function) as address:
                traces.append(self._tracer.trace(address, *arguments))
            if signature.kind == "stream":
                self._require_success(function, traces[-1].result)
        return traces
