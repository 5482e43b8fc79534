"""Building a game server from settings. The cheapest checks come first."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import yaml

from spyrl_server.api.context import Context
from spyrl_server.api.hosting import hosting, listen
from spyrl_server.config.folder import RunFolder
from spyrl_server.evaluation.auditor import Auditor
from spyrl_server.evaluation.blind_comparison import BlindComparison
from spyrl_server.evaluation.evaluator import HeldOutEvaluator
from spyrl_server.evaluation.grading import Answer, Grade, Grader
from spyrl_server.links import link, local_url
from spyrl_server.orchestration.orchestrator import Orchestrator
from spyrl_server.play.episodes import EpisodePlayer, case_of
from spyrl_server.play.method import Method, needs_of
from spyrl_server.progress import log
from spyrl_server.sampling.vllm.options import launch_options
from spyrl_server.store import Store, open_store
from spyrl_server.urls import without_credentials
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.importing import (
    import_documents,
    need_some_to_play,
    report_import,
    sources_for,
)
from spyrl_trainer.launch.players import StartingModel, player_for, prompter_for
lazy from spyrl_trainer.evaluation.quality.grader import QualityGrader

_TRIED_DEALS = 16


@dataclass(frozen=True)
class GameServer:
    """A game server that has passed its checks, and is ready to run."""

    folder: RunFolder
    store: Store
    player: EpisodePlayer
    grader: Grader
    listener: socket.socket
    torch_thread: TorchThread = field(default_factory=TorchThread)

    @asynccontextmanager
    async def running(self, stop: asyncio.Event, *, show_token: bool = True) -> AsyncIterator[str]:
        """Gives the server's address. From here on, the settings bind the run's folder."""
        folder, store, player, method = self.folder, self.store, self.player, self.player.method
        config, token, port = method.config, folder.token(), self.listener.getsockname()[1]
        method.outline.write(folder.outline)
        folder.save(method.settings)
        url = local_url(config.server.host, port)
        evaluator = HeldOutEvaluator(folder, store, player, self.grader)
        context = Context(
            config=config,
            folder=folder,
            store=store,
            player=player,
            orchestrator=Orchestrator(folder, store, player),
            evaluator=evaluator,
            auditor=Auditor(store, method),
            comparison=BlindComparison(evaluator.held_out, store.preferences, token),
            starting_sampler=StartingModel(player, self.torch_thread),
            token=token,
            url=config.server.public_url or url,
        )
        secret = token if show_token and not os.environ.get("SPYRL_TOKEN") else None
        closing = asyncio.create_task(self._close_sampler(stop))
        try:
            with folder.served_at(config.server, port):
                log.info("The page is at %s", link(without_credentials(context.url), secret))
                async with hosting(context, self.listener):
                    yield url
        finally:
            stop.set()
            await closing

    async def _close_sampler(self, stop: asyncio.Event) -> None:
        await stop.wait()
        await self.player.sampler.close()


class GraderOn:
    """The default score's models, on the thread that runs torch. They load when first asked."""

    def __init__(self, torch_thread: TorchThread) -> None:
        self._torch_thread = torch_thread

    def grade(self, answers: Sequence[Answer], *, open_ended: bool = False) -> list[Grade]:
        return self._torch_thread.now(lambda: self._grader.grade(answers, open_ended=open_ended))

    @cached_property
    def _grader(self) -> Grader:
        return QualityGrader()


@contextmanager
def prepare_server(
    method: Method,
    folder: RunFolder,
    torch_thread: TorchThread,
    *,
    read_documents: bool = True,
    for_training: bool = False,
) -> Iterator[GameServer]:
    settings, config = method.settings, method.config
    sources = sources_for(settings) if read_documents else []
    with folder.locked("server"):
        folder.claim()
        folder.check(settings)
        with (
            listen(config.server) as listener,
            open_store(config, folder, writing=True, task=method.settings.task) as store,
        ):
            prompter = prompter_for(method)
            if read_documents:
                if not folder.started:
                    store.imports.clear()  # a start that failed may have read other files
                import_documents(sources, store)
                if method.needs_documents and (for_training or config.data.paths):
                    need_some_to_play(store)
                report_import(store)
            for document in store.documents.sample(_TRIED_DEALS):  # a user's function may fail
                case = case_of(prompter, document.text, number=document.id, seed=0)
                method.sample_prompts(prompter, case)
            player = player_for(method, prompter, folder.run_id, torch_thread)
            yield GameServer(folder, store, player, GraderOn(torch_thread), listener, torch_thread)


def vllm_config(method: Method, replicas: int) -> str:
    options = launch_options(method.config, needs_of(method, prompter_for(method)), replicas)
    return yaml.safe_dump(options, sort_keys=False)
