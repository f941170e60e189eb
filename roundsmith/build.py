"""From a spec and options to a kernel's files."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from roundsmith import __version__
from roundsmith.backends.artifact import SUFFIXES, Abi, Artifact, Choices, Emit, Visibility
from roundsmith.backends.c import emit_c
from roundsmith.backends.elf_object import emit_object
from roundsmith.backends.interface import Interface, header
from roundsmith.backends.nasm import emit_nasm
from roundsmith.backends.peachpy import emit_peachpy
from roundsmith.backends.platform import Platform, platform_of_machine, platform_of_triple
from roundsmith.compiler.driver.library import Library, Member
from roundsmith.compiler.driver.passes import Observer
from roundsmith.compiler.driver.stages import (
    Compiled,
    Wishes,
    compile_x86,
    legal_ir,
    portable_ir,
    widest_step,
)
from roundsmith.compiler.elaborate.modes import MODES
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.ir.layout import Layout
from roundsmith.compiler.ir.stack import PAGE, estimated_depths, require_room
from roundsmith.compiler.leaks import Leak, leaks_in_code, leaks_in_ir, refuse_leaks, secret_state
from roundsmith.compiler.machines import Machine, load_machine
from roundsmith.compiler.machines.features import OPTIONAL_FEATURES
from roundsmith.compiler.passes.dead_code import remove_unused
from roundsmith.compiler.schedule.decisions import Decisions, parse_decisions
from roundsmith.compiler.schedule.heuristics.builtin import DEFAULT
from roundsmith.compiler.schedule.heuristics.loader import load_heuristic
from roundsmith.compiler.schedule.heuristics.view import Heuristic
from roundsmith.compiler.schedule.kernels import Preferences
from roundsmith.compiler.x86.emit.assembly import Assembly
from roundsmith.compiler.x86.emit.entries import for_windows, with_landing_marks
from roundsmith.compiler.x86.emit.generate import Target
from roundsmith.compiler.x86.emit.unwinding import stack_depth
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.dsl import limits
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.loader import BUILTIN_FOLDER, load, locate
from roundsmith.dsl.tree import Program

MOST_BLOCKS = 8
_UNFIT_FOR_INCLUDE = re.compile(r'["\x00-\x1f]|\?\?')
_FROM_MACHINE_CODE = {"nasm": emit_nasm, "obj": emit_object, "peachpy": emit_peachpy}


@dataclass(frozen=True)
class Options:
    target: str = "pentium2"
    """A name or a machine file; or several with commas between, for a library that chooses when it runs."""
    emit: Emit = "nasm"
    prefix: str | None = None
    defines: Mapping[str, int | str] = field(default_factory=dict)
    scheduler: str | Heuristic | None = None
    """A name, the path of a file, or a `pick` function. Any but the default leaves saved decisions aside."""
    mmx: bool = True
    tuning: bool = True
    pic: bool = False
    interleave: int | None = None
    triple: str | None = None
    """For LLVM IR that is meant for another architecture than the target's."""
    only: frozenset[str] | None = None
    """Compiles just these exports, such as `Enc`, to the code that they have in a whole build."""
    constant_time: bool = False
    """Makes no look-up that the spec does not have, and refuses a kernel that has a timing leak."""
    modes: tuple[str, ...] = ()
    """What a block cipher gets beside ECB: `ctr`, `cbc`, or both."""
    abi: Abi = "sysv"
    cet: bool = False
    visibility: Visibility = "default"


@dataclass(frozen=True)
class Spec:
    program: Program
    path: Path | None = None

    def tuning_paths(self, machine: Machine) -> list[Path]:
        """Where saved decisions may be, the one that `tune` writes first.

        A built-in spec's folder is the package's, so the current folder stands in for it.
        """
        name = f"{self.program.stem}.{machine.name}.tuning"
        if self.path is None:
            return []
        is_builtin = self.path.parent == BUILTIN_FOLDER
        return [Path(name)] * is_builtin + [self.path.with_name(name)]


@dataclass(frozen=True)
class Part:
    """The kernel for one target."""

    machine: Machine
    platform: Platform
    module: Module
    layout: Layout
    compiled: Compiled | None
    leaks: tuple[Leak, ...]
    why_scalar: Mapping[str, str]
    """On a target with vectors, the reason for each function whose loop is not in lanes."""


