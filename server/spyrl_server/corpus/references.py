"""Finding what a record gives as the right output: reference summaries, or an answer."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from spyrl_server.corpus.keys import plain
from spyrl_server.text import clean

type Kind = Literal["summary", "answer"]

_EVIDENT = (
    *("summary", "summaries", "reference summary", "reference summaries", "gold summary"),
    *("highlights", "tldr", "tl;dr", "abstract", "answer", "solution"),
    *("reference", "references", "target", "targets"),
)
"""Of those that a record has, the first counts."""
_ANSWER = re.compile("answer|solution")
_NUMBER_AT_END = re.compile(r" ?\d+$")


@dataclass(frozen=True)
class References:
    """Any one of the texts is a right output. They are as the record has them, but trimmed."""

    kind: Kind
    texts: tuple[str, ...]


def references_in(fields: Mapping[str, object], named: str | None) -> References | None:
    """Those in the field `named`, or else in an evident one. Leave the text's own field out."""
    found = find_references(fields, named)
    return found[1] if found else None


def find_references(
    fields: Mapping[str, object], named: str | None
) -> tuple[str, References] | None:
    """The references, after the names of the fields that held them."""
    candidates = reference_keys(fields, named)
    for name in [plain(named)] if named else _EVIDENT if candidates else []:
        keys, kind = [key for key in candidates if name in _names(key)], kind_of(name)
        texts = [text for key in keys for text in _texts(fields[key], kind)]
        if kind == "summary" and not named:  # a `target` of 0 or 1 is a class label
            texts = [text for text in texts if any(map(str.isalpha, text))]
        if texts:
            return ", ".join(keys), References(kind, tuple(dict.fromkeys(texts)))
    return None


def reference_keys(keys: Iterable[str], named: str | None) -> list[str]:
    """The keys that may hold references, with numbered ones such as `summary2`."""
    wanted = [plain(named)] if named else _EVIDENT
    return [key for key in keys if not _names(key).isdisjoint(wanted)]


def kind_of(key: str) -> Kind:
    return "answer" if _ANSWER.search(plain(key)) else "summary"


def _names(key: str) -> set[str]:
    return {plain(key), _NUMBER_AT_END.sub("", plain(key))}


def _texts(value: object, kind: Kind) -> list[str]:
    if kind == "summary" and isinstance(value, str) and value.startswith(('["', "['")):
        with suppress(ValueError, SyntaxError):  # a list, as it is saved in a table's cell
            value = ast.literal_eval(value)
    values = value if isinstance(value, list) else [value]
    present = (each for each in values if isinstance(each, str | int | float))
    return [text for each in present if (text := _as_text(each))]


def _as_text(value: str | float) -> str:
    """A table keeps the number 18 as 18.0, and an empty cell as NaN."""
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace("nan", "")
    return clean(str(value))
