"""What a heuristic sees: the operations that are ready, and the state of the schedule. Both are read-only."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from random import Random

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.schedule.heuristics.nodes import FILES, Operation
from roundsmith.compiler.schedule.heuristics.progress import Progress, main_file
from roundsmith.compiler.x86.allocate import allocator
from roundsmith.compiler.x86.allocate.problem import FREE, NONE
from roundsmith.compiler.x86.isa.forms import MEMORY, UOP
from roundsmith.compiler.x86.isa.registers import WORKING, registers_in
from roundsmith.compiler.x86.select import graph


class State:
    def __init__(self, progress: Progress, random: Random) -> None:
        self._progress, self._random = progress, random
        self._emitter, self._estimates = progress.emitter, progress.estimates
        self._ready: tuple[Candidate, ...] | None = None
        self._booked: list[int] | None = None
        self._critical_path: int | None = None

    @property
    def ready(self) -> Sequence[Candidate]:
        """In source order. It is empty when the run is done."""
        if self._ready is None:
            # The collector is off while compiling, so the candidates must not refer back to what holds them.
            twin = State(self._progress, self._random)
            self._ready = tuple([Candidate(operation, twin) for operation in self._progress.ready()])
        return self._ready

    def after(self, candidate: Candidate) -> State:
        """The state that picking it would lead to. This one stays as it is."""
        if not any(candidate is each for each in self.ready):
            raise ValueError(f"`after` takes an item of that state's `ready`, not {candidate!r:.60}")
        progress = self._progress.fork()
        for part in candidate._parts:
            progress.run(part)
        return State(progress, self._random)

    @property
    def machine(self) -> Machine:
        return self._progress.effects.machine

    @property
    def random(self) -> Random:
        """Seeded afresh for each loop, from the parameter `seed`."""
        return self._random

    @property
    def uops(self) -> int:
        """Those emitted so far, with the allocator's moves."""
        return self._progress.clock.uops

    @property
    def uops_left(self) -> int:
        """Those still to come, if they need no moves."""
        return self._progress.uops_left

    @property
    def time(self) -> float:
        """`cycle`, with the share of its issue slots that are gone."""
        return self._progress.clock.position

    @property
    def finish(self) -> int:
        """The cycle by which all that is scheduled has its results."""
        return self._progress.clock.finished

    @property
    def cycle(self) -> int:
        """The cycle in which the next instruction can issue, as the scheduler estimates it."""
        return self._progress.clock.cycle

    @property
    def decoder_slot(self) -> int:
        """The decoder that is next in this cycle; only decoder 0 takes an instruction of several µops."""
        return self._progress.clock.decoder % len(self.machine.decoders)

    @property
    def live(self) -> dict[str, int]:
        """How many values are in each register file, and only in memory."""
        where = self._emitter.state.where
        held = [where[value] for value in set(self._emitter.state.held) - {NONE}]
        counts = {name: sum(1 for places in held if places & file) for name, file in FILES.items()}
        return counts | {"memory": where.count(MEMORY)}

    @property
    def registers(self) -> int:
        """How many the kernel works in: the vector registers if it has vectors, else the general ones."""
        return main_file(self._progress.graph).bit_count()

    @property
    def free_registers(self) -> int:
        """Vector registers in vector code, and otherwise general ones."""
        return int(self._emitter.state.now[FREE] & main_file(self._progress.graph)).bit_count()

    @property
    def port_pressure(self) -> dict[str, int]:
        """For each port, the cycles from now on that it is already booked for."""
        return dict(zip(self.machine.ports, self._bookings(), strict=True))

    @property
    def port_demand(self) -> dict[str, float]:
        """For each port, the cycles of work still to come, spread as evenly as its µops allow."""
        levels = [0.0] * len(self.machine.ports)
        for ports, work in self._progress.work_left.items():
            lowest = sorted(registers_in(ports), key=levels.__getitem__)
            # As water fills a basin: the lowest ports come to one level, and those above it get none.
            totals = accumulate((levels[port] for port in lowest), initial=work)
            level = min(total / count for count, total in enumerate(totals) if count)
            for port in lowest:
                levels[port] = max(levels[port], level)
        return dict(zip(self.machine.ports, levels, strict=True))

    def _bookings(self) -> list[int]:
        if self._booked is None:
            clock = self._progress.clock
            self._booked = [(busy >> clock.cycle + 1).bit_count() for busy in clock.busy]
        return self._booked

    @property
    def critical_path(self) -> int:
        """The cycles of the longest chain of operations that are left."""
        if self._critical_path is None:
            self._critical_path = self._progress.critical_path()
        return self._critical_path

    @property
    def scheduled(self) -> int:
        """How many operations of the run are done."""
        return self._progress.scheduled


