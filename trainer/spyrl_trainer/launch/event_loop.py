"""Running a coroutine from ordinary code, even beside a running event loop, as in a notebook."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from spyrl_server.errors import first_cause
from spyrl_server.progress import log


def run_to_end[T](work: Coroutine[Any, Any, T], stop: asyncio.Event | None = None) -> T:
    """Do the work on an event loop of its own, in another thread, and wait for its result.

    A KeyboardInterrupt sets `stop` and waits on. With no `stop`, or the second time, it cancels
    the work and is raised.
    """
    loop, ended = asyncio.new_event_loop(), threading.Event()
    task = loop.create_task(work)

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    def tell(call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has just ended
            loop.call_soon_threadsafe(call)

    threading.Thread(target=drive, name="spyrl", daemon=True).start()
    while not ended.is_set():
        try:
            ended.wait(0.1)
        except KeyboardInterrupt:
            if stop is None:
                tell(task.cancel)
                ended.wait()
                raise
            log.info("Stopping after the work in hand. Press Ctrl-C again to stop at once.")
            tell(stop.set)
            stop = None
    try:
        return task.result()
    except ExceptionGroup as errors:
        cause = first_cause(errors)
        raise cause from cause.__cause__
