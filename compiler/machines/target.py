"""All that the passes know of a CPU: an instruction set, and apart from it a core that times it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from roundsmith.compiler.ir.core import READS, Op
from roundsmith.compiler.ir.operations import work_of
from roundsmith.compiler.machines.model import Machine


class Cost(NamedTuple):
    """Of one instruction."""

    ports: Sequence[int]
    """For each cycle of a port that it takes, the set of those that will do."""
    slots: int
    latency: int
    length: int


class Target(Protocol):
    @property
    def machine(self) -> Machine:
        """The core: its width and its caches."""

    @property
    def bits(self) -> int:
        """Of a general register."""

    @property
    def vector_bits(self) -> int:
        """0 if it has no vectors."""

    @property
    def most_arguments(self) -> int:
        """That a call within a kernel passes in registers."""

    @property
    def word_registers(self) -> int:
        """How many words one block can keep out of memory."""

    def registers(self, vector_bytes: int) -> int:
        """How many vectors of this size it holds, or with 0 how many words."""

    def has(self, name: str, lane: int, bits: int) -> bool:
        """`name` is in `ir/vectors.py`, or is `broadcast` or `gather`."""

    def cost(self, op: Op) -> Sequence[Cost]: ...

    def overwritten(self, op: Op) -> Sequence[Op]:
        """The operands of a vector's operation, if any, of which one must give up its register."""


@dataclass(frozen=True)
class Portable:
    """Any CPU that LLVM knows: words, no vectors, and one instruction for each operation."""

    machine: Machine
    bits: int
    vector_bits: int = 0
    most_arguments: int = 8
    word_registers: int = 15

    def registers(self, vector_bytes: int) -> int:
        return self.word_registers

    def has(self, name: str, lane: int, bits: int) -> bool:
        return False

    def cost(self, op: Op) -> Sequence[Cost]:
        latencies = {"none": 0, "simple": 1, "shift": 1, "multiply": 3, "divide": 20}
        is_access = op.opcode in (*READS, "store")
        latency = self.machine.pipeline.load_latency if is_access else latencies[work_of(op)]
        return [Cost((), 1, latency, 4)] if latency else []

    def overwritten(self, op: Op) -> Sequence[Op]:
        return ()
