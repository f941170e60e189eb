"""The ways in which a run ends early."""

from roundsmith.prove.graph import Term


class Undecided(Exception):
    """The prover cannot follow the code or the spec here. That says nothing about the kernel."""


class Violation(Exception):
    """The code does what no kernel may, whatever the data."""


class MayStray(Undecided):
    """An address that depends on data is not known to stay in bounds. It leaves them if `flag` is set."""

    def __init__(self, cause: str, flag: Term) -> None:
        super().__init__(cause)
        self.flag = flag


class Impossible(Exception):
    """No call that a claim is about takes this path."""
