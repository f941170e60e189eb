"""Which instructions take a time that depends on their operands. docs/assurance.md gives the sources."""

from roundsmith.compiler.machines import Machine

DIVISIONS = frozenset({"div", "idiv", "mod"})
"""These and the shifts are named as in x86 and in the IR."""
SHIFTS = frozenset({"shl", "sal", "shr", "sar", "rol", "ror", "shld", "shrd", "rcl", "rcr"})
_NETBURST = frozenset({"pentium4", "pentium4m", "prescott", "nocona"})


def shift_counts_leak(machine: Machine) -> bool:
    return machine.llvm_cpu in _NETBURST
