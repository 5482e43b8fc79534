"""One policy's outputs for held-out documents, set against those of the starting model."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from spyrl_server.corpus.pictures import keys_in
from spyrl_server.evaluation.changes import FEWEST_DOCUMENTS, Change, Trend, change_of, is_harm
from spyrl_server.evaluation.grading import Answer
from spyrl_server.evaluation.scorers import SPECIFIC, Baseline
from spyrl_server.measures.finishing import finished
from spyrl_server.measures.overlap import MEASURES, SCORES

FORMAT = 2
FINISHED, RAN_OUT = "finished", "ran out"


class HeldOutOutput(BaseModel):
    """What a policy wrote for one held-out document, and its score."""

    document_id: int
    document: str
    references: list[str] = []
    output: str
    ran_out: bool | None = None
    """Whether it ran into the limit of tokens. Format 1 did not record it."""
    score: float | None
    """It is None if the judge failed, or the score cannot read these texts."""
    parts: dict[str, float] = {}

    @property
    def answer(self) -> Answer:
        return Answer(self.document, self.output, bool(self.ran_out))

    def measures(self) -> dict[str, float]:
        found = {name: measure(self.document, self.output) for name, measure in MEASURES.items()}
        if keys_in(self.document):  # the others compare with the words of the document
            found = {"words": found["words"]}
        if self.ran_out is not None:
            found |= {FINISHED: finished(self.output) and not self.ran_out, RAN_OUT: self.ran_out}
        return self.parts | found


@dataclass(frozen=True)
class Pair:
    """The outputs for one document from before and after training."""

    before: HeldOutOutput
    after: HeldOutOutput


class Scoring(BaseModel):
    """How a run's outputs are scored. It is settled at step 0, so that the scores compare."""

    format: int = FORMAT
    """Format 1 sampled its outputs at the game's temperature, and let any checkpoint be best."""
    scored_by: str
    limits: list[str] = []
    """What the score cannot do for these documents."""
    readable: bool = True
    """Whether the score can read their language. If not, no output is scored."""


class Evaluation(Scoring):
    """One step's held-out outputs, set against those of the starting model."""

    step: int
    documents: int
    unscored: int
    """The documents that have no score, as when the judge failed on them."""
    score: Change | None
    """It is None if no document has a score."""
    measures: dict[str, Change]
    baselines: dict[str, Baseline] = {}
    """The scores of answers that take no skill, on the same documents."""
    harmed: bool
    """The score is clearly below the starting model's."""

    @property
    def counts(self) -> bool:
        """Whether enough documents were scored for this step to be compared with others."""
        return self.documents - self.unscored >= min(FEWEST_DOCUMENTS, 0.8 * self.documents)

    @property
    def trend(self) -> Trend:
        """Words that fit any document raise ROUGE-L, so there the specific part decides."""
        if self.score is None:
            return Trend.UNKNOWN
        if (specific := self.measures.get(SPECIFIC)) is None:
            return self.score.trend
        if self.score.trend is Trend.DOWN:
            return Trend.NOISE if specific.trend is Trend.UP else Trend.DOWN
        return specific.trend

    @property
    def gain(self) -> float:
        """The best checkpoint has the largest. It is 0 for a step that may not be chosen."""
        if self.score is None or not self.counts or self.flaw:
            return 0.0
        if (specific := self.measures.get(SPECIFIC)) is None:
            return self.score.difference.mean
        specific_gain = specific.difference.mean
        return self.score.difference.mean + specific_gain if specific_gain > 0 else 0.0

    @property
    def flaw(self) -> str | None:
        """Copying and running on both raise word overlap, so such a step is never the best."""
        if self.scored_by not in SCORES or self.format == 1:
            return None
        copying = self.measures["copying"]
        if copying.after > 0.5 or copying.trend is Trend.UP:
            return "copy their documents"
        if self.measures[RAN_OUT].after > 0.5 or self.measures[FINISHED].trend is Trend.DOWN:
            return "do not finish"
        return None


def evaluation_of(
    step: int, pairs: Sequence[Pair], scoring: Scoring, baselines: dict[str, Baseline]
) -> Evaluation:
    scores = [
        (pair.before.score, pair.after.score)
        for pair in pairs
        if pair.before.score is not None and pair.after.score is not None
    ]
    measured = [(pair.before.measures(), pair.after.measures()) for pair in pairs]
    values = {name: [(old[name], new[name]) for old, new in measured] for name in measured[0][0]}
    evaluation = Evaluation(
        **scoring.model_dump(include=set(Scoring.model_fields)),
        step=step,
        documents=len(pairs),
        unscored=len(pairs) - len(scores),
        score=change_of(scores) if scores else None,
        measures={name: change_of(each) for name, each in values.items()},
        baselines=baselines,
        harmed=False,
    )
    fell_far = is_harm(scores) or is_harm(values.get(SPECIFIC, []))
    return evaluation.model_copy(update={"harmed": fell_far and evaluation.trend is Trend.DOWN})
