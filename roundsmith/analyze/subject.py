"""The kernel to be timed: built, linked, keyed and ready to have its calls traced."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import random
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from roundsmith import run
from roundsmith.analyze.sections import Sections, labelled_sections, sections_of_build
from roundsmith.backends.artifact import Artifact
from roundsmith.build import Build, Options, Spec, build, load_spec
from roundsmith.compiler.elaborate.modes import MODES
from roundsmith.compiler.machines import Machine, load_machine
from roundsmith.compiler.simulator.trace import Trace
from roundsmith.compiler.simulator.tracer import Segment, TraceError, Tracer
from roundsmith.dsl.diagnostics import InputError
from roundsmith.handwritten import artifact_of_asm
from roundsmith.run.linking.linker import undefined_symbols
from roundsmith.run.tools.toolchain import c_runtime_object

_USUAL_BITS = 128
_PAGE, _LINE = 4096, 64
_ROOM_FOR_DATA = 64 << 20


class Subject:
    """A block is a cipher's block, one step of keystream, or what a hash compresses at once."""

    def __init__(
        self,
        artifact: Artifact,
        image: run.Image,
        machine: Machine,
        function: str,
        code: str,
        sections: Sections,
    ) -> None:
        self.artifact, self.image, self.machine, self.sections = artifact, image, machine, sections
        self.signature = artifact.signature
        self.function, self.symbol = function, artifact.prefix + function
        self.code = code
        """Who made the machine code, in words."""
        self.key_bits = _usual(self.signature.key_bits)
        """Another of the spec's lengths can be put here, to time its kernel."""
        self.most_blocks = _ROOM_FOR_DATA // 2 // self.signature.block_bytes

        # eKey and the data take the cache sets that follow the tables', as in one linked program.
        tables_end = image.base + len(image.data)
        self.ekey = _rounded(tables_end + _PAGE, _LINE)
        self._key = _rounded(self.ekey + artifact.ekey_bytes, _LINE)
        key = random.Random(0).randbytes(max(self.signature.key_bits, default=0) // 8 + 1)
        self.data = _rounded(self._key + len(key), _LINE)
        self.memory_end = self.data + _ROOM_FOR_DATA + _PAGE
        """Anything above this is the stack."""
        segments = [
            Segment(s.start, image.read(s.start, s.end - s.start), s.writable) for s in image.sections
        ]
        self._tracer = Tracer(
            [*segments, Segment(self.ekey, b"", True, self.memory_end - self.ekey)], image.bits
        )
        self._tracer.write(self._key, key)

    def calling(self, function: str) -> Subject:
        """The same kernel and key, with another of its functions to time."""
        other = copy.copy(self)
        other.function, other.symbol = function, self.artifact.prefix + function
        return other

    def trace(self, blocks: int) -> Trace:
        """One call over this many seeded random blocks, out of place, straight after setup."""
        size = blocks * self.signature.block_bytes
        self._tracer.write(self.data, random.Random(1).randbytes(size))
        for function, given in self._setup_calls().items():
            with self._calling(function) as address:
                self._require_success(function, self._tracer.call(address, *given))
        length = blocks if self.signature.kind == "block" and self.function != "CTR" else size
        arguments = [self.data, length, self.ekey, self.data + _rounded(size, _LINE)]
        if self.function in self.artifact.mode_functions:
            arguments.append(self.data + 2 * _rounded(size, _LINE))
            self._tracer.write(arguments[-1], bytes(self.signature.block_bytes))
        with self._calling(self.function) as address:
            trace = self._tracer.trace(address, *arguments)
        if self.signature.kind == "stream":
            self._require_success(self.function, trace.result)
        return trace

    def setup_traces(self) -> dict[str, Trace]:
        traces = {}
        for function, arguments in self._setup_calls(every=True).items():
            with self._calling(function) as address:
                traces[function] = self._tracer.trace(address, *arguments)
        return traces

    def _setup_calls(self, every: bool = False) -> dict[str, tuple[int, ...]]:
        keying = (self._key, self.key_bits, self.ekey)
        if self.signature.kind == "hash":
            return {"Init": (self.ekey,)}
        if self.signature.kind == "stream":
            iv_bits = _usual(self.signature.iv_bits[self.key_bits])
            return {"KS": keying, "IV": (self.data, iv_bits, self.ekey)}
        has_short_setup = every and self.artifact.prefix + "KSEnc" in self.image.exports
        return dict.fromkeys(["KS", *["KSEnc"] * has_short_setup], keying)

    def _require_success(self, function: str, result: int) -> None:
        if result and self.signature.kind != "hash":
            cause = f"{self.artifact.prefix}{function} refuses a call with a key of {self.key_bits} bits"
            raise _error(self.code, cause, "give the -D options that it was built with, or fewer --blocks")

    @contextlib.contextmanager
    def _calling(self, function: str) -> Iterator[int]:
        symbol = self.artifact.prefix + function
        if symbol not in self.image.exports:
            raise _error(
                self.code, f"it does not export {symbol}", "give the --prefix that it was built with"
            )
        try:
            yield self.image.symbols[symbol]
        except TraceError as problem:
            raise _error(self.code, f"{symbol} {problem.cause}", problem.fix) from None


def subject_of(
    spec: str | Path | Spec, options: Options, *, decrypt: bool = False, asm: str | Path | None = None
) -> Subject:
    """`options.emit` says whose code it is: ours, gcc's from our C, or LLVM's from our IR."""
    machine = load_machine(options.target)
    spec = spec if isinstance(spec, Spec) else load_spec(spec, options)
    function = _function_to_time(spec, decrypt)
    if asm is not None:
        artifact = artifact_of_asm(asm, spec, options)
        try:
            image = run.link(run.to_object(artifact))
        except run.KernelFault as fault:
            raise InputError(f"{asm}: error: {fault}") from None
        return Subject(artifact, image, machine, function, str(asm), labelled_sections(image))
    emit = "obj" if options.emit == "nasm" else options.emit
    only = frozenset({"KS", "KSEnc", "IV", "Init", function, *itertools.chain(*MODES.values())})
    return subject_of_build(build(spec, replace(options, emit=emit, only=only)), function)


def subject_of_build(built: Build, function: str) -> Subject:
    """For code that is built already. `function` is `Enc`, `Dec` or `Update`."""
    artifact, machine = built.artifact, built.machine
    if built.compiled:
        image = run.link(built.as_object().content)
        return Subject(artifact, image, machine, function, "Roundsmith", sections_of_build(built, image))
    if artifact.emit == "llvm":
        image = run.link(run.to_object(artifact))
        return Subject(artifact, image, machine, function, "LLVM's code generator", Sections())
    cc = os.environ.get("CC", "").strip() or ("gcc" if shutil.which("gcc") else "cc")
    flags = ["-O3", f"-march={machine.llvm_cpu}", *["-mno-mmx"] * (not built.options.mmx)]
    if machine.bits == 32 and "SSE" not in machine.cpuid_features and "BMI1" in machine.cpuid_features:
        flags.append("-mno-sse")  # The CPU has it, but the target leaves it out.
    flags += ["-fpic"] * built.options.pic
    try:
        obj = run.to_object(artifact, cc=cc, cflags=flags)
    except run.KernelFault as fault:
        # Most likely it does not know the CPU that a machine file names.
        raise run.CannotRun(str(fault)) from None
    image = run.link(obj, library=c_runtime_object(cc, machine.bits) if undefined_symbols(obj) else None)
    return Subject(artifact, image, machine, function, " ".join([cc, *flags]), Sections())


def _function_to_time(spec: Spec, decrypt: bool) -> str:
    signature = spec.program.signature
    if decrypt and (signature.kind == "hash" or not signature.decrypts):
        raise InputError(f"--decrypt: {signature.name} has no decryption")
    return "Update" if signature.kind == "hash" else "Dec" if decrypt else "Enc"


def _usual(lengths: Sequence[int]) -> int:
    """128 bits, or the next longer, or the longest."""
    return min((bits for bits in lengths if bits >= _USUAL_BITS), default=max(lengths, default=0))


def _rounded(number: int, multiple: int) -> int:
    return number + -number % multiple


def _error(code: str, cause: str, fix: str) -> InputError:
    return InputError(f"{code}: error: {cause}\n    fix: {fix}")
