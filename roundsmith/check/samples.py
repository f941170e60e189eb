"""Seeded random inputs. Every check of a cipher gets the same keys, so the model schedules each once."""

import random
from collections.abc import Sequence

from roundsmith.dsl.signature import Signature

BLOCKS = 13
"""Enough for every tail of a kernel that interleaves up to six blocks, after a whole group."""

_KEY_LENGTHS = 4


def most_blocks(widest_step: int) -> int:
    """Every count of blocks up to this one is tried."""
    return max(BLOCKS, 3 * widest_step)


def long_count(block_bytes: int) -> int:
    """More blocks than 16 bits can count, unless they would take more than 64 MiB."""
    return min((1 << 16) + 1283, (1 << 26) // block_bytes)


def sample_keys(signature: Signature, seed: int) -> list[bytes]:
    """One key of each length; of many lengths, the shortest, the longest and some between."""
    rng = random.Random(f"keys {seed}")
    return [rng.randbytes(bits // 8) for bits in spread(signature.key_bits or [0], _KEY_LENGTHS, rng)]


def spread(choices: Sequence[int], count: int, rng: random.Random) -> list[int]:
    if len(choices) <= count:
        return list(choices)
    return [choices[0], *sorted(rng.sample(choices[1:-1], count - 2)), choices[-1]]


def wrong_lengths(allowed: Sequence[int]) -> list[int]:
    """Bit lengths beside the right ones, in bytes by mistake, or right only in their low bits."""
    edges = {*allowed[:3], *allowed[-3:]}
    near = {bits + step for bits in edges for step in (-64, -32, -8, -1, 1, 4, 8, 32, 64, 1 << 16, 1 << 31)}
    others = {0, 2**32 - 1, 2**32 - 8, allowed[-1] // 8, 2 * allowed[-1]}
    return sorted(bits for bits in (near | others) - set(allowed) if bits >= 0)


def cut(data: bytes, sizes: Sequence[int], rng: random.Random) -> list[bytes]:
    """Pieces of `data`, each with a size drawn from `sizes`."""
    pieces, start = [], 0
    while start < len(data):
        size = rng.choice(sizes)
        pieces.append(data[start : start + size])
        start += size
    return pieces


def cuttings(data: bytes, block: int, rng: random.Random) -> list[list[bytes]]:
    """Ways to hand over `data` that meet a partial-block buffer empty, part full and exactly full."""
    edges = sorted({0, 1, block - 1, block, block + 1, 2 * block - 1, 2 * block + 1, 5 * block + 2})
    halves = [[data[:size], data[size:]] for size in edges]
    scattered = [cut(data, sizes, rng) for sizes in (edges, edges, edges, range(2 * block + 2))]
    head = 2 * block + 1
    return [*halves, *scattered, [*cut(data[:head], [1], rng), data[head:]]]
