"""The whole compiler: from a checked program to legal IR, and from there to x86 code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from roundsmith.compiler.driver.passes import PASSES, Observer, Settings, run_passes
from roundsmith.compiler.elaborate.api import elaborate
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.ir.core import Function, Module
from roundsmith.compiler.ir.layout import Layout
from roundsmith.compiler.ir.loops import blocks_a_trip, independent_loop
from roundsmith.compiler.ir.verify import verify
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lanes.rows import keep_in_rows
from roundsmith.compiler.lanes.unit import unit_of
from roundsmith.compiler.lanes.widen import Widening, lanes_name
from roundsmith.compiler.machines import Machine
from roundsmith.compiler.schedule.kernels import Preferences, Scheduled, schedule_function
from roundsmith.compiler.x86.emit.assembly import Assembly, assemble
from roundsmith.compiler.x86.emit.generate import Target, routine_of
from roundsmith.dsl.diagnostics import Place
from roundsmith.dsl.tree import Program

STAGES = ("elaborate", *PASSES)
_TABLES_SHARE_OF_L1 = 3 / 4
_SURE_TO_FIT = 0.9
"""A rolled loop is somewhat larger than its share of the unrolled one."""
_DISLIKE_OF_HUGE = 0.25
"""A huge kernel is slow to build, and crowds its caller out of the caches."""
_BYTES_AN_OPERATION = 3.6
"""Of machine code for each operation of legal IR, with the allocator's moves."""


@dataclass(frozen=True)
class Compiled:
    assembly: Assembly
    functions: dict[str, Scheduled]

    @property
    def module(self) -> Module:
        """The IR that the code was made from."""
        functions = {name: each.skeleton.function for name, each in self.functions.items()}
        return Module(functions, dict(self.assembly.tables))


def widest_step(module: Module) -> int:
    """The most blocks that one trip of a kernel does."""
    loops = ((f, op) for f in module.functions.values() for op in f.body.walk() if op.opcode == "loop")
    return max([1, *(blocks_a_trip(function, loop) for function, loop in loops)])


@dataclass(frozen=True)
class Wishes:
    allow_tables: bool = True
    """Whether the compiler may make look-ups that the spec does not have."""
    modes: tuple[str, ...] = ()
    tell_why_scalar: Callable[[Mapping[str, str]], None] | None = None
    """Gets the reason for each kernel that a target with vectors does not put in lanes."""


@dataclass(frozen=True)
class _Attempt:
    module: Module
    layout: Layout
    plan: Plan
    kernels: Mapping[str, tuple[Mapping[Place, tuple[int, int]], int]]
    """Of each hot function as it was elaborated: the loops that were unrolled, and its size."""
    why_scalar: Mapping[str, str]


def legal_ir(
    program: Program,
    machine: Machine,
    word_bits: int,
    has_select: bool,
    blocks: int | Callable[[Function], int] | None,
    observe: Observer | None = None,
    wishes: Wishes = Wishes(),
) -> tuple[Module, Layout]:
    """With `blocks` None, interleaving is left to `compile_x86`, which can try several widths."""
    unit = unit_of(machine.cpuid_features, machine.bits)
    costs = Costs(machine) if machine.is_wide else None
    first = Plan(wishes.allow_tables, (), bool(unit) and "AES" in machine.cpuid_features)
    first.alignment = 64 if unit and unit.has_masks else first.alignment
    budget = int(machine.l1_data_bytes * _TABLES_SHARE_OF_L1)
    settings = Settings(word_bits, has_select, budget, blocks or 1, wishes.allow_tables)

    def attempt(plan: Plan, observer: Observer | None = None) -> _Attempt:
        module, layout = elaborate(program, plan)
        kernels = {name: (f.unrolled, _size(f)) for name, f in module.functions.items() if f.is_hot}
        for name in kernels:
            keep_in_rows(module, module.functions[name])
        verify(module)
        if observer:
            observer("elaborate", module)
        widening = Widening(unit, costs or Costs(machine), layout.size, wishes.allow_tables) if unit else None
        early = [name for name in PASSES if name not in ("regroup", "interleave")]
        run_passes(module, replace(settings, widening=widening), early, observer)
        return _Attempt(module, layout, plan, kernels, widening.why_scalar if widening else {})

    unrolled = best = attempt(first)
    while plan := _rolled_further(best, machine, costs):
        best = attempt(plan)
    if costs:
        # Rolling can put an array in memory, and so cost more than it saves.
        best = min(best, unrolled, key=lambda each: _cycles(each.module, costs))
        if _lacks_room(best.module, costs) and (plan := _rolled_further(unrolled, machine, costs, True)):
            roomier = attempt(plan)
            best = roomier if _is_quicker_in_lanes(roomier.module, best.module, costs) else best
    # ECB alone decides what is rolled, so that asking for a mode does not change it.
    if observe or wishes.modes:
        best = attempt(replace(best.plan, modes=wishes.modes), observe)
    # The costs charge shared work to each vector, so they would misjudge regrouped code.
    run_passes(best.module, settings, ["regroup", *["interleave"] * bool(blocks)], observe)
    if wishes.tell_why_scalar:
        wishes.tell_why_scalar(best.why_scalar)
    return best.module, best.layout


