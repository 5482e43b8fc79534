"""The database is the truth about a run's documents, games and queue."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import Config
from spyrl_server.config.settings import Settings
from spyrl_server.config.task import Task
from spyrl_server.corpus.pictures import Pictures
from spyrl_server.errors import UserError
from spyrl_server.store.access import Access
from spyrl_server.store.catalog import Catalog
from spyrl_server.store.copying import copy_if_ahead
from spyrl_server.store.database import (
    Database,
    connect,
    disconnect,
    driver_message,
    migrate,
    wait_for,
)
from spyrl_server.store.documents import Documents
from spyrl_server.store.games import Games
from spyrl_server.store.imports import Imports
from spyrl_server.store.ownership import owned
from spyrl_server.store.policy_log import PolicyLog
from spyrl_server.store.preferences import Preferences
from spyrl_server.store.slot_queue import SlotQueue
from spyrl_server.store.soundness import Soundness
from spyrl_server.store.split import Split


class Store:
    """All of one run's tables, by what they hold."""

    def __init__(self, database: Database, config: Config, task: Task | None) -> None:
        self.database = database
        self.split = Split(config.data)
        self.documents = Documents(database, config.data, self.split)
        self.imports = Imports(database, self.documents, task, Pictures.of(config))
        self.games = Games(database)
        self.policies = PolicyLog(database)
        self.queue = SlotQueue(database, config)
        self.catalog = Catalog(database, changed=self.queue.epochs.forget_order)
        self.access = Access(database)
        self.preferences = Preferences(database)

    def close(self) -> None:
        self.split.close()


@contextmanager
def open_store(
    config: Config, folder: RunFolder, *, writing: bool, task: Task | None = None
) -> Iterator[Store]:
    """A writer that moves a run to Postgres takes along the games in its folder.

    Documents that are imported keep the fields of their rows that `task` shows.
    """
    url = config.server.database_url
    soundness = Soundness(folder, on_postgres=bool(url))
    with ExitStack() as stack:
        database = stack.enter_context(_open(url, soundness, writing=writing))
        if writing and url:
            stack.enter_context(owned(database, folder))
            if folder.database.exists():
                with _open(None, soundness, writing=True) as local:
                    copy_if_ahead(local, database)
        soundness.check_rows(database, writing=writing)
        yield stack.enter_context(closing(Store(database, config, task)))


def copy_to_folder(store: Store, folder: RunFolder) -> None:
    with _open(None, Soundness(folder, on_postgres=True), writing=True) as local:
        copy_if_ahead(store.database, local)


@contextmanager
def _open(url: str | None, soundness: Soundness, *, writing: bool) -> Iterator[Database]:
    folder = soundness.folder
    if not url:
        soundness.check_file(writing=writing)
    engine = connect(_postgres(url) if url else URL.create("sqlite", database=str(folder.database)))
    try:
        try:
            if writing:
                wait_for(engine)
                migrate(engine)
            engine.connect().close()
        except DBAPIError as error:
            raise UserError(f"cannot open the database: {driver_message(error)}") from error
        yield Database(engine, folder.run_id, soundness.damaged)
    finally:
        disconnect(engine, writer=writing)


def _postgres(url: str) -> URL:
    with suppress(ArgumentError, ValueError):
        if (parsed := make_url(url)).get_backend_name() in ("postgres", "postgresql"):
            return parsed
    raise UserError("server.database_url must look like postgresql://user@host/database")


def plays_passages(settings: Settings, store: Store) -> bool:
    """References are for whole documents, so a run that has some trains on beginnings too."""
    wanted = settings.config.data.passages and settings.task.passages
    return wanted and not store.documents.reference_fields()
