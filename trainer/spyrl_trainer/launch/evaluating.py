"""`spyrl eval`: a benchmark's questions, a model's answers, and their score."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from spyrl_server.config.schema import JudgeConfig
from spyrl_server.corpus.types import Rejection
from spyrl_server.errors import UserError, explain
from spyrl_server.evaluation import scorers
from spyrl_server.evaluation.accuracy import SOLVE, marks_of
from spyrl_server.evaluation.estimates import mean_of
from spyrl_server.evaluation.grading import Answer, limits_of
from spyrl_server.evaluation.letters import letter_mark
from spyrl_server.evaluation.marks import Mark
from spyrl_server.evaluation.predictions import PREDICT, prediction_mark
from spyrl_server.progress import bar, log
from spyrl_server.sampling.chat import ChatError
from spyrl_server.sampling.judge import DIMENSIONS, OVERALL, Judge, Preferences, judge_for
from spyrl_trainer.checkpoint.model_reference import ModelReference, reference_to
from spyrl_trainer.evaluation import questions
from spyrl_trainer.evaluation.cells import Fields
from spyrl_trainer.evaluation.choice_layouts import choice
from spyrl_trainer.evaluation.code_layouts import call
from spyrl_trainer.evaluation.math_layouts import problem, without_flawed
from spyrl_trainer.evaluation.questions import Output, Question
from spyrl_trainer.evaluation.results import (
    Result,
    count_ran_out,
    graded_result,
    marked_result,
    result_of,
)
from spyrl_trainer.evaluation.usage import Options, is_url, usage_for
from spyrl_trainer.evaluation.wins import win_rate
from spyrl_trainer.evaluation.writers import LocalWriter, RemoteWriter, Writer, writer_for
from spyrl_trainer.launch.event_loop import run_to_end
from spyrl_trainer.launch.generating import Caches, model_name, outputs_of
from spyrl_trainer.launch.given import Data, Name, as_file
lazy from spyrl_trainer.evaluation.quality.grader import QualityGrader


@dataclass(frozen=True)
class Benchmark:
    """A kind of benchmark: how its rows are read, and what a model is asked to do with them."""

    read: Callable[[Fields, str | None], Question] | None
    """Makes a question of a row. With None, the data are documents of any format."""
    task: str
    """The task whose prompt is given to a model that does not come from a run."""
    instruction: str | None = None
    """For problems that have a right answer, what is asked in place of any task's prompt."""
    tag: str = "problem"
    """The tag that encloses such a problem."""


_BENCHMARKS = {
    "quality": Benchmark(None, "summarization"),
    "rouge": Benchmark(questions.summary, "summarization"),
    "math": Benchmark(problem, "math", SOLVE),
    "choice": Benchmark(
        choice,
        "math",
        r"Reason step by step, and put the letter of the right option inside \boxed{}.",
    ),
    "code": Benchmark(call, "programs", PREDICT, "code"),
    "judge": Benchmark(questions.prompt, "writing"),
}


@dataclass(frozen=True)
class Side:
    """Says whose answers are scored: a model's, or those in a file."""

    model: str | None
    outputs: str | None


@dataclass(frozen=True)
class Request:
    """All that one evaluation has been asked for."""

    kind: str
    data: str
    field: str | None
    limit: int | None
    ours: Side
    theirs: Side
    judge: JudgeConfig
    options: Options


@dataclass(frozen=True)
class Item:
    """A question, with each side's output for it."""

    question: Question
    outputs: Sequence[Output]
    """Our output, and then theirs if there is another side."""

    def answer(self, side: int) -> Answer:
        output = self.outputs[side]
        return Answer(self.question.text, output.text, bool(output.ran_out))


