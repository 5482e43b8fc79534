"""Benchmark files, in the layouts that they are published in."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import TypeVar

from spyrl_server.corpus import hub
from spyrl_server.corpus.fields import key_in, text_field
from spyrl_server.corpus.reading import records_of
from spyrl_server.corpus.types import Rejection
from spyrl_server.errors import UserError
from spyrl_server.text import clean

T = TypeVar("T")
Fields = Mapping[str, object]

_REFERENCES = ("summary", "abstract", "highlights", "reference")


@dataclass(frozen=True)
class Question:
    text: str
    answer: str = ""
    """The reference summary, the final answer, or the right option's letter."""


def read_rows(name: str, read: Callable[[Fields], T], limit: int | None) -> list[T]:
    """Every row must be good, since outputs are matched to them by their order."""
    rows, place = [], name
    try:
        with ExitStack() as stack:
            items = (
                hub.hub_records(name)
                if name.startswith(hub.PREFIX)
                else records_of(stack.enter_context(Path(name).expanduser().open("rb")), name, None)
            )
            for item in islice(items, limit):
                place = item.source
                if isinstance(item, Rejection):
                    raise UserError(item.reason)
                rows.append(read(item.fields))
                place = name
    except (UserError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UserError(f"{place}: {reason}".replace("data.field=", "--field ")) from error
    if not rows:
        raise UserError(f"{name} is empty")
    return rows


def output(fields: Fields) -> str:
    return _text(fields, ["output"], may_be_empty=True)


def prompt(fields: Fields, field: str | None) -> Question:
    others = {key: value for key, value in fields.items() if key.casefold() not in _REFERENCES}
    return Question(_text(fields, [text_field([fields if field else others], field)]))


def summary(fields: Fields, field: str | None) -> Question:
    return Question(prompt(fields, field).text, _text(fields, _REFERENCES))


def problem(fields: Fields, field: str | None) -> Question:
    """GSM8K ends its answer with `#### 18`. MATH has an answer, or else a box in its solution."""
    text = _text(fields, [field] if field else ["problem", "question"])
    if key_in(fields, "answer") is None:
        return Question(text, _text(fields, ["solution"]))
    _, marked, answer = _text(fields, ["answer"]).rpartition("####")
    return Question(text, rf"\boxed{{{answer.replace(',', '') if marked else answer}}}")


def choice(fields: Fields, field: str | None) -> Question:
    """MMLU-Pro lists its options. GPQA puts the right one first, so they are shuffled."""
    text = _text(fields, [field or "question"])
    if key_in(fields, "correct answer"):
        names = ["correct answer", *(f"incorrect answer {number}" for number in (1, 2, 3))]
        Random(text).shuffle(names)
        options: object = [_text(fields, [name]) for name in names]
        answer = str(names.index("correct answer"))
    else:
        options = fields[_key(fields, ["options", "choices"])]
        answer = _text(fields, ["answer", "answer_index"]).upper()
    if not isinstance(options, list):
        raise UserError("its options are not a list")
    lettered = dict(zip(ascii_uppercase, options, strict=False))
    letter = ascii_uppercase[int(answer) : int(answer) + 1] if answer.isdecimal() else answer
    if letter not in lettered:
        raise UserError(f"its answer {answer} is none of its {len(lettered)} options")
    return Question("\n".join([text, "", *(f"{k}. {v}" for k, v in lettered.items())]), letter)


def _key(fields: Fields, names: Sequence[str]) -> str:
    key = next(filter(None, (key_in(fields, name) for name in names)), None)
    if key is None:
        raise UserError(f"it has no {' or '.join(names)}: its fields are {', '.join(fields)}")
    return key


def _text(fields: Fields, names: Sequence[str], *, may_be_empty: bool = False) -> str:
    key = _key(fields, names)
    if not isinstance(fields[key], str | int | float):
        raise UserError(f"its {key} is not text")
    if not ((text := clean(str(fields[key]))) or may_be_empty):
        raise UserError(f"its {key} is empty")
    return text
