"""Finding the text in a record that has several fields."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from spyrl_server.corpus.types import Document, Record, Rejection
from spyrl_server.errors import UserError

_EVIDENT = {"document", "report", "article", "prompt", "content", "body", "passage"}
_PEEK = 30
_FIGURE = re.compile(r"[\d\W]*")


def texts_of(
    items: Iterable[Record | Rejection], field: str | None
) -> Iterator[Document | Rejection]:
    """The first records settle an unnamed field."""
    rest = iter(items)
    first = list(islice(rest, _PEEK))
    records = [item.fields for item in first if isinstance(item, Record) and item.fields]
    chosen = text_field(records, field) if records else field or "text"
    for item in chain(first, rest):
        if isinstance(item, Rejection):
            yield item
        elif (key := key_in(item.fields, chosen)) is None:
            yield Rejection(item.source, f"it has no field {chosen}")
        elif isinstance(text := item.fields[key], str | None):
            yield Document(text or "", item.source)
        else:
            yield Rejection(item.source, f"its {key} is not text")


def text_field(records: Sequence[Mapping[str, object]], named: str | None) -> str:
    keys = list({_plain(key): key for record in records for key in record}.values())
    if named:
        if key_in(keys, named) is None:
            raise UserError(f"it has no field {named}: its fields are {', '.join(keys)}")
        return named
    lengths = {key: sum(_prose_length(record.get(key)) for record in records) for key in keys}
    texts = [key for key in keys if lengths[key]]
    for candidates in (
        [key for key in keys if _plain(key) == "text"],
        [key for key in texts if _plain(key) in _EVIDENT],
        texts,
    ):
        if len(candidates) == 1:
            return candidates[0]
    if not texts:
        raise UserError(f"it has no text field: its fields are {', '.join(keys)}")
    raise UserError(
        f"it has {len(texts)} text fields ({', '.join(texts)}): "
        f"choose one with data.field={max(texts, key=lengths.__getitem__)}"
    )


def key_in(keys: Iterable[str], field: str) -> str | None:
    """The field's key, in whatever letter case."""
    return field if field in keys else next((k for k in keys if _plain(k) == _plain(field)), None)


def is_wanted(key: str, field: str | None) -> bool:
    return _plain(key) in ({_plain(field)} if field else {"text", *_EVIDENT})


def _prose_length(value: object) -> int:
    return len(value) if isinstance(value, str) and not _FIGURE.fullmatch(value) else 0


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]+", " ", key).strip().casefold()
