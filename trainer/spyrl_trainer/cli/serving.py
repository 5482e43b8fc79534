"""Building a game server from settings. The cheapest checks come first."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import yaml

from spyrl_server.api.context import Context
from spyrl_server.config import Config, DataConfig
from spyrl_server.corpus import check_paths, read_corpus
from spyrl_server.errors import UserError
from spyrl_server.folder import RunFolder
from spyrl_server.hosting import hosting, listen
from spyrl_server.links import link, local_url
from spyrl_server.people.desk import Desk
from spyrl_server.people.host import Host
from spyrl_server.players import Players
from spyrl_server.prompts import Prompter
from spyrl_server.referee import Referee
from spyrl_server.runner import Runner
from spyrl_server.settings import Settings
from spyrl_server.store import Store, open_store
from spyrl_server.vllm.options import launch_options
from spyrl_server.vllm.players import VllmPlayers
from spyrl_server.vocabulary import Vocabulary
from spyrl_trainer.compute import Compute

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Server:
    settings: Settings
    folder: RunFolder
    store: Store
    prompter: Prompter
    players: Players
    listener: socket.socket

    @asynccontextmanager
    async def running(self, stop: asyncio.Event, *, show_token: bool = True) -> AsyncIterator[str]:
        """Gives the server's address. From here on, the settings bind the run's folder."""
        config, token = self.settings.config, self.folder.token()
        self.folder.save(self.settings)
        referee = Referee(self.settings, self.prompter, self.players, self.store)
        runner = Runner(self.settings, self.folder, self.store, self.players, referee)
        url = local_url(config.server.host, self.listener.getsockname()[1])
        secret = token if show_token and not os.environ.get("SPYRL_TOKEN") else None
        host = Host(config, self.store, referee, runner)
        desk = Desk(config, self.store, self.prompter, referee, host)
        context = Context(config, self.store, runner, desk, token, config.server.public_url or url)
        log.info("The page is at %s", link(context.url, secret))
        closing = asyncio.create_task(self._close_players(stop))
        try:
            async with hosting(context, self.listener):
                yield url
        finally:
            stop.set()
            await closing

    async def _close_players(self, stop: asyncio.Event) -> None:
        await stop.wait()
        await self.players.close()


@contextmanager
def prepare_server(
    settings: Settings,
    folder: RunFolder,
    compute: Compute,
    *,
    read_documents: bool = True,
    for_training: bool = False,
) -> Iterator[Server]:
    config = settings.config
    if read_documents:
        check_paths(config.data)
    with folder.locked("server"):
        folder.claim()
        folder.check(settings)
        with listen(config.server) as listener, open_store(config, folder, writing=True) as store:
            prompter = _prompter(settings)
            if read_documents:
                _import(config.data, store, folder, needed=for_training or bool(config.data.paths))
            players = _players(config, prompter, folder, compute)
            yield Server(settings, folder, store, prompter, players, listener)


def vllm_config(settings: Settings, replicas: int) -> str:
    options = launch_options(settings.config, _prompter(settings), replicas)
    return yaml.safe_dump(options, sort_keys=False)


def _prompter(settings: Settings) -> Prompter:
    config = settings.config
    prompter = Prompter(settings.task, config.game, Vocabulary(config.model.name))
    prompter.check_context(prompter.vocabulary.context, config.model.name)
    return prompter


def _players(config: Config, prompter: Prompter, folder: RunFolder, compute: Compute) -> Players:
    if config.server.players_url:
        return VllmPlayers(config.server.players_url, config, prompter, folder.run_id)
    from spyrl_trainer.model.players import LocalPlayers

    return compute.now(lambda: LocalPlayers(config, prompter.vocabulary.end_tokens, compute))


def _import(data: DataConfig, store: Store, folder: RunFolder, *, needed: bool) -> None:
    if not folder.started:
        store.documents.clear()  # a start that failed may have read other files
    again = store.documents.counts().training > 0
    store.documents.add_corpus(read_corpus(data, again=again))
    counts = store.documents.counts()
    if needed and not counts.training:
        raise UserError(f"no usable documents in data.paths=[{','.join(data.paths)}]")
    log.info("%d documents to play, and %d held out.", counts.training, counts.held_out)
