"""Letting requests into vLLM in the order of their priority, and only as its cache has room."""

import asyncio
import heapq
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

from spyrl_server.sampling.sampler import SamplingRequest


class Admission:
    """The queue before one replica.

    An older game goes first, so that its vote finds its document still in the cache. A person who
    is waiting goes in at once.
    """

    def __init__(self, requests: int, tokens: float) -> None:
        self._requests, self._tokens = requests, tokens
        """The room that is left."""
        self._inside = 0
        self._waiting: list[tuple[tuple[bool, int], int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    @asynccontextmanager
    async def room_for(self, request: SamplingRequest, tokens: int) -> AsyncIterator[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (request.priority, next(self._arrivals), tokens, turn))
        self._let_in()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._inside, self._tokens = self._inside - 1, self._tokens + tokens
            self._let_in()

    def _let_in(self) -> None:
        while self._waiting:
            (patient, _), _, tokens, turn = self._waiting[0]
            full = self._inside >= self._requests or tokens > self._tokens
            if full and patient and self._inside and not turn.cancelled():
                return
            heapq.heappop(self._waiting)
            if not turn.cancelled():
                self._inside, self._tokens = self._inside + 1, self._tokens - tokens
                turn.set_result(None)
