"""Documents from the user's files: JSON Lines, and text files singly or in folders."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from spyrl_server.config import DataConfig
from spyrl_server.corpus import demo
from spyrl_server.errors import UserError
from spyrl_server.text import clean

DEMO = "spyrl:demo"
_JSON_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (*_JSON_LINES, ".txt", ".text", ".md", ".markdown", ".rst", ".tex")
_EVIDENT_FIELDS = {"document", "report", "article", "prompt", "content"}


@dataclass(frozen=True)
class Document:
    text: str
    source: str


def check_paths(data: DataConfig) -> None:
    for name in data.paths:
        if name != DEMO:
            _files(name)


def read_corpus(data: DataConfig) -> Iterator[Document]:
    for name in data.paths:
        for text, source in _texts(name, data.field):
            if text := clean(text):
                yield Document(text, source)


def _texts(name: str, field: str | None) -> Iterator[tuple[str, str]]:
    if name == DEMO:
        yield from ((text, DEMO) for text in demo.reports())
        return
    for path in _files(name):
        try:
            if path.suffix.lower() in _JSON_LINES:
                yield from _json_lines(path, field)
            else:
                yield path.read_text(encoding="utf-8-sig"), str(path)
        except UnicodeDecodeError as error:
            raise UserError(f"{path} is not UTF-8: save it as UTF-8") from error
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error


def _files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_dir():
        return [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in _SUFFIXES
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
    if not path.exists():
        raise UserError(f"data.paths: {name} does not exist")
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"cannot read {name}: documents come from {', '.join(_SUFFIXES)} files")
    return [path]


def _json_lines(path: Path, field: str | None) -> Iterator[tuple[str, str]]:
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
            if record:
                field = field or _evident_field(record, path)
                yield _text_in(record, field, source), source


def _evident_field(record: Mapping[str, object], origin: object) -> str:
    texts = [key for key, value in record.items() if isinstance(value, str)]
    named = [key for key in record if _plain(key) == "text"]
    for candidates in (named, [key for key in record if _plain(key) in _EVIDENT_FIELDS], texts):
        if len(candidates) == 1:
            return candidates[0]
    if not texts:
        raise UserError(f"{origin} has no text field: its fields are {', '.join(record)}")
    longest = max(texts, key=lambda key: len(str(record[key])))
    raise UserError(
        f"{origin} has {len(texts)} text fields ({', '.join(texts)}): "
        f"choose one with data.field={longest}"
    )


def _text_in(record: Mapping[str, object], field: str, source: str) -> str:
    key = (
        field if field in record else next((k for k in record if _plain(k) == _plain(field)), None)
    )
    if key is None:
        raise UserError(f"{source} has no field {field}: its fields are {', '.join(record)}")
    value = record[key]
    if not isinstance(value, str | None):
        raise UserError(f"{source}: {key} is not text")
    return value or ""


def _plain(key: str) -> str:
    return key.strip().casefold()
