"""The targets of `x86-64-any`: those on which a spec gains over every target that asks less of a CPU."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from roundsmith.compiler.elaborate.api import Elaboration
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.ir.core import POINTER, Module, Op
from roundsmith.compiler.ir.exports import BEHIND
from roundsmith.compiler.ir.loops import step_of
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.machines import Machine, load_machine
from roundsmith.dsl.tree import Program

_WORTH_A_VARIANT = 1.05
_GAIN_OF_A_ROTATION = 0.4
"""BMI2 rotates into another register, which often spares a copy. This is in operations."""
_STAGE = re.compile(r"_(lanes|wide|words|short)$")


class Built(Protocol):
    @property
    def machine(self) -> Machine: ...

    @property
    def module(self) -> Module: ...

    @property
    def costs(self) -> Costs: ...


B = TypeVar("B", bound=Built)


def gaining_variants(program: Program, build: Callable[[Machine], B]) -> list[B]:
    """Slowest first, so a CPU takes the last that it runs."""
    least, usual = (build(load_machine(name)) for name in ("x86-64", "avx2"))
    wanted, kept = set(_extensions_wanted(program, usual.module)), [least]
    names = (
        "+".join([level, *(each for each in extensions.split() if each in wanted)])
        for level, extensions in (
            ("x86-64", "aes pclmulqdq sha"), ("avx2", ""), ("avx2", "vaes vpclmulqdq sha"),
            ("avx2", "gfni"), ("avx512", ""), ("avx512", "vaes vpclmulqdq sha gfni vbmi ifma"),
        )
    )  # fmt: skip
    for name in dict.fromkeys(name for name in names if name != least.machine.name):
        made = usual if name == usual.machine.name else build(load_machine(name))
        rivals = (each for each in kept if each.machine.cpuid_features <= made.machine.cpuid_features)
        if _WORTH_A_VARIANT * _cycles_a_byte(made) < min(map(_cycles_a_byte, rivals)):
            kept.append(made)
    return [least, *sorted(kept[1:], key=lambda each: -_cycles_a_byte(each))]


def _extensions_wanted(program: Program, module: Module) -> Iterator[str]:
    """From the kernels that AVX2 alone gives."""
    kernels = [function for function in module.functions.values() if function.is_hot or function.is_helper]
    used = {op.lanewise for function in kernels for op in function.body.walk()}
    if any(function.ways for function in kernels):
        yield from ("aes", "gfni", "vbmi")
    if any(name.startswith("aes") for name in used):
        yield from ("aes", "vaes")
    if "carryless_mul" in used:
        yield from ("pclmulqdq", "vpclmulqdq")
    if "mul_halves" in used:
        yield "ifma"
    tried = Elaboration(program, Plan(instructions=frozenset({"sha_rounds", "aes_round"}))).module.functions
    if any(op.lanewise == "sha_rounds" for function in tried.values() for op in function.body.walk()):
        yield "sha"


def _cycles_a_byte(built: Built) -> float:
    """The sum, over its kernels, of the quickest loop that each has."""
    costs, best = built.costs, dict[str, float]()
    for name, function in built.module.functions.items():
        loops = [op for op in function.body.walk() if op.opcode == "loop" and op.attr]
        for body in (loop.blocks[0] for loop in loops if function.is_hot and not name.endswith("_stitched")):
            stride = max(
                (abs(step_of(body, each) or 0) for each in body.parameters if each.bits == POINTER), default=0
            )
            ops: list[Op] = list(body.walk())
            rotations = sum(op.opcode == "rol" for op in ops) * ("BMI2" in built.machine.cpuid_features)
            cycles = costs.throughput(costs.trip(body)) * (1 - _GAIN_OF_A_ROTATION * rotations / len(ops))
            kernel = _STAGE.sub("", name).removesuffix(BEHIND)
            best[kernel] = min(best.get(kernel, math.inf), cycles / max(1, stride))
    return sum(best.values())
