"""Times the lab's kernels on this CPU, once nothing else is compiling."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from roundsmith.compiler.machines import load_machine
from roundsmith.lab.targets import Setting
from roundsmith.lab.trial import Outcome, Row
from roundsmith.measure import Stopwatch, quick_cycles
from roundsmith.run import CannotRun
from roundsmith.run.engines.choice import host_obstacle

_TURNS = 5


def require_host(setting: Setting) -> None:
    with setting.opened() as options:
        machine = load_machine(options.target)
    if reason := host_obstacle(machine.bits, machine.cpuid_features):
        raise CannotRun(
            f"--measure: {setting.label} code cannot be timed here: {reason}; try --target native"
        )


def measured(outcomes: Sequence[Outcome]) -> list[Row]:
    """The kernels of one cipher take turns, so that a busy moment does not fall on one heuristic."""
    rows = []
    for _, members in groupby(outcomes, lambda outcome: (outcome.row.cipher, outcome.row.target)):
        group = list(members)
        # The same code gets the same figure, so that noise cannot rank it twice.
        right = {row.code: (Stopwatch(code), name) for row, code, name in group if row.check == "passed"}
        turns = [{code: quick_cycles(*timed) for code, timed in right.items()} for _ in range(_TURNS)]
        least = {code: round(min(turn[code] for turn in turns), 2) for code in right}
        rows += [replace(outcome.row, measured=least.get(outcome.row.code)) for outcome in group]
    return rows
