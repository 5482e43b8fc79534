"""Trying the policy on held-out documents, with the task's plain prompt and no game."""

import asyncio
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from spyrl_server.config.folder import RunFolder
from spyrl_server.episode.turns import Turn
from spyrl_server.errors import EpisodeError, UserError
from spyrl_server.evaluation.choosing import UNSCORED, HeldOutPlan, plan_for, scorer_for
from spyrl_server.evaluation.evaluation import (
    Evaluation,
    HeldOutOutput,
    Pair,
    Scoring,
    evaluation_of,
)
from spyrl_server.evaluation.grading import Grade, Grader, limits_of
from spyrl_server.evaluation.held_out import HeldOut, Series
from spyrl_server.evaluation.scorers import ACCURACY, JUDGE, OPEN_QUALITY, QUALITY, baselines_of
from spyrl_server.evaluation.verdict import verdict_of
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.progress import log
from spyrl_server.sampling.chat import ChatError, RefusedInputError
from spyrl_server.sampling.judge import OVERALL, TIE, Judge
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_server.store import Store

_NO_CAPTIONS = (
    "These pictures have no captions to score against, so read the outputs. To have a score, "
    "give captions with data.reference."
)


class HeldOutEvaluator:
    """Has the policy answer held-out documents, scores them, and keeps the results."""

    def __init__(
        self, folder: RunFolder, store: Store, player: EpisodePlayer, grader: Grader
    ) -> None:
        self._settings, self._writer = player.method.settings, player.method.outline.writer.name
        self._store, self._prompter, self._sampler = store, player.prompter, player.sampler
        self._judge, self._grader = player.judge, grader
        self._own_problems = player.method.held_out_problems
        self.held_out = HeldOut(folder.held_out)
        self.verdict = partial(verdict_of, folder)

    async def evaluate(self, step: int) -> Evaluation | None:
        """The sampler must hold the policy of `step`. None if step 0 had nothing held out."""
        if not step:
            documents, cut = self._store.documents, self._prompter.cut
            plan = await asyncio.to_thread(
                plan_for, self._settings, documents, cut, self._own_problems
            )
            return await self._begin(plan)
        if (start := self.held_out.evaluation(0)) is None:
            return None
        evaluation, outputs = await self._try_again(self.held_out, step, start)
        confirmation = self.held_out.confirmation
        best = max(each.gain for each in self.held_out.evaluations() if each.step < step)
        # The sampler holds this policy only now. If it stays the best, this is its confirmation.
        if evaluation.gain > best and confirmation.evaluation(0):
            await asyncio.to_thread(
                confirmation.add, *await self._try_again(confirmation, step, start)
            )
        await asyncio.to_thread(self.held_out.add, evaluation, outputs)
        return evaluation

    async def _begin(self, plan: HeldOutPlan) -> Evaluation | None:
        """The starting model answers both sets of documents, since vLLM may not keep it."""
        if not plan.choosing:
            return None
        if self._judge and plan.scored_by == JUDGE:
            await self._check(self._judge)
        scoring = Scoring(scored_by=plan.scored_by)
        choosing, confirming = await asyncio.gather(
            self._write(plan.choosing, scoring), self._write(plan.confirming, scoring)
        )
        if plan.scored_by in (QUALITY, OPEN_QUALITY):
            texts = [each.document for each in choosing], [each.output for each in choosing]
            limits = limits_of(*texts, open_ended=plan.scored_by == OPEN_QUALITY)
            scoring.limits, scoring.readable = list(limits.sentences), not limits.not_english
        if plan.scored_by == UNSCORED:
            scoring.limits, scoring.readable = [_NO_CAPTIONS], False
        for series, written in (self.held_out.confirmation, confirming), (self.held_out, choosing):
            if written:
                outputs = await self._scored(written, written, scoring)
                pairs = [Pair(each, each) for each in outputs]
                evaluation = await asyncio.to_thread(evaluation_of, 0, pairs, scoring, {})
                await asyncio.to_thread(series.add, evaluation, outputs)
        return evaluation

    async def _try_again(
        self, series: Series, step: int, scoring: Scoring
    ) -> tuple[Evaluation, list[HeldOutOutput]]:
        first = await asyncio.to_thread(series.outputs, 0)
        outputs = await self._scored(await self._write(first, scoring), first, scoring)
        baselines = {}
        if scoring.readable and scoring.scored_by != JUDGE:
            scorer = scorer_for(scoring, first, self._settings.task, self._grader)
            length = fmean(len(each.output) for each in first)
            baselines = await baselines_of(scorer, [each.answer for each in outputs], length)
        pairs = [Pair(*both) for both in zip(first, outputs, strict=True)]
        return await asyncio.to_thread(evaluation_of, step, pairs, scoring, baselines), outputs

    async def _write(self, cases: Sequence[HeldOutOutput], scoring: Scoring) -> list[HeldOutOutput]:
        """A document has the same seed every time, so two sampled policies differ by less noise."""
        config, task, prompter = self._settings.config, self._settings.task, self._prompter
        temperature = config.eval.temperature if scoring.format > 1 else config.game.temperature
        if scoring.scored_by == ACCURACY and task.solve:
            prompter = Prompter(task.asking(task.solve), config.game, prompter.tokenizer)

        async def write(case: HeldOutOutput) -> HeldOutOutput:
            number, seed = -case.document_id, config.run.seed
            row = await asyncio.to_thread(self._store.documents.row, case.document_id)
            turns = TurnSampler(
                prompter.about(row), self._sampler, game=number, seed=seed, temperature=temperature
            )
            try:
                turn = await turns.answer_plainly(self._writer, case.document)
            except EpisodeError as error:
                log.warning("Held-out document %d gets no output: %s", case.document_id, error)
                turn = Turn(self._writer, "")
            return case.model_copy(update={"output": turn.text, "ran_out": turn.ran_out})

        return await asyncio.gather(*map(write, cases))

    async def _scored(
        self, outputs: Sequence[HeldOutOutput], first: Sequence[HeldOutOutput], scoring: Scoring
    ) -> list[HeldOutOutput]:
        grades: Sequence[Grade | None] = [None] * len(outputs)
        if self._judge and scoring.scored_by == JUDGE:
            pairs = (Pair(*both) for both in zip(first, outputs, strict=True))
            grades = await asyncio.gather(*(self._compare(self._judge, pair) for pair in pairs))
        elif scoring.readable:
            scorer = scorer_for(scoring, first, self._settings.task, self._grader)
            grades = await scorer([each.answer for each in outputs])
        return [
            each.model_copy(update=grade.model_dump() if grade else {"score": None})
            for each, grade in zip(outputs, grades, strict=True)
        ]

    async def _compare(self, judge: Judge, pair: Pair) -> Grade | None:
        if pair.before.output == pair.after.output:
            return Grade(score=TIE, parts={})
        row = await asyncio.to_thread(self._store.documents.row, pair.after.document_id)
        task = self._settings.task.about(row).plain_message(pair.after.document)
        try:
            preferences = await judge.compare(task, pair.after.output, pair.before.output)
        except ChatError as error:
            log.warning("The judge failed on a held-out document: %s", error)
            return None
        return Grade(score=preferences[OVERALL], parts={})

    async def _check(self, judge: Judge) -> None:
        """A wrong URL or key shows now, and not hours later."""
        try:
            await judge.compare("Greet the reader.", "Hello.", "Good morning.")
        except RefusedInputError as error:
            raise UserError(f"{error}: check the judge's key, and the model's name") from error
        except ChatError as error:
            log.warning("The judge failed on a trial question: %s", error)
