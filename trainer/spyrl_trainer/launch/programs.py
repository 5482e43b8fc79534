"""The three long programs: `run`, and its two halves, `serve` and `train`."""

import asyncio

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import Overrides, Settings, load_settings, saved_run
from spyrl_server.config.user_code import IN_PYTHON, load_function
from spyrl_server.links import local_url
from spyrl_server.notifier import notified
from spyrl_server.play.method import Method
from spyrl_server.progress import log
from spyrl_server.urls import without_credentials
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.event_loop import run_to_end
from spyrl_trainer.launch.given import Data, Name, Rewards, settings_from
from spyrl_trainer.launch.importing import need_documents
from spyrl_trainer.launch.logs import logged
from spyrl_trainer.launch.methods import method_of, method_to_read
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.launch.reading import Interrupted, TrainedRun, server_of
from spyrl_trainer.launch.serving import GameServer, prepare_server
from spyrl_trainer.launch.starting_point import with_starting_point
from spyrl_trainer.monitoring.stop_reasons import INTERRUPTED, StopReason
lazy from spyrl_trainer.evaluation.summary import Summary
lazy from spyrl_trainer.launch import training
lazy from spyrl_trainer.update.distributed import DistributedLearner
lazy from spyrl_trainer.update.learner import Learner


def run(
    config: Name,
    overrides: Overrides = (),
    *,
    rewards: Rewards = (),
    method: type[Method] | str | None = None,
    documents: Data | None = None,
    held_out: Data | None = None,
) -> TrainedRun:
    """Play and train on this machine. The same call resumes the run.

    `config` is a shipped config's name, a YAML file or a run's folder. `rewards` are added to the
    writer's reward, and `method` is the game to play. `documents` and `held_out` take the place of
    `data.paths` and `data.held_out_paths`. After Ctrl-C the run is saved, and then the
    KeyboardInterrupt is raised.
    """
    with settings_from(config, overrides, rewards, method, documents, held_out) as settings:
        game, folder = begin(settings)
        game.settings.load_code()
        if game.needs_documents and not folder.started:
            need_documents(game.config.data)
        torch_thread, stop = TorchThread(), asyncio.Event()
        with (
            folder.locked("trainer"),
            prepare_server(game, folder, torch_thread, for_training=True) as server,
        ):

            async def main(learner: Learner) -> tuple[Summary, StopReason]:
                async with logged(folder, "run", game.config), server.running(stop) as url:
                    return await training.train(game, folder, learner, torch_thread, url, stop)

            with training.learner_for(
                game, server.player.prompter, folder, torch_thread
            ) as learner:
                return _ended(game, *run_to_end(main(learner), stop))


def serve(config: str, overrides: Overrides = (), *, show_token: bool = True) -> None:
    """Run the game server by itself, until Ctrl-C."""
    settings = load_settings(config, overrides)
    folder, stop = RunFolder(settings.config.run.dir), asyncio.Event()
    settings = folder.pin(with_starting_point(settings))
    reopening = saved_run(config) is not None and folder.started
    # What was given from Python cannot be loaded, and the run can be looked at without it.
    for code in settings.all_code():
        if not (reopening and code.file == IN_PYTHON):
            load_function(code)
    only_described = settings.config.reward.source.startswith(f"{IN_PYTHON}:")
    method = method_to_read(settings, folder) if only_described else method_of(settings)

    async def main(server: GameServer) -> None:
        async with (
            logged(folder, "server", method.config),
            server.running(stop, show_token=show_token),
        ):
            await stop.wait()

    with prepare_server(method, folder, TorchThread(), read_documents=not reopening) as server:
        run_to_end(main(server), stop)


def train(config: str, overrides: Overrides = ()) -> TrainedRun | None:
    """Run the trainer by itself. It returns None if it is stopped before any server has started."""
    method, folder = begin(load_settings(config, overrides))
    torch_thread, stop = TorchThread(), asyncio.Event()
    folder.check(method.settings)
    with folder.locked("trainer"):

        async def main(learner: Learner) -> tuple[Summary, StopReason] | None:
            if not await _server_has_started(folder, stop):
                return None
            folder.check(method.settings)
            server = server_of(config, overrides) if saved_run(config) else method.config.server
            url = method.config.train.server_url or local_url(server.host, server.port)
            # The token takes the header that a password would need, so a URL's is of no use.
            url = without_credentials(url)
            async with logged(folder, "trainer", method.config):
                return await training.train(method, folder, learner, torch_thread, url, stop)

        with training.learner_for(method, prompter_for(method), folder, torch_thread) as learner:
            ending = run_to_end(main(learner), stop)
    return ending and _ended(method, *ending)


def follower(config: str, overrides: Overrides = ()) -> DistributedLearner:
    """The learner of a rank other than 0, whose whole job is to follow rank 0."""
    method, _ = begin(load_settings(config, overrides))
    return DistributedLearner(method.config, method.roles)


def begin(settings: Settings) -> tuple[Method, RunFolder]:
    """A run's method, with its model held to one commit, and its folder."""
    folder = RunFolder(settings.config.run.dir)
    return method_of(folder.pin(with_starting_point(settings))), folder


def _ended(method: Method, summary: Summary, reason: StopReason) -> TrainedRun:
    trained = TrainedRun(method.settings, summary, reason)
    if reason is INTERRUPTED:
        raise Interrupted(trained)
    return trained


async def _server_has_started(folder: RunFolder, stop: asyncio.Event) -> bool:
    if not folder.started:
        log.info("Waiting for `spyrl serve` to start the run in %s.", folder.path)
    while not (folder.started or stop.is_set()):
        await notified(stop, 0.5)
    return folder.started
