"""The connection to SQLite or Postgres, its migrations, and queries scoped to one run."""

import asyncio
import json
import re
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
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
    inspect,
    select,
    text,
)
from sqlalchemy.exc import DatabaseError, DBAPIError, OperationalError
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    Retrying,
    retry_if_exception,
    retry_if_exception_type,
    wait_fixed,
)
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.util import CommandError

from spyrl_server.errors import UserError, first_line
from spyrl_server.files import shipped
from spyrl_server.progress import log

_MIGRATION_LOCK = 0x737079
# libpq gives no code for a failure to connect, only its message.
_NOT_UP_YET = re.compile("Connection refused|timeout|resolve host|closed the connection|system is")


class Rows:
    """One transaction's access to one run's rows."""

    def __init__(self, connection: Connection, run_id: str, tables: set[str]) -> None:
        """`tables` are those that the database is known to have, and it is added to."""
        self._connection, self._run_id, self._tables = connection, run_id, tables
        self.run = connection.execute
        self.is_sqlite = connection.dialect.name == "sqlite"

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

    def has(self, table: Table) -> bool:
        """A reader does not migrate, so an older run's database may lack a table."""
        if table.name not in self._tables and inspect(self._connection).has_table(table.name):
            self._tables.add(table.name)
        return table.name in self._tables

    def next_id(self, table: Table) -> int:
        return int(self.run(self.select(table, func.max(table.c.id))).scalar() or 0) + 1


class Database:
    """`damaged` makes the error for a damaged file, from the sign of it."""

    def __init__(self, engine: Engine, run_id: str, damaged: Callable[[str], Exception]) -> None:
        self.engine, self.run_id, self._damaged = engine, run_id, damaged
        # A run has one server, so this lock puts all of the run's writes in one order.
        self._writing = threading.Lock()
        self._tables: set[str] = set()

    @contextmanager
    def read(self) -> Iterator[Rows]:
        with self._naming_damage(), self.engine.connect() as connection:
            yield Rows(connection, self.run_id, self._tables)

    @contextmanager
    def write(self) -> Iterator[Rows]:
        with self._naming_damage(), self._writing, self.engine.begin() as connection:
            yield Rows(connection, self.run_id, self._tables)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, UnicodeDecodeError, json.JSONDecodeError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if cause and self.engine.dialect.name == "sqlite" and is_damage(cause):
                raise self._damaged(first_line(cause)) from error
            raise


def is_damage(error: BaseException) -> bool:
    """Whether this error, from reading a SQLite file, means that the file is not as written."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or isinstance(error, UnicodeDecodeError | json.JSONDecodeError)
        or str(error).startswith("Could not decode to UTF-8")
    )


def in_pieces[T](values: Iterable[T]) -> Iterator[list[T]]:
    """Lists for `IN (...)`: a statement takes only so many parameters."""
    rest = iter(values)
    while piece := list(islice(rest, 10_000)):
        yield piece


async def until_available[T](work: Callable[..., T], *arguments: object) -> T:
    """Do it in a thread, and again for as long as the database is away. It must be repeatable."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OperationalError), wait=wait_fixed(1), before_sleep=_say_why
    )
    return await retrying(asyncio.to_thread, work, *arguments)


def connect(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args={"connect_timeout": 10},
    )


def wait_for(engine: Engine) -> None:
    """Parts start in any order, so one that is not up yet is waited for. A refusal is final."""
    retrying = Retrying(
        retry=retry_if_exception(lambda error: bool(_NOT_UP_YET.search(str(error)))),
        wait=wait_fixed(1),
        before_sleep=_say_why,
    )
    retrying(engine.connect).close()


def migrate(engine: Engine) -> None:
    """Bring the schema up to date, in one transaction."""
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


def disconnect(engine: Engine, *, writer: bool) -> None:
    engine.dispose()
    if writer and engine.dialect.name == "sqlite":
        # Out of WAL mode, the file opens where the reader cannot write, as in another's folder.
        with suppress(DatabaseError), engine.connect() as connection:
            connection.execute(text("PRAGMA busy_timeout = 0"))
            connection.execute(text("PRAGMA journal_mode = DELETE"))
        engine.dispose()


def driver_message(error: DBAPIError) -> str:
    """The driver's own message, without the statement."""
    return first_line(error.orig or error)


def _say_why(state: RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, OperationalError) and state.attempt_number % 60 == 3:
        log.warning("Waiting for the database: %s", driver_message(error))


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA busy_timeout = 30000")