def portable_ir(
    program: Program,
    machine: Machine,
    word_bits: int,
    blocks: int | None,
    observe: Observer | None = None,
    wishes: Wishes = Wishes(),
) -> tuple[Module, Layout]:
    """For a back end that leaves registers to another compiler."""
    chosen = blocks or (Costs(machine).copies_of if machine.is_wide and machine.bits == 64 else 1)
    return legal_ir(program, machine, word_bits, False, chosen, observe, wishes)


def _cycles(module: Module, costs: Costs) -> float:
    kernels = [function for function in module.functions.values() if independent_loop(function)]
    return sum(
        costs.cycles_a_block(f, is_cached=False) * (1 + _DISLIKE_OF_HUGE * costs.is_huge(f)) for f in kernels
    )


def _size(function: Function) -> int:
    return 1 + sum(1 for _ in function.body.walk())


def _lacks_room(module: Module, costs: Costs) -> bool:
    return any(costs.copies_of(f) < costs.copies(f).helpful for f in module.functions.values())


def _is_quicker_in_lanes(new: Module, old: Module, costs: Costs) -> bool:
    def cycles(module: Module) -> float:
        return sum(costs.cycles_in_lanes(f) for f in module.functions.values() if f.lanes > 1)

    return new.functions.keys() == old.functions.keys() and cycles(new) < cycles(old)


def _rolled_further(
    attempt: _Attempt, machine: Machine, costs: Costs | None, for_more_vectors: bool = False
) -> Plan | None:
    """Rolls the largest loop of each kernel that would not fit in the instruction cache, or the µop cache."""
    plan, has_rolled = attempt.plan.fork(), False
    for name, (loops, size) in attempt.kernels.items():
        function = attempt.module.functions.get(lanes_name(name), attempt.module.functions[name])
        if not costs or not independent_loop(function):
            share = machine.l1_code_bytes / _BYTES_AN_OPERATION / _size(function)
        elif for_more_vectors and function.lanes > 1:
            share = _SURE_TO_FIT / costs.fullness(function, costs.copies(function).helpful)
        else:
            share = 1 / costs.fullness(function, costs.copies(function).needed)
        room, largest = size * share, max(loops, key=loops.__getitem__, default=None)
        if largest is not None and size > room and loops[largest][0] >= size / 8:
            made, count = loops[largest]
            plan.roll(largest, True, count, made, min(room - (size - made), room if costs else room / 2))
            has_rolled = True
    return plan if has_rolled else None


def compile_x86(
    module: Module, target: Target, preferences: Preferences, observe: Observer | None = None
) -> Compiled:
    functions = {
        name: schedule_function(module, f, target, preferences) for name, f in module.functions.items()
    }
    routines = [routine_of(function.skeleton, function.kernels, target)[0] for function in functions.values()]
    compiled = Compiled(assemble(routines, module.tables, target.pic, target.bits), functions)
    if observe:
        observe("interleave", compiled.module)
    return compiled