@dataclass(frozen=True)
class Build:
    program: Program
    machine: Machine
    options: Options
    interface: Interface
    artifact: Artifact
    compiled: Compiled | None
    """The machine code, for NASM, PeachPy and objects."""
    leaks: tuple[Leak, ...] = ()
    parts: tuple[Part, ...] = ()

    def pinned(self) -> list[Build]:
        """For each of several targets, this library with that choice made and the others left out."""
        with compiling():
            numbers = range(len(self.parts)) if len(self.parts) > 1 else ()
            return [_joined(self.program, self.parts, self.options, number) for number in numbers]

    def as_object(self) -> Artifact:
        """The same machine code as an object file, which takes no assembler."""
        assert self.compiled is not None
        return replace(self.artifact, emit="obj", content=emit_object(self.compiled.assembly, self.interface))


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The compiler's graphs are large, live to the end and are walked deeply."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with limits.deep_recursion():
            yield
    finally:
        if was_collecting:
            gc.enable()


def load_spec(spec: str | Path, options: Options) -> Spec:
    with compiling():
        return Spec(load(spec, options.defines), locate(spec))


def target_of(machine: Machine, options: Options) -> Target:
    mmx = options.mmx and "MMX" in machine.cpuid_features
    return Target(EffectsTable(machine), mmx, options.pic, fixed_frames=options.abi == "win64")


def wishes_of(options: Options) -> Wishes:
    return Wishes(allow_tables=not options.constant_time, modes=options.modes)


def x86_ir(
    program: Program,
    machine: Machine,
    observe: Observer | None = None,
    wishes: Wishes = Wishes(),  # noqa: B008
) -> tuple[Module, Layout]:
    return legal_ir(program, machine, machine.bits, "CMOV" in machine.cpuid_features, None, observe, wishes)


def saved_decisions(spec: Spec, machine: Machine) -> Decisions | None:
    for path in spec.tuning_paths(machine):
        try:
            return parse_decisions(path.read_bytes(), str(path))
        except FileNotFoundError:
            continue
        except OSError as failure:
            raise InputError(
                f"{path}: cannot read this tuning file: {failure.strerror}; try --no-tuning"
            ) from None
    return None


def machines_of(options: Options) -> list[Machine]:
    """One, or several with commas between; then each needs more of a CPU than the one before."""
    if "," not in options.target or os.path.isfile(options.target):
        return [load_machine(options.target)]
    machines = [load_machine(name.strip()) for name in options.target.split(",")]
    machines.sort(key=lambda machine: (machine.bits, len(machine.cpuid_features & OPTIONAL_FEATURES)))
    for first, second in itertools.pairwise(machines):
        start = f"--target {options.target}: {first.name} and {second.name}"
        if first.bits != second.bits:
            raise InputError(f"{start} are 32-bit and 64-bit; build a library for each")
        if not first.cpuid_features & OPTIONAL_FEATURES < second.cpuid_features & OPTIONAL_FEATURES:
            raise InputError(f"{start} cannot be ranked by their instruction sets; leave one out")
    if len({_tag(machine) for machine in machines}) < len(machines):
        raise InputError(f"--target {options.target}: two of these have the same name; rename one")
    return machines


def build(spec: str | Path | Spec, options: Options, observe: Observer | None = None) -> Build:
    """`observe` is called with the IR after each stage, for each target."""
    validate(options)
    machines, make_heuristic = machines_of(options), load_heuristic(options.scheduler or DEFAULT)
    _validate_targets(machines, options)
    platforms = [
        platform_of_machine(machine) if options.triple is None else platform_of_triple(options.triple)
        for machine in machines
    ]
    if options.triple is not None:
        # Without the instruction sets, the compiler makes no x86 vectors.
        machines = [replace(machines[0], bits=platforms[0].bits, cpuid_features=frozenset())]
    spec = spec if isinstance(spec, Spec) else load_spec(spec, options)
    program = spec.program
    if options.emit == "c" and _UNFIT_FOR_INCLUDE.search(program.stem):
        raise InputError(
            f"{program.stem!r}: C cannot include a header of this name; "
            'rename the spec without `"`, `??` and control characters'
        )
    if options.modes and program.signature.kind != "block":
        raise InputError(f"--modes: {program.signature.name} is not a block cipher; leave it out")
    with compiling():
        parts = [
            _part(spec, machine, platform, options, make_heuristic, observe)
            for machine, platform in zip(machines, platforms, strict=True)
        ]
        return _joined(program, parts, options)


