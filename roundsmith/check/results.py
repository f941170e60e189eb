"""What a check found, as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from roundsmith.dsl.signature import Vector

Status = Literal["passed", "failed", "not run"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str = ""
    """What was covered, what went wrong first, or why the check did not run."""
    failing: tuple[Vector, ...] = field(default=(), repr=False)
    """The vectors that the interpreter fails."""
    hint: str = ""


@dataclass(frozen=True)
class Report:
    """A check that does not apply to the subject has no finding."""

    subject: str
    """`interpreter`, or the back end."""
    findings: tuple[Finding, ...]
    engine: str = ""
    """`native`, `emulated`, `qemu`, `bochs`, `s51` or `hosted`; empty if no compiled code ran."""

    def having(self, status: Status) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == status]

    @property
    def exit_status(self) -> int:
        return exit_status([self])


def exit_status(reports: Iterable[Report]) -> int:
    """1 if anything failed, else 3 if anything (or everything) did not run, else 0."""
    statuses = {finding.status for report in reports for finding in report.findings}
    return 1 if "failed" in statuses else 0 if statuses == {"passed"} else 3
