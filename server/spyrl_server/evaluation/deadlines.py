"""Calls that may never end, made in worker processes that are killed after a deadline.

loky starts a worker without importing the caller's main module, so this works from a script with
no `__main__` guard, from a notebook and from any thread. No signal of the caller's is touched.
"""

import math
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

_MOST_WORKERS = 8
_CALLS_PER_WORKER = 64
"""A worker takes about as long to start as this many calls take, so fewer do not earn another."""
_IDLE_SECONDS = 300
_SPARE_BYTES = 2 * 2**30


class _Pool:
    """The workers that all threads share. Each has one process, so its death loses one call."""

    def __init__(self) -> None:
        self.size: int = min(_MOST_WORKERS, cpu_count())
        self.reset()

    def reset(self) -> None:
        """Start with no worker, as a forked child must."""
        self.turns = threading.Semaphore(self.size)
        self.idle: list[ProcessPoolExecutor] = []


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def results_within[T](seconds: float, calls: Sequence[Callable[[], T]]) -> list[T | None]:
    """The result of each call, or None for one that ran out of time, memory or stack.

    The deadline counts processor time, so a busy machine gives the same results as an idle one.
    """
    workers = min(_pool.size, math.ceil(len(calls) / _CALLS_PER_WORKER))
    with ThreadPoolExecutor(max(1, workers)) as threads:
        return list(threads.map(partial(_result_within, seconds), calls))


def _result_within[T](seconds: float, call: Callable[[], T]) -> T | None:
    with _pool.turns:
        worker = _live_worker()
        try:
            result: T = worker.submit(_call_or_die, seconds, call).result()
        except (BrokenProcessPool, MemoryError, RecursionError) as error:
            if isinstance(error, BrokenProcessPool) and error.__cause__:
                raise  # The call could not be loaded in the worker, which is no fault of its input.
            return None
        _pool.idle.append(worker)
        return result


def _live_worker() -> ProcessPoolExecutor:
    """A worker that has just answered, so that an earlier death is not blamed on the next call."""
    with suppress(IndexError, BrokenProcessPool):
        worker = _pool.idle.pop()
        worker.submit(os.getpid).result()
        return worker
    worker = ProcessPoolExecutor(
        1, timeout=_IDLE_SECONDS, initializer=_prepare, initargs=(os.getpid(),)
    )
    worker.submit(os.getpid).result()
    return worker


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to handle.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    with suppress(ValueError, OSError):  # There may be a lower limit already, and macOS has none.
        limit = psutil.Process().memory_info().vms + _SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _call_or_die[T](seconds: float, call: Callable[[], T]) -> T:
    # With no handler the kernel ends the process, even inside one endless multiplication in C.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return call()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
