"""The game server with instant players: games a second, memory, and routes among 100,000 games.

python -m benchmarks.server [--database-url postgresql://...] [--redis-url redis://...] [--http]

Give it a scratch database: it leaves its rows there. The stand-in for the trainer shares the
server's process, so its work counts against the server.
"""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median

import httpx
import psutil
import typer
from sqlalchemy import literal, text

from benchmarks.instant import InstantSampler
from benchmarks.routes import Tour
from benchmarks.speed import MODEL
from benchmarks.stand_in import stand_in
from spyrl_server.api.hosting import listen
from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.corpus import Source, demo
from spyrl_server.corpus.types import Document
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.schedule import Phase
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.play.method import needs_of
from spyrl_server.records import Metrics, Publication, Update
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.sampling.vllm.sampler import VllmSampler
from spyrl_server.store import Store, open_store, tables
from spyrl_trainer.connection.client import ServerClient, connect
from spyrl_trainer.connection.queues import Queue, queue_for
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.serving import GameServer, GraderOn

GAMES_PER_STEP, DOCUMENTS, STORED_GAMES, STORED_UPDATES = 256, 600, 100_000, 10_000


def update_of(step: int, games: list[int]) -> Update:
    figures = dict.fromkeys(Metrics.model_fields, 1) | {
        "step": step,
        "figures": {},
        "phase": Phase.JOINT,
    }
    return Update(metrics=Metrics.model_validate(figures), games=games)


async def play(client: ServerClient, queue: Queue, steps: int) -> None:
    update, start = None, time.perf_counter()
    for step in range(steps + 1):
        if step:
            while not (games := await queue.poll(step, 0)):
                pass
            update = update_of(step, [game.game for game in games])
            print(f"step {step}: {psutil.Process().memory_info().rss / 2**20:.0f} MiB")
        await client.publish(
            Publication(
                version=step, since=0, step=step, checkpoint=step, phase=Phase.JOINT, update=update
            )
        )
        await client.deal_through(steps)
        await queue.acknowledge(step, 0)
    print(f"{steps * GAMES_PER_STEP / (time.perf_counter() - start):.1f} games a second")


def fill(store: Store, steps: int, games: int = STORED_GAMES) -> None:
    """Copy the played games until there are enough."""
    played = steps * GAMES_PER_STEP
    with store.database.write() as rows:
        for offset in range(played, games, played):
            for table in (tables.games, tables.seats, tables.votes, tables.trainings):
                key = table.c.id if table is tables.games else table.c.game_id
                changed = {key.name: key + offset, "slot": literal(None)}
                copies = rows.select(table, *(changed.get(each.name, each) for each in table.c))
                rows.run(table.insert().from_select(list(table.c), copies.where(key <= played)))
        later = [update_of(step, []).metrics for step in range(steps + 1, STORED_UPDATES + 1)]
        rows.insert(tables.updates, [{"step": m.step, "metrics": m.model_dump()} for m in later])
        last = dict.fromkeys(("version", "step", "checkpoint"), STORED_UPDATES)
        rows.insert(tables.policies, [last | {"since": 0, "phase": Phase.JOINT}])
        rows.run(text("ANALYZE"))


async def tour(http: httpx.AsyncClient, games: int, step: int) -> dict[str, str]:
    """Each route's median and slowest call, in milliseconds."""
    for evaluated in (0, step):
        await ServerClient(http).evaluate(evaluated)
    await (timed := Tour(http, games, DOCUMENTS)).take()
    return {r: f"{1000 * median(s):.0f} ({1000 * max(s):.0f})" for r, s in timed.seconds.items()}


@asynccontextmanager
async def serving(
    run: Path, document_tokens: int, *overrides: str
) -> AsyncIterator[tuple[GameServer, httpx.AsyncClient, Queue]]:
    """Its players answer in process, unless the overrides name a stand-in for vLLM."""
    own = [f"run.dir={run}", f"model.name={MODEL}", "server.port=0"]
    own += [f"game.max_document_tokens={document_tokens}"]
    settings = load_settings("summarization", [*own, *overrides])
    config, folder, method = settings.config, RunFolder(run), SpyGame(settings)
    folder.claim()
    tokenizer, random, reports = ChatTokenizer(MODEL), Random(0), demo.reports()
    prompter, players = Prompter(settings.task, config.game, tokenizer), InstantSampler(tokenizer)
    player = EpisodePlayer(method, prompter, players)
    if url := config.server.players_url:
        needs = replace(needs_of(method, prompter), longest=None)
        player = EpisodePlayer(method, prompter, VllmSampler(url, config, needs, folder.run_id))
    with listen(config.server) as listener, open_store(config, folder, writing=True) as store:
        words = " ".join(reports).split()
        texts = (" ".join(random.sample(words, document_tokens)) for _ in range(DOCUMENTS))
        found = (Document(each, f"generated:{n}") for n, each in enumerate(texts))
        store.imports.add([Source("generated", "", 0, lambda _: found)])
        server = GameServer(folder, store, player, GraderOn(TorchThread()), listener)
        async with (
            server.running(asyncio.Event()) as address,
            connect(address, folder.token()) as http,
            queue_for(config, folder, ServerClient(http)) as queue,
        ):
            yield server, http, queue


@asynccontextmanager
async def played(
    run: Path, document_tokens: int, steps: int, *overrides: str
) -> AsyncIterator[tuple[Store, httpx.AsyncClient]]:
    """A server on which so many updates' games have been played."""
    games = f"train.games_per_step={GAMES_PER_STEP}"
    async with serving(run, document_tokens, games, *overrides) as (server, http, queue):
        await play(ServerClient(http), queue, steps)
        yield server.store, http


async def rate(steps: int, *overrides: str) -> None:
    with tempfile.TemporaryDirectory() as folder, stand_in(MODEL) as url:
        async with played(
            Path(folder, "run"), 8000, steps, *overrides, f"server.players_url={url}"
        ):
            pass


async def measure(steps: int, *overrides: str) -> None:
    overrides += ("data.held_out=0.2", "eval.score=overlap")
    with tempfile.TemporaryDirectory() as folder:
        async with played(Path(folder, "large"), 8000, steps, *overrides) as (store, http):
            fill(store, steps)
            await ServerClient(http).deal_through(steps)  # the server takes up the copied policy
            large = await tour(http, STORED_GAMES, steps)
        async with played(Path(folder, "small"), 800, 1, *overrides) as (_, http):
            small = await tour(http, GAMES_PER_STEP, 1)
    print(f"\n| Median (slowest), ms | {GAMES_PER_STEP} games | {STORED_GAMES:,} games |")
    print("|---|---|---|")
    for route in large:
        print(f"| `{route}` | {small[route]} | {large[route]} |")


def main(
    database_url: str = "null", redis_url: str = "null", steps: int = 8, http: bool = False
) -> None:
    """--http gives only the games a second, with a stand-in for vLLM in another process."""
    urls = f"server.database_url={database_url}", f"server.redis_url={redis_url}"
    asyncio.run((rate if http else measure)(steps, *urls))


if __name__ == "__main__":
    typer.run(main)
