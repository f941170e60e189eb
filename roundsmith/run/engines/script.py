"""A list of calls to make in a child process, and what comes back. Nothing here depends on the ABI."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

STACK = "the stack"
Edge = Literal["start", "end"]
Access = Literal["read", "write", "execute"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory between two guard pages. A new buffer takes over the pages of the last with its name."""

    name: str
    size: int
    edge: Edge | None = None
    """The end that touches a guard page, as nearly as `align` allows."""
    skew: int = 0
    """With no `edge`, the address modulo 64."""
    align: int = 1
    is_secret: bool = False
    """Under Memcheck, its contents count as undefined."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class U64:
    """An argument of type `uint64_t`; a plain `int` is a `uint32_t`."""

    value: int

    def __str__(self) -> str:
        return str(self.value)


class Size(int):
    """An argument of type `size_t`."""


Argument = Buffer | U64 | int


@dataclass(frozen=True, eq=False)
class Write:
    """Fills a buffer, and lays a known pattern on both sides of it."""

    buffer: Buffer
    data: bytes


@dataclass(frozen=True, eq=False)
class Copy:
    source: Buffer
    destination: Buffer


@dataclass(frozen=True, eq=False)
class Read:
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Call:
    symbol: str
    arguments: tuple[Argument, ...] = ()
    read_only: tuple[Buffer, ...] = ()
    """Buffers whose pages refuse writes during the call."""
    stack_skew: int = 0
    """The stack pointer before the call, modulo 64."""
    status: int | None = None
    """What it must return, if anything."""
    stack_shown: int = 0
    """If it is not 0, the registers come back as `residue`, with this many bytes of the stack."""


Step = Write | Copy | Read | Call


@dataclass(frozen=True)
class Contents:
    data: bytes
    stray: int | None = None
    """The offset, from the buffer's start, of a byte outside it that was changed."""


@dataclass(frozen=True)
class Work:
    """What one call took, as far as its emulator can tell."""

    instructions: int | None
    cycles: int | None
    stack_bytes: int
    digest: int
    """Of all that its timing can show."""


@dataclass(frozen=True)
class Return:
    value: int
    """As a C `int`."""
    clobbered: tuple[str, ...] = ()
    """What the ABI tells a function to keep, and this call did not."""
    direction_flag: bool = False
    mmx_in_use: bool = False
    below_stack: str | None = None
    """In a traced run, an access below the stack pointer and any red zone."""
    out_of_bounds: str | None = None
    """In a traced run, an access beside a buffer."""
    residue: Mapping[str, bytes] = field(default_factory=dict)
    work: Work | None = None
    """Off x86."""


@dataclass(frozen=True)
class Crash:
    step: int
    cause: str
    endless: bool = False
    buffer: Buffer | None = None
    """The buffer at or beside the address that was refused."""
    inside: bool = False
    """Whether that address is in `buffer`, which must then have been read-only."""


@dataclass
class Outcome:
    """One result for each step that ran; a `Write` and a `Copy` give None."""

    results: list[Contents | Return | None] = field(default_factory=list)
    crash: Crash | None = None


@dataclass
class Script:
    """Steps that depend on no other script."""

    steps: list[Step] = field(default_factory=list)

    def buffer(
        self, name: str, data: bytes, edge: Edge | None = None, skew: int = 0, align: int = 1
    ) -> Buffer:
        buffer = Buffer(name, len(data), edge, skew, align)
        self.steps.append(Write(buffer, data))
        return buffer

    def call(self, symbol: str, *arguments: Argument) -> None:
        self.steps.append(Call(symbol, arguments))

    def read(self, buffer: Buffer) -> None:
        self.steps.append(Read(buffer))
