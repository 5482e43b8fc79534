"""A run as an object. Reading it takes no lock, so it works while the run is going."""

import os
from collections.abc import Iterator

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import ServerConfig
from spyrl_server.config.settings import Overrides, Settings, load_settings, nested, saved_run
from spyrl_server.errors import UserError
from spyrl_server.files import merged
from spyrl_server.links import link, local_url
from spyrl_server.records import GameRecord, Metrics
from spyrl_server.store import open_store
from spyrl_server.store.corpus_seen import corpus_seen
from spyrl_server.urls import without_credentials
lazy from spyrl_server.evaluation.auditor import Auditor
lazy from spyrl_server.evaluation.blind_comparison import tallies
lazy from spyrl_server.evaluation.evaluation import Evaluation
lazy from spyrl_server.evaluation.held_out import HeldOut
lazy from spyrl_server.evaluation.verdict import RunVerdict, verdict_of
lazy from spyrl_server.play.method import Method
lazy from spyrl_trainer.evaluation.report import render
lazy from spyrl_trainer.evaluation.summary import Summary
lazy from spyrl_trainer.launch.methods import method_to_read
lazy from spyrl_trainer.monitoring.metrics import read_log
lazy from spyrl_trainer.monitoring.stop_reasons import StopReason


class Run:
    """A run's folder. Each method reads it afresh, and the run can stand wherever a path can."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.config = settings, settings.config
        self.folder = RunFolder(settings.config.run.dir)
        self.path = self.folder.path

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def games(self) -> Iterator[GameRecord]:
        """The finished games, oldest first."""
        if self.folder.started:
            with open_store(self.config, self.folder, writing=False) as store:
                yield from store.games.finished()

    def metrics(self) -> list[Metrics]:
        """The figures of each update, oldest first."""
        return read_log(self.folder.metrics)

    def evaluations(self) -> list[Evaluation]:
        """Each held-out evaluation against the starting model, oldest first."""
        return HeldOut(self.folder.held_out).evaluations()

    def verdict(self) -> RunVerdict:
        """Whether the model got better, why, and how the run ended."""
        return verdict_of(self.folder, len(self.metrics()), self.config.run.steps)

    def report(self) -> str:
        """The run's curves, scores, audits and examples, as one page of HTML."""
        method = self.method()
        with open_store(self.config, self.folder, writing=False) as store:
            audits, people = Auditor(store, method).audits(), tallies(store.preferences.all())
            seen = corpus_seen(store.database)
        return render(method, self.folder, audits, seen, people)

    def method(self) -> Method:
        """The run's method, for reading only: none of a user's code is run."""
        if not self.folder.started:
            raise UserError(f"the run in {self.path} has not started")
        return method_to_read(self.settings, self.folder)


class TrainedRun(Run):
    """A run as training has just left it."""

    def __init__(self, settings: Settings, summary: Summary, stop_reason: StopReason) -> None:
        super().__init__(settings)
        self.summary, self.stop_reason = summary, stop_reason


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has stopped the training, and `run` has been saved."""

    def __init__(self, run: TrainedRun) -> None:
        super().__init__(run.stop_reason.message)
        self.run = run


def open_run(path: str | os.PathLike[str], overrides: Overrides = ()) -> Run:
    """Open a run's folder. If its games are in Postgres, override `server.database_url`."""
    if saved_run(name := os.fspath(path)) is None:
        raise UserError(f"{name} is not a run's folder")
    return Run(load_settings(name, overrides))


def operator_link(name: str, overrides: Overrides) -> str:
    folder, server = open_run(name, overrides).folder, server_of(name, overrides)
    url = server.public_url or local_url(server.host, server.port)
    return link(without_credentials(url), folder.token())


def server_of(name: str, overrides: Overrides) -> ServerConfig:
    """If `name` is a run whose server is up, this has the address that it was started with."""
    address = RunFolder(run).address() if (run := saved_run(name)) else []
    return load_settings(name, merged(nested(address), nested(overrides))).config.server
