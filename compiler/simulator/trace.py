"""What a call executed."""

from dataclasses import dataclass, field

import numpy as np
from iced_x86 import Instruction

from roundsmith.compiler.simulator.records import Rows, Words


@dataclass(frozen=True, eq=False)
class Trace:
    #: Each instruction that ran, once, in order of address.
    instructions: tuple[Instruction, ...] = field(repr=False)
    #: For each step, its index in `instructions`.
    sequence: Rows
    #: For each step, its data address or UNKNOWN_ADDRESS. A copy has the address written in the upper half.
    addresses: Words
    #: What the call returned in eax.
    result: int = 0

    def __len__(self) -> int:
        return len(self.sequence)

    def counts(self) -> Words:
        """How often each of `instructions` ran."""
        return np.bincount(self.sequence, minlength=len(self.instructions))
