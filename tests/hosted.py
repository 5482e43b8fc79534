"""A real game server on loopback, with scripted players, and a trainer's words to it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from spyrl_server.api.hosting import listen
from spyrl_server.config.folder import RunFolder
from spyrl_server.methods.spy.schedule import Phase
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.records import Metrics, Publication, Update
from spyrl_server.sampling.judge import judge_for
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.store import Store, open_store
from spyrl_trainer.connection.client import ServerClient, connect
from spyrl_trainer.connection.queues import Queue, queue_for
from spyrl_trainer.launch.importing import sources_for
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.serving import GameServer
from tests.scripted import ScriptedSampler


def publication(version, step, games=(), since=0, checkpoint=0):
    numbers = dict.fromkeys(Metrics.model_fields, step / 10) | {
        "games": 3,
        "game_tokens": 100,
        "games_without_signal": 0,
        "figures": {},
    }
    metrics = Metrics(
        **numbers | {"step": step, "phase": Phase.DETECTION if step % 2 else Phase.PERFORMING}
    )
    update = Update(metrics=metrics, games=list(games)) if step else None
    return Publication(
        version=version,
        since=since,
        step=step,
        checkpoint=checkpoint,
        phase=Phase.DETECTION,
        update=update,
    )


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (result := await condition()):
            await asyncio.sleep(0.02)
    return result


async def evaluate_twice(server, before, after):
    for step, output in enumerate([before, after]):
        server.players.say = lambda _, output=output: f"Answer: {output}"
        await server.client.publish(publication(step, step))
        evaluation = await server.client.evaluate(step)
    return evaluation


@dataclass
class Hosted:
    http: httpx.AsyncClient
    client: ServerClient
    players: ScriptedSampler
    store: Store
    folder: RunFolder
    queue: Queue
    since: int = 0

    async def get(self, path, **params):
        return (await self.http.get(path, params=params)).raise_for_status().json()

    async def games(self, **params):
        return (await self.get("/api/games", limit=1000, **params))["items"]

    async def begin(self, last_step=100):
        await self.client.publish(publication(0, 0))
        await self.client.deal_through(last_step)

    async def resume(self, version, step, games=()):
        """As a trainer that has started again, and remembers no games."""
        await self.queue.acknowledge(10**6, self.since)
        self.since = version
        await self.client.publish(publication(version, step, games, since=version))

    async def take(self, step):
        games = await until(lambda: self.queue.poll(step, self.since))
        return sorted(games, key=lambda game: game.slot)

    async def train(self, step, version, checkpoint=0):
        ids = [game.game for game in await self.take(step)]
        await self.client.publish(publication(version, step, ids, self.since, checkpoint))
        await self.queue.acknowledge(step, self.since)
        return ids


@asynccontextmanager
async def hosted(settings, tokenizer, grader=None, **script):
    config, folder = settings.config, RunFolder(settings.config.run.dir)
    folder.claim()
    players = ScriptedSampler(tokenizer, **script)
    prompter = Prompter(settings.task, config.game, tokenizer)
    with (
        listen(config.server) as listener,
        open_store(config, folder, writing=True, task=settings.task) as store,
    ):
        store.imports.add(sources_for(settings))
        player = EpisodePlayer(method_of(settings), prompter, players, judge_for(config.judge))
        server = GameServer(folder, store, player, grader, listener)
        async with server.running(asyncio.Event()) as url, connect(url, folder.token()) as http:
            client = ServerClient(http)
            async with queue_for(config, folder, client) as queue:
                yield Hosted(http, client, players, store, folder, queue)
