"""Compiles a spec for this computer, to be called in this process."""

from collections.abc import Mapping

from roundsmith.build import Spec, build
from roundsmith.compiler.machines.host import is_aarch64
from roundsmith.errors import CannotRun
from roundsmith.options import Options, machines_of
from roundsmith.run.engines.choice import host_lacks
from roundsmith.run.resident.foreign import Functions
from roundsmith.run.resident.in_process import runs_system_v


def host_functions(spec: Spec, options: Options) -> Functions:
    built = build(spec, options)
    functions = Functions(built.artifact, built.interface.exports)
    if functions.succeeds("Supported"):
        raise CannotRun(f"this CPU does not run code for {built.artifact.target}; leave out `target`")
    return functions


def host_options(target: str, defines: Mapping[str, int | str], constant_time: bool) -> Options:
    """Our own object where it runs; elsewhere LLVM's code, with NEON on AArch64."""
    if not runs_system_v():
        from llvmlite import binding

        is_own = is_aarch64() and (target == "native" or target.startswith("aarch64"))
        if target != "native" and not is_own:
            raise CannotRun(f"code for {target} is loaded only on x86-64 Unix; leave out `target`")
        triple, target = binding.get_process_triple(), target if is_own else "x86-64"
        return Options(target, "llvm", defines=defines, constant_time=constant_time, triple=triple)
    machine = machines_of(Options(target))[0]
    if machine.other:
        raise CannotRun(f"code for {target} does not run on this x86-64 CPU; leave out `target`")
    if machine.bits != 64:
        raise CannotRun(f"{target} is a 32-bit target, and this process is 64-bit; leave out `target`")
    if lacking := host_lacks(machine.cpuid_features):
        raise CannotRun(f"this CPU lacks {', '.join(lacking)}, which {target} has; leave out `target`")
    return Options(target, "obj", defines=defines, constant_time=constant_time)
