"""The database is the truth about a run's documents, games and queue."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL

from spyrl_server.config import Config
from spyrl_server.folder import RunFolder
from spyrl_server.store.database import Database, connect, migrate
from spyrl_server.store.documents import Documents
from spyrl_server.store.games import Games
from spyrl_server.store.ledger import Ledger


class Store:
    def __init__(self, database: Database, config: Config) -> None:
        self.database = database
        self.documents = Documents(database, config.data.held_out)
        self.games = Games(database)
        self.ledger = Ledger(database, config)


@contextmanager
def open_store(config: Config, folder: RunFolder, *, writing: bool) -> Iterator[Store]:
    engine = connect(URL.create("sqlite", database=str(folder.database)))
    try:
        if writing:
            migrate(engine)
        yield Store(Database(engine, folder.run_id), config)
    finally:
        engine.dispose()
