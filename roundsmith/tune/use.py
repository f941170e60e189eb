"""Whether a build replayed a saved tuning, and why not if it did not."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from roundsmith.build import Build, Part, Spec, compiling, saved_decisions
from roundsmith.compiler.schedule.decisions import Decisions, LoopDecisions, code_digest
from roundsmith.compiler.schedule.kernels import matched, saved_loops, shape_in
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.dsl.loader import BUILTIN_FOLDER
from roundsmith.options import Options, target_of
from roundsmith.tune.kernel_names import kernel_names

_MOST_NAMED = 3


def tuning_use(spec: Spec, built: Build) -> str:
    """A phrase for each target."""
    phrases = [_use(spec, part, built.options) for part in built.parts]
    is_untuned = len(phrases) > 3 and all(phrase.startswith("no saved tuning") for phrase in phrases)
    return "no saved tuning for any of its targets" if is_untuned else "; ".join(phrases)


def _use(spec: Spec, part: Part, options: Options) -> str:
    paths = spec.tuning_paths(part.machine)
    path = next(filter(os.path.exists, paths), None)
    if path is None:
        others = _other_machines(spec, paths) if part.compiled and options.tuning else []
        return f"no saved tuning for {part.machine.name}" + f", only for {', '.join(others)}" * bool(others)
    name = f"the built-in {path.name}" if path.parent == BUILTIN_FOLDER else str(path)
    if not part.compiled:
        return f"{name} not used: with --emit {options.emit}, another compiler orders the code"
    if not options.tuning or options.scheduler is not None:
        return f"{name} not used: {'--scheduler' if options.tuning else '--no-tuning'} sets it aside"
    with compiling():
        replayed = dict(_replayed(part, saved_decisions(spec, part.machine) or Decisions(), options))
    missed = [function for function, is_replayed in replayed.items() if not is_replayed]
    if not any(replayed.values()) and any(
        each.is_hot and each.ways for each in part.module.functions.values()
    ):
        return f"{name} not used: it was tuned for other code, such as that of --no-constant-time"
    if not missed:
        return f"replayed {name}"
    if len(missed) == len(replayed):
        return f"{name} is only a hint: it was tuned for other code or options; run `tune` again"
    with compiling():
        names = kernel_names(part.module, target_of(part.machine, options))
    missed = list(dict.fromkeys(names[function] for function in missed))
    more = f" and {len(missed) - _MOST_NAMED} more" * (len(missed) > _MOST_NAMED)
    return f"replayed {name}, but it was not tuned for {', '.join(missed[:_MOST_NAMED])}{more}"


def _other_machines(spec: Spec, paths: Sequence[Path]) -> list[str]:
    stem = spec.program.stem
    files = (file for path in paths for file in path.parent.glob(f"{glob.escape(stem)}.*.tuning"))
    return sorted({file.stem.removeprefix(f"{stem}.") for file in files})


def _replayed(part: Part, decisions: Decisions, options: Options) -> Iterator[tuple[str, bool]]:
    """For each function with kernels, whether the loops that a search ordered came out in that order."""
    assert part.compiled is not None
    target, shapes = target_of(part.machine, options), {function.shape for function in decisions.functions}
    for name, made in part.compiled.functions.items():
        if not made.kernels:
            continue
        shape, kernels = shape_in(decisions, part.module.functions[name], target), made.skeleton.kernels
        loops = saved_loops(part.module.functions[name], target, decisions)
        verdicts = [
            # A loop with no steps was left to the heuristic on purpose.
            _is_order_of(made.kernels[kernel.run], saved) if saved.steps else shape in shapes
            for kernel, saved in zip(kernels, matched(kernels, loops), strict=True)
            if saved
        ]
        widest = max(kernel.blocks for kernel in kernels)
        yield name, bool(verdicts) and all(verdicts) and any(loop.blocks == widest for loop in loops)


def _is_order_of(code: Sequence[Instruction], saved: LoopDecisions) -> bool:
    """The saved digest is of the code before its moves."""
    origins = [place + int(distance) for place, distance in enumerate(saved.moves.split())]
    if len(origins) != len(code):
        return False
    return code_digest([code[n] for n in sorted(range(len(code)), key=origins.__getitem__)]) == saved.code