def evaluate(
    benchmark: Literal["quality", "rouge", "math", "choice", "code", "judge"],
    data: Data,
    *,
    model: Name | None = None,
    outputs: Data | None = None,
    against: Name | None = None,
    against_outputs: Data | None = None,
    judge_url: str | None = None,
    judge_model: str | None = None,
    task: str | None = None,
    field: str | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    temperature: float = 0.0,
    cache: Name | None = None,
    resume: bool = False,
) -> Result:
    """Score a model, or outputs that are in the order of the data, on a benchmark.

    `against` or `against_outputs` is a second side, which is compared item by item.
    """
    if benchmark not in _BENCHMARKS:
        raise UserError(f"the benchmark must be one of {', '.join(_BENCHMARKS)}")
    try:
        judge = JudgeConfig(url=judge_url, model=judge_model)
    except ValidationError as error:
        raise UserError(f"the judge's {explain(error)}") from None
    with ExitStack() as files:

        def side(name: Name | None, texts: Data | None) -> Side:
            file = None if texts is None else files.enter_context(as_file(texts, "output"))
            return Side(None if name is None else model_name(name), file)

        sides = side(model, outputs), side(against, against_outputs)
        file, options = (
            files.enter_context(as_file(data, field)),
            Options(task, max_tokens, temperature),
        )
        request = Request(benchmark, file, field, limit, *sides, judge, options)
        caches = Caches(cache, repr(request), resume=resume)
        result = run_to_end(Evaluator(request, caches).result())
    if not result.failed:
        caches.passing.clear()
    return result


