"""Doing the slow parts of an import on every core, in processes whose memory is bounded.

The processes are loky's. Unlike those of multiprocessing, they neither copy a parent that has
threads nor run the user's script again, so a server, a notebook and a bare script are all safe.
"""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import current_process
from threading import main_thread
from typing import Any, cast
lazy import resource

lazy from loky import ProcessPoolExecutor, cpu_count, get_reusable_executor

from spyrl_server.corpus.formats import failure
from spyrl_server.corpus.limits import MIB, WORKER_BYTES
from spyrl_server.corpus.types import Document, Item, Rejection

_AHEAD_FOR_A_CORE, _AHEAD_BYTES = 16, 256 * MIB
"""How many items, and how many bytes, may wait behind a job that is not finished."""
_IDLE_SECONDS = 10
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""NumPy would reserve memory for a thread on every core, which counts against a worker's limit."""
_CRASHED = f"its reader crashed: it may be damaged, or need over {WORKER_BYTES // MIB:,} MiB"


@dataclass(frozen=True)
class Job:
    """The reading of one file, in parts that may each run in another process."""

    source: str
    size: int
    parts: Sequence[Callable[[], Any]]
    join: Callable[..., Iterable[Item]] = lambda items: items
    """Gets the result of each part."""


@cache
def cores() -> int:
    """The number of cores that this process may use, within a container's quota too."""
    with suppress(RuntimeError):  # loky cannot be imported once the main thread has ended
        return int(cpu_count())
    return 1


def finished[T](items: Iterable[T | Job]) -> Iterator[T | Item]:
    """The same items in the same order, with each job's results in its place."""
    waiting: deque[tuple[T | Job, list[Future[Any]]]] = deque()
    held = 0
    try:
        for item in items:
            if not (waiting or isinstance(item, Job)):
                yield item
                continue
            waiting.append((item, list(map(_start, item.parts)) if isinstance(item, Job) else []))
            held += _size(item)
            while waiting and (
                len(waiting) > _AHEAD_FOR_A_CORE * cores()
                or held > _AHEAD_BYTES
                or all(future.done() for future in waiting[0][1])
            ):
                held -= _size(waiting[0][0])
                yield from _results(*waiting.popleft())
        while waiting:
            yield from _results(*waiting.popleft())
    finally:
        for _, futures in waiting:
            for future in futures:
                future.cancel()


def begun[T](work: Callable[[], T]) -> Callable[[], T]:
    """Begin some work on another core, if there is one. The function returned gives its result."""
    return partial(_result, work, _start(work)) if cores() > 1 else work


def _size(item: object) -> int:
    if isinstance(item, Job):
        return item.size * len(item.parts)
    return len(item.text) if isinstance(item, Document) else 0


def _start(part: Callable[[], Any]) -> Future[Any]:
    """Hand a part to a worker, or run it here if this process cannot have workers."""
    future: Future[Any] = Future()
    try:
        if pool := _pool():
            future = pool.submit(part)
        else:
            future.set_result(part())
    except Exception as error:  # it is reported in the job's turn
        future.set_exception(error)
    return future


def _pool() -> Executor | None:
    """Python lets neither a daemon start processes, nor a thread that outlives the main one."""
    if not current_process().daemon and main_thread().is_alive():
        with suppress(RuntimeError):  # the main thread has ended just now
            pool = get_reusable_executor(
                cores(), timeout=_IDLE_SECONDS, initializer=_confine, env=_ONE_THREAD
            )
            return cast(Executor, pool)
    return None


def _results[T](item: T | Job, futures: list[Future[Any]]) -> Iterable[T | Item]:
    if not isinstance(item, Job):
        return [item]
    try:
        return list(item.join(*map(_result, item.parts, futures, strict=True)))
    except BrokenExecutor:
        return [Rejection(item.source, _CRASHED)]
    except Exception as error:  # each format's library has many of its own
        return [Rejection(item.source, failure(error, item.source))]


def _result(part: Callable[[], Any], future: Future[Any]) -> Any:
    """One crash fails every job in the pool, so each is tried again alone before it is blamed."""
    try:
        return future.result()
    except BrokenExecutor:
        with ProcessPoolExecutor(1, initializer=_confine, env=_ONE_THREAD) as alone:
            return alone.submit(part).result()


def _confine() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    with suppress(ImportError, ValueError):  # the system has no such limit, or has a lower one
        resource.setrlimit(resource.RLIMIT_DATA, (WORKER_BYTES, WORKER_BYTES))
