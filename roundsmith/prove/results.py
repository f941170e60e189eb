"""What a proof found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["proved", "failed", "undecided"]
EXIT_STATUSES: dict[Status, int] = {"proved": 0, "failed": 1, "undecided": 3}


@dataclass(frozen=True)
class Counterexample:
    ekey: bytes
    input: bytes
    in_place: bool
    where: str
    """What differs: `block 2`, `the result`, or a variable of the state."""
    expected: bytes
    actual: bytes
    key: bytes | None = None
    """The key, or one that gives this eKey if one was found."""
    reads_junk: bool = False
    """The result also depends on an address, or on a register or memory that nothing has set."""


@dataclass(frozen=True)
class Claim:
    """That one export does what the spec says, for the keys of one variant, all data and all lengths."""

    function: str
    key_bits: tuple[int, ...]
    status: Status
    detail: str = ""
    counterexample: Counterexample | None = None
    target: str = ""
    """In a library of several."""


@dataclass(frozen=True)
class Proof:
    claims: tuple[Claim, ...]
    proved: tuple[str, ...]
    """What a proved claim says."""
    not_proved: tuple[str, ...]
    """The functions with a claim that is not proved."""

    @property
    def status(self) -> Status:
        statuses = {claim.status for claim in self.claims}
        return "failed" if "failed" in statuses else "proved" if statuses == {"proved"} else "undecided"

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]
