"""Lets interleaved blocks take turns by round, for a core whose window reaches across several rounds.

Such a core overlaps the blocks by itself. What it cannot undo are the spills of having the temporaries of
every block live at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

from roundsmith.compiler.schedule.heuristics.view import Candidate, Heuristic, State


def in_turns(pick: Heuristic, longest: int) -> Heuristic:
    """A turn ends where its block has as few live values as it has had of late, or after `longest` picks."""
    levels: dict[int, list[int]] = defaultdict(lambda: [0])
    block = length = 0

    def choose(ready: Sequence[Candidate], state: State) -> Candidate:
        nonlocal block, length
        blocks = [op.block for op in ready]
        waiting, lately = set(blocks) - {0}, levels[block][-longest:]
        # Until its input is loaded, a block has fewer than it ever will again.
        loaded = next((i for i in range(1, len(lately)) if lately[i] <= lately[i - 1]), 0)
        is_over = length >= longest or (length and lately[-1] <= min(lately[loaded:]))
        if waiting and (is_over or block not in waiting):
            block, length = min(waiting, key=lambda other: (len(levels[other]), other)), 0
        picked = pick(list(compress(ready, map({0, block}.__contains__, blocks))), state)
        levels[picked.block].append(levels[picked.block][-1] + picked.live_change)
        length += picked.block == block
        return picked

    return choose
