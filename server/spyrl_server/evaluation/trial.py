"""Trying the model on one text: the starting model's output beside the trained one's."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.sampling.sampler import Sampler
from spyrl_server.sampling.turn_sampler import TurnSampler

type StartingSampler = Callable[[], AbstractAsyncContextManager[Sampler]]
"""Lends a sampler that plays `STARTING_ROLE` with the starting model."""

STARTING_ROLE = "starting model"
"""No method can have a role of this name, so no adapter plays it."""


async def answer(player: EpisodePlayer, sampler: Sampler, role: str, document: str) -> str:
    """The output for the task's plain prompt, written as in a held-out evaluation."""
    config = player.method.config
    turns = TurnSampler(
        player.prompter.about(player.prompter.task.blank_row()),
        sampler,
        game=0,
        seed=config.run.seed,
        urgent=True,
        temperature=config.eval.temperature,
    )
    return (await turns.answer_plainly(role, document)).text
