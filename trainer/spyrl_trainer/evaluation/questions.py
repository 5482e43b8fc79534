"""Reading the files of `spyrl eval`: a benchmark's questions, and a model's outputs."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from spyrl_server.config.schema import DataConfig
from spyrl_server.config.task import Task
from spyrl_server.config.templates import Row
from spyrl_server.corpus import hub, sources_of
from spyrl_server.corpus.fields import shown_fields, text_field
from spyrl_server.corpus.pictures import PICTURES_FOLDER, Pictures
from spyrl_server.corpus.reading import records_of
from spyrl_server.corpus.references import kind_of, reference_keys, references_in
from spyrl_server.corpus.rows import row_of
from spyrl_server.corpus.types import Document, Record, Rejection
from spyrl_server.errors import UserError
from spyrl_server.progress import log
from spyrl_server.sampling.reasoning import without_reasoning
from spyrl_trainer.evaluation.cells import Fields, UnusableRowError, flag_of, key_of, text_of
from spyrl_trainer.evaluation.disk_cache import cache_folder

_TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?:?", re.IGNORECASE)
_NO_QUESTION = re.compile(r"(?:sum|average|mean|count):?|[\d.,]+", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """One item of a benchmark: what a model is given, and what its output is checked against."""

    text: str
    answers: tuple[str, ...] = ()
    """The reference summaries, the gold answers, or the right option's letter."""
    options: tuple[str, ...] = ()
    shuffled: bool = False
    """Whether the order of the options is ours, and not the file's."""
    source: str = ""
    """The file and the row that it came from."""
    row: Row = field(default_factory=dict, hash=False)
    """The fields beside the text that the task's plain prompt shows."""


@dataclass(frozen=True)
class Output:
    """What a model wrote for one question, without its reasoning."""

    text: str
    ran_out: bool | None = None
    """Whether it was stopped by the limit of tokens. A file of outputs need not say."""


def read_records(name: str, limit: int | None) -> list[Record]:
    """The rows of a file or data set. A damaged one is an error, since it may hide other rows."""
    with _naming(name), ExitStack() as stack:
        rows = (
            hub.hub_records(name)
            if name.startswith(hub.PREFIX)
            else records_of(stack.enter_context(Path(name).expanduser().open("rb")), name, None)
        )
        items = list(islice(rows, limit))
    records = [item for item in items if isinstance(item, Record)]
    for item in items:
        if isinstance(item, Rejection):
            is_a_sheet = re.fullmatch(rf"{re.escape(name)}:[^:]*[^:\d][^:]*", item.source)
            if not (is_a_sheet and records):
                raise UserError(_in_options(str(item)))
            log.warning("Left out %s", _in_options(str(item)))
    if not records:
        raise UserError(f"{name} is empty")
    return records


def questions_in(
    records: Sequence[Record], read: Callable[[Fields, str | None], Question], field: str | None
) -> list[Question | Rejection]:
    """For each row, its question or the reason why it cannot be scored."""
    found: list[Question | Rejection] = []
    for record in records:
        with _naming(record.source):
            try:
                found.append(replace(_question(record.fields, read, field), source=record.source))
            except UnusableRowError as error:
                found.append(Rejection(record.source, str(error)))
    return found


def input_field(records: Sequence[Record]) -> str:
    """The evident field of the texts. It is the same for all rows, even where one is empty."""
    rows = [
        {key: value for key, value in each.fields.items() if not reference_keys([key], None)}
        for each in records
    ]
    with _naming(records[0].source):
        if not any(rows):
            names = ", ".join(records[0].fields) or "references"
            raise UserError(f"it has no text beside its {names}")
        return text_field(rows, None)


def read_outputs(name: str, limit: int | None) -> list[Output | None]:
    """The outputs in a file. None is an input that was refused, as `spyrl generate` writes it."""
    outputs = []
    for record in read_records(name, limit):
        with _naming(record.source):
            outputs.append(_output(record.fields))
    return outputs


def read_documents(
    name: str, field: str | None, limit: int | None, *, pictures: bool = False
) -> list[Document]:
    """The documents in anything that `data.paths` takes. What is left out is logged.

    Pictures are kept in the cache, where a local model looks for them.
    """
    found: list[Document] = []
    try:
        for source in sources_of(
            DataConfig(held_out_paths=[name], field=field, limit=limit), pictures=pictures
        ):
            for item in source.read(lambda _: None):
                if isinstance(item, Rejection):
                    log.warning("Left out %s", _in_options(str(item)))
                else:
                    Pictures(cache_folder() / PICTURES_FOLDER, 0).keep(item.pictures)
                    found.append(replace(item, pictures={}))
    except UserError as error:
        raise UserError(_in_options(str(error))) from error
    if not found:
        raise UserError(f"{name} has no usable documents")
    return found


def question_of(document: Document, task: Task) -> Question:
    return with_row(Question(document.text, source=document.source), document.fields, task)


def with_row(question: Question, fields: Fields, task: Task) -> Question:
    """The question, with those of its row's fields that the task's plain prompt shows."""
    with _naming(question.source):
        return replace(question, row=row_of(shown_fields(fields, None), task, playing=False))


def prompt(fields: Fields, field: str | None) -> Question:
    """A row that needs only a text."""
    return Question(text_of(fields, [field or "text"]))


def summary(fields: Fields, field: str | None) -> Question:
    """A row with a text and one or several reference summaries."""
    own = key_of(fields, [field or "text"])
    others = {key: value for key, value in fields.items() if key != own}
    found = references_in({k: v for k, v in others.items() if kind_of(k) == "summary"}, None)
    if found is None:
        raise UnusableRowError(
            "it has no summary or abstract or highlights or references that holds a text: "
            f"its fields are {', '.join(fields)}"
        )
    return Question(text_of(fields, [own]), found.texts)


def _question(
    fields: Fields, read: Callable[[Fields, str | None], Question], field: str | None
) -> Question:
    first = next((str(cell).strip() for cell in fields.values() if cell not in (None, "")), "")
    if not _TOTAL.fullmatch(first):
        question = read(fields, field)
        if not (_TOTAL.fullmatch(question.text) or _NO_QUESTION.fullmatch(question.text)):
            return question
    raise UnusableRowError("it is a table's total or a bare figure, and asks nothing")


def _output(fields: Fields) -> Output | None:
    if not fields[key_of(fields, ["output"])] and fields.get("error"):
        return None
    text = without_reasoning(text_of(fields, ["output"], may_be_empty=True))
    return Output(text, flag_of(fields, "ran_out"))


@contextmanager
def _naming(place: str) -> Iterator[None]:
    """Put the file or the row at the start of an error's message."""
    try:
        yield
    except (UserError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UserError(_in_options(f"{place}: {reason}")) from error


def _in_options(message: str) -> str:
    """A reader's message, with the command's options in place of a config's keys."""
    return message.replace("data.field=", "--field ").replace("data.paths:", "--data:")
