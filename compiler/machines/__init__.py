"""What each CPU is like, read from data files: ports, widths, latencies, stalls and instruction sets."""

from roundsmith.compiler.machines.loader import builtin_machines, load_machine
from roundsmith.compiler.machines.model import Core, Machine, Parameter
from roundsmith.compiler.machines.other_loader import other_machines
from roundsmith.compiler.machines.pipeline import Pipeline
from roundsmith.compiler.machines.timing import Role, Timing, Uop

__all__ = [
    "Core", "Machine", "Parameter", "Pipeline", "Role", "Timing", "Uop", "builtin_machines", "load_machine",
    "other_machines",
]  # fmt: skip