class Candidate(Operation):
    """An operation that is ready, with what it would cost now."""

    __slots__ = ("_state",)

    def __init__(self, operation: graph.Operation, state: State) -> None:
        super().__init__(operation, state._progress)
        self._state = state

    @property
    def slack(self) -> int:
        """The cycles that it can wait without lengthening the critical path."""
        return max(0, self._state.critical_path - self.height)

    @property
    def port_wait(self) -> int:
        """The pressure on the least busy port of the µop that has the worst choice of ports."""
        booked, timings = self._state._bookings(), self._estimates.timings
        choices = {uop.ports for part in self._parts for each in timings[part.number] for uop in each.uops}
        return max((min(booked[n] for n in registers_in(ports)) for ports in choices if ports), default=0)

    @property
    def stall(self) -> int:
        """The cycles that it would wait for its operands after issuing."""
        clock, where = self._progress.clock, self._state._emitter.state.where
        latest = clock.cycle + 1
        for value in self._inputs:
            for number in registers_in(where[value] & ~MEMORY)[:1]:
                latest = max(latest, clock.ready[number])
        return latest - clock.cycle - 1

    @property
    def _inputs(self) -> list[int]:
        inputs, total = self._estimates.inputs[self._operation.number], self._operation.total
        so_far = self._state._emitter.state.total[total.number] if total else NONE
        return inputs if so_far == NONE else [*inputs, so_far]

    @property
    def live_change(self) -> int:
        """How many more values are live afterwards."""
        emitter, inputs, number = self._state._emitter, self._inputs, self._operation.number
        if self._operation.total and allocator.only_stands_in(emitter.problem, emitter.state, number):
            return len(self._parts) - 1
        uses, change = emitter.state.uses, self._estimates.results[number]
        for value in set(inputs):
            change -= uses[value] == inputs.count(value)
        return change

    @property
    def overwrites_too_soon(self) -> bool:
        """It needs a copy of an input, which waiting for that input's other readers would save."""
        done = self._state._emitter.state.done
        return not all(map(done.__getitem__, self._estimates.rivals[self._operation.number]))

    @property
    def opens_sum(self) -> bool:
        return self._operation.total is not None and not self._state._emitter.is_open(self._operation)

    @property
    def reloads(self) -> int:
        """How many of its inputs are parked in MMX or memory."""
        where = self._state._emitter.state.where
        return len([value for value in self._inputs if where[value] and not where[value] & WORKING])

    @property
    def extra_moves(self) -> float:
        """An estimate of the copies, reloads and evictions that picking it now would add."""
        emitter = self._state._emitter
        p, s, extra = emitter.problem, emitter.state, 0
        for part in self._parts:
            if not allocator.only_stands_in(p, s, part.number):
                form = allocator.choose_form(p, s, part.number, 0)
                cost = allocator.cost_of(p, s, part.number, form, allocator.survey(p, s, part.number))
                opens = part.total is not None and not emitter.is_open(part)
                extra += max(0, cost - part.forms[0].cost + UOP * opens)
        return extra / UOP


Heuristic = Callable[[Sequence[Candidate], State], Candidate]
