"""Documents from JSON Lines, text files, folders of both, and hub data sets."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spyrl_server.config import DataConfig
from spyrl_server.corpus import demo, hub
from spyrl_server.corpus.fields import texts_of
from spyrl_server.errors import UserError
from spyrl_server.text import clean

log = logging.getLogger(__name__)

DEMO = "spyrl:demo"
_JSON_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (*_JSON_LINES, ".txt", ".text", ".md", ".markdown", ".rst", ".tex")


@dataclass(frozen=True)
class Document:
    text: str
    source: str


def check_paths(data: DataConfig) -> None:
    """Refuse a path that cannot be read, and say what a folder has that will not be."""
    for name in data.paths:
        if name == DEMO or name.startswith(hub.PREFIX):
            continue
        path, kinds = Path(name).expanduser(), ", ".join(_SUFFIXES)
        if not path.exists():
            raise UserError(f"data.paths: {name} does not exist")
        others = [file for file in _files(name) if file.suffix.lower() not in _SUFFIXES]
        if others and path.is_file():
            raise UserError(f"cannot read {name}: documents come from {kinds} files")
        if others:
            log.warning(
                "Leaving out %d of the files, such as %s: only %s are read.",
                len(others),
                others[0],
                kinds,
            )


def read_corpus(data: DataConfig, *, again: bool = False) -> Iterator[Document]:
    """Reading `again` finds new files, and does not download a data set a second time."""
    for name in data.paths:
        if not (again and name.startswith(hub.PREFIX)):
            found = (Document(clean(text), source) for text, source in _texts(name, data.field))
            yield from islice((document for document in found if document.text), data.limit)


def _texts(name: str, field: str | None) -> Iterator[tuple[str, str]]:
    if name == DEMO:
        yield from ((text, DEMO) for text in demo.reports())
    elif name.startswith(hub.PREFIX):
        yield from texts_of(hub.hub_records(name), field, name)
    else:
        for path in _files(name):
            yield from _file_texts(path, field)


def _file_texts(path: Path, field: str | None) -> Iterator[tuple[str, str]]:
    try:
        if path.suffix.lower() in _JSON_LINES:
            yield from texts_of(_json_lines(path), field, str(path))
        elif path.suffix.lower() in _SUFFIXES:
            yield path.read_text(encoding="utf-8-sig"), str(path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8: save it as UTF-8") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def _files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def _json_lines(path: Path) -> Iterator[tuple[Mapping[str, object], str]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            source = f"{path}:{number}"
            try:
                record = json.loads(line, strict=False)
            except json.JSONDecodeError as error:
                raise UserError(f"{source} is not JSON: {error.msg}") from error
            if not isinstance(record, dict):
                raise UserError(f'{source} is not an object like {{"text": "..."}}')
            yield record, source
