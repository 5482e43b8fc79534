"""Which requests are let into a vLLM replica, and in what order."""

import asyncio

import pytest

from spyrl_server.sampling.sampler import SamplingRequest
from spyrl_server.sampling.vllm.admission import Admission

pytestmark = pytest.mark.anyio


class Callers:
    def __init__(self, admission):
        self.admission, self.inside, self.tasks = admission, [], {}

    async def come(self, game, tokens, **more):
        async def stay():
            async with self.admission.room_for(SamplingRequest(game, "performer", **more), tokens):
                self.inside.append(game)
                await asyncio.Event().wait()

        self.tasks[game] = asyncio.create_task(stay())
        await asyncio.sleep(0)

    async def leave(self, *games):
        for game in games:
            self.tasks[game].cancel()
        await asyncio.sleep(0.01)


async def test_older_games_go_first_as_the_cache_has_room_and_people_at_once():
    callers = Callers(Admission(requests=10, tokens=100))
    for game in (5, 9, 7, 1):
        await callers.come(game, 60)
    await callers.come(20, 60, urgent=True)
    assert callers.inside == [5, 20]
    await callers.leave(5, 20)
    await callers.leave(7)  # it gives up while it waits
    await callers.leave(1)
    assert callers.inside == [5, 20, 1, 9]
    await callers.leave(9)


async def test_a_request_larger_than_the_cache_goes_alone_and_requests_are_counted():
    callers = Callers(Admission(requests=2, tokens=100))
    for game, tokens in enumerate([500, 1, 1, 1]):
        await callers.come(game, tokens)
    assert callers.inside == [0]
    await callers.leave(0)
    assert callers.inside == [0, 1, 2]
    await callers.leave(1, 2, 3)
