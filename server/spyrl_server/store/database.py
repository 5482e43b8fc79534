"""The connection to SQLite or Postgres, its migrations, and queries scoped to one run."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Delete,
    Engine,
    Select,
    Table,
    Update,
    create_engine,
    event,
    func,
    select,
    text,
)
from sqlalchemy.exc import OperationalError

from spyrl_server.errors import UserError, first_line
from spyrl_server.files import shipped

_MIGRATION_LOCK = 0x737079


class Rows:
    """One transaction's access to one run's rows."""

    def __init__(self, connection: Connection, run_id: str) -> None:
        self._connection, self._run_id = connection, run_id
        self.run = connection.execute

    def select(self, table: Table, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(*(columns or [table])).where(table.c.run_id == self._run_id)

    def update(self, table: Table) -> Update:
        return table.update().where(table.c.run_id == self._run_id)

    def delete(self, table: Table) -> Delete:
        return table.delete().where(table.c.run_id == self._run_id)

    def insert(self, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.run(table.insert(), [{"run_id": self._run_id, **row} for row in rows])

    def count(self, table: Table, *conditions: ColumnElement[bool]) -> int:
        return int(self.run(self.select(table, func.count()).where(*conditions)).scalar_one())

    def next_id(self, table: Table) -> int:
        return int(self.run(self.select(table, func.max(table.c.id))).scalar() or 0) + 1


class Database:
    def __init__(self, engine: Engine, run_id: str) -> None:
        self.engine, self.run_id = engine, run_id
        # A run has one server, so this lock puts all of the run's writes in one order.
        self._writing = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Rows]:
        with self.engine.connect() as connection:
            yield Rows(connection, self.run_id)

    @contextmanager
    def write(self) -> Iterator[Rows]:
        with self._writing, self.engine.begin() as connection:
            yield Rows(connection, self.run_id)


def connect(url: URL) -> Engine:
    engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
    if engine.dialect.name == "sqlite":
        event.listen(engine, "connect", _prepare_sqlite)
    return engine


def migrate(engine: Engine) -> None:
    """Bring the schema up to date, in one transaction."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            if engine.dialect.name == "sqlite":
                connection.execute(text("PRAGMA journal_mode = WAL"))  # readers never wait
                connection.execute(text("BEGIN IMMEDIATE"))  # the driver begins none for DDL
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise UserError("the database was written by a later SpyRL: upgrade to open it") from error
    except OperationalError as error:
        raise UserError(f"cannot open the database: {first_line(error.orig or error)}") from error


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA busy_timeout = 30000")
