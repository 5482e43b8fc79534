"""What each evaluated policy wrote for the held-out documents, against what the first one did."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from spyrl_server.files import write_atomically
from spyrl_server.quality.estimates import Estimate, mean_of
from spyrl_server.quality.overlap import MEASURES

FEWEST_DOCUMENTS = 20
# A run is looked at many times, and a false alarm costs a night.
_HARM_CONFIDENCE, _HARM_SHARE = 0.999, 0.1


class HeldOutOutput(BaseModel):
    document_id: int
    document: str
    output: str
    score: float | None
    """None if the judge failed."""


class Trend(StrEnum):
    UP = "up"
    DOWN = "down"
    NOISE = "within noise"
    UNKNOWN = "too few documents to tell"


class Change(BaseModel):
    before: float
    after: float
    difference: Estimate
    trend: Trend

    def __str__(self) -> str:
        return f"{self.before:.3f} -> {self.after:.3f}, by {self.difference:+.3f}: {self.trend}"


class Evaluation(BaseModel):
    format: Literal[1] = 1
    step: int
    documents: int
    scored_by: str
    unscored: int
    """The documents on which the judge failed."""
    score: Change | None
    """None if it failed on all."""
    measures: dict[str, Change]
    harmed: bool
    """The score is clearly below the starting model's."""


@dataclass(frozen=True)
class Pair:
    before: HeldOutOutput
    after: HeldOutOutput


class HeldOut:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def evaluations(self) -> list[Evaluation]:
        paths = sorted(self._folder.glob("step-*.json"))
        return [Evaluation.model_validate_json(path.read_bytes()) for path in paths]

    def best_step(self) -> int:
        """That of the highest score. 0 is the starting model."""
        gains = {e.step: e.score.difference.mean for e in self.evaluations() if e.score}
        return max(gains, key=gains.__getitem__, default=0)

    def outputs(self, step: int) -> list[HeldOutOutput]:
        path = self._path(step, "jsonl")
        lines = path.read_bytes().splitlines() if path.is_file() else []
        return [HeldOutOutput.model_validate_json(line) for line in lines]

    def pairs(self, step: int) -> list[Pair]:
        return [Pair(*both) for both in zip(self.outputs(0), self.outputs(step), strict=False)]

    def add(self, step: int, outputs: Sequence[HeldOutOutput], scored_by: str) -> Evaluation:
        """`outputs` are for the documents of step 0, in their order."""
        lines = "".join(output.model_dump_json() + "\n" for output in outputs)
        write_atomically(self._path(step, "jsonl"), lines)
        evaluation = _evaluate(step, self.pairs(step), scored_by)
        write_atomically(self._path(step, "json"), evaluation.model_dump_json())
        return evaluation

    def rewind(self, step: int) -> None:
        for path in sorted(self._folder.glob("step-*")):
            if int(path.stem.removeprefix("step-")) > step:
                path.unlink()

    def _path(self, step: int, suffix: str) -> Path:
        return self._folder / f"step-{step:06}.{suffix}"


def _evaluate(step: int, pairs: Sequence[Pair], scored_by: str) -> Evaluation:
    scores = [
        (pair.before.score, pair.after.score)
        for pair in pairs
        if pair.before.score is not None and pair.after.score is not None
    ]
    measured = {
        name: [
            (measure(p.before.document, p.before.output), measure(p.after.document, p.after.output))
            for p in pairs
        ]
        for name, measure in MEASURES.items()
    }
    return Evaluation(
        step=step,
        documents=len(pairs),
        scored_by=scored_by,
        unscored=len(pairs) - len(scores),
        score=_change(scores) if scores else None,
        measures={name: _change(values) for name, values in measured.items()},
        harmed=len(scores) >= FEWEST_DOCUMENTS and _is_harm(scores),
    )


def _change(values: Sequence[tuple[float, float]]) -> Change:
    before, after = map(fmean, zip(*values, strict=True))
    difference = mean_of([new - old for old, new in values])
    trend = Trend.UP if difference.above(0) else Trend.DOWN if difference.below(0) else Trend.NOISE
    if len(values) < FEWEST_DOCUMENTS:
        trend = Trend.UNKNOWN
    return Change(before=before, after=after, difference=difference, trend=trend)


def _is_harm(scores: Sequence[tuple[float, float]]) -> bool:
    fall = mean_of([old - new for old, new in scores], _HARM_CONFIDENCE)
    return fall.above(0) and fall.mean > _HARM_SHARE * fmean(old for old, _ in scores)
