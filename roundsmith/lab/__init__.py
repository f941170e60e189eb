"""Experiments with scheduling heuristics. docs/scheduling.md describes these names, which are public."""

from roundsmith.compiler.schedule.heuristics.nodes import Operand, Operation
from roundsmith.compiler.schedule.heuristics.options import Eviction, Hook, Option
from roundsmith.compiler.schedule.heuristics.strategy import Strategy
from roundsmith.compiler.schedule.heuristics.view import Candidate, Heuristic, State
from roundsmith.lab.experiment import run
from roundsmith.lab.notebook import Kernel, compile, load
from roundsmith.lab.ranking import Results, Standing
from roundsmith.lab.trial import Row
from roundsmith.options import Options

__all__ = [
    "Candidate", "Eviction", "Heuristic", "Hook", "Kernel", "Operand", "Operation", "Option", "Options",
    "Results", "Row", "Standing", "State", "Strategy", "compile", "load", "run",
]  # fmt: skip
