"""Building what plays a method's games: its prompts, and the sampler that runs the model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.play.method import Method, needs_of
from spyrl_server.sampling.judge import judge_for
from spyrl_server.sampling.prompts import Prompter, check_context
from spyrl_server.sampling.sampler import Policy, Sampler
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.sampling.vllm.sampler import VllmSampler
from spyrl_trainer.inference.torch_thread import TorchThread
lazy from spyrl_trainer.inference.sampler import LocalSampler


def prompter_for(method: Method) -> Prompter:
    """Raises UserError if the method's longest game would not fit in the model's context."""
    model = method.config.model
    tokenizer = ChatTokenizer(model)
    prompter = Prompter(method.settings.task, method.config.game, tokenizer)
    check_context(needs_of(method, prompter).context, tokenizer.context, model.name)
    return prompter


def player_for(
    method: Method, prompter: Prompter, run_id: str, torch_thread: TorchThread
) -> EpisodePlayer:
    """It samples from vLLM if the config names one, and else in this process."""
    config, needs = method.config, needs_of(method, prompter)
    sampler: Sampler
    if config.server.players_url:
        sampler = VllmSampler(config.server.players_url, config, needs, run_id)
    else:
        sampler = torch_thread.now(lambda: LocalSampler(config, needs, torch_thread))
    return EpisodePlayer(method, prompter, sampler, judge_for(config.judge))


class StartingModel:
    """Lends a sampler that holds the starting model, to one caller at a time."""

    def __init__(self, player: EpisodePlayer, torch_thread: TorchThread) -> None:
        self._player, self._torch_thread = player, torch_thread
        self._lent = asyncio.Lock()

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator[Sampler]:
        """Under LoRA the players hold it, beneath their adapters. Under full weights none does.

        It is then loaded for the occasion, on the CPU, since training may need all of the GPU.
        """
        method = self._player.method
        if method.config.model.lora_rank:
            yield self._player.sampler
            return
        needs, thread = needs_of(method, self._player.prompter), self._torch_thread
        async with self._lent:
            sampler = await thread(lambda: LocalSampler(method.config, needs, thread, on_cpu=True))
            try:
                await sampler.load(Policy(0, None))
                yield sampler
            finally:
                await sampler.close()