class Evaluator:
    """Carries out one request: it reads the questions, gets the outputs and scores them."""

    def __init__(self, request: Request, caches: Caches) -> None:
        self._request, self._caches = request, caches
        benchmark, models = _BENCHMARKS[request.kind], [request.ours.model, request.theirs.model]
        self._usage = usage_for(
            request.options, models, benchmark.task, benchmark.instruction, benchmark.tag
        )
        self._open_ended = self._usage.task.invents
        self._rows = self._read(benchmark)
        self._questions = [row for row in self._rows if isinstance(row, Question)]
        self._left_out = [str(row) for row in self._rows if isinstance(row, Rejection)]
        if not self._questions:
            raise UserError(f"no row can be scored. The first is {self._left_out[0]}")

    async def result(self) -> Result:
        """The benchmark's result. Raises UserError if the request cannot be carried out."""
        request = self._request
        judge = judge_for(request.judge, self._caches.passing)
        if (request.kind == "judge") != bool(judge):
            raise UserError(
                "--judge-url is for `spyrl eval judge` alone"
                if judge
                else "name the judge, as in --judge-url http://127.0.0.1:8001/v1"
            )
        sources = [self._source(request.ours, "--model", "--outputs")]
        if judge or request.theirs != Side(None, None):
            sources.append(self._opponent())
        if judge:
            await judge.chat.model()
        items = await self._items(sources)
        result = await (self._judged(judge, items) if judge else self._scored(items))
        if request.ours.model or request.theirs.model:
            result.task = self._usage.task.name
        result.left_out = self._left_out
        result.against_ran_out = count_ran_out([out for item in items for out in item.outputs[1:]])
        result.limits += [s for w in sources if isinstance(w, RemoteWriter) for s in w.limits]
        return result

    def _read(self, benchmark: Benchmark) -> list[Question | Rejection]:
        """For each row of the data, its question or the reason why it cannot be scored."""
        data, field, limit = self._request.data, self._request.field, self._request.limit
        task = self._usage.task
        if benchmark.read is None:
            documents = questions.read_documents(data, field, limit)
            return [questions.question_of(each, task) for each in documents]
        records = questions.read_records(data, limit)
        if not (field or benchmark.instruction):
            field = questions.input_field(records)
        found = questions.questions_in(records, benchmark.read, field)
        rows = [
            questions.with_row(each, record.fields, task) if isinstance(each, Question) else each
            for each, record in zip(found, records, strict=True)
        ]
        return without_flawed(rows) if self._request.kind == "math" else rows

    async def _items(self, sources: Sequence[Writer | list[Output | None]]) -> list[Item]:
        """The questions that every side has answered, with their outputs."""
        if not all(isinstance(source, list) for source in sources):
            log.info("Asking with %s.", self._usage)
        sides = [
            source
            if isinstance(source, list)
            else await outputs_of(source, self._questions, self._caches)
            for source in sources
        ]
        rows = zip(self._questions, *sides, strict=True)
        items = [Item(question, outputs) for question, *outputs in rows if None not in outputs]
        if not items:
            raise UserError("no item has an answer from every side")
        return items

    async def _scored(self, items: Sequence[Item]) -> Result:
        kind, sides = self._request.kind, range(len(items[0].outputs))
        ours = [item.outputs[0] for item in items]
        if _BENCHMARKS[kind].instruction:
            marks = [await asyncio.to_thread(self._marks, items, side) for side in sides]
            return marked_result(kind, marks, ours, len(self._questions))
        answers = [[item.answer(side) for item in items] for side in sides]
        with bar("Scoring", len(items) * (len(sides) + 2)) as advance:
            scorer = self._scorer([item.question.answers for item in items], advance)
            grades = [await scorer(each) for each in answers]
            result = graded_result(kind, grades, ours, len(self._questions))
            result.baselines = await scorers.baselines_of(scorer, answers[0])
        if kind == "quality":
            texts = [item.question.text for item in items], [each.text for each in ours]
            result.limits = list(limits_of(*texts, open_ended=self._open_ended).sentences)
        return result

    def _marks(self, items: Sequence[Item], side: int) -> list[Mark]:
        pairs = [(item.question, item.outputs[side].text) for item in items]
        if self._request.kind == "choice":
            return [letter_mark(asked.answers[0], asked.options, text) for asked, text in pairs]
        if self._request.kind == "code":
            return [prediction_mark(asked.answers, text) for asked, text in pairs]
        return marks_of([asked.answers for asked, _ in pairs], [text for _, text in pairs])

    def _scorer(
        self, references: Sequence[Sequence[str]], advance: Callable[[int], None]
    ) -> scorers.Scorer:
        if self._request.kind == "rouge":
            return scorers.by_rouge(references)
        return scorers.by_grader(QualityGrader(), open_ended=self._open_ended, advance=advance)

    async def _judged(self, judge: Judge, items: Sequence[Item]) -> Result:
        with bar("Judging", len(items)) as advance:
            found = await asyncio.gather(*(self._compare(judge, item, advance) for item in items))
        await judge.chat.close()
        judged = [(i, p) for i, p in zip(items, found, strict=True) if not isinstance(p, ChatError)]
        if not judged:
            raise UserError(f"the judge failed on all {len(found)} pairs: {found[0]}")
        pairs = [(item.outputs[0].text, item.outputs[1].text) for item, _ in judged]
        rates = {name: win_rate([p[name] for _, p in judged], pairs) for name in DIMENSIONS}
        ours = [item.outputs[0] for item, _ in judged]
        result = result_of("judge", rates[OVERALL].rate, ours, len(self._questions))
        result.dimensions, result.against = rates, 1 - result.score
        result.difference = mean_of([2 * preferences[OVERALL] - 1 for _, preferences in judged])
        if failures := [each for each in found if isinstance(each, ChatError)]:
            result.limits.append(f"On the first pair that failed, {failures[0]}.")
        return result

    async def _compare(
        self, judge: Judge, item: Item, advance: Callable[[int], None]
    ) -> Preferences | ChatError:
        task = self._usage.task.about(item.question.row).plain_message(item.question.text)
        try:
            return await judge.compare(task, *(output.text for output in item.outputs))
        except ChatError as error:
            return error
        finally:
            advance(1)

    def _opponent(self) -> Writer | list[Output | None]:
        """The other side. Before a judge, a run meets its starting model unless one is named."""
        ours, theirs = self._request.ours, self._request.theirs
        if theirs == Side(None, None) and ours.model and not is_url(ours.model):
            reference = reference_to(ours.model)
            if reference.weights:
                return LocalWriter(ModelReference(reference.model), self._usage)
        return self._source(theirs, "--against", "--against-outputs")

    def _source(self, side: Side, *options: str) -> Writer | list[Output | None]:
        if side.outputs and not side.model:
            return self._outputs_in(side.outputs)
        if side.outputs or not side.model:
            raise UserError(f"give one of {' and '.join(options)}")
        return writer_for(side.model, self._usage)

    def _outputs_in(self, name: str) -> list[Output | None]:
        """The output for each question. Rows that are left out at the data's end need none."""
        outputs = questions.read_outputs(name, self._request.limit)
        asked = [at for at, row in enumerate(self._rows) if isinstance(row, Question)]
        if not asked[-1] < len(outputs) <= len(self._rows):
            advice = ". Rows that cannot be scored need an output too" if self._left_out else ""
            raise UserError(
                f"{name} has {len(outputs):,} outputs, "
                f"and {self._request.data} has {len(self._rows):,} rows{advice}"
            )
        if any(question.shuffled for question in self._questions):
            log.warning(
                "The options are shuffled, so letters in %s count only if they were given for "
                "our order. An option's text counts in any order.",
                name,
            )
        return [outputs[at] for at in asked]
