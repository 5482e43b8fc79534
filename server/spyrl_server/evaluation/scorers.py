"""The scores that need no judge, behind one interface for a run and for `spyrl eval`."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from statistics import fmean

from pydantic import BaseModel

from spyrl_server.corpus.pictures import keys_in
from spyrl_server.corpus.scenes import objects_in
from spyrl_server.evaluation.accuracy import accuracy_of
from spyrl_server.evaluation.grading import Answer, Grade, Grader
from spyrl_server.evaluation.predictions import prediction_mark
from spyrl_server.evaluation.rouge import rouge_of
from spyrl_server.measures.overlap import Measure

ROUGE, SPECIFIC, ACCURACY = "ROUGE-L", "specific ROUGE-L", "accuracy"
QUALITY, OPEN_QUALITY, JUDGE = "quality", "open-quality", "the judge's win rate"
CODE = "code"
"""The share of programs whose output is predicted rightly."""
OBJECTS, TRUE_OBJECTS, FALSE_OBJECTS = "objects", "true objects", "false objects"
OPENING, ANOTHER = "the document's opening", "another document's output"

type Scorer = Callable[[Sequence[Answer]], Awaitable[list[Grade]]]
"""One that was made with references takes an answer for each of their documents, in order."""

_GRADED_AT_ONCE = 16
"""Between such batches, a Ctrl-C is heard and the players have their turn."""


def by_rouge(references: Sequence[Sequence[str]]) -> Scorer:
    async def score(answers: Sequence[Answer]) -> list[Grade]:
        found = await asyncio.to_thread(rouge_of, references, [each.output for each in answers])
        return [
            Grade(score=e.plain, parts={} if e.specific is None else {SPECIFIC: e.specific})
            for e in found
        ]

    return score


def by_accuracy(references: Sequence[Sequence[str]]) -> Scorer:
    async def score(answers: Sequence[Answer]) -> list[Grade]:
        found = await asyncio.to_thread(accuracy_of, references, [each.output for each in answers])
        return [Grade(score=each, parts={}) for each in found]

    return score


def by_prediction(references: Sequence[Sequence[str]]) -> Scorer:
    async def score(answers: Sequence[Answer]) -> list[Grade]:
        marks = map(prediction_mark, references, (each.output for each in answers), strict=True)
        return [Grade(score=mark.score, parts={}) for mark in marks]

    return score


def by_objects(references: Sequence[Sequence[str]]) -> Scorer:
    """The true objects that an output names, less the false ones, over all in its scene."""

    async def score(answers: Sequence[Answer]) -> list[Grade]:
        grades = []
        for [listed, *_], answer in zip(references, answers, strict=True):
            there, named = objects_in(listed), objects_in(answer.output)
            true, false = len(named & there), len(named - there)
            parts = {TRUE_OBJECTS: float(true), FALSE_OBJECTS: float(false)}
            grades.append(Grade(score=(true - false) / (len(there) or 1), parts=parts))
        return grades

    return score


def by_function(measure: Measure) -> Scorer:
    async def score(answers: Sequence[Answer]) -> list[Grade]:
        return await asyncio.to_thread(
            lambda: [Grade(score=measure(a.document, a.output), parts={}) for a in answers]
        )

    return score


def by_grader(
    grader: Grader, *, open_ended: bool, advance: Callable[[int], None] = lambda _: None
) -> Scorer:
    async def score(answers: Sequence[Answer]) -> list[Grade]:
        grades: list[Grade] = []
        for start in range(0, len(answers), _GRADED_AT_ONCE):
            batch = answers[start : start + _GRADED_AT_ONCE]
            grades += await asyncio.to_thread(grader.grade, batch, open_ended=open_ended)
            advance(len(batch))
        return grades

    return score


class Baseline(BaseModel):
    """The mean score of answers that take no skill."""

    score: float
    specific: float | None = None

    def __str__(self) -> str:
        specific = "" if self.specific is None else f" (specific {self.specific:.3f})"
        return f"{self.score:.3f}{specific}"


async def baselines_of(
    scorer: Scorer, answers: Sequence[Answer], length: float | None = None
) -> dict[str, Baseline]:
    """The scores of each document's opening, and of the answer to another document.

    An opening has `length` characters, or else as many as the answers have on average.
    """
    length = fmean(len(each.output) for each in answers) if length is None else length
    trivial = {OPENING: [Answer(a.document, _opening(a.document, round(length))) for a in answers]}
    if keys_in(answers[0].document):  # a picture has no opening
        trivial = {}
    if half := len(answers) // 2:  # neighbours in a file are often alike
        others = zip(answers, [*answers[half:], *answers[:half]], strict=True)
        trivial[ANOTHER] = [replace(other, document=own.document) for own, other in others]
    grades = {name: mean_grade(await scorer(each)) for name, each in trivial.items()}
    return {n: Baseline(score=g.score, specific=g.parts.get(SPECIFIC)) for n, g in grades.items()}


def mean_grade(grades: Sequence[Grade]) -> Grade:
    parts = {name: fmean(each.parts[name] for each in grades) for name in grades[0].parts}
    return Grade(score=fmean(each.score for each in grades), parts=parts)


def _opening(document: str, length: int) -> str:
    """It ends at the edge of a word, in a script that has spaces."""
    if len(document) <= length:
        return document
    return re.sub(r"\s\S*\Z", "", document[: length + 1])
