"""Simulated annealing over the order of finished instructions, for the decoders and the register reads.

Registers stay as they are, so a trial only has to simulate a window and what follows close behind it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roundsmith.compiler.schedule.search.reordering import (
    Costs,
    Groups,
    below,
    copy,
    distance,
    groups_of,
    new_generator,
    shift,
    tolerance,
)
from roundsmith.compiler.schedule.search.scoring import (
    WARMING_TRIPS,
    cycles_a_trip,
    ends_of,
    loop_rows,
    progress,
)
from roundsmith.compiler.simulator.core import advance_in_l1
from roundsmith.compiler.simulator.jit import entry, inlined
from roundsmith.compiler.simulator.model import model_of, new_state
from roundsmith.compiler.simulator.records import Rows, Words
from roundsmith.compiler.x86.allocate.dependences import dependences
from roundsmith.compiler.x86.emit.frame import Frame
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction

_WINDOW = 24
_LOOK = 24
"""Instructions between comparisons with the order in hand."""
_GRACE = 3.0
_UNLIMITED = 1e18


class _Work(NamedTuple):
    # One of each for each machine
    models: Words
    weights: Costs
    rows: Rows
    origins: Words
    cores: Words
    # For the loop
    addresses: Words
    order: Words
    """Without the jump back, which is the last row."""
    rank: Words
    before: Groups
    after: Groups
    generator: Words
    # Room to work in
    sequence: Rows
    places: Words
    saved: Words
    scratch: Words
    costs: Costs


@inlined
def _advance(w: _Work, cores: Words, start: int, count: int) -> float:
    """Goes on round the loop, past its end if need be. Gives the mean progress of the machines."""
    place, total = start % (len(w.order) + 1), 0.0
    for position in range(count):
        row = w.order[place] if place < len(w.order) else place
        w.sequence[position], w.places[position] = row, w.addresses[row]
        place = place + 1 if place < len(w.order) else 0
    for machine in range(len(cores)):
        advance_in_l1(w.models[machine], w.rows[machine], w.sequence, w.places, 0, count, cores[machine])
        total += w.weights[machine] * progress(w.models[machine], cores[machine], 0.0)
    return total


@inlined
def _holds_up(w: _Work, start: int, looks: int, allowance: float) -> bool:
    for machine in range(len(w.cores)):
        copy(w.cores[machine], w.origins[machine])
    for look in range(looks):
        w.costs[1, look] = _advance(w, w.cores, start + look * _LOOK, _LOOK)
        grace = 0.0 if look == looks - 1 else 2 * _GRACE if look < 2 else _GRACE
        if w.costs[1, look] > w.costs[0, look] + allowance + grace:
            return False
    copy(w.costs[0, :looks], w.costs[1, :looks])
    return True


@entry
def _sweep(w: _Work, trials: int, temperature: float, reach: int) -> None:
    """Works through the loop, window by window, starting from the pipelines in `origins`."""
    total = len(w.order)
    for start in range(0, total, _WINDOW // 2):
        stop = min(total, start + 2 * _WINDOW)
        order = w.order[start:stop]
        # The end must leave the pipeline in the state that the whole next trip was arranged for.
        most = w.costs.shape[1]
        looks = most if start + _WINDOW >= total else min(most, max(3, reach // _LOOK))
        _holds_up(w, start, looks, _UNLIMITED)
        copy(w.saved, order)
        for _ in range(trials):
            for _ in range(1 + below(w.generator, 2)):
                place = start + below(w.generator, min(_WINDOW, total - start))
                length = min(1 + below(w.generator, 1 + below(w.generator, 3)), total - place)
                by = max(start - place, min(distance(w.generator, 12), stop - place - length))
                if by:
                    shift(w.order, w.rank, w.before, w.after, w.scratch, place, length, by)
            if _holds_up(w, start, looks, tolerance(w.generator, temperature)):
                copy(w.saved, order)
            else:
                for position in range(stop - start):
                    order[position] = w.saved[position]
                    w.rank[w.saved[position]] = start + position
        _advance(w, w.origins, start, _WINDOW // 2 if start + _WINDOW // 2 < total else total + 1 - start)


class Polisher:
    def __init__(
        self, code: Sequence[Instruction], frame: Frame, effects: EffectsTable, doubt: float, seed: int
    ) -> None:
        """`doubt` is the weight of the two machines whose unverified parameters are all low, and all high.

        They keep the search from tuning the code to a guess.
        """
        machine, before = effects.machine, dependences(code, effects)
        self._machines = [machine, *(ends_of(machine) if doubt else ())]
        rows = [loop_rows(code, frame, each) for each in self._machines]
        models = [model_of(each) for each in self._machines]
        after: list[list[int]] = [[] for _ in code]
        for position, others in enumerate(before):
            for other in sorted(others):
                after[other].append(position)
        self._work = _Work(
            models=np.array([np.resize(model, max(map(len, models))) for model in models]),
            weights=np.array([1 - doubt, doubt / 2, doubt / 2][: len(models)]),
            rows=np.array([table for table, _ in rows]), origins=np.array([new_state() for _ in models]),
            cores=np.array([new_state() for _ in models]), addresses=rows[0][1], order=np.arange(len(code)),
            rank=np.arange(len(code)), before=groups_of([sorted(others) for others in before]),
            after=groups_of(after), generator=new_generator(seed), sequence=np.zeros(_LOOK, np.int32),
            places=np.zeros(_LOOK, np.int64), saved=np.zeros(2 * _WINDOW, np.int64),
            scratch=np.zeros(len(code), np.int64), costs=np.zeros((2, len(code) // _LOOK + 3)),
        )  # fmt: skip
        self.best, self.best_cycles, self.best_on_default = list(range(len(code))), _UNLIMITED, _UNLIMITED
        self._judge()

    def run(self, trials: int, temperature: float, reach: int) -> float:
        """One sweep, which judges a change by the next `reach` instructions. Gives the mean cycles."""
        windows = -(-len(self.best) // (_WINDOW // 2))
        _sweep(self._work, max(1, trials // windows), temperature, reach)
        return self._judge()

    def consider(self, order: Sequence[int]) -> None:
        self._work.order[:] = order
        self._judge()
        self.go_back_to_best()

    def go_back_to_best(self) -> None:
        w = self._work
        w.order[:] = self.best
        w.rank[w.order] = np.arange(len(w.order))
        sequence = np.append(w.order, len(w.order)).astype(np.int32)
        for model, rows, core in zip(w.models, w.rows, w.origins, strict=True):
            core[:] = new_state()
            for _ in range(WARMING_TRIPS):
                advance_in_l1(model, rows, sequence, w.addresses[sequence], 0, len(sequence), core)

    def _judge(self) -> float:
        w = self._work
        sequence = np.append(w.order, len(w.order))
        pairs = zip(w.rows, self._machines, strict=True)
        each = [cycles_a_trip(rows[sequence], w.addresses[sequence], m) for rows, m in pairs]
        cycles = sum(weight * figure for weight, figure in zip(w.weights.tolist(), each, strict=True))
        if cycles <= self.best_cycles:
            self.best, self.best_cycles, self.best_on_default = w.order.tolist(), cycles, each[0]
        return float(cycles)
