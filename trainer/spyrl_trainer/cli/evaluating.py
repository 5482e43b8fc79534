"""`spyrl eval`: a benchmark's questions, a model's answers, and their score."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from spyrl_server.config import GameConfig, JudgeConfig
from spyrl_server.errors import UserError
from spyrl_server.quality.chat import ChatError
from spyrl_server.quality.estimates import Estimate, bounded_mean_of, share_of
from spyrl_server.quality.judge import DIMENSIONS, OVERALL, Judge, Preferences, judge_for
from spyrl_server.quality.overlap import words
from spyrl_server.tasks import Task, load_task
from spyrl_trainer.cli.display import bar, start_logging
from spyrl_trainer.evaluation import questions, scoring
from spyrl_trainer.evaluation.cache import Cache
from spyrl_trainer.evaluation.questions import Fields, Question, read_rows
from spyrl_trainer.evaluation.wins import WinRate, win_rate
from spyrl_trainer.evaluation.writers import LocalWriter, RemoteWriter, Writer, answers, forget
from spyrl_trainer.origins import Origin, origin_of

_NEARLY_GREEDY = 0.01


@dataclass(frozen=True)
class Benchmark:
    read: Callable[[Fields, str | None], Question]
    task: str
    score: Callable[[str, str], float] | None = None
    """None takes a judge."""
    instruction: str | None = None
    """In place of the task's own."""
    temperature: float = _NEARLY_GREEDY


_BENCHMARKS = {
    "rouge": Benchmark(questions.summary, "summarization", scoring.rouge_l),
    "math": Benchmark(
        questions.problem,
        "math",
        scoring.same_answer,
        r"Solve this step by step, and put the final answer inside \boxed{}.",
    ),
    "choice": Benchmark(
        questions.choice,
        "math",
        scoring.same_letter,
        r"Reason step by step, and put the letter of the right option inside \boxed{}.",
    ),
    "judge": Benchmark(questions.prompt, "writing", temperature=0.7),
}


@dataclass(frozen=True)
class Side:
    """Whose answers: a model's, or those in a file."""

    model: str | None
    outputs: str | None


@dataclass(frozen=True)
class Request:
    kind: str
    data: str
    field: str | None
    limit: int | None
    ours: Side
    theirs: Side
    judge: JudgeConfig
    task: str | None
    max_tokens: int | None
    temperature: float | None
    cache: Path


class Result(BaseModel):
    benchmark: str
    score: float
    n: int
    interval: tuple[float | None, float | None]
    words: float
    """The mean length of our outputs."""
    failed: int = 0
    """Pairs on which a call to the judge failed. They are not among the `n`."""
    dimensions: dict[str, WinRate] = {}


def evaluate(request: Request, *, as_json: bool) -> None:
    start_logging()
    result = Evaluator(request).result()
    if as_json:
        print(result.model_dump_json())
        return
    score = Estimate(mean=result.score, low=result.interval[0], high=result.interval[1])
    print(f"{result.benchmark}: {score:.1%} over {result.n:,} items, with its 95% interval")
    print(f"Outputs average {result.words:.0f} words.")
    if result.dimensions:
        print(f"\n{'':<13}{'win-tie-loss':<15}{'win rate':<26}at equal length")
        for name, each in result.dimensions.items():
            level = f"{each.length_controlled:.1%}" if each.length_controlled else "cannot be told"
            counts = f"{each.wins}-{each.ties}-{each.losses}"
            print(f"{name:<13}{counts:<15}{format(each.rate, '.1%'):<26}{level}")
        print(f"\n{result.failed} pairs are left out, since a call to the judge failed.")


