"""Playing without training, to see whether a run is worth its cost, and what that would be."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple

from spyrl_server.config.settings import Overrides
from spyrl_server.config.templates import Row
from spyrl_server.episode.rollout import Rollout
from spyrl_server.episode.training_items import Experience, TrainingItem
from spyrl_server.episode.turns import Episode
from spyrl_server.errors import SamplerDownError, UserError
from spyrl_server.evaluation.probe import (
    Findings,
    ProbeGames,
    Prober,
    Projection,
    check_rewards,
    findings_of,
)
from spyrl_server.play.method import Method
from spyrl_server.records import DocumentRecord
from spyrl_server.sampling.sampler import Policy
from spyrl_server.store import Store
from spyrl_trainer.checkpoint.disk import weights_bytes
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.launch.event_loop import run_to_end
from spyrl_trainer.launch.given import Data, Name, Rewards, settings_from
from spyrl_trainer.launch.importing import need_some_to_play, report_import, scratch_store
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import player_for, prompter_for
from spyrl_trainer.launch.starting_point import with_starting_point
lazy from spyrl_trainer.update.learner import Learner

_TIMED_GAMES = 4
_ROW_BYTES = 100
"""What the database adds to each turn."""


def probe(
    config: Name,
    overrides: Overrides = (),
    *,
    games: int = 100,
    masks: Sequence[float] = (),
    rewards: Rewards = (),
    method: type[Method] | str | None = None,
    documents: Data | None = None,
    held_out: Data | None = None,
) -> Findings:
    """Play `games` games with the starting model, and say whether there is something to learn.

    A method that hides a part of the document also tries each of `masks`. The other arguments are
    those of `run`.
    """
    if games < 1 or not all(0 <= mask <= 1 for mask in masks):
        raise UserError("a probe takes at least one game, and masks from 0 to 1")
    with settings_from(config, overrides, rewards, method, documents, held_out) as settings:
        settings.load_code()
        game = method_of(with_starting_point(settings))
        with scratch_store(settings, may_be_empty=not game.needs_documents) as store:
            if game.needs_documents:
                need_some_to_play(store)
            report_import(store)
            sample, corpus = store.documents.sample(games, held_out=False), store.documents.size()
            labelled, references = _with_summaries(store, games)
            dealt = _texts(store, list(islice(cycle(sample), games)))
            blank = _Texts([""] * games, [])
            texts = dealt if game.needs_documents else blank, _texts(store, labelled)
    torch_thread = TorchThread()
    try:
        findings, played = run_to_end(_play(game, *texts, references, masks, torch_thread))
    except SamplerDownError as error:
        raise UserError(f"the players cannot play: {error}") from error
    findings.projection = torch_thread.now(partial(_project, game, played, corpus))
    return findings


class _Texts(NamedTuple):
    texts: list[str]
    rows: list[Row]


def _texts(store: Store, documents: list[DocumentRecord]) -> _Texts:
    return _Texts([e.text for e in documents], [store.documents.row(e.id) for e in documents])


def _with_summaries(store: Store, count: int) -> tuple[list[DocumentRecord], list[Sequence[str]]]:
    """Up to so many held-out documents, and people's summaries of each."""
    sample = store.documents.sample(count, held_out=True, with_references=True)
    found = store.documents.references([each.id for each in sample])
    sample = [each for each in sample if found[each.id].kind == "summary"]
    return sample, [found[each.id].texts for each in sample]


async def _play(
    method: Method,
    unlabelled: _Texts,
    labelled: _Texts,
    references: Sequence[Sequence[str]],
    masks: Sequence[float],
    torch_thread: TorchThread,
) -> tuple[Findings, ProbeGames]:
    player = player_for(method, prompter_for(method), "probe", torch_thread)
    try:
        await player.sampler.load(Policy(0, None))
        findings, played = await findings_of(Prober(player, *unlabelled), masks)
        if references:
            # The rewards are checked as they would be once an update has given the method a state.
            player.state = method.batch(
                played.rollouts, method.phase(1, player.state), player.state
            ).state
            findings.rewards = await check_rewards(Prober(player, *labelled), references)
        return findings, played
    finally:
        await player.sampler.close()


def _project(method: Method, played: ProbeGames, corpus_bytes: int) -> Projection:
    config, rollouts = method.config, played.rollouts
    total = config.run.steps * config.train.games_per_step
    # A game's tokens are dropped once no checkpoint that is kept can need them.
    window = (config.run.keep_checkpoints + 1) * config.run.checkpoint_every
    with_tokens = min(total, (window + config.train.max_staleness) * config.train.games_per_step)
    stored = total * fmean(map(_record_bytes, played.episodes))
    stored += with_tokens * fmean(len(game.encode()) for game in rollouts)
    here = not config.server.players_url
    return Projection(
        steps=config.run.steps,
        games_per_step=config.train.games_per_step,
        play_seconds=total * played.seconds / len(rollouts),
        update_seconds=total * _update_seconds(method, rollouts[:_TIMED_GAMES]) if here else None,
        disk_bytes=round(corpus_bytes + stored + weights_bytes(config, method.roles)),
    )


def _record_bytes(episode: Episode) -> int:
    texts = (turn.instruction + turn.text + turn.thoughts for turn in episode.turns)
    return sum(len(text.encode()) + _ROW_BYTES for text in texts)


def _update_seconds(method: Method, games: list[Rollout]) -> float:
    """The time to train on one game, as a mean over the phases, on a model that is thrown away."""
    learner = Learner(method.config, method.roles)

    def signalling(item: TrainingItem) -> TrainingItem:
        return replace(item, advantage=1.0) if isinstance(item, Experience) else item

    def seconds(phase: str) -> float:
        items, start = method.batch(games, phase, method.start()).items, time.monotonic()
        learner.step([[signalling(item) for item in game] for game in items])
        return (time.monotonic() - start) / len(games)

    return fmean(map(seconds, method.outline.phases))