def _part(
    spec: Spec,
    machine: Machine,
    platform: Platform,
    options: Options,
    make_heuristic: Callable[[], Heuristic],
    observe: Observer | None,
) -> Part:
    program, compiled, why_scalar = spec.program, None, dict[str, str]()
    wishes = replace(wishes_of(options), tell_why_scalar=why_scalar.update)
    if options.emit in _FROM_MACHINE_CODE:
        decisions = saved_decisions(spec, machine) if options.tuning and options.scheduler is None else None
        module, layout = x86_ir(program, machine, observe, wishes)
        require_room(module)
        known_secrets = secret_state(module, layout) if options.only else frozenset()
        keep_only(module, options.only)
        preferences = Preferences(make_heuristic, options.interleave, decisions)
        compiled = compile_x86(module, target_of(machine, options), preferences, observe)
        leaks = leaks_in_code(compiled.assembly, layout, machine, known_secrets)
    else:
        word_bits = 64 if options.emit == "c" else machine.bits
        module, layout = portable_ir(program, machine, word_bits, options.interleave, observe, wishes)
        require_room(module)
        leaks = leaks_in_ir(module, layout, machine)
    if options.constant_time:
        refuse_leaks(leaks, machine)
    return Part(machine, platform, module, layout, compiled, leaks, why_scalar)


def _joined(program: Program, parts: Sequence[Part], options: Options, pinned: int | None = None) -> Build:
    first, chosen = parts[pinned or 0], parts if pinned is None else [parts[pinned]]
    module, layout, compiled, owners, choices = first.module, first.layout, first.compiled, {}, None
    if len(parts) > 1:
        library = Library([Member(_tag(part.machine), part.module, part.layout) for part in parts], pinned)
        module, layout = library.module, library.layout
        platforms = [replace(part.platform, tag=_tag(part.machine)) for part in parts]
        owners = {name: platforms[n] for name, n in library.owners.items() if name in module.functions}
        if pinned is None:
            features = {part.machine.name: _features(part.machine, options) for part in parts}
            choices = Choices(features, library.choice)
        if compiled:
            assemblies = [part.compiled.assembly for part in parts if part.compiled]
            compiled = Compiled(library.assembly(assemblies, target_of(first.machine, options)), {})
    exported = frozenset(name for name, function in module.functions.items() if function.is_exported)
    names = tuple(part.machine.name for part in chosen)
    target, leaks = ",".join(names), tuple(leak for part in chosen for leak in part.leaks)
    api = Interface(
        program.signature, program.stem, options.prefix or program.prefix, layout, exported,
        _description(program, target, options), options.abi, options.cet, names if choices else (),
        options.visibility == "hidden",
    )  # fmt: skip
    if compiled:
        compiled = replace(compiled, assembly=_with_entries(compiled.assembly, api))
        content = _FROM_MACHINE_CODE[options.emit](compiled.assembly, api)
    elif options.emit == "c":
        content = emit_c(module, api, first.platform.features, owners)
    else:
        from roundsmith.backends.llvm import emit_llvm

        content = emit_llvm(module, api, first.platform, owners)
    stack_bytes = _stack_bytes(module, compiled)
    require_room(module, stack_bytes)
    artifact = Artifact(
        options.emit, program.stem, api.prefix, program.signature, header(api, leaks, stack_bytes), content,
        layout.size, layout.alignment, target, first.machine.bits, _features(first.machine, options),
        max(widest_step(part.compiled.module if part.compiled else part.module) for part in chosen),
        options.triple, tuple(name for mode in MODES.values() for name in mode if name in exported),
        options.abi, choices, options.pic, stack_bytes,
    )  # fmt: skip
    return Build(program, first.machine, options, api, artifact, compiled, leaks, tuple(parts))


