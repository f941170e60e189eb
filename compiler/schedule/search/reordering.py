"""Random changes to an order that keep each item after those that it depends on. Compiled by Numba."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roundsmith.compiler.simulator.jit import inlined, outlined
from roundsmith.compiler.simulator.records import Words

Costs = NDArray[np.float64]


class Groups(NamedTuple):
    """A list of ints for each item: those of item n are `members[first[n] : first[n + 1]]`."""

    first: Words
    members: Words


def groups_of(lists: Sequence[Sequence[int]]) -> Groups:
    first = np.cumsum([0, *map(len, lists)], dtype=np.int64)
    return Groups(first, np.array([member for members in lists for member in members], np.int64))


def new_generator(seed: int) -> Words:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64) | 1


@inlined
def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    for position in range(len(source)):
        target[position] = source[position]


@outlined
def below(generator: Words, limit: int) -> int:
    """Marsaglia's xorshift, so that a seed gives the same search everywhere."""
    x = generator[0]
    x ^= x << 13
    x ^= x >> 7 & (1 << 57) - 1
    x ^= x << 17
    generator[0] = x
    return int((x >> 20 & (1 << 40) - 1) % limit)


@outlined
def tolerance(generator: Words, temperature: float) -> float:
    """How much worse a change may make things, and still be kept."""
    return float(-temperature * np.log((1 + below(generator, 1 << 20)) / (1 << 20)))


@outlined
def distance(generator: Words, longest: int) -> int:
    """Mostly short, and either way."""
    length = 1 + below(generator, 1 + below(generator, longest))
    return length if below(generator, 2) else -length


@outlined
def shift(
    order: Words, rank: Words, before: Groups, after: Groups, scratch: Words, start: int, length: int, by: int
) -> int:
    """Moves `length` items from `start`, with whatever must go along. Gives the first place changed."""
    direction = 1 if by > 0 else -1
    origin = start if by > 0 else start + length - 1
    goal = min(max(origin + by + direction * (length - 1), 0), len(order) - 1)
    blockers = before if by > 0 else after
    moving, kept = 0, origin
    for place in range(origin, goal + direction, direction):
        item = order[place]
        goes = abs(place - origin) < length
        for link in range(blockers.first[item], blockers.first[item + 1]):
            goes = goes or rank[blockers.members[link]] < 0
        if goes:
            scratch[moving], rank[item] = item, -1
            moving += 1
        else:
            order[kept], rank[item] = item, kept
            kept += direction
    for position in range(moving):
        order[kept], rank[scratch[position]] = scratch[position], kept
        kept += direction
    return min(origin, goal)
