"""A run's rows in Postgres belong to one folder.

A copy of the folder has the same run id, and resuming it would roll back the original's rows. A
folder that was moved, or is mounted at another path, must go on. So a path alone decides nothing.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from spyrl_server.config.folder import RunFolder
from spyrl_server.errors import UserError
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.policy_log import latest_in
from spyrl_server.store.tables import owners

_TAKE_OVER = "take-over"


@contextmanager
def owned(database: Database, folder: RunFolder) -> Iterator[None]:
    """Refuse a copy of the run's folder. Any other becomes the owner of the run's rows."""
    permission = folder.path / _TAKE_OVER
    with _only_writer(database) as alone:
        with database.write() as rows:
            if not permission.exists() and (copy := _sign_of_a_copy(rows, folder, alone=alone)):
                raise UserError(
                    f"{folder.path} is {copy}. Both have the same rows in Postgres, and this one "
                    "would overwrite the other's games. Go on in the other folder, or use a new "
                    "run.dir for a new run. To give the other up for good, stop it, create the "
                    f"empty file {permission}, and run this command again."
                )
            rows.run(rows.delete(owners))
            rows.insert(owners, [{"folder": os.fsencode(folder.path.resolve())}])
        permission.unlink(missing_ok=True)
        yield


def _sign_of_a_copy(rows: Rows, folder: RunFolder, *, alone: bool) -> str | None:
    recorded = rows.run(rows.select(owners, owners.c.folder)).scalar()
    owner = Path(os.fsdecode(recorded)) if recorded else None
    elsewhere = owner is not None and owner != folder.path.resolve()
    if owner and elsewhere and _is_another_folder_of_the_run(owner, folder):
        return f"a copy of {owner}"
    if elsewhere and not alone:
        return f"a copy of {owner}, which is being served"
    if latest := latest_in(rows):
        # Weights are in the folder before their version is in the database.
        if versions := folder.published():
            behind = max(versions) < latest.version
        else:
            behind = elsewhere and _steps_logged(folder) < latest.step
        if behind:
            where = f" in {owner}" if elsewhere else " in another folder"
            return f"an earlier copy of a run that has gone on to step {latest.step}{where}"
    return None


def _is_another_folder_of_the_run(path: Path, folder: RunFolder) -> bool:
    try:
        return RunFolder(path).run_id == folder.run_id and not path.samefile(folder.path)
    except OSError, ValueError, KeyError, UserError:  # what is there is no folder of this run
        return False


def _steps_logged(folder: RunFolder) -> int:
    return len(folder.metrics.read_bytes().splitlines()) if folder.metrics.exists() else 0


@contextmanager
def _only_writer(database: Database) -> Iterator[bool]:
    """Says if no other server has the run open. Postgres frees the lock when its holder dies."""
    key = int.from_bytes(sha256(database.run_id.encode()).digest()[:8], signed=True)
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            yield bool(connection.scalar(select(func.pg_try_advisory_lock(key))))
        finally:
            with suppress(DBAPIError):  # it may have restarted meanwhile
                connection.execute(select(func.pg_advisory_unlock_all()))
            connection.invalidate()
