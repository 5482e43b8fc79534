"""Setting runs side by side, on the held-out work that all of them have done."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from spyrl_server.config.folder import RunFolder, fixed_settings
from spyrl_server.config.settings import Settings
from spyrl_server.errors import UserError
from spyrl_server.evaluation.changes import FEWEST_DOCUMENTS, Change, change_of
from spyrl_server.evaluation.estimates import Estimate, mean_of, share_of
from spyrl_server.evaluation.held_out import HeldOut, Series
from spyrl_server.evaluation.scorers import JUDGE
from spyrl_trainer.monitoring.metrics import read_log

type Checkpoint = Literal["best", "last"]
type _Work = tuple[str, ...]
"""A held-out document and its references. Its number differs from run to run."""
type _Scores = dict[_Work, float]

_LONGEST_SETTING = 60
_OF_THE_ASKING = ("eval.temperature", "game.max_output_tokens", "game.think", "task.plain")


class Point(BaseModel):
    """One held-out evaluation, and what the run had spent by then."""

    step: int
    tokens: int | None
    """Of the games' prompts and replies. None if the run did not count them."""
    hours: float
    score: float


class ComparedRun(BaseModel):
    """One run's part in a comparison."""

    path: str
    seed: int
    step: int
    """The checkpoint that is compared."""
    score: float
    tokens: int | None
    """This and `hours` are for the whole run, since it took all of it to find that checkpoint."""
    hours: float
    curve: list[Point]


class Group(BaseModel):
    """Runs that differ only in their seed. A document's score is the mean over them."""

    name: str
    method: str
    runs: list[ComparedRun]
    score: Estimate
    gain: Change
    """Against the group's own starting model, paired by document."""
    against_first: Change | None
    """Against the first group, paired by document."""
    tokens: int | None
    """This and `hours` are means over the runs."""
    hours: float
    settings: dict[str, str]
    """Those in which the groups differ."""


class Comparison(BaseModel):
    """All that `spyrl compare` reports. It is what `--json` prints."""

    scored_by: str
    checkpoint: Checkpoint
    documents: int
    groups: list[Group]
    notes: list[str]
    """Sentences on what the figures cannot tell."""

    def heading(self) -> str:
        return (
            f"Each run's {self.checkpoint} checkpoint, on the same {self.documents:,} held-out "
            f"documents. The score is {self.scored_by}, with 95% intervals."
        )

    def table(self) -> list[list[str]]:
        """The figures as text: a row for each, and a column for each group."""
        columns = [_cells(group) for group in self.groups]
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        return [["", *(group.name for group in self.groups)], *rows]


@dataclass
class _Record:
    """What a comparison reads from one run's folder."""

    settings: Settings

    def __post_init__(self) -> None:
        self.folder = RunFolder(self.settings.config.run.dir)
        self.held_out, self.updates = HeldOut(self.folder.held_out), read_log(self.folder.metrics)
        self.evaluations = [e for e in self.held_out.evaluations() if e.score and e.counts]
        if len(self.evaluations) < 2 or self.evaluations[0].step:
            raise _refusal(f"{self.folder.path} has no held-out score of a trained model")
        values = fixed_settings(self.settings) | {"run.steps": self.settings.config.run.steps}
        self.keys = {key: _shown(value) for key, value in values.items() if key != "run.seed"}

    def step(self, checkpoint: Checkpoint) -> int:
        return self.held_out.best_step() if checkpoint == "best" else self.evaluations[-1].step

    def spent(self, step: int) -> tuple[int | None, float]:
        """The tokens and hours of the updates up to this one."""
        counts = [each.game_tokens for each in self.updates[:step]]
        hours = sum(each.seconds for each in self.updates[:step]) / 3600
        return None if None in counts else sum(filter(None, counts)), hours

    def curve(self) -> list[Point]:
        scores = ((each.step, each.score.after) for each in self.evaluations if each.score)
        spent = ((step, score, *self.spent(step)) for step, score in scores)
        return [Point(step=at, score=score, tokens=t, hours=h) for at, score, t, h in spent]


@dataclass(frozen=True)
class _Scored:
    """A run's scores at its start, and at the checkpoint that is compared."""

    record: _Record
    step: int
    before: _Scores
    after: _Scores


def comparison_of(runs: Sequence[Settings], checkpoint: Checkpoint) -> Comparison:
    """Raises UserError, with the cause, if the runs' scores do not mean the same."""
    records = [_Record(settings) for settings in runs]
    _check_scores(records)
    confirmed = checkpoint == "best" and all(
        each.held_out.confirmation.evaluation(each.step(checkpoint)) for each in records
    )
    scored = [_scored(each, each.step(checkpoint), confirmed=confirmed) for each in records]
    shared = [w for w in scored[0].after if all(w in s.before and w in s.after for s in scored)]
    if len(shared) < 2:
        raise _refusal("they were not scored on the same held-out documents")

    pooled: dict[str, list[_Scored]] = {}
    for each in scored:
        pooled.setdefault(json.dumps(each.record.keys, sort_keys=True), []).append(each)
    differing, seeds = _differing(records), list(pooled.values())
    groups = [_group(own, seeds[0], shared, differing) for own in seeds]
    if len({group.name for group in groups}) < len(groups):
        groups = [group.model_copy(update={"name": group.runs[0].path}) for group in groups]
    return Comparison(
        scored_by=records[0].evaluations[0].scored_by,
        checkpoint=checkpoint,
        documents=len(shared),
        groups=groups,
        notes=_notes(scored, groups, len(shared), biased=checkpoint == "best" and not confirmed),
    )


