"""Compressed files and archives."""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import PurePath, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

from spyrl_server.corpus.formats import COMPRESSIONS, suffix_of
from spyrl_server.corpus.limits import Allowance, Metered, checked_zip
from spyrl_server.text import clean

ARCHIVES = (".zip", ".tar")

type Members = Iterator[tuple[str, IO[bytes] | str]]
"""Each file's name, with its content or else the reason why it cannot be opened."""


def is_hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or is one of those that Office and macOS leave behind."""
    return name.startswith((".", "~$", "__MACOSX"))


def unpacked(file: IO[bytes], name: str, allowance: Allowance) -> IO[bytes]:
    """The file's content, decompressed if its name says that it is compressed."""
    if (suffix := PurePath(name.lower()).suffix) not in COMPRESSIONS:
        return file
    modules = {".gz": gzip, ".tgz": gzip, ".bz2": bz2, ".xz": lzma}
    return _metered(modules.get(suffix, zstd).open(file), allowance)


def members(file: IO[bytes], name: str, allowance: Allowance) -> Members:
    """The files in an archive, but for hidden ones. Nothing is written under their names."""
    found = _in_zip(file, allowance) if suffix_of(name) == ".zip" else _in_tar(file, allowance)
    for member, content in found:
        path = PurePosixPath(clean(member))
        if not any(is_hidden(part) for part in path.parts if part != ".."):
            yield f"{name}/{path}", content


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """For formats with an index at their end: a stream is first copied to a temporary file."""
    if file.seekable():
        yield file
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield copy


def _in_zip(file: IO[bytes], allowance: Allowance) -> Members:
    with seekable(file) as whole:
        archive = checked_zip(whole)
        for entry in archive.infolist():
            if entry.is_dir():
                continue
            try:
                content = archive.open(entry)
            except Exception as error:  # zipfile has several, and the other members are sound
                locked = entry.flag_bits & 1
                yield (
                    entry.filename,
                    "it needs a password" if locked else f"it is damaged ({error})",
                )
            else:
                yield entry.filename, _metered(content, allowance)


def _in_tar(file: IO[bytes], allowance: Allowance) -> Members:
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and (content := archive.extractfile(entry)):
                yield entry.name, _metered(content, allowance)
            elif not entry.isdir():
                yield entry.name, "it is not a regular file"


def _metered(stream: IO[bytes], allowance: Allowance) -> IO[bytes]:
    return io.BufferedReader(Metered(stream, allowance))
