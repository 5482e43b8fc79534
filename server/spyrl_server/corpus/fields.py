"""Choosing the field that holds the text, in records that have several."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from spyrl_server.corpus.keys import key_in as key_in
from spyrl_server.corpus.keys import plain
from spyrl_server.corpus.limits import DOCUMENT_CHARACTERS
from spyrl_server.corpus.references import find_references, kind_of, reference_keys
from spyrl_server.corpus.types import FieldChoice, Item, Record, Rejection, Wanted, item_of
from spyrl_server.corpus.values import paths_in, text_in, value_at
from spyrl_server.errors import UserError
from spyrl_server.text import clean

type Fields = Mapping[str, object]

_EVIDENT = {"document", "report", "article", "prompt", "content", "body", "passage"}
_CHATS = {"messages", "conversation", "conversations"}
_BESIDE_REFERENCES = {"problem", "question", "dialogue"}
_PROMPT_INPUTS = {"context", "input"}
_PROMPT_OUTPUTS = {"story", "completion", "response", "output", "chosen", "rejected"}
_PEEK = 30
_FIGURE = re.compile(r"[\d\W]*")
_IDENTIFIER = re.compile(r"(?=.*[\d/@_])[!-~]+")
_WORD = re.compile(r"[!-~]*")


class FieldError(UserError):
    """No field of a table can be taken as its text. `fields` are those that a person might name."""

    def __init__(self, problem: str, advice: str, fields: Iterable[str]) -> None:
        super().__init__(problem + advice)
        self.problem, self.fields = problem, tuple(fields)


def texts_of(items: Iterable[Record | Rejection], name: str, wanted: Wanted) -> Iterator[Item]:
    """A document for each record of the table `name`. The first records settle an unnamed field."""
    rest = iter(items)
    choice = None
    while first := _peek(rest):
        if records := [each.fields for each in first if isinstance(each, Record) and each.fields]:
            choice = _choose(records, name, wanted)
            break
        for each in first:
            yield each if isinstance(each, Rejection) else Rejection(each.source, "it is empty")
    if choice:
        for each in chain(first, rest):
            yield each if isinstance(each, Rejection) else _item(each, choice, wanted.reference)


def text_field(records: Sequence[Fields], named: str | None, reference: str | None = None) -> str:
    """The dotted path of the text. `named` is data.field and `reference` is data.reference."""
    paths = _paths(records)
    if named:
        if not any(_values(records, named)):
            raise FieldError(
                f"it has no field {named}: its fields are {', '.join(paths)}", "", paths
            )
        return named
    given = reference_keys(paths, reference) if reference else []
    free = [path for path in paths if path not in given]
    if own := key_in(free, "text"):
        return own
    lengths = _prose_lengths(records, free)
    references = given + reference_keys(paths, None)
    for candidates in (
        _evident(lengths, references),
        list(lengths),
        _beside_references(lengths, references),
    ):
        if len(candidates) == 1 and lengths[candidates[0]]:
            return candidates[0]
    if not any(lengths.values()):
        besides = " besides data.reference" if given else ""
        raise FieldError(
            f"it has no text field{besides}: its fields are {', '.join(paths)}",
            ". To take one all the same, name it with data.field=NAME",
            paths,
        )
    raise FieldError(
        f"it has {len(lengths)} text fields ({', '.join(lengths)})",
        f": choose one with data.field={shlex.quote(_longest(lengths))}",
        lengths,
    )


def is_wanted(key: str, field: str | None) -> bool:
    """Whether a key is the field that the user named, or else one that evidently holds the text."""
    return plain(key) in ({plain(field)} if field else {"text", *_EVIDENT, *_CHATS})


def _peek(items: Iterator[Record | Rejection]) -> list[Record | Rejection]:
    """The next few items, and fewer if they are huge."""
    first, characters = [], 0
    for item in items:
        first.append(item)
        if isinstance(item, Record):
            characters += sum(len(text_in(value) or "") for value in item.fields.values())
        if len(first) == _PEEK or characters > DOCUMENT_CHARACTERS:
            break
    return first


def _choose(records: Sequence[Fields], name: str, wanted: Wanted) -> FieldChoice:
    taken = text_field(records, wanted.field, wanted.reference)
    left = (path for path in _paths(records) if plain(path) != plain(taken))
    return FieldChoice(name, taken, tuple(left))


def _item(record: Record, choice: FieldChoice, reference: str | None) -> Item:
    key = key_in(record.fields, choice.taken)
    try:
        text = text_in(value_at(record.fields, choice.taken) if key is None else record.fields[key])
    except KeyError:
        return Rejection(record.source, f"it has no field {choice.taken}")
    if text is None:
        return Rejection(record.source, f"its {key or choice.taken} is not text")
    others = {name: value for name, value in record.fields.items() if name != key}
    if reference and "." in reference:
        with suppress(KeyError):
            others[reference] = value_at(record.fields, reference)
    hidden, fields = _reference_keys(tuple(others), reference), shown_fields(others, reference)
    field, references = (hidden and find_references(others, reference)) or ("", None)
    details = {"references": references, "reference_field": field, "fields": fields}
    return item_of(text, record.source, choice=choice, **details)


def shown_fields(fields: Fields, reference: str | None) -> dict[str, str]:
    """The fields that a prompt may show: the plain ones that are no reference."""
    hidden = _reference_keys(tuple(fields), reference)
    return {
        name: clean(str(value))
        for name, value in fields.items()
        if isinstance(value, str | int | float) and name not in hidden
    }


_reference_keys = lru_cache(maxsize=256)(reference_keys)
"""Most rows of a table have the same keys."""


def _paths(records: Sequence[Fields]) -> list[str]:
    return list({plain(path): path for record in records for path in paths_in(record)}.values())


def _values(records: Sequence[Fields], path: str) -> Iterator[list[object]]:
    """The value in each record that has the path, in a list so that an empty one counts too."""
    for record in records:
        with suppress(KeyError):
            yield [value_at(record, path)]


def _prose_lengths(records: Sequence[Fields], paths: Sequence[str]) -> dict[str, int]:
    """The fields that may be the text, each with the number of its characters of prose."""
    lengths, labels, simple = {}, set(), set()
    for path in paths:
        texts = [(text_in(value) or "").strip() for [value] in _values(records, path)]
        prose = [t for t in texts if not (_FIGURE.fullmatch(t) or _IDENTIFIER.fullmatch(t))]
        is_prose = 2 * len(prose) >= sum(map(bool, texts)) > 0 and not _is_metadata(path)
        # An evident field may be empty in the first rows. A title must not stand in for it then.
        if is_prose or (is_wanted(path, None) and (prose or not any(texts))):
            lengths[path] = sum(map(len, prose))
        if len(prose) > 1 and all(map(_WORD.fullmatch, prose)):
            labels.add(path)
        if any(isinstance(record.get(path), str) for record in records):
            simple.add(path)
    # Beside real text, a column of single words is a category, and a short list is metadata.
    if set(lengths) - labels - set(reference_keys(lengths, None)):
        lengths = {path: length for path, length in lengths.items() if path not in labels}
    longest = max((lengths[path] for path in lengths if path in simple), default=0)
    return {
        path: length
        for path, length in lengths.items()
        if path in simple or length > longest or is_wanted(path, None)
    }


def _is_metadata(path: str) -> bool:
    last_word = re.split(r"[ .]", plain(path))[-1]
    return last_word in {"id", "uuid", "url", "date"} or plain(path) in {"system", "system prompt"}


def _evident(lengths: Mapping[str, int], references: Sequence[str]) -> list[str]:
    """The fields whose name says that they are the text, unless another field has more of it."""
    named = [path for path in lengths if lengths[path] and is_wanted(path.split(".")[-1], None)]
    if len(named) != 1:
        return named
    rivals = [path for path in lengths if path not in references]
    if plain(named[0]) == "prompt":
        if any(plain(path) in _PROMPT_INPUTS for path in rivals):
            return []
        rivals = [path for path in rivals if plain(path) not in _PROMPT_OUTPUTS]
    return named if all(lengths[path] <= lengths[named[0]] for path in rivals) else []


def _beside_references(lengths: Mapping[str, int], references: Sequence[str]) -> list[str]:
    """The fields that may be what the references were written for."""
    others = [key for key in lengths if lengths[key] and key not in references]
    if not (references and others):
        return []
    longest = max(others, key=lengths.__getitem__)
    if plain(longest) in _BESIDE_REFERENCES:
        return [longest]
    return [] if _longest(lengths) in references else others


def _longest(lengths: Mapping[str, int]) -> str:
    """An answer may outgrow its question, but an abstract is no summary of its shorter title."""
    return max(lengths, key=lambda key: (kind_of(key) != "answer", lengths[key]))