def _check_scores(records: Sequence[_Record]) -> None:
    def score_of(record: _Record) -> str:
        first, config = record.evaluations[0], record.settings.config
        if first.scored_by == JUDGE:
            return f"{JUDGE} against {config.model.name}, as {config.judge.model or 'one'} judges"
        code = record.settings.task.score_code
        return f"{first.scored_by} ({_digest(code)})" if code else first.scored_by

    first, *others = records
    for other in others:
        if score_of(other) != score_of(first):
            raise _refusal(
                f"{first.folder.path} is scored by {score_of(first)}, and {other.folder.path} by "
                f"{score_of(other)}"
            )


def _refusal(cause: str) -> UserError:
    return UserError(
        f"these runs cannot be compared: {cause}. `spyrl eval` can score two runs on any data, "
        "with --model and --against."
    )


def _scored(record: _Record, step: int, *, confirmed: bool) -> _Scored:
    series: Series = record.held_out.confirmation if confirmed else record.held_out

    def scores(at: int) -> _Scores:
        outputs = series.outputs(at)
        return {(e.document, *e.references): e.score for e in outputs if e.score is not None}

    return _Scored(record, step, scores(0), scores(step))


def _group(
    seeds: Sequence[_Scored], first: Sequence[_Scored], shared: Sequence[_Work], keys: Sequence[str]
) -> Group:
    def means(runs: Sequence[Mapping[_Work, float]]) -> list[float]:
        return [fmean(scores[work] for scores in runs) for work in shared]

    def against(runs: Sequence[Mapping[_Work, float]]) -> Change:
        return change_of(list(zip(means(runs), after, strict=True)))

    after, record = means([each.after for each in seeds]), seeds[0].record
    runs = [_compared(each, shared) for each in seeds]
    tokens = [each.tokens for each in runs]
    return Group(
        name=record.folder.path.resolve().name,
        method=record.settings.config.reward.source,
        runs=runs,
        score=share_of(after) if set(after) <= {0, 1} else mean_of(after),
        gain=against([each.before for each in seeds]),
        against_first=None if seeds is first else against([each.after for each in first]),
        tokens=None if None in tokens else sum(filter(None, tokens)) // len(tokens),
        hours=fmean(each.hours for each in runs),
        settings={key: record.keys.get(key, "null") for key in keys},
    )


def _compared(scored: _Scored, shared: Sequence[_Work]) -> ComparedRun:
    record = scored.record
    tokens, hours = record.spent(len(record.updates))
    return ComparedRun(
        path=str(record.folder.path),
        seed=record.settings.config.run.seed,
        step=scored.step,
        score=fmean(scored.after[work] for work in shared),
        tokens=tokens,
        hours=hours,
        curve=record.curve(),
    )


def _differing(records: Sequence[_Record]) -> list[str]:
    keys = dict.fromkeys(key for record in records for key in record.keys)
    return [key for key in keys if len({each.keys.get(key, "null") for each in records}) > 1]


def _notes(
    scored: Sequence[_Scored], groups: Sequence[Group], shared: int, *, biased: bool
) -> list[str]:
    asking = " and ".join(key for key in _OF_THE_ASKING if key in groups[0].settings)
    most = max(len(each.after) for each in scored)
    notes = {
        "These documents also chose the best checkpoints, which flatters those.": biased,
        f"Only {shared:,} of up to {most:,} documents were scored in every run.": shared < most,
        f"It takes {FEWEST_DOCUMENTS} documents to tell a difference.": shared < FEWEST_DOCUMENTS,
        f"The models were not asked alike: the runs differ in {asking}.": bool(asking),
        "Some runs of one group have the same seed, so they are no separate trials.": any(
            len({run.seed for run in group.runs}) < len(group.runs) for group in groups
        ),
    }
    always = "The intervals are over documents. They do not say how much another seed would differ."
    return [always, *(note for note, holds in notes.items() if holds)]


def _cells(group: Group) -> dict[str, str]:
    change = group.against_first
    return {
        "Method": group.method,
        "Score": format(group.score, ".3f"),
        "Gain on its start": format(group.gain.difference, "+.3f"),
        "Against the first": format(change.difference, "+.3f") if change else "",
        "Score of each seed": ", ".join(f"{run.score:.3f}" for run in group.runs),
        "Step of each seed": ", ".join(str(run.step) for run in group.runs),
        "Tokens a run": "not counted" if group.tokens is None else f"{group.tokens:,}",
        "Hours a run": f"{group.hours:.3g}",
    } | {key: value for key, value in group.settings.items() if key != "reward.source"}


def _shown(value: object) -> str:
    """A setting on one short line. A long one, such as a prompt, is told apart by its digest."""
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    return text if len(text) <= _LONGEST_SETTING else f"{text[:24]}... ({_digest(text)})"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:6]
