"""Which score a run gets, and which held-out documents choose and confirm its best checkpoint."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spyrl_server.config.settings import Settings
from spyrl_server.config.task import Task
from spyrl_server.corpus.scenes import SCENES
from spyrl_server.episode.turns import Problem
from spyrl_server.errors import UserError
from spyrl_server.evaluation.accuracy import flaws_in
from spyrl_server.evaluation.changes import FEWEST_DOCUMENTS
from spyrl_server.evaluation.evaluation import HeldOutOutput, Scoring
from spyrl_server.evaluation.grading import Grader
from spyrl_server.evaluation.scorers import (
    ACCURACY,
    CODE,
    JUDGE,
    OBJECTS,
    OPEN_QUALITY,
    QUALITY,
    ROUGE,
    Scorer,
    by_accuracy,
    by_function,
    by_grader,
    by_objects,
    by_prediction,
    by_rouge,
)
from spyrl_server.evaluation.user_score import score_function_of
from spyrl_server.measures.overlap import SCORES
from spyrl_server.progress import log
lazy from spyrl_server.store.documents import Documents

UNSCORED = "nothing"
"""Pictures that have no references. Neither the default score nor a judge is shown a picture."""

_BY_REFERENCES = {ROUGE: by_rouge, ACCURACY: by_accuracy, CODE: by_prediction, OBJECTS: by_objects}


@dataclass(frozen=True)
class HeldOutPlan:
    """A run's score, and the held-out documents that choose and confirm its best checkpoint."""

    scored_by: str
    choosing: list[HeldOutOutput]
    """The documents, with no outputs yet."""
    confirming: list[HeldOutOutput]


def plan_for(
    settings: Settings,
    documents: Documents,
    cut: Callable[[str], str],
    own_problems: Callable[[int], Sequence[Problem]] = lambda _: (),
) -> HeldOutPlan:
    """`own_problems` are the method's, which stand in if the user has brought no answers."""
    wanted = settings.config.eval.documents
    sample = documents.sample(2 * wanted, held_out=True)
    labelled = documents.sample(2 * wanted, held_out=True, with_references=True)
    references = documents.references([each.id for each in labelled])
    kinds = [each.kind for each in references.values()]
    kind = max(kinds, key=kinds.count, default=None)
    enough = kinds.count(kind) >= min(FEWEST_DOCUMENTS, len(sample) / 2) if kind else False
    scored_by = _score_name(settings, kind, enough=enough)
    if settings.config.game.picture_size and not (
        settings.config.eval.score or settings.task.score_code
    ):
        from_scenes = all(each.source.startswith(SCENES) for each in labelled)
        scored_by = UNSCORED if not kind else OBJECTS if from_scenes else ROUGE
    brought = kind or settings.config.data.held_out_paths
    if scored_by in (ACCURACY, CODE) and not brought and (problems := own_problems(2 * wanted)):
        numbered = enumerate(problems, 1)
        cases = [_case(number, cut(each.question), [each.answer]) for number, each in numbered]
        return _halved(scored_by, cases, wanted)
    if kind and scored_by not in _BY_REFERENCES:
        log.info(
            "%d held-out documents have references, but the score is %s.", len(kinds), scored_by
        )
    if scored_by in _BY_REFERENCES:
        if sample and not kind:
            raise UserError(
                f"the score {scored_by} needs references, and no held-out document has any: "
                "name their field with data.reference"
            )
        sample = [each for each in labelled if references[each.id].kind == kind]
    if scored_by == ACCURACY:
        flaws = flaws_in([references[each.id].texts for each in sample])
        for each, flaw in zip(sample, flaws, strict=True):
            if flaw:
                log.warning("%s is not scored, since %s.", each.source, flaw)
        sample = [each for each, flaw in zip(sample, flaws, strict=True) if not flaw]
    cases = [
        _case(each.id, cut(each.text), references[each.id].texts if each.id in references else ())
        for each in sample
    ]
    return _halved(scored_by, cases, wanted)


def _case(number: int, document: str, references: Sequence[str]) -> HeldOutOutput:
    return HeldOutOutput(
        document_id=number, document=document, references=list(references), output="", score=None
    )


def _halved(scored_by: str, cases: list[HeldOutOutput], wanted: int) -> HeldOutPlan:
    """Each set has `wanted`, or half of what there is if that is enough to tell by."""
    if min(wanted, len(cases) // 2) < FEWEST_DOCUMENTS:
        return HeldOutPlan(scored_by, cases[:wanted], [])
    half = math.ceil(len(cases) / 2)
    return HeldOutPlan(scored_by, cases[:half], cases[half:])


def scorer_for(
    scoring: Scoring, cases: Sequence[HeldOutOutput], task: Task, grader: Grader
) -> Scorer:
    name, references = scoring.scored_by, [each.references for each in cases]
    if name in (QUALITY, OPEN_QUALITY):
        return by_grader(grader, open_ended=name == OPEN_QUALITY)
    if name in _BY_REFERENCES:
        return _BY_REFERENCES[name](references)
    measure = SCORES.get(name) or score_function_of(task)
    assert measure, "a run's task cannot change"
    return by_function(measure)


def _score_name(settings: Settings, kind: str | None, *, enough: bool) -> str:
    """What the user has named comes before what the documents happen to hold."""
    config, task = settings.config, settings.task
    if config.eval.score or task.score_code or task.score in ("rouge", ACCURACY, CODE, OBJECTS):
        return ROUGE if task.score == "rouge" else task.score
    by_references = ACCURACY if kind == "answer" else ROUGE
    if config.data.reference:
        return by_references
    if config.judge.url:
        return JUDGE
    # Answers count only for a task that can ask for one, and summaries only for a summary.
    suits = bool(task.solve) if kind == "answer" else not task.invents
    return by_references if enough and suits else task.score
