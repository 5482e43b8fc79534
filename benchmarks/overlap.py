"""How busy the players and the trainer keep each other, when their work takes equally long.

The server, the queue and the loop are real. The players and the learner only wait.
"""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spyrl_server.sampling.vllm.reload_barrier import ReloadBarrier

from benchmarks.instant import InstantSampler
from benchmarks.shapes import Shape
from spyrl_server.api.hosting import listen
from spyrl_server.config.folder import RunFolder
from spyrl_server.corpus import sources_of
from spyrl_server.episode.actions import Reply
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.sampling.sampler import Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.store import open_store
from spyrl_trainer.connection.client import ServerClient, connect
from spyrl_trainer.connection.queues import queue_for
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.launch.serving import GameServer, GraderOn
from spyrl_trainer.loop import Trainer
from spyrl_trainer.update.learner import Learner, Report

STEPS, GAMES, STEP_SECONDS, RELOAD_SECONDS = 7, 16, 6.0, 0.2


class Work:
    def __init__(self) -> None:
        self.spans: list[tuple[float, float]] = []

    @contextmanager
    def busy(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.spans.append((start, time.monotonic()))

    def share(self, start: float, stop: float) -> float:
        covered, reached = 0.0, start
        for begun, ended in sorted(self.spans):
            covered += max(0, min(ended, stop) - max(begun, reached))
            reached = max(reached, ended)
        return covered / (stop - start)


class WaitingSampler(InstantSampler):
    """They hold an update's games at once, and a reload waits for those in hand, as with vLLM."""

    def __init__(self, tokenizer: ChatTokenizer) -> None:
        super().__init__(tokenizer)
        self.work, self._barrier = Work(), ReloadBarrier(GAMES)

    async def load(self, policy: Policy) -> None:
        async with self._barrier.shut():
            await asyncio.sleep(RELOAD_SECONDS)
            await super().load(policy)

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        async with self._barrier.passing(urgent=False):
            with self.work.busy():
                await asyncio.sleep(STEP_SECONDS / 2)
            return await super().generate(request, prompts, temperature)


class WaitingLearner(Learner):
    def __init__(self) -> None:
        self.work = Work()

    def update(self, games: object, max_gap: float = 0) -> Report:
        with self.work.busy():
            time.sleep(STEP_SECONDS)
        return Report(0.0, 0.0, 0.0, 0.0)

    def publish(self, folder: Path) -> None:
        time.sleep(RELOAD_SECONDS)

    def save(self, folder: Path) -> None:
        """There is nothing to save."""


async def busy_shares(model: str) -> tuple[float, float]:
    """The players' and the trainer's, once both are under way. Reloads count as idle."""
    with TemporaryDirectory() as path:
        shape, data = Shape(model, 800, 512, GAMES), Path(path, "documents.json")
        data.write_text(json.dumps(shape.documents()))
        method = shape.method(
            *(f"run.dir={path}/run", f"data.paths={data}", "server.port=0", "eval.documents=0"),
            *(f"run.steps={STEPS}", "train.max_staleness=1"),
        )
        config, folder = method.config, RunFolder(method.config.run.dir)
        folder.claim()
        prompter, learner, stop = prompter_for(method), WaitingLearner(), asyncio.Event()
        players = WaitingSampler(prompter.tokenizer)
        with listen(config.server) as listener, open_store(config, folder, writing=True) as store:
            store.imports.add(sources_of(config.data))
            async with (
                GameServer(
                    folder,
                    store,
                    EpisodePlayer(method, prompter, players),
                    GraderOn(TorchThread()),
                    listener,
                ).running(stop) as url,
                connect(url, folder.token()) as http,
                queue_for(config, folder, client := ServerClient(http)) as queue,
            ):
                parts = (learner, TorchThread(), client, queue, stop)
                await Trainer(method, folder, *parts, show=lambda *_: None).run()
    window = learner.work.spans[1][0], learner.work.spans[-2][0]
    return players.work.share(*window), learner.work.share(*window)