def _stack_bytes(module: Module, compiled: Compiled | None) -> int:
    """In whole pages, as stacks are given out. Then one header mostly serves every output."""
    if compiled:
        known = {routine.name: routine for routine in compiled.assembly.routines}
        depth = max(stack_depth(routine, known, compiled.assembly.bits // 8) for routine in known.values())
    else:
        depth = max(estimated_depths(module).values())
        # The C that touches a deep stack first does so in frames of its own.
        depth += depth // 12 + 1200 if depth > PAGE else 0
    return depth + -depth % PAGE


def _with_entries(assembly: Assembly, api: Interface) -> Assembly:
    if api.abi == "win64":
        assembly = for_windows(assembly, {name: len(p.parameters) for name, p in api.prototypes.items()})
    return with_landing_marks(assembly) if api.cet else assembly


def _features(machine: Machine, options: Options) -> frozenset[str]:
    return machine.cpuid_features - (set() if options.mmx else {"MMX"}) | (
        {"CET_IBT"} if options.cet else set()
    )


def _tag(machine: Machine) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", machine.name)


def keep_only(module: Module, exports: frozenset[str] | None) -> None:
    if exports is not None:
        module.functions = {n: f for n, f in module.functions.items() if n in exports or not f.is_exported}
        remove_unused(module)


def validate(options: Options) -> None:
    if options.emit not in SUFFIXES:
        raise InputError(f"--emit {options.emit}: there is no such output; use {', '.join(SUFFIXES)}")
    if unknown := [mode for mode in options.modes if mode not in MODES]:
        raise InputError(f"--modes {unknown[0]!r:.60}: there is no such mode; use ctr, cbc or ctr,cbc")
    if options.abi not in ("sysv", "win64"):
        raise InputError(f"--abi {options.abi!r:.60}: there is no such convention; use sysv or win64")
    if options.visibility not in ("default", "hidden"):
        raise InputError(f"--visibility {options.visibility!r:.60}: use default or hidden")
    if options.triple is not None and options.emit != "llvm":
        raise InputError("--triple: only LLVM IR has one; add --emit llvm, or leave it out")
    if options.prefix is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", options.prefix):
        raise InputError(
            f"--prefix {options.prefix!r}: it must start C names; use up to 64 letters, digits and `_`"
        )
    if options.interleave is not None and not 1 <= options.interleave <= MOST_BLOCKS:
        raise InputError(f"--interleave {options.interleave}: use 1 to {MOST_BLOCKS} blocks")


def emits_for(machines: Sequence[Machine], options: Options) -> list[Emit]:
    """The outputs that can have these options."""
    return [emit for emit in ("nasm", "obj", "c", "llvm", "peachpy") if not _unfit(emit, machines, options)]


def _unfit(emit: str, machines: Sequence[Machine], options: Options) -> str:
    if emit == "peachpy" and machines[0].bits != 64:
        return (
            f"PeachPy writes only 64-bit code, and {machines[0].name} is a 32-bit target; "
            "use --target x86-64, avx2 or avx512"
        )
    if emit == "peachpy" and len(machines) > 1:
        return "it takes one target; name only one, or use another output"
    if emit not in ("nasm", "obj") and options.abi == "win64":
        return "whatever compiles this output chooses the convention; leave out --abi, or use --emit nasm"
    if emit == "peachpy" and options.visibility == "hidden":
        return "PeachPy cannot hide a symbol; leave out --visibility, or use --emit nasm"
    if emit in ("c", "peachpy") and options.cet:
        return "--cet is for nasm, obj and llvm; for C, leave it out and compile with -fcf-protection"
    return ""


def _validate_targets(machines: Sequence[Machine], options: Options) -> None:
    least = machines[0]
    if reason := _unfit(options.emit, machines, options):
        raise InputError(f"--emit {options.emit}: {reason}")
    if options.triple is not None and (len(machines) > 1 or options.cet):
        raise InputError(
            "--triple: its code asks nothing of an x86 CPU; name one target, and leave out --cet"
        )
    if options.abi == "win64" and least.bits != 64:
        raise InputError(f"--abi win64: {least.name} is a 32-bit target; use --target x86-64, avx2 or avx512")
    if options.cet and "MULTIBYTENOP" not in least.cpuid_features:
        raise InputError(f"--cet: {least.name} faults on endbr32; leave it out, or use a later target")


def _description(program: Program, target: str, options: Options) -> str:
    """It names no path, so that a build gives the same bytes wherever it is done."""
    words = [f"Roundsmith {__version__} for {re.sub(r'[^A-Za-z0-9_.,-]', '_', options.triple or target)}"]
    words += [f"{name} = {value}" for name, value in sorted(program.params.items())]
    return ", ".join(
        words + ["position-independent"] * options.pic + ["constant-time"] * options.constant_time
    )
