"""A quick estimate of when each instruction runs, to steer the scheduler. Reports use the simulator."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from roundsmith.compiler.machines import Core, Machine, Role
from roundsmith.compiler.x86.isa.effects import Effects, EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.compiler.x86.isa.registers import REGISTER_COUNT, registers_in

_LOAD, _STORE_ADDRESS = Role.LOAD, Role.STORE_ADDRESS
_EARLY = 2
"""So that decoding does not hold up the first µop."""


class _Traits(NamedTuple):
    width: int
    station_hold: int
    retire_delay: int
    decodes: bool
    decoding_lead: int
    """The cycles by which the decoders can run ahead."""
    binds_ports: bool
    has_one_result_a_port: bool
    is_in_order: bool


def _traits_of(machine: Machine) -> _Traits:
    pipeline, is_in_order = machine.pipeline, machine.core is Core.PAIRED
    is_narrow = not (machine.is_wide or is_in_order)
    return _Traits(
        pipeline.issue_width,
        pipeline.station_hold,
        pipeline.retire_delay,
        decodes=is_narrow and not pipeline.trace_cache,
        decoding_lead=1 + (pipeline.decode_queue or machine.window) // pipeline.issue_width,
        binds_ports=is_narrow and bool(pipeline.bind_ports_at_rename),
        has_one_result_a_port=is_narrow and bool(pipeline.one_result_a_port),
        is_in_order=is_in_order,
    )


class Clock:
    """It knows latencies, ports, the issue width and the window.

    On a core without a µop cache it also knows the decoders, and that a µop may be bound to a port early.
    """

    __slots__ = (
        "busy", "bytes_left", "cycle", "decoded", "decoder", "finished", "machine", "ready", "results",
        "retirements", "slots", "starts", "traits", "uops", "waited",
    )  # fmt: skip

    def __init__(self, machine: Machine) -> None:
        self.machine, self.traits = machine, _traits_of(machine)
        self.cycle = 0
        """In which the latest µop was issued."""
        self.slots = 0
        """The issue slots of that cycle that are gone."""
        self.decoder = self.uops = self.finished = 0
        self.decoded, self.bytes_left = -_EARLY, 0
        self.waited = 0
        """The cycles that all µops have spent between issuing and starting."""
        self.ready = [0] * REGISTER_COUNT
        self.busy, self.results = [0] * len(machine.ports), [0] * len(machine.ports)
        """For each port, a bit for each cycle in which it is taken, and in which it gives a result."""
        self.retirements = [0] * max(1, machine.window - machine.issue_width + 1)
        entries = machine.pipeline.reservation_station or machine.window
        self.starts = [0] * max(1, entries - machine.issue_width + 1)
        """A heap of the cycles in which the entries of the reservation station come free."""

    def copy(self) -> Clock:
        twin = Clock.__new__(Clock)
        twin.machine, twin.traits, twin.cycle, twin.slots = self.machine, self.traits, self.cycle, self.slots
        twin.decoder, twin.decoded, twin.bytes_left = self.decoder, self.decoded, self.bytes_left
        twin.uops, twin.finished, twin.waited = self.uops, self.finished, self.waited
        twin.ready, twin.busy, twin.results = self.ready[:], self.busy[:], self.results[:]
        twin.retirements, twin.starts = self.retirements[:], self.starts[:]
        return twin

    @property
    def position(self) -> float:
        return self.cycle + self.slots / self.traits.width

    def _decode(self, length: int, uops: int) -> None:
        decoders, pipeline = self.machine.decoders, self.machine.pipeline
        is_first = not self.decoder or uops > decoders[self.decoder]
        if self.traits.decodes:
            if length > self.bytes_left:
                is_first, self.bytes_left = True, pipeline.fetch_bytes
            is_first = is_first or 0 < pipeline.simple_decoder_bytes < length
            self.bytes_left -= length
            self.decoded = max(self.decoded, self.cycle - self.traits.decoding_lead) + is_first
        self.decoder = (1 if is_first else self.decoder + 1) % len(decoders)

    def run(self, effects: Effects) -> None:
        width, hold, retire_delay, _, _, binds, has_one_result, is_in_order = self.traits
        ready, busy, retirements, starts = self.ready, self.busy, self.retirements, self.starts
        cycle, slots, timing = self.cycle, self.slots, effects.timing
        self._decode(effects.length, len(timing.uops))
        address = data = result = 0
        for number in registers_in(effects.addresses):
            if ready[number] > address:
                address = ready[number]
        for number in registers_in(effects.reads):
            if ready[number] > data:
                data = ready[number]
        for position, uop in enumerate(timing.uops):
            # A µop that is fused with the one before shares its slot, and its place in the window.
            takes_a_slot, role, latency = position < timing.slots, uop.role, uop.latency
            place = (self.uops - (not takes_a_slot)) % len(retirements)
            room = 0 if is_in_order else max(retirements[place] * takes_a_slot, starts[0], self.decoded + 1)
            if room > cycle or (takes_a_slot and slots >= width):
                cycle, slots = max(room, cycle + 1), 0
            slots += takes_a_slot
            has_address = role is _LOAD or role is _STORE_ADDRESS
            start = earliest = max(cycle + 1, address) if has_address else max(cycle + 1, data, result)
            chosen, ports = -1, registers_in(uop.ports)
            if binds and len(ports) > 1:
                ports = (_least_waited_for(ports, busy, max(0, cycle - hold)),)
            for port in ports:
                taken = (busy[port] | self.results[port] >> latency) >> earliest
                free = earliest + (taken ^ (taken + 1)).bit_length() - 1
                if chosen < 0 or free <= start:
                    start, chosen = free, port
            if chosen >= 0:
                busy[chosen] |= ((1 << (uop.busy or 1)) - 1) << start
                if has_one_result and latency:
                    self.results[chosen] |= 1 << start + latency
            if role is not _STORE_ADDRESS:
                result = start + latency
            self.waited += start - cycle - 1
            if is_in_order and start + uop.busy - 2 > cycle:
                cycle, slots = start + uop.busy - 2, 1
            if start + latency > self.finished:
                self.finished = start + latency
            retirements[place] = self.finished + retire_delay + 1
            heapq.heapreplace(starts, start + hold + 1)
            self.uops += takes_a_slot
        self.cycle, self.slots = cycle, slots
        for number in registers_in(effects.writes):
            ready[number] = result


def _least_waited_for(ports: Sequence[int], busy: Sequence[int], since: int) -> int:
    best, fewest = -1, 0
    for port in ports:
        waiting = (busy[port] >> since).bit_count()
        if best < 0 or waiting <= fewest:
            best, fewest = port, waiting
    return best


def cycles_a_trip(code: Sequence[Instruction], effects: EffectsTable) -> float:
    clock = Clock(effects.machine)
    for instruction in code:
        clock.run(effects.of(instruction))
    return clock.position
