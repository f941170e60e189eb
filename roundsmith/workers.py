"""Runs tasks here, on the local cores or on a Dask cluster. Workers keep their caches from task to task."""

import contextlib
import functools
import hashlib
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ProcessPoolExecutor,
    wait,
)
from pathlib import Path
from typing import Any, TypeVar

from roundsmith import backends, compiler, dsl
from roundsmith.dsl.diagnostics import bad_input
from roundsmith.errors import CannotRun, needs_extra

Task = TypeVar("Task")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 10
_ONE_AT_A_TIME = threading.Lock()
"""Compiling changes the interpreter's own settings, so a worker's threads take turns."""


@functools.cache
def code_digest() -> str:
    """Of Roundsmith's own files: two installations that agree on it give the same results."""
    folders = {Path(package.__path__[0]) for package in (backends, compiler, dsl)}
    roots, patterns = (*folders, Path(__file__).parent), ("*.py", "*.toml", "*.lark", "*.cipher")
    paths = {path for root in roots for pattern in patterns for path in root.rglob(pattern)}
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def as_done(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    jobs: int = 1,
    cluster: str | None = None,
    if_lost: Callable[[Task, CannotRun], Result] | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Each task's number and result, as it finishes. Closing the generator cancels the rest.

    `if_lost` stands in for a task whose local process dies, which otherwise stops them all.
    Without a cluster, tasks that are appended meanwhile are run too.
    """
    if cluster is not None and tasks:
        yield from _on_cluster(work, tasks, cluster)
    elif min(jobs, len(tasks)) > 1:
        yield from _on_cores(work, tasks, jobs, if_lost)
    else:
        yield from ((number, work(task)) for number, task in enumerate(tasks))


def _on_cores(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    jobs: int,
    if_lost: Callable[[Task, CannotRun], Result] | None,
) -> Iterator[tuple[int, Result]]:
    """Each worker is an executor of its own, so that one that dies takes no other task with it."""
    # The progress bar has a thread, so forking is not safe.
    context, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    new_worker = functools.partial(ProcessPoolExecutor, 1, context, _follow_parent)
    idle, started = list[ProcessPoolExecutor](), 0
    running: dict[Future[Result], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while started < len(tasks) or running:
            while started < len(tasks) and len(running) < jobs:
                worker = idle.pop() if idle else new_worker()
                with _interrupts_held():
                    running[worker.submit(work, tasks[started])] = started, worker
                started += 1
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, worker = running.pop(future)
                is_lost = isinstance(future.exception(), BrokenExecutor)
                idle.append(new_worker() if is_lost else worker)
                cause = CannotRun("a worker was ended, perhaps for lack of memory; try fewer --jobs")
                if is_lost and if_lost is None:
                    raise cause
                yield number, if_lost(tasks[number], cause) if is_lost and if_lost else future.result()
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        for worker in (*idle, *(worker for _, worker in running.values())):
            worker.shutdown()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A new process inherits the mask, and so says nothing of a Ctrl-C that comes while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow_parent() -> None:
    """Ctrl-C reaches every process of the terminal, and only the parent should speak of it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with, args=(multiprocessing.parent_process(),), daemon=True).start()


def _on_cluster(
    work: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[tuple[int, Result]]:
    with _client(address) as client:
        from distributed import KilledWorker, as_completed

        run = functools.partial(_on_worker, work, code_digest())
        # In a partial, a task is opaque to Dask, which would otherwise rebuild the containers in it.
        calls = (functools.partial(run, task) for task in tasks)
        futures = [client.submit(call, pure=False, priority=-number) for number, call in enumerate(calls)]
        numbers = {future.key: number for number, future in enumerate(futures)}
        try:
            for future in as_completed(futures, loop=client.loop):
                yield numbers[future.key], future.result()
        except (KilledWorker, CancelledError, ImportError) as failure:
            fix = "see that the cluster is up, and that each worker has Roundsmith"
            raise CannotRun(f"--cluster {address}: a task was lost ({failure}); {fix}") from None


@contextlib.contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise CannotRun(needs_extra("--cluster", "Dask", "cluster")) from None
    fix = "give the address that `dask scheduler` prints, as in tcp://HOST:8786"
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except ValueError as failure:
        raise bad_input(f"--cluster {address}", f"{failure}", fix) from None
    except OSError:
        raise CannotRun(f"--cluster {address}: no scheduler answers there; {fix}") from None
    with client:
        try:
            client.wait_for_workers(1, _PATIENCE_SECONDS)
        except TimeoutError:
            raise CannotRun(f"--cluster {address}: it has no worker; run `dask worker {address}`") from None
        yield client


def _on_worker(work: Callable[[Task], Result], digest: str, task: Task) -> Result:
    if digest != code_digest():
        raise CannotRun("a worker of the cluster has another version of Roundsmith; install this one there")
    with _ONE_AT_A_TIME:
        return work(task)
