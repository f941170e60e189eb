"""Searches for the fastest form of each kernel of a spec on the simulator, and can let the host choose."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from roundsmith.build import Build, Spec, build, compiling, saved_decisions, x86_ir
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.ir.exports import EVERY_EXPORT, Exports
from roundsmith.compiler.ir.loops import widest_step
from roundsmith.compiler.lanes.widen import lanes_name
from roundsmith.compiler.machines import Machine, load_machine
from roundsmith.compiler.passes.dead_code import keep_only
from roundsmith.compiler.schedule.decisions import Decisions, FunctionDecisions, LoopDecisions
from roundsmith.compiler.schedule.heuristics.builtin import DEFAULT
from roundsmith.compiler.schedule.heuristics.loader import Recipe, recipe_of
from roundsmith.compiler.schedule.kernels import Preferences
from roundsmith.compiler.schedule.search.plans import Plan, is_searched, plans_of
from roundsmith.compiler.schedule.search.tuner import Stopped, Tuned, Tuner
from roundsmith.compiler.x86.select.lower import Kernel
from roundsmith.dsl.diagnostics import InputError
from roundsmith.measure import Stopwatch, quick_cycles
from roundsmith.options import Options, target_of, validate
from roundsmith.tune.kernel_names import kernel_names, kernels_of, key_bits_of
from roundsmith.workers import as_done

_MEASURED_WIDTHS = (1, 2, 3, 4)
_ROUNDS = 3
_NOISE = 0.005
"""A candidate must beat the simulator's favourite by this share."""


@dataclass(frozen=True)
class Loop:
    """Simulated cycles for a block, or for a trip of a loop that is not over blocks."""

    function: str
    blocks: int
    before: float
    after: float


@dataclass(frozen=True)
class Choice:
    """Measured cycles for a block."""

    function: str
    candidates: int
    width: int
    before: float
    after: float


@dataclass(frozen=True)
class Result:
    decisions: Decisions
    loops: list[Loop]
    was_interrupted: bool
    names: dict[str, str]
    """What a reader knows each `function` by."""
    choices: list[Choice] = field(default_factory=list)


@dataclass(frozen=True)
class _Search:
    kernel: Kernel
    saved: LoopDecisions | None
    machine: Machine
    options: Options
    recipe: Recipe
    seed: int
    steps: float

    def run(self, spend: Callable[[float], None]) -> Tuned:
        target, pick = target_of(self.machine, self.options), self.recipe.maker()()
        return Tuner(self.kernel, target, pick, self.saved, self.seed, spend).run(self.steps)


def tune(
    spec: Spec,
    options: Options,
    steps: int,
    seed: int = 0,
    jobs: int = 1,
    progress: Callable[[float], None] | None = None,
    *,
    cluster: str | None = None,
    measure: bool = False,
) -> Result:
    """Goes on from saved decisions. Ctrl-C ends the search early. `options.only` narrows it.

    Without `measure`, the result depends on `steps` and `seed`, but not on `jobs` or `cluster`.
    """
    validate(options)
    machine, recipe = load_machine(options.target), recipe_of(options.scheduler or DEFAULT)
    recipe.maker()
    saved = (saved_decisions(spec, machine) if options.tuning else None) or Decisions()
    judge = _Judge(spec, replace(options, only=None)) if measure else None
    stop = threading.Event()

    def spend(amount: float) -> None:
        if stop.is_set():
            raise Stopped
        if progress:
            progress(amount)

    with compiling():
        module = x86_ir(spec.program, target := target_of(machine, options), options).module
        _require_exports(module, options.only or frozenset())
        # Before any is dropped, since one that `only` leaves out may share a kernel with one that it keeps.
        names = kernel_names(module, target)
        keep_only(module, options.only)
        timed = _timed_calls(module, Exports(spec.program.signature)) if measure else {}
        more_widths = dict.fromkeys(timed, _MEASURED_WIDTHS)
        plans = list(plans_of(module, target, options.blocks, saved, more_widths))
        loops = [(plan, *loop) for plan in plans for loop in plan.loops() if is_searched(loop[0])]
        whole = sum(_weight(kernel) for _, kernel, _ in loops)
        plain = replace(options, scheduler=None)
        share = ((kernel, hint, steps * _weight(kernel) / whole) for _, kernel, hint in loops)
        searches = [_Search(k, hint, machine, plain, recipe, seed, budget) for k, hint, budget in share]
        searches.sort(key=lambda search: -search.steps)
        how = spend, stop
        done = _in_threads(searches, jobs, *how) if cluster is None else _remotely(searches, cluster, *how)
    found = {search.kernel: tuned for search, tuned in zip(searches, done, strict=True)}
    # What was saved for other params and options stays.
    functions, choices = {function.shape: function for function in saved.functions}, []
    for plan in plans:
        candidates = plan.candidates(found)
        functions[plan.shape] = candidates[0][1]
        if judge and plan.name in timed and not stop.is_set():
            try:
                functions[plan.shape], choice = judge.choose(plan, candidates, *timed[plan.name])
                choices.append(choice)
            except KeyboardInterrupt:
                stop.set()
    report = [Loop(plan.name, k.blocks, found[k].before, found[k].after) for plan, k, _ in loops]
    decisions = Decisions([f for f in functions.values() if f.loops])
    return Result(decisions, report, stop.is_set(), names, choices)


