"""The heuristics that come with Roundsmith. Each is a function that makes a `pick` from its parameters."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from roundsmith.compiler.schedule.heuristics.options import Option
from roundsmith.compiler.schedule.heuristics.strategy import Strategy
from roundsmith.compiler.schedule.heuristics.turns import in_turns
from roundsmith.compiler.schedule.heuristics.view import Candidate, Heuristic, State

_PLENTY = 8


class _Weights(NamedTuple):
    moves: float
    sunk: float
    haste: float
    opening: float
    live: float
    stall: float
    patience: float
    ports: float
    height: float
    order: float


def _cheapest(
    ready: Sequence[Candidate], state: State, w: _Weights, gain: Callable[[Candidate], float] = lambda op: 0
) -> Candidate:
    crowding = w.live / max(1, state.free_registers)
    is_impatient = not state.machine.is_wide
    has_plenty = state.free_registers > _PLENTY or state.registers > 2 * _PLENTY
    if len(ready) == 1 or (has_plenty and not is_impatient):
        # A large window hides the waiting, and nothing is short of a register.
        return ready[0]

    def cost(c: Candidate, extra_moves: float) -> float:
        # A reload has to be paid for some time, whatever is picked now.
        avoidable = w.moves * (extra_moves - w.sunk * c.reloads) + crowding * c.live_change
        avoidable += w.haste * (c.overwrites_too_soon or c.makes_mask) + w.opening * c.opens_sum
        waiting = w.stall * max(0, c.stall - w.patience) + w.ports * c.port_wait if is_impatient else 0
        return avoidable + waiting - w.height * c.height + w.order * c.position - gain(c)

    # Moves take long to count, so they are counted only for what could still win.
    best = math.inf, 0
    for least, rank in sorted((cost(c, 0), rank) for rank, c in enumerate(ready)):
        if least <= best[0] or w.moves < 0:
            extra_moves = ready[rank].extra_moves
            best = min(best, (cost(ready[rank], extra_moves) if extra_moves else least, rank))
    return ready[best[1]]


def source() -> Heuristic:
    """The spec's own order, with interleaved blocks taking turns."""
    return lambda ready, state: ready[0]


def random() -> Heuristic:
    """Any ready operation."""
    return lambda ready, state: state.random.choice(ready)


def critical_path(reach: int = 16) -> Heuristic:
    """What can start soonest, and of those the head of the longest chain."""
    return lambda ready, state: min(ready[:reach], key=lambda op: (op.stall, -op.height))


def port_pressure(reach: int = 16, feed: float = 0.6, margin: float = 0.6) -> Heuristic:
    """Keeps the ports with the most work to come fed, and spares them in its forms and spills."""
    weights = _Weights(1.8, 0.3, 14, 1.3, 1.6, 1.25, 0.8, 0.5, 0.04, 0.022)

    def pick(ready: Sequence[Candidate], state: State) -> Candidate:
        demand, booked = state.port_demand, state.port_pressure
        most = max(demand.values())
        hunger = {port: feed * _price(demand[port], most) / (1 + booked[port]) for port in demand}
        return _cheapest(ready[:reach], state, weights, lambda op: _at(hunger, op.ports))

    def select(options: Sequence[Option], state: State) -> Option:
        usual = options[0]
        return _lightest(
            [o for o in options if o.registers == usual.registers and o.uops <= usual.uops], state
        )

    def evict(options: Sequence[Option], state: State) -> Option:
        places = [o for o in options if _but_for_places(o) == _but_for_places(options[0])]
        # A value comes back from MMX sooner than from memory, which no price shows.
        return _lightest(places, state, margin)

    return Strategy(pick, select=select, evict=evict)


def _but_for_places(option: Option) -> object:
    """The allocator knows best which value can go, and which register later operations want."""
    return [each.register for each in option.evictions], option.registers[-1:], len(option.mnemonics)


def _lightest(options: Sequence[Option], state: State, margin: float = 0.1) -> Option:
    """On the ports and the issue slots. The first stays unless another saves `margin` cycles."""
    demand, width = state.port_demand, state.machine.issue_width
    most = max(*demand.values(), issuing := state.uops_left / width)
    prices, slot = {port: _price(demand[port], most) for port in demand}, _price(issuing, most) / width
    return min(options, key=lambda o: _at(prices, o.ports) + slot * o.uops + margin * (o is not options[0]))


