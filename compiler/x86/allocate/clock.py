"""A quick estimate of when each instruction runs, to steer the scheduler. Reports use the simulator."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Sequence

from roundsmith.compiler.machines import Core, Machine, Role
from roundsmith.compiler.x86.isa.effects import Effects, EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.compiler.x86.isa.registers import REGISTER_COUNT, registers_in


class Clock:
    """It knows latencies, ports, the issue width and the window. Of the decoders, only whose turn it is."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.cycle = 0
        """In which the latest µop was issued."""
        self.slots = 0
        """The issue slots of that cycle that are gone."""
        self.decoder = self.uops = self.finished = 0
        self.ready = [0] * REGISTER_COUNT
        self.busy = [0] * len(machine.ports)
        """For each port, a bit for each cycle in which it is taken."""
        self.retirements = [0] * max(1, machine.window - machine.issue_width + 1)
        entries = machine.pipeline.reservation_station or machine.window
        self.starts = [0] * max(1, (entries) - machine.issue_width + 1)
        """A heap of the cycles in which the entries of the reservation station come free."""

    def copy(self) -> Clock:
        twin = copy.copy(self)
        twin.ready, twin.busy = self.ready[:], self.busy[:]
        twin.retirements, twin.starts = self.retirements[:], self.starts[:]
        return twin

    @property
    def position(self) -> float:
        return self.cycle + self.slots / self.machine.issue_width

    def run(self, effects: Effects) -> None:
        machine, ready, busy, uops = self.machine, self.ready, self.busy, effects.timing.uops
        pipeline, is_in_order = machine.pipeline, machine.core is Core.PAIRED
        following = self.decoder + 1 if len(uops) <= machine.decoders[self.decoder] else 1
        self.decoder = (following) % len(machine.decoders)
        address = data = result = 0
        for number in registers_in(effects.addresses):
            address = max(address, ready[number])
        for number in registers_in(effects.reads):
            data = max(data, ready[number])
        for position, uop in enumerate(uops):
            # A µop that is fused with the one before shares its slot, and its place in the window.
            takes_a_slot = position < effects.timing.slots
            place = (self.uops - (not takes_a_slot)) % len(self.retirements)
            room = 0 if is_in_order else max(self.retirements[place] * takes_a_slot, self.starts[0])
            if room > self.cycle or (takes_a_slot and self.slots >= pipeline.issue_width):
                self.cycle, self.slots = max(room, self.cycle + 1), 0
            self.slots += takes_a_slot
            has_address = uop.role is Role.LOAD or uop.role is Role.STORE_ADDRESS
            start = earliest = max(self.cycle + 1, address if has_address else max(data, result))
            chosen = -1
            for port in registers_in(uop.ports):
                taken = busy[port] >> earliest
                free = earliest + (taken ^ (taken + 1)).bit_length() - 1
                if chosen < 0 or free <= start:
                    start, chosen = free, port
            if chosen >= 0:
                busy[chosen] |= ((1 << (uop.busy or 1)) - 1) << start
            if uop.role is not Role.STORE_ADDRESS:
                result = start + uop.latency
            if is_in_order and start + uop.busy - 2 > self.cycle:
                self.cycle, self.slots = start + uop.busy - 2, 1
            self.finished = max(self.finished, start + uop.latency)
            self.retirements[place] = self.finished + pipeline.retire_delay + 1
            heapq.heapreplace(self.starts, start + pipeline.station_hold + 1)
            self.uops += takes_a_slot
        for number in registers_in(effects.writes):
            ready[number] = result


def cycles_a_trip(code: Sequence[Instruction], effects: EffectsTable) -> float:
    clock = Clock(effects.machine)
    for instruction in code:
        clock.run(effects.of(instruction))
    return clock.position
