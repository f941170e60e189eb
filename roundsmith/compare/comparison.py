"""The results of `compare`. The names of the fields are the keys of its JSON."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from roundsmith.compare.published import Published, Source

TITLES = {
    "keys": "Speed by key length, in cycles",
    "speed": "Key setup and encryption, in cycles",
    "sizes": "Cycles a byte to key and encrypt, or to hash, a text of each size",
    "hash": "Speed as a hash: one key setup and one block for a cipher, a long text for a hash",
    "rounds": "Speed at the minimal secure rounds, with a 128-bit key",
}
BUDGET = "budget"
"""The only table of a CPU that is no x86."""
TEXT_SIZES = tuple(16 << doublings for doublings in range(12))


@dataclass(frozen=True)
class Entrant:
    spec: str
    params: tuple[tuple[str, int | str], ...] = ()
    """Its value of each param that has several in the comparison."""

    def __str__(self) -> str:
        return " ".join([self.spec, *(f"{name}={value}" for name, value in self.params)])


def entrants(specs: Sequence[str], sweep: Mapping[str, Sequence[int | str]]) -> list[Entrant]:
    """Each spec with every combination of the values."""
    combinations = [tuple(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
    return [Entrant(spec, params) for spec in specs for params in combinations]


@dataclass(frozen=True)
class Row:
    cipher: str
    """The spec as it was named, and any params that tell two versions of it apart."""
    key_bits: int | None
    figures: dict[str, float]
    published: list[Published] = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Failure:
    cipher: str
    message: str
    is_bad_input: bool = False


@dataclass(frozen=True)
class Comparison:
    target: str
    emit: str
    timing: str
    """How our figures were found: `simulated` or `measured`."""
    defines: dict[str, int | str]
    tables: dict[str, list[Row]]
    sources: dict[str, Source]
    """The papers that the tables cite."""
    failures: list[Failure]
    cpu: str | None = None
    """What they were measured on."""
    constant_time: bool = False
