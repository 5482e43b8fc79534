"""The seam through which finished games reach the trainer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Protocol

from redis.asyncio import Redis
from redis.exceptions import RedisError, ResponseError

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import Config
from spyrl_server.episode.rollout import Rollout
from spyrl_server.orchestration.redis_relay import FIELD, GROUP, connect_redis, stream_key
from spyrl_server.progress import log
from spyrl_trainer.connection.client import ServerClient

_POLL_SECONDS = 1.0


class Queue(Protocol):
    """A source of each update's finished games."""

    async def poll(self, step: int, since: int) -> list[Rollout]:
        """All of the step's games or, if they are not all in after a moment, none.

        `since` is the first policy version that this trainer published.
        """

    async def acknowledge(self, step: int, since: int) -> None:
        """The server has recorded this step, so its games can go."""


class DirectQueue:
    """Takes games straight from the game server, which has them in its database."""

    def __init__(self, server: ServerClient) -> None:
        self._server = server

    async def poll(self, step: int, since: int) -> list[Rollout]:
        return await self._server.rollouts(step)

    async def acknowledge(self, step: int, since: int) -> None:
        """Nothing was copied, so nothing has to go."""


class RedisQueue:
    """Takes games from a Redis stream. One that comes twice lands in the same slot."""

    def __init__(self, redis: Redis, run_id: str, games_per_step: int) -> None:
        self._redis, self._run_id, self._per_step = redis, run_id, games_per_step
        self._games: dict[int, Rollout] = {}
        self._slots: dict[bytes, int] = {}
        """The slot of each entry that is not yet acknowledged."""
        self._down = False

    async def poll(self, step: int, since: int) -> list[Rollout]:
        slots = range((step - 1) * self._per_step, step * self._per_step)
        while not all(slot in self._games for slot in slots):
            if not await self._read(stream_key(self._run_id, since)):
                return []
        return [self._games[slot] for slot in slots]

    async def acknowledge(self, step: int, since: int) -> None:
        first_needed, key = step * self._per_step, stream_key(self._run_id, since)
        self._games = {slot: game for slot, game in self._games.items() if slot >= first_needed}
        if spent := [entry for entry, slot in self._slots.items() if slot < first_needed]:
            try:
                await self._redis.xack(key, GROUP, *spent)
                await self._redis.xdel(key, *spent)
            except RedisError:
                return  # they go with the next step's
            for entry in spent:
                del self._slots[entry]

    async def _read(self, key: str) -> bool:
        """Whether anything came."""
        try:
            entries = await self._new_entries(key) or await self._lost_on_the_way(key)
        except RedisError as error:
            # A ResponseError means that there is no stream just now; the server makes a new one.
            if not (self._down or isinstance(error, ResponseError)):
                log.warning("Waiting for Redis: %s", error)
                self._down = True
            await asyncio.sleep(_POLL_SECONDS / 4)
            return False
        self._down = False
        for entry, fields in entries:
            game = Rollout.decode(fields[FIELD])
            self._games[game.slot], self._slots[entry] = game, game.slot
        return bool(entries)

    async def _lost_on_the_way(self, key: str) -> list[Any]:
        """Entries that Redis delivered just as the connection broke."""
        pending: Any = await self._redis.xpending_range(key, GROUP, "-", "+", count=2**31)
        lost = [each["message_id"] for each in pending if each["message_id"] not in self._slots]
        claimed: Any = await self._redis.xclaim(key, GROUP, GROUP, 0, lost) if lost else []
        return list(claimed)

    async def _new_entries(self, key: str) -> list[Any]:
        block = int(1000 * _POLL_SECONDS)
        streams: Any = await self._redis.xreadgroup(GROUP, GROUP, {key: ">"}, count=64, block=block)
        return list(streams[0][1]) if streams else []


@asynccontextmanager
async def queue_for(
    config: Config, folder: RunFolder, server: ServerClient
) -> AsyncIterator[Queue]:
    if config.server.redis_url is None:
        yield DirectQueue(server)
        return
    async with aclosing(connect_redis(config.server.redis_url)) as redis:
        yield RedisQueue(redis, folder.run_id, config.train.games_per_step)