def _require_exports(module: Module, names: frozenset[str]) -> None:
    exports = [n for n, f in module.functions.items() if f.is_exported and any(kernels_of(module, n))]
    if unknown := sorted(names.difference(exports)):
        needs_modes = any(row.mode for row in EVERY_EXPORT if row.name == unknown[0])
        fix = "add --modes ctr,cbc, or " * needs_modes + f"use {', '.join(exports)}"
        raise InputError(f"--only {unknown[0]!r:.60}: this build has no such kernel; {fix}")


def _weight(kernel: Kernel) -> int:
    """Interleaved blocks have more orders to find, for each operation, than one block has."""
    return len(kernel.run.ops) * min(2, max(1, kernel.blocks))


def _in_threads(
    searches: Sequence[_Search], jobs: int, spend: Callable[[float], None], stop: threading.Event
) -> list[Tuned]:
    with ThreadPoolExecutor(jobs) as pool:
        futures = [pool.submit(search.run, spend) for search in searches]
        while not all(future.done() for future in futures):
            try:
                wait(futures)
            except KeyboardInterrupt:
                stop.set()
    return [future.result() for future in futures]


def _remotely(
    searches: Sequence[_Search], cluster: str, spend: Callable[[float], None], stop: threading.Event
) -> list[Tuned]:
    """A search that an interruption cancels gives what it would have started from."""
    done: dict[int, Tuned] = {}
    try:
        packed = list(map(_packed, searches))
        with contextlib.closing(as_done(_unpack_and_run, packed, 1, cluster)) as results:
            for number, done[number] in results:
                spend(searches[number].steps)
    except KeyboardInterrupt:
        stop.set()
    return [done.get(number) or search.run(spend) for number, search in enumerate(searches)]


def _packed(search: _Search) -> bytes:
    """A kernel is too deep for Dask's own pickling, and its run holds a view of the module's tables."""
    run = replace(search.kernel.run, tables=frozenset(search.kernel.run.tables))
    return pickle.dumps(replace(search, kernel=replace(search.kernel, run=run)))


def _unpack_and_run(packed: bytes) -> Tuned:
    with compiling():
        search: _Search = pickle.loads(packed)
        return search.run(lambda amount: None)


def _timed_calls(module: Module, exports: Exports) -> dict[str, tuple[str, int | None]]:
    """For each function that does the bulk of a long call: the export to time, and the key's length."""
    calls: dict[str, tuple[str, int | None]] = {}
    for export in filter(module.functions.__contains__, exports.at("bulk")):
        hot = list(kernels_of(module, export))
        for name in hot:
            # A function whose lanes another has does only the tail.
            if lanes_name(name) not in hot:
                calls.setdefault(name, (export, key_bits_of(name)))
    return calls


def _watch(built: Build, name: str) -> Stopwatch:
    """It times whole steps of that function's loop, so that no width pays for a tail."""
    assert built.compiled is not None
    alone = [built.compiled.module.functions[name]]
    return Stopwatch(replace(built.artifact, widest_step=widest_step(alone)))


class _Judge:
    """Times candidates on this CPU. It is made before the search, so that a refusal comes first."""

    def __init__(self, spec: Spec, options: Options) -> None:
        self.built, self.key_bits = build(spec, replace(options, emit="obj")), spec.program.signature.key_bits
        self.make_heuristic = recipe_of(DEFAULT).maker()
        Stopwatch(self.built.artifact)

    def choose(
        self, plan: Plan, candidates: list[tuple[int, FunctionDecisions]], export: str, key_bits: int | None
    ) -> tuple[FunctionDecisions, Choice]:
        watches = [_watch(self.built, plan.name)]
        for _, decisions in candidates:
            preferences = Preferences(self.make_heuristic, None, Decisions([decisions]))
            watches.append(_watch(self.built.rescheduled(preferences, [plan.name]), plan.name))
        key_bits = key_bits if key_bits in self.key_bits else None
        # They take turns, so that a busy spell of the host falls on all alike.
        rounds = [[quick_cycles(watch, export, key_bits) for watch in watches] for _ in range(_ROUNDS)]
        before, *cycles = map(min, zip(*rounds, strict=True))
        best = min(range(len(cycles)), key=lambda number: cycles[number] * (1 + _NOISE * bool(number)))
        width, decisions = candidates[best]
        return decisions, Choice(plan.name, len(candidates), width, before, cycles[best])
