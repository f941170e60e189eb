"""What the analyses find."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from roundsmith.compiler.ir.core import Origin
from roundsmith.compiler.ir.exports import EVERY_EXPORT
from roundsmith.compiler.leaks.names import code_at, name_in_spec
from roundsmith.dsl.diagnostics import Place

_KEY_SETUP = frozenset(row.name for row in EVERY_EXPORT if row.argument("key"))
_MOST_SUBJECTS = 4


class Kind(StrEnum):
    ADDRESS = "address"
    BRANCH = "branch"
    VARIABLE_TIME = "variable_time"

    @property
    def phrase(self) -> str:
        return "variable-time instruction" if self is Kind.VARIABLE_TIME else f"secret {self}"


@dataclass(frozen=True)
class Leak:
    kind: Kind
    function: str
    exports: tuple[str, ...]
    """The functions of the C API that can reach it."""
    operation: str
    """The mnemonic of the instruction, or the opcode in the IR."""
    region: str
    """For an address, the table or array that it lies in, by the compiler's name."""
    origin: Origin
    offset: int | None
    """Within the machine code, where there is any."""

    @property
    def is_in_key_setup(self) -> bool:
        return _KEY_SETUP.issuperset(self.exports)

    @property
    def array(self) -> str:
        """The spec's name for `region`, or nothing."""
        return name_in_spec(self.region, self.origin.place)

    @property
    def code(self) -> str:
        """Its line of the spec."""
        return code_at(self.origin.place) if self.origin.place else ""


class SpecLine(NamedTuple):
    """The leaks of one kind that come from one line of a spec."""

    place: Place | None
    kind: Kind
    leaks: list[Leak]

    @property
    def exports(self) -> list[str]:
        return list(dict.fromkeys(name for leak in self.leaks for name in leak.exports))

    @property
    def subjects(self) -> list[str]:
        """What is indexed, as far as the spec has names for it; for the other kinds, the operations."""
        if self.kind is not Kind.ADDRESS:
            return sorted({leak.operation for leak in self.leaks})
        return sorted({name for leak in self.leaks if (name := leak.array)})

    @property
    def description(self) -> str:
        subjects = self.subjects
        shown = ", ".join(subjects[:_MOST_SUBJECTS]) + ", ..." * (len(subjects) > _MOST_SUBJECTS)
        return f"{self.kind.phrase}: {shown}" if shown else self.kind.phrase


def by_line(leaks: Iterable[Leak]) -> list[SpecLine]:
    groups: dict[tuple[str, int, Kind], list[Leak]] = defaultdict(list)
    for leak in leaks:
        place = leak.origin.place
        groups[place.source.name if place else "", place.line if place else 0, leak.kind].append(leak)
    return [SpecLine(group[0].origin.place, key[2], group) for key, group in sorted(groups.items())]