class Evaluator:
    def __init__(self, request: Request) -> None:
        self._request, self._cache = request, Cache(request.cache)
        self._benchmark = benchmark = _BENCHMARKS[request.kind]
        self._task = _task(benchmark, request.task)
        self._game = GameConfig(
            think=False,
            temperature=max(_NEARLY_GREEDY, _first(request.temperature, benchmark.temperature)),
            max_document_tokens=self._task.game.max_document_tokens,
            max_output_tokens=request.max_tokens or self._task.game.max_output_tokens,
        )
        self._questions = read_rows(
            request.data, lambda fields: benchmark.read(fields, request.field), request.limit
        )
        self._texts = [question.text for question in self._questions]
        self._passing: list[str] = []

    def result(self) -> Result:
        score = self._benchmark.score
        result = self._scored(score) if score else asyncio.run(self._judged())
        for stamp in self._passing:  # a URL may serve other weights under the same name next time
            forget(stamp, self._texts, self._cache)
        return result

    def _scored(self, score: Callable[[str, str], float]) -> Result:
        outputs = asyncio.run(
            self._outputs(self._source(self._request.ours, "--model", "--outputs"))
        )
        scores = []
        with bar("Scoring", len(outputs)) as advance:
            for each in scoring.scores_of(score, (q.answer for q in self._questions), outputs):
                scores.append(each)
                advance(1)
        estimate = (share_of if set(scores) <= {0, 1} else bounded_mean_of)(scores)
        return self._result(estimate, outputs)

    async def _judged(self) -> Result:
        request = self._request
        judge = judge_for(request.judge, self._cache)
        if judge is None:
            raise UserError("name the judge, as in --judge-url http://127.0.0.1:8001/v1")
        sources = [self._source(request.ours, "--model", "--outputs"), self._opponent()]
        await judge.chat.model()
        ours, theirs = [await self._outputs(source) for source in sources]
        with bar("Judging", len(ours)) as advance:
            work = zip(self._texts, ours, theirs, strict=True)
            found = await asyncio.gather(*(self._compare(judge, *each, advance) for each in work))
        await judge.chat.close()
        judged = {n: each for n, each in enumerate(found) if not isinstance(each, ChatError)}
        if not judged:
            raise UserError(f"the judge failed on all {len(found)} pairs: {found[0]}")
        pairs = [(ours[n], theirs[n]) for n in judged]
        rates = {name: win_rate([p[name] for p in judged.values()], pairs) for name in DIMENSIONS}
        result = self._result(rates[OVERALL].rate, [ours[n] for n in judged])
        return result.model_copy(update={"failed": len(found) - len(judged), "dimensions": rates})

    async def _compare(
        self, judge: Judge, text: str, ours: str, theirs: str, advance: Callable[[int], None]
    ) -> Preferences | ChatError:
        try:
            return await judge.compare(self._task.plain_message(text), ours, theirs)
        except ChatError as error:
            return error
        finally:
            advance(1)

    def _opponent(self) -> Writer | list[str]:
        """A run's checkpoint meets its starting model, unless another is named."""
        ours, theirs = self._request.ours, self._request.theirs
        if theirs == Side(None, None) and ours.model and not _is_url(ours.model):
            origin = origin_of(ours.model)
            if origin.weights:
                return LocalWriter(Origin(origin.model), self._task, self._game)
        return self._source(theirs, "--against", "--against-outputs")

    def _source(self, side: Side, *options: str) -> Writer | list[str]:
        if side.outputs and not side.model:
            outputs = read_rows(side.outputs, questions.output, self._request.limit)
            if len(outputs) != len(self._texts):
                raise UserError(
                    f"{side.outputs} has {len(outputs):,} outputs, "
                    f"and {self._request.data} has {len(self._texts):,} rows"
                )
            return outputs
        if side.outputs or not side.model:
            raise UserError(f"give one of {' and '.join(options)}")
        if _is_url(side.model):
            url, _, name = side.model.partition("#")
            return RemoteWriter(url, name or None, self._task, self._game)
        return LocalWriter(origin_of(side.model), self._task, self._game)

    async def _outputs(self, source: Writer | list[str]) -> list[str]:
        if isinstance(source, list):
            return source
        try:
            if not source.lasting:
                self._passing.append(await source.stamp())
            with bar("Writing", len(self._texts)) as advance:
                return await answers(source, self._texts, self._cache, advance)
        finally:
            await source.close()

    def _result(self, score: Estimate, outputs: Sequence[str]) -> Result:
        return Result(
            benchmark=self._request.kind,
            score=score.mean,
            n=len(outputs),
            interval=(score.low, score.high),
            words=fmean(len(words(output)) for output in outputs),
        )


def _task(benchmark: Benchmark, name: str | None) -> Task:
    task = load_task(name or benchmark.task)
    if name or not benchmark.instruction:
        return task
    return task.model_copy(update={"opening": "", "tag": "problem", "plain": benchmark.instruction})


def _first(given: float | None, default: float) -> float:
    return default if given is None else given


def _is_url(model: str) -> bool:
    return model.startswith(("http://", "https://"))
