"""Ends a proof that has had its CPU time. Every other limit of the prover is in steps."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

DEFAULT_SECONDS = 300
Item = TypeVar("Item")
_BETWEEN_LOOKS = 256

_ends = [math.inf]


class OutOfTime(Exception):
    """No `Undecided`, which would only make the prover try another way."""


@contextlib.contextmanager
def within(seconds: float) -> Iterator[None]:
    _ends.append(time.process_time() + seconds)
    try:
        yield
    finally:
        _ends.pop()


def require_time() -> None:
    if time.process_time() > _ends[-1]:
        raise OutOfTime


def in_time(items: Sequence[Item]) -> Iterator[Item]:
    for start in range(0, len(items), _BETWEEN_LOOKS):
        require_time()
        yield from items[start : start + _BETWEEN_LOOKS]
