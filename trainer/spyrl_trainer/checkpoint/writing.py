"""Tensors go to disk while the next update runs. Only their copying holds the trainer up."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import psutil

type Writing = Future[None]
"""It is done when the files are whole."""

_SPARE_BYTES = 2**32


class Writer:
    """Does the steps of one folder in order, on a thread of its own, until one of them fails."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "writer")
        self._last: Writing = Future()
        self._last.set_result(None)

    def then(self, step: Callable[[], None]) -> None:
        """A step holds its tensors until it is done. So where memory is short, this waits."""
        before = self._last

        def after_the_last() -> None:
            before.result()
            step()

        self._last = self._thread.submit(after_the_last)
        if psutil.virtual_memory().available < _SPARE_BYTES:
            wait([self._last])

    def close(self) -> Writing:
        self._thread.shutdown(wait=False)
        return self._last
