"""The one thread that runs torch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class TorchThread:
    """Players and trainer take turns on it.

    Side by side they would fight over the same cores and GPU memory, and a second thread's OpenMP
    team slows the first one's even while it is idle.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "compute")

    async def __call__[T](self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(work))

    def now[T](self, work: Callable[[], T]) -> T:
        """Do the work and wait for it, for a caller that is not on an event loop."""
        return self._thread.submit(work).result()
