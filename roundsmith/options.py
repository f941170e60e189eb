"""What a build can be asked for, and which requests are refused."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from roundsmith.backends.artifact import SUFFIXES, Abi, Emit, Visibility
from roundsmith.compiler.ir.exports import MODES
from roundsmith.compiler.machines import Machine, load_machine
from roundsmith.compiler.machines.features import OPTIONAL_FEATURES, without_mmx
from roundsmith.compiler.machines.host import LEVELS
from roundsmith.compiler.schedule.heuristics.view import Heuristic
from roundsmith.compiler.x86.select.target import X86
from roundsmith.dsl.diagnostics import InputError

MOST_BLOCKS = 8
ANY_X86_64 = "x86-64-any"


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
    """For LLVM IR that is meant for another architecture than an x86 target's, or for another system."""
    only: frozenset[str] | None = None
    """Compiles just these exports, such as `Enc`, to the code that they have in a whole build."""
    constant_time: bool = True
    """Without it, secrets may decide addresses, branches and the time of an instruction."""
    modes: tuple[str, ...] = ()
    """What a block cipher gets beside ECB: `ctr`, `cbc`, or both."""
    abi: Abi = "sysv"
    cet: bool = False
    visibility: Visibility = "default"
    optimize: Literal["speed", "size"] = "speed"

    @property
    def blocks(self) -> int | None:
        """At a time, unless the compiler is to choose."""
        return 1 if self.optimize == "size" else self.interleave


def target_of(machine: Machine, options: Options) -> X86:
    require_x86(machine, "this")
    mmx = options.mmx and "MMX" in machine.cpuid_features
    return X86(machine, mmx, options.pic, fixed_frames=options.abi == "win64")


def require_x86(machine: Machine, what: str) -> None:
    if machine.other:
        fix = "build, check, analyze and compare take this target"
        raise InputError(f"--target {machine.name}: {what} works on x86 code alone; {fix}")


def _rank(machine: Machine) -> frozenset[str]:
    return machine.cpuid_features if machine.other else machine.cpuid_features & OPTIONAL_FEATURES


def machines_of(options: Options) -> list[Machine]:
    """One, or several with commas between; then each needs more of a CPU than the one before."""
    if options.target == ANY_X86_64:
        # Only a build can tell which variants a spec gains from.
        return [load_machine(name) for name in LEVELS]
    if "," not in options.target or os.path.isfile(options.target):
        return [load_machine(options.target)]
    machines = [load_machine(name.strip()) for name in options.target.split(",")]
    machines.sort(key=lambda machine: (machine.bits, len(_rank(machine))))
    for first, second in itertools.pairwise(machines):
        start = f"--target {options.target}: {first.name} and {second.name}"
        if len({each.other and each.other.architecture for each in (first, second)}) > 1:
            raise InputError(f"{start} have different architectures; build a library for each")
        if first.bits != second.bits:
            raise InputError(f"{start} are 32-bit and 64-bit; build a library for each")
        if not _rank(first) < _rank(second):
            raise InputError(f"{start} cannot be ranked by their instruction sets; leave one out")
    if len({tag_of(machine.name) for machine in machines}) < len(machines):
        raise InputError(f"--target {options.target}: two of these have the same name; rename one")
    return machines


def validate(options: Options) -> None:
    if options.emit not in SUFFIXES:
        raise InputError(f"--emit {options.emit}: there is no such output; use {', '.join(SUFFIXES)}")
    if unknown := [mode for mode in options.modes if mode not in MODES]:
        raise InputError(f"--modes {unknown[0]!r:.60}: there is no such mode; use ctr, cbc or ctr,cbc")
    if options.abi not in ("sysv", "win64"):
        raise InputError(f"--abi {options.abi!r:.60}: there is no such convention; use sysv or win64")
    if options.visibility not in ("default", "hidden"):
        raise InputError(f"--visibility {options.visibility!r:.60}: use default or hidden")
    if options.optimize not in ("speed", "size"):
        raise InputError(f"--optimize {options.optimize!r:.60}: use speed or size")
    if options.optimize == "size" and (options.interleave or 1) > 1:
        raise InputError("--interleave: small code does one block at a time; leave out this or --optimize")
    if options.prefix is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", options.prefix):
        fix = "use up to 64 letters, digits and `_`"
        raise InputError(f"--prefix {options.prefix!r}: it must start C names; {fix}")
    if options.interleave is not None and not 1 <= options.interleave <= MOST_BLOCKS:
        raise InputError(f"--interleave {options.interleave}: use 1 to {MOST_BLOCKS} blocks")


def emits_for(machines: Sequence[Machine], options: Options) -> list[Emit]:
    """The outputs that can have these options."""
    return [emit for emit in ("nasm", "obj", "c", "llvm", "peachpy") if not _unfit(emit, machines, options)]


def _unfit(emit: str, machines: Sequence[Machine], options: Options) -> str:
    if (other := machines[0].other) and not other.architecture.triple and emit != "c":
        return f"{machines[0].name} has only C, for sdcc; use --emit c"
    if other and emit in ("nasm", "peachpy"):
        return f"it is for x86; for {machines[0].name}, use --emit c, llvm or obj"
    if emit == "peachpy" and machines[0].bits != 64:
        fix = "use --target x86-64, avx2 or avx512"
        return f"PeachPy writes only 64-bit code, and {machines[0].name} is a 32-bit target; {fix}"
    if emit == "peachpy" and len(machines) > 1:
        return "it takes one target; name only one, or use another output"
    if emit not in ("nasm", "obj") and options.abi == "win64":
        return "whatever compiles this output chooses the convention; leave out --abi, or use --emit nasm"
    if emit == "peachpy" and options.visibility == "hidden":
        return "PeachPy cannot hide a symbol; leave out --visibility, or use --emit nasm"
    if emit in ("c", "peachpy") and options.cet:
        return "--cet is for nasm, obj and llvm; for C, leave it out and compile with -fcf-protection"
    return ""


def validate_targets(machines: Sequence[Machine], options: Options) -> None:
    least = machines[0]
    if reason := _unfit(options.emit, machines, options):
        raise InputError(f"--emit {options.emit}: {reason}")
    if options.triple is not None and options.emit not in (("llvm", "obj") if least.other else ("llvm",)):
        raise InputError("--triple: only LLVM IR has one; add --emit llvm, or leave it out")
    if least.other:
        flags = {"--abi": options.abi != "sysv", "--cet": options.cet, "--scheduler": options.scheduler}
        for flag in filter(flags.get, flags):
            raise InputError(f"{flag}: this is for x86, and {least.name} is none; leave it out")
    elif options.triple is not None and (len(machines) > 1 or options.cet):
        fix = "name one target, and leave out --cet"
        raise InputError(f"--triple: its code asks nothing of an x86 CPU; {fix}")
    if options.abi == "win64" and least.bits != 64:
        raise InputError(f"--abi win64: {least.name} is a 32-bit target; use --target x86-64, avx2 or avx512")
    if options.cet and "MULTIBYTENOP" not in least.cpuid_features:
        raise InputError(f"--cet: {least.name} faults on endbr32; leave it out, or use a later target")


def tag_of(target: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", target)


def features_of(machine: Machine, options: Options) -> frozenset[str]:
    features = machine.cpuid_features if options.mmx else without_mmx(machine.cpuid_features, machine.bits)
    return features | {"CET_IBT"} if options.cet else features
