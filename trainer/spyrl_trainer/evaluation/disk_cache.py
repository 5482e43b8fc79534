"""Texts that were costly to get, kept on disk so that an interrupted evaluation goes on."""

import os
import shutil
from hashlib import sha256
from pathlib import Path

from spyrl_server.errors import UserError
from spyrl_server.files import write_atomically


def cache_folder() -> Path:
    return Path(os.environ.get("SPYRL_CACHE") or "~/.cache/spyrl").expanduser()


class DiskCache:
    """Texts on disk, each in a file that is named by the digest of its key."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()

    def get(self, key: str) -> str | None:
        path = self._path(key)
        return path.read_bytes().decode() if path.is_file() else None

    def put(self, key: str, text: str) -> None:
        try:
            write_atomically(self._path(key), text, mode=0o600)
        except OSError as error:
            raise UserError(f"cannot write to --cache {self._folder}: {error.strerror}") from error

    def within(self, name: str) -> DiskCache:
        """A part of the cache that can be cleared by itself."""
        return DiskCache(self._path(name))

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, key: str) -> Path:
        return self._folder / sha256(key.encode()).hexdigest()
