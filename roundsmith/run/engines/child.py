"""Calls a function in a new Python process, and collects what it yields until it ends or dies."""

import contextlib
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CHILD = "from roundsmith.run.engines.child import serve; serve()"


@dataclass(frozen=True)
class Harvest(Generic[Item]):
    items: list[Item]
    status: int | None
    """None if time ran out."""
    last_words: str


def collect(generator: Callable[..., Iterator[Item]], *arguments: object, seconds: float) -> Harvest[Item]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
    status: int | None
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD], input=pickle.dumps((generator, arguments)),
            capture_output=True, env=environment, timeout=seconds,
        )  # fmt: skip
        output, errors, status = done.stdout, done.stderr, done.returncode
    except subprocess.TimeoutExpired as expired:
        output, errors, status = expired.stdout or b"", b"", None
    stream, items = io.BytesIO(output), []
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            items.append(pickle.load(stream))
    return Harvest(items, status, errors.decode(errors="replace").strip().rpartition("\n")[2])


def serve() -> None:
    generator, arguments = pickle.load(sys.stdin.buffer)
    for item in generator(*arguments):
        sys.stdout.buffer.write(pickle.dumps(item))
        sys.stdout.buffer.flush()