def _price(demand: float, most: float) -> float:
    """1 for the bottleneck, and next to nothing for what has half as much to do."""
    return (demand / most) ** 4 if most else 0


def _at(prices: Mapping[str, float], uops: Mapping[str, float]) -> float:
    return sum(prices[port] * count for port, count in uops.items())


def register_pressure(reach: int = 16) -> Heuristic:
    """What leaves the fewest values live, and of those what needs the fewest moves."""
    cost = attrgetter("overwrites_too_soon", "live_change", "extra_moves")
    return lambda ready, state: min(ready[:reach], key=cost)


def goodman_hsu(threshold: int = 2, reach: int = 16) -> Heuristic:
    """The critical path while `threshold` registers are free, and register pressure when fewer are."""
    for_speed, for_room = critical_path(reach), register_pressure(reach)
    return lambda ready, state: (for_speed if state.free_registers >= threshold else for_room)(ready, state)


def decoder(reach: int = 4) -> Heuristic:
    """An instruction of several µops for the first decoder, and simple ones for the others."""

    def pick(ready: Sequence[Candidate], state: State) -> Candidate:
        is_first = state.decoder_slot == 0
        return min(ready[:reach], key=lambda op: (op.extra_moves, op.needs_first_decoder != is_first))

    return pick


def balanced(
    moves: float = 2.2,
    sunk: float = 0.5,
    haste: float = 10,
    opening: float = 1.9,
    live: float = 2,
    stall: float = 1.4,
    patience: float = 1.3,
    ports: float = 0.2,
    height: float = 0.04,
    order: float = 0.015,
    reach: int = 16,
    turn: int = 32,
) -> Heuristic:
    """Weighs extra moves, register and port pressure, waiting, the critical path and source order."""
    weights = _Weights(moves, sunk, haste, opening, live, stall, patience, ports, height, order)

    def pick(ready: Sequence[Candidate], state: State) -> Candidate:
        return _cheapest(ready[:reach], state, weights)

    by_round = in_turns(pick, turn) if turn else pick
    return lambda ready, state: (by_round if state.machine.is_wide else pick)(ready, state)


class _Path(NamedTuple):
    state: State
    order: tuple[int, ...] = ()
    done: int = 0
    """A bit for each position in `order`."""
    detours: int = 0
    """How far down the advice its picks were, in all."""


def beam(
    width: int = 3, branches: int = 2, thrift: float = 0.3, live: float = 0.5, trust: float = 0.5
) -> Heuristic:
    """Keeps the `width` best partial schedules, and tries after each the picks that `balanced` likes best."""
    # Taking turns needs a memory of one schedule, and here there are several.
    advise, plan = balanced(turn=0), list[int]()

    def cost(path: _Path) -> float:
        state = path.state
        end, uops = state.time + state.uops_left / state.machine.issue_width, state.uops + state.uops_left
        return end + thrift * uops + live * sum(state.live.values()) + trust * path.detours

    def longer(path: _Path) -> Iterator[_Path]:
        left = list(path.state.ready)
        for rank in range(min(branches, len(left))):
            left.remove(op := advise(left, path.state))
            order, done = (*path.order, op.position), path.done | 1 << op.position
            yield _Path(path.state.after(op), order, done, path.detours + rank)

    def search(start: State) -> tuple[int, ...]:
        kept = [_Path(start)]
        while kept[0].state.ready:
            best: dict[int, _Path] = {}
            for path in sorted((child for parent in kept for child in longer(parent)), key=cost):
                best.setdefault(path.done, path)
            kept = list(best.values())[:width]
        return kept[0].order

    def pick(ready: Sequence[Candidate], state: State) -> Candidate:
        if not state.scheduled:
            plan[:] = reversed(search(state))
        position = plan.pop()
        return next(op for op in ready if op.position == position)

    return pick


BUILTIN: dict[str, Callable[..., Heuristic]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        source, random, critical_path, port_pressure, register_pressure, goodman_hsu, decoder, balanced, beam,
    )
}  # fmt: skip
"""A parameter that is an `int` is a count, of 1 or more."""
CHANCY = ("random",)
"""Those whose result depends on the seed."""
DEFAULT = "balanced"
