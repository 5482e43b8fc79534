"""Documents from files, folders, globs and hub data sets. One bad file does not stop the rest."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spyrl_server.config.schema import DataConfig
from spyrl_server.config.user_code import IN_PYTHON
from spyrl_server.corpus import demo, hub, scenes
from spyrl_server.corpus.fields import key_in, texts_of
from spyrl_server.corpus.formats import picture
from spyrl_server.corpus.formats.packing import is_hidden
from spyrl_server.corpus.limits import read_whole
from spyrl_server.corpus.reading import Scanned, scan
from spyrl_server.corpus.types import Document, Item, Rejection, Wanted
from spyrl_server.corpus.workers import finished
from spyrl_server.errors import UserError
from spyrl_server.text import clean

type Found = Iterator[Item]
type Progress = Callable[[int], object]
"""Is told how many more bytes have been read."""


@dataclass(frozen=True)
class Source:
    """What is imported as one piece, and skipped the next time if its stamp is the same."""

    name: str
    stamp: str
    size: int
    scan: Callable[[Progress], Scanned]
    """Gives a job in place of each slow file, so that several sources can share the cores."""
    is_upload: bool = False
    """A person has just sent it, and wants to know what became of every part of it."""

    def read(self, progress: Progress) -> Found:
        return finished(self.scan(progress))


def sources_of(
    data: DataConfig, given: Mapping[str, Path] | None = None, *, pictures: bool = False
) -> list[Source]:
    """The held-out ones come first, so that a text that is in both is held out."""
    if data.field and data.reference and key_in([data.field], data.reference):
        raise UserError(
            f"data.field and data.reference both name {data.field}: "
            "the first is the document, and the second is the right output for it"
        )
    sources = []
    for entry in data.held_out_paths + data.paths:
        own = _sources(
            entry, Wanted(data.field, data.reference, data.encoding, pictures), given or {}
        )
        if data.limit or entry in data.held_out_paths:
            read = partial(_scan_entry, own, data.limit, entry in data.held_out_paths)
            own = [Source(entry, repr([s.stamp for s in own]), sum(s.size for s in own), read)]
        sources += [_with_references(source, entry, data) for source in own]
    return list({source.name: source for source in sources}.values())


def file_source(path: Path, name: str, wanted: Wanted) -> Source:
    size, stamp = 0, ""
    with suppress(OSError):  # reading it will say why
        status = path.stat()
        size, stamp = status.st_size, f"{name} {status.st_size} {status.st_ctime_ns}"
        if wanted.encoding != "utf-8":  # the usual stamp stays as earlier runs have stored it
            stamp += f" {wanted.encoding}"
    return Source(name, stamp, size, partial(_scan_file, path, name, wanted))


def _with_references(source: Source, entry: str, data: DataConfig) -> Source:
    """A stamp covers what is taken from a source, so one that gave no references is read again."""
    local_and_held_out = entry in data.held_out_paths and not entry.startswith(hub.PREFIX)
    if data.reference or local_and_held_out:
        return replace(source, stamp=f"{source.stamp} references {data.reference}")
    return source


def _sources(entry: str, wanted: Wanted, given: Mapping[str, Path]) -> list[Source]:
    if entry.startswith(f"{IN_PYTHON}:"):  # a run that goes on without them has them stored
        return [file_source(given[entry], entry, wanted)] if entry in given else []
    if entry in (scenes.SCENES, *demo.CORPORA) and wanted.pictures != (entry == scenes.SCENES):
        kind = "pictures" if wanted.pictures else "texts"
        raise UserError(f"this task is played on {kind}, and {entry} has none")
    if entry == scenes.SCENES:
        return [Source(entry, entry, 0, lambda _: scenes.scenes())]
    if shipped := demo.CORPORA.get(entry):
        return [Source(entry, entry, 0, lambda _: (Document(text, entry) for text in shipped()))]
    if entry.startswith(hub.PREFIX):
        return [Source(entry, entry, 0, lambda _: _scan_hub(entry, wanted))]
    path = Path(entry).expanduser()
    matches = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise UserError(f"data.paths: {entry} does not exist")
    files: dict[str, Path] = {}
    for file in (file for match in matches for file in _files(Path(match))):
        files.setdefault(os.path.realpath(file), file)  # links can lead to one file by many paths
    sources = {file: file_source(file, clean(str(file)), wanted) for file in files.values()}
    return _paired(sources) if wanted.pictures else list(sources.values())


def _paired(sources: dict[Path, Source]) -> list[Source]:
    """NAME_original.png and NAME_modified.png become one source."""
    halves = {picture.pair_of(str(file)): file for file in sources}
    for half, file in halves.items():
        if half and half[1] and (edited := halves.get((half[0], False))):
            first, second = sources[file], sources.pop(edited)
            stamp, size = f"{first.stamp} {second.stamp}", first.size + second.size
            sources[file] = Source(
                first.name, stamp, size, partial(_scan_pair, first.name, file, edited)
            )
    return list(sources.values())


def _scan_pair(name: str, original: Path, edited: Path, progress: Progress) -> Scanned:
    try:
        if not (original.is_file() and edited.is_file()):
            raise UserError("it or its edited copy is not a regular file")
        with original.open("rb") as first, edited.open("rb") as second:
            job = picture.job(name, read_whole(first), read_whole(second))
    except (OSError, UserError) as error:
        yield Rejection(name, str(error))
    else:
        progress(job.size)
        yield job


def _files(path: Path) -> Iterator[Path]:
    """But for hidden ones, Office's lock files, and the folders of runs."""
    if not path.is_dir():
        yield path
    elif not os.access(path, os.R_OK | os.X_OK):
        yield path  # to be listed as unreadable
    elif not (path / ".server.lock").exists():
        for child in sorted(path.iterdir()):
            loop = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
            if not (loop or is_hidden(child.name)):
                yield from _files(child)


def _scan_entry(sources: list[Source], limit: int | None, apart: bool, progress: Progress) -> Found:
    count = 0
    for item in finished(item for source in sources for item in source.scan(progress)):
        if isinstance(item, Rejection):
            yield item
            continue
        yield replace(item, for_evaluation=True) if apart else item
        if (count := count + 1) == limit:
            return


def _scan_hub(entry: str, wanted: Wanted) -> Found:
    """A failure here ends the import: the data set would otherwise count as read."""
    try:
        rows = hub.hub_records(entry)
        yield from (
            picture.in_rows(rows, wanted) if wanted.pictures else texts_of(rows, entry, wanted)
        )
    except UserError as error:
        raise UserError(f"cannot read the data set {entry}: {error}") from error


def _scan_file(path: Path, name: str, wanted: Wanted, progress: Progress) -> Scanned:
    position = 0
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            yield Rejection(name, "it is not a regular file")
            return
        with path.open("rb") as file:
            for item in scan(file, name, wanted):
                yield item
                if not file.closed and (now := file.tell()) > position:
                    progress(now - position)
                    position = now
        progress(path.stat().st_size - position)
    except OSError as error:
        yield Rejection(name, str(error.strerror))
