"""Finding shipped files, and writing so that a kill leaves no half and nothing is lost."""

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spyrl_server.errors import UserError

CONFIG_FILE, TASK_FILE, CODE_FILE, RUN_FILE = "config.yaml", "task.yaml", "code.yaml", "run.json"


def shipped(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def named_or_path(name: str, folder: Path, kind: str) -> Path:
    """The YAML file that `name` means: one of those in `folder`, or else a path."""
    known = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"{name} is neither a file nor a shipped {kind} ({', '.join(known)})")
    return path


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, section by section."""
    result = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_sections else value
    return result


def write_atomically(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Write a file so that it is never half there. Of several writers, the last one wins."""
    with _draft_of(path) as draft:
        draft.touch(mode)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        _flush(draft)
        draft.replace(path)
        _flush(path.parent)


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Give a draft's path; the file or folder made there is flushed, and takes the place of `path`.

    This is for what belongs to a run, and has one writer. For a user's place, see `appearing_new`.
    """
    _remove_drafts_of(path)
    with _draft_of(path) as draft:
        yield draft
        _flush_all(draft)
        if path.is_dir():
            remove(path)
        draft.replace(path)
        _flush(path.parent)


@contextmanager
def appearing_new(path: Path) -> Iterator[Path]:
    """Like `appearing_whole`, for a folder that the user named. It must stay absent or empty."""
    need_empty(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
        with lock:
            try:
                _remove_drafts_of(path)
                with _draft_of(path) as holder:
                    holder.mkdir()
                    yield (draft := holder / path.name)
                    _flush_all(draft)
                    draft.rename(path)  # the system refuses this if anything is in the way
                    _flush(path.parent)
            finally:
                Path(lock.lock_file).unlink(missing_ok=True)
    except Timeout as error:
        raise UserError(f"another command is writing {path}: name a new folder") from error
    except OSError as error:
        need_empty(path)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UserError(f"cannot write {path} ({error.strerror}): name a new folder") from error


def need_empty(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} is not empty: name a new folder")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A path beside `path` that nobody else uses. Whatever is left there is removed."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    finally:
        remove(draft)


def _remove_drafts_of(path: Path) -> None:
    """Remove the drafts that a killed writer has left."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.draft"):
        remove(draft)


def _flush_all(path: Path) -> None:
    for written in (*path.rglob("*"), path):
        _flush(written)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_format(found: int, known: int, path: Path) -> None:
    """Refuse a file whose format is newer than the one that this release knows."""
    if found > known:
        raise UserError(f"{path} was written by a later SpyRL: upgrade to open it")
