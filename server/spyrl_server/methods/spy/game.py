"""The spy game as a method: deal, perform, vote and score, and then alternate the two roles."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from statistics import fmean

from spyrl_server.config.schema import Config
from spyrl_server.config.settings import Settings
from spyrl_server.corpus.pictures import Pictures, without_edited_copy
from spyrl_server.episode.advantages import group_advantages
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.outline import Curve
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import PERFORMER, Role
from spyrl_server.episode.rollout import Rollout
from spyrl_server.episode.training_items import TrainingItem, experiences_of
from spyrl_server.episode.turns import Case, Episode, Turn
from spyrl_server.errors import UserError
from spyrl_server.evaluation.audits import Audit, audit
from spyrl_server.evaluation.probe import Findings, ProbeGames, Prober
from spyrl_server.methods.reader.key_words import key_words
from spyrl_server.methods.reader.reading import READER, longest_reading, recovered
from spyrl_server.methods.spy.advantages import Baselines, performer_advantages
from spyrl_server.methods.spy.audits import CHECKS, GAME_TALK, PICTURE_CHECKS, SpyPlayed, says
from spyrl_server.methods.spy.deal import deal
from spyrl_server.methods.spy.decoys import decoy_examples
from spyrl_server.methods.spy.degradations import Degradation
from spyrl_server.methods.spy.moves import ModelMoves
from spyrl_server.methods.spy.picture_deals import spys_picture
from spyrl_server.methods.spy.probe import probe_masks
from spyrl_server.methods.spy.prompts import SpyPrompts, SpyTemplates
from spyrl_server.methods.spy.rewards import later_round_votes, performing_rewards, score
from spyrl_server.methods.spy.schedule import Phase, Schedule, first_performing_step, phases_of
from spyrl_server.methods.spy.storage import store_training_game
from spyrl_server.methods.spy.types import (
    Deal,
    FinishedGame,
    Identity,
    Performance,
    SpyFacts,
    SpyRole,
    Vote,
)
from spyrl_server.methods.spy.user_degradation import degradation_of
from spyrl_server.play.agents import Agents
from spyrl_server.play.method import Batch, Method
from spyrl_server.records import GameRecord, Status
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_server.store.database import Rows
from spyrl_server.text import quoted
lazy from spyrl_server.api.context import Context
lazy from spyrl_server.api.human_play import HumanPlayHost
lazy from spyrl_server.methods.spy.people.hosting import SpyHost


@dataclass(frozen=True)
class SpyState:
    """What the spy game carries from one update to the next."""

    schedule: Schedule
    baselines: Baselines


class SpyGame(Method):
    """The game of the paper. Its performer writes from a seat's view, and its detector votes."""

    plays_with_people = True
    plays_on_pictures = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        _check(self.config)
        rules, train = self.config.game, self.config.train
        detector = Role(SpyRole.DETECTOR.value, lr=train.detector_lr)
        self.roles = (PERFORMER, detector, *([READER] if self.config.reward.reader else []))
        self.phases = {phase.value: [r.value for r in phase.roles] for phase in phases_of(train)}
        self.curves = (
            Curve(
                "detection_accuracy",
                "Detection accuracy",
                "The share of votes that name the spy.",
                share=True,
                chance=1 / rules.players,
            ),
            Curve(
                "abstain_rate", "Abstentions", "The share of votes that name nobody.", share=True
            ),
        )
        self._templates = SpyTemplates(settings.task)
        self._templates.check(pictures=bool(rules.picture_size))
        self.prompts = lru_cache(maxsize=1)(SpyPrompts)

    async def play(self, case: Case, agents: Agents) -> SpyFacts:
        deal = await asyncio.to_thread(self.deal, case)
        moves = self.moves(agents.sampler)
        written = await moves.perform_all(deal)
        await agents.announce(Status.VOTING)
        outputs, voters = [turn.text for turn in written], range(1, self.config.game.voters + 1)
        cast = list((await moves.vote(deal, outputs, voters)).values())
        performances = [Performance(turn.text, turn.thoughts) for turn in written]
        game = self.finish(deal, performances, [each.vote for each in cast])

        voted = [
            Turn(SpyRole.DETECTOR, str(e.vote.choice), e.vote.thoughts, actions=e.actions)
            for e in cast
        ]
        reward, seat_rewards = self.config.reward, game.outcome.seat_rewards
        if reward.civilians == "ranking":
            later = later_round_votes(deal, [each.suspicion for each in cast])
            seat_rewards = performing_rewards(
                game.outcome.tally, deal.spy, beta=reward.beta, lambda_=reward.lambda_, later=later
            )
        rewards = [*seat_rewards.values(), *game.outcome.voter_rewards]
        for turn, amount in zip(agents.add(written + voted), rewards, strict=True):
            turn.pay(amount)
        if reward.reader:
            hidden = await asyncio.to_thread(
                key_words, case.document, agents.sampler.prompter.tokenizer
            )
            gains = group_advantages(await recovered(agents, hidden, outputs))
            for turn, gain in zip(written, gains, strict=True):
                turn.pay(reward.reader * gain, "reader")
        return SpyFacts(spy=deal.spy, choices=[vote.choice for vote in game.votes], game=game)

    def deal(self, case: Case) -> Deal:
        rules, seed, game = self.config.game, case.seed, case.number
        dealt = deal(
            case.document,
            players=rules.players,
            mask=rules.mask,
            degrade=self._degrade,
            seed=seed,
            game=game,
        )
        if rules.picture_size:  # the stored text also names the edited copy, which is the spy's
            return replace(dealt, document=without_edited_copy(case.document))
        return dealt

    def moves(self, sampler: TurnSampler) -> ModelMoves:
        return ModelMoves(self.prompts(sampler.prompter), sampler)

    def finish(self, deal: Deal, written: list[Performance], votes: list[Vote]) -> FinishedGame:
        beta, lambda_ = self.config.reward.beta, self.config.reward.lambda_
        return FinishedGame(deal, written, votes, score(deal, votes, beta=beta, lambda_=lambda_))

    def start(self) -> SpyState:
        return SpyState(Schedule.start(self.config.train), Baselines())

    def phase(self, step: int, state: SpyState) -> str:
        return state.schedule.phase.value

    def batch(self, games: Sequence[Rollout], phase: str, state: SpyState) -> Batch:
        items: list[list[TrainingItem]] = [[] for _ in games]
        baselines, train, roles = state.baselines, self.config.train, Phase(phase).roles
        if SpyRole.PERFORMER in roles:
            advantages, baselines = performer_advantages(games, baselines, self.config.reward)
            for own, game, values in zip(items, games, advantages, strict=True):
                own += experiences_of(game.samples_of(SpyRole.PERFORMER), values)
        if SpyRole.DETECTOR in roles:
            for own, game, decoys in zip(
                items, games, decoy_examples(games, train.decoys), strict=True
            ):
                votes = game.samples_of(SpyRole.DETECTOR)
                own += [
                    *experiences_of(votes, group_advantages([v.reward for v in votes])),
                    *decoys,
                ]
        seen = self.figures(games)
        schedule = state.schedule.after(seen["detection_accuracy"], seen["abstain_rate"], train)
        in_turn = (SpyRole.DETECTOR, SpyRole.PERFORMER) if train.schedule == "paired" else ()
        return Batch(items, SpyState(schedule, baselines), in_turn)

    def figures(self, games: Sequence[Rollout]) -> dict[str, float]:
        votes = [vote for game in games for vote in game.samples_of(SpyRole.DETECTOR)]
        return {
            "detection_accuracy": fmean(vote.reward for vote in votes),
            "abstain_rate": fmean(each is None for game in games for each in game.facts["choices"]),
            "forced_rate": fmean(len(vote.actions) > 1 for vote in votes),
        }

    def longest(self, prompter: Prompter) -> list[Longest]:
        reading = [longest_reading(prompter)] if self.config.reward.reader else []
        return [*self.prompts(prompter).longest(self.config.train.decoys), *reading]

    def speaks_of_the_game(self, document: str, output: str) -> bool:
        return any(says(pattern, document, output) for pattern in GAME_TALK)

    def first_writer_update(self) -> int | None:
        return first_performing_step(self.config.train)

    def sample_prompts(self, prompter: Prompter, case: Case) -> dict[str, Tokens]:
        deal, prompts = self.deal(case), self.prompts(prompter)
        whole, masked = prompter.document(deal.document), prompter.document(deal.view(deal.spy))
        outputs = [f"(the output of seat {seat})" for seat in deal.seats]
        scored = self.config.game.ballot == "scored"
        return {
            "civilian": prompts.perform(whole, Identity.CIVILIAN, []),
            "spy": prompts.perform(masked, deal.role(deal.spy), []),
            "voter": prompts.match(whole, outputs[0])
            if scored
            else prompts.vote(whole, outputs, None),
        }

    def message_for(self, role: str) -> str | None:
        if role != SpyRole.DETECTOR:
            return super().message_for(role)
        task, rules, templates = self.settings.task, self.config.game, self._templates
        outputs = [quoted(f"OUTPUT {seat}") for seat in range(1, rules.players + 1)]
        scored = rules.ballot == "scored"
        ballot = templates.match(outputs[0]) if scored else templates.vote(outputs, None)
        if rules.picture_size:
            return ballot
        return task.before_document() + "YOUR DOCUMENT" + task.after_document(ballot)

    def store_episode(self, rows: Rows, episode: Episode) -> None:
        store_training_game(rows, episode, episode.facts.game)

    def audit(self, first: Sequence[GameRecord], latest: Sequence[GameRecord]) -> list[Audit]:
        checks = PICTURE_CHECKS if self.config.game.picture_size else CHECKS
        return audit(checks, *([SpyPlayed.of(game) for game in each] for each in (first, latest)))

    async def probe(self, prober: Prober, masks: Sequence[float]) -> tuple[Findings, ProbeGames]:
        return await probe_masks(prober, masks)

    def human_play(self, context: Context) -> HumanPlayHost:
        return SpyHost(self, context)

    @cached_property
    def _degrade(self) -> Degradation:
        """It may be a user's code, which a command that deals no game has no need to run."""
        if pictures := Pictures.of(self.config):
            return partial(spys_picture, pictures, self.settings.task.degradation)
        return degradation_of(self.settings.task.degradation, self.settings.task.degradation_code)


def _check(config: Config) -> None:
    if config.game.picture_size and config.reward.reader:
        raise UserError("a reader recovers a text, so reward.reader cannot be used on pictures")
    if config.reward.civilians == "ranking" and config.game.ballot != "scored":
        raise UserError("reward.civilians=ranking needs scores to rank by: set game.ballot=scored")
    if config.game.voter_sees == "own_view" and config.game.voters < config.game.players:
        raise UserError("with own_view every seat votes: raise game.voters to game.players")
    if config.train.schedule.endswith("_only") and config.model.policies == "shared":
        raise UserError(
            f"train.schedule={config.train.schedule} freezes nothing when one model plays both "
            "roles: set model.policies=separate and model.lora_rank"
        )
