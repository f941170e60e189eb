"""Times a trace on a machine, and says where the cycles went."""

from dataclasses import dataclass, field

import numpy as np

from roundsmith.compiler.machines import Core, Machine
from roundsmith.compiler.machines.forms import mnemonic_of
from roundsmith.compiler.simulator import columns as c
from roundsmith.compiler.simulator.columns import Cause
from roundsmith.compiler.simulator.core import advance
from roundsmith.compiler.simulator.model import model_of, new_memory, new_state
from roundsmith.compiler.simulator.records import CORE, Rows, Words
from roundsmith.compiler.simulator.rows import rows_of
from roundsmith.compiler.simulator.trace import Trace
from roundsmith.compiler.simulator.uop_cache import with_misses

_EVENTS = ("mispredictions", "l1_data_misses", "l1_code_misses", "l2_misses")


@dataclass(frozen=True, eq=False)
class Simulation:
    machine: Machine
    trace: Trace = field(repr=False)
    #: From an empty pipeline until the last µop retires.
    cycles: int
    uops: int
    port_uops: dict[str, int]
    #: The cycles that issuing at full width takes. With `lost_cycles` they add up to `cycles`.
    issue_cycles: float
    #: By Cause.label, greatest first.
    lost_cycles: dict[str, float]
    #: Mispredictions and cache misses.
    events: dict[str, int]
    #: One row for each µop that was recorded; the columns are in columns.py.
    timeline: Words = field(repr=False)

    @property
    def instructions(self) -> int:
        return len(self.trace)

    @property
    def counts(self) -> Words:
        """How often each of `trace.instructions` ran."""
        return self.trace.counts()

    @property
    def guessed(self) -> list[str]:
        """The mnemonics that ran but have no rule in the machine file."""
        return sorted({mnemonic_of(i) for i in self.trace.instructions if self.machine.timing(i).guessed})

    @property
    def unsupported(self) -> list[str]:
        """The mnemonics that ran but that the machine lacks."""
        return sorted({mnemonic_of(i) for i in self.trace.instructions if not self.machine.supports(i)})


class Simulator:
    """A machine whose caches and predictors stay warm from one run to the next.

    With `in_l1`, every access hits and every jump is predicted.
    """

    def __init__(self, machine: Machine, in_l1: bool = False) -> None:
        self.machine = machine
        self._memory = np.zeros(0, np.int64) if in_l1 else new_memory(machine)

    def run(self, trace: Trace, recorded_uops: int = 0) -> Simulation:
        """The timeline has the first `recorded_uops` µops."""
        machine = self.machine
        rows, sequence = self.program(trace)
        state = new_state(trace.instructions[trace.sequence[0]].ip if len(trace) else 0)
        most_uops = int(np.bincount(sequence, minlength=len(rows)) @ rows[:, c.UOP_COUNT])
        timeline = np.zeros(min(recorded_uops, most_uops) * c.TIMELINE_WIDTH, np.int64)
        model, steps = model_of(machine), len(sequence)
        ticks = advance(model, rows, sequence, trace.addresses, 0, steps, state, self._memory, timeline)

        core = state.view(CORE)[0]
        cycles = -(-ticks // machine.pipeline.ticks_per_cycle)
        uops = int(core["uops"])
        issue_cycles = (steps if machine.core is Core.PAIRED else int(core["slots"])) / machine.issue_width
        lost = core["lost"] / (machine.issue_width * machine.pipeline.ticks_per_cycle)
        lost[Cause.DRAIN] = round(cycles - issue_cycles - lost.sum(), 6)
        causes = sorted((cause for cause in Cause if lost[cause]), key=lambda cause: -lost[cause])
        return Simulation(
            machine, trace, cycles, uops,
            port_uops=dict(zip(machine.ports, core["port_uops"].tolist(), strict=False)),
            issue_cycles=issue_cycles, lost_cycles={cause.label: float(lost[cause]) for cause in causes},
            events={event: int(core[event]) for event in _EVENTS},
            timeline=timeline.reshape(-1, c.TIMELINE_WIDTH)[:uops],
        )  # fmt: skip

    def program(self, trace: Trace) -> tuple[Rows, Rows]:
        """Rows and a sequence in which a jump has a row of its own for each place that it went to.

        So has an instruction for the times that it misses the µop cache.
        """
        rows, sequence = rows_of(trace.instructions, self.machine), trace.sequence.copy()
        jumps = np.flatnonzero((rows[:, c.TRAITS] & (c.TAKEN | c.CONDITIONAL) != 0)[sequence[:-1]])
        pairs = sequence[jumps].astype(np.int64) << 32 | sequence[jumps + 1]
        edges, edge_of_jump = np.unique(pairs, return_inverse=True)
        twins, targets = rows[edges >> 32], rows[edges & 0xFFFF_FFFF, c.ADDRESS]
        falls_through = targets == twins[:, c.ADDRESS] + twins[:, c.LENGTH]
        falls_through &= twins[:, c.TRAITS] & c.CONDITIONAL != 0
        twins[:, c.TRAITS] = twins[:, c.TRAITS] & ~c.TAKEN | c.TAKEN * ~falls_through
        twins[:, c.TARGET] = np.where(falls_through, twins[:, c.TARGET], targets)
        sequence[jumps] = len(rows) + edge_of_jump
        rows = np.concatenate([rows, twins])
        if not self.machine.pipeline.uop_cache_uops:
            return rows, sequence
        return with_misses(rows, sequence, trace, self.machine)


def simulate(
    trace: Trace, machine: Machine, warm_up: Trace | None = None, recorded_uops: int = 0
) -> Simulation:
    """Times `trace` once `warm_up` (by default the same trace) has filled the caches and predictors."""
    simulator = Simulator(machine)
    simulator.run(trace if warm_up is None else warm_up)
    return simulator.run(trace, recorded_uops)
