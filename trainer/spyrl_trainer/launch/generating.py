"""A model's outputs for new documents, asked for just as in evaluation."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from spyrl_server.corpus.types import Document
from spyrl_server.errors import UserError
from spyrl_server.progress import bar, log
from spyrl_server.urls import checked_model_url
from spyrl_trainer.evaluation.disk_cache import DiskCache, cache_folder
from spyrl_trainer.evaluation.questions import Output, Question, question_of, read_documents
from spyrl_trainer.evaluation.usage import Options, usage_for
from spyrl_trainer.evaluation.writers import Writer, answers, writer_for
from spyrl_trainer.launch.event_loop import run_to_end
from spyrl_trainer.launch.given import Data, Name, as_file, is_name, without_scratch_folders


class Generated(BaseModel):
    """A model's output for one document."""

    output: str | None
    """It is None if the model's server refused the document, and `error` then says so."""
    ran_out: bool = False
    """Whether it was stopped by the limit of tokens."""
    error: str | None = None
    source: str


class Caches:
    """A URL may serve other weights at any time, so its answers outlast a try only on request."""

    def __init__(self, folder: Name | None, command: str, *, resume: bool) -> None:
        self.lasting = DiskCache(Path(folder or cache_folder()))
        self.passing = self.lasting.within(without_scratch_folders(command))
        if not resume:
            self.passing.clear()


def generate(
    model: Name,
    data: Data,
    *,
    task: str | None = None,
    field: str | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    temperature: float = 0.0,
    cache: Name | None = None,
    resume: bool = False,
) -> list[Generated]:
    """Apply a model to documents. A list of documents gets one output for each, in its order.

    `model` is a hub name, a folder, a run, `RUN@last`, `RUN@STEP` or `URL#NAME`. A run's model is
    given its own task's plain prompt, unless `task` names another.
    """
    name, options = model_name(model), Options(task, max_tokens, temperature)
    usage = usage_for(options, [name], "summarization")
    writer = writer_for(name, usage)
    with as_file(data, field) as file:
        documents = read_documents(file, field, limit, pictures=bool(usage.game.picture_size))
        if not is_name(data):
            documents = _in_place(documents, file, limit)
    asked = [question_of(each, usage.task) for each in documents]
    caches = Caches(cache, repr((name, file, field, limit, options)), resume=resume)
    log.info("Asking with %s.", usage)
    outputs = run_to_end(outputs_of(writer, asked, caches))
    caches.passing.clear()
    if ran_out := sum(bool(each and each.ran_out) for each in outputs):
        log.warning("%d of %d outputs ran into the limit: see --max-tokens.", ran_out, len(outputs))
    if refused := outputs.count(None):
        log.warning("The model's server refused %d documents, whose output is null.", refused)
    return [
        Generated(output=output.text, ran_out=output.ran_out, source=document.source)
        if output
        else Generated(output=None, error="the model's server refused it", source=document.source)
        for document, output in zip(documents, outputs, strict=True)
    ]


def model_name(model: Name) -> str:
    """A model's name as text, with a URL in it checked."""
    name = os.fspath(model)
    try:
        return checked_model_url(name) if "://" in name else name
    except ValueError as error:
        raise UserError(str(error)) from None


def _in_place(documents: list[Document], file: str, limit: int | None) -> list[Document]:
    """A caller matches outputs to a list by their order, so none of it may be left out."""
    with Path(file).open("rb") as lines:
        given = sum(1 for _ in islice(lines, limit))
    if len(documents) != given or any(
        each.source != f"{file}:{number}" for number, each in enumerate(documents, 1)
    ):
        raise UserError("some of the documents cannot be used, as is said above: take them out")
    return [replace(each, source=f"item {number}") for number, each in enumerate(documents)]


async def outputs_of(
    writer: Writer, asked: Sequence[Question], caches: Caches
) -> list[Output | None]:
    with bar("Writing", len(asked)) as advance:
        cache = caches.lasting if writer.lasting else caches.passing
        return await answers(writer, asked, cache, advance)
