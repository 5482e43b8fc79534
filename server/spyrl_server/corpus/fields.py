"""Finding the text in a record that has several fields."""

from collections.abc import Iterable, Iterator, Mapping

from spyrl_server.errors import UserError

_EVIDENT_FIELDS = {"document", "report", "article", "prompt", "content"}


def texts_of(
    records: Iterable[tuple[Mapping[str, object], str]], field: str | None, origin: str
) -> Iterator[tuple[str, str]]:
    """Each record's text, with its source. The first record settles an unnamed field."""
    for record, source in records:
        if record:
            field = field or _evident_field(record, origin)
            yield _text_in(record, field, source), source


def _evident_field(record: Mapping[str, object], origin: str) -> str:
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
