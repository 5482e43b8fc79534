"""The peer: TRL's GRPOTrainer, playing our game with transformers' `generate`.

It has every advantage that we could find: bf16 weights with no fp32 masters, no gradient
checkpointing, no pass for old log-probabilities, no loss on a forced vote, no database, no saving.
"""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import GRPOConfig, GRPOTrainer  # type: ignore[attr-defined]

from benchmarks.shapes import Shape
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import Role
from spyrl_server.episode.rollout import Rollout, Sample
from spyrl_server.episode.turns import GAME
from spyrl_server.methods.reasoning.method import trained_samples
from spyrl_server.methods.spy.types import SpyRole
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.sampling.sampler import Odds, Policy, SamplingRequest, TokenPrompt
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.model.policy_model import pick_device, pick_dtype


class GenerateSampler:
    """All games' prompts in one left-padded batch."""

    def __init__(self, model: Any, end_tokens: frozenset[int]) -> None:
        self._model, self._ends = model, sorted(end_tokens)
        self._waiting: list[TokenPrompt] = []
        self._replies: dict[TokenPrompt, Reply] = {}

    async def load(self, policy: Policy) -> None:
        """It samples from the trainer's own model."""

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        self._waiting += prompts
        await asyncio.sleep(0.05)
        if batch := self._waiting:
            self._waiting = []
            self._replies |= zip(batch, self._generate(batch, temperature), strict=True)
        return [self._replies.pop(prompt) for prompt in prompts]

    async def next_token_logprobs(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        allowed: Tokens,
        temperature: float,
    ) -> Odds:
        with torch.no_grad():
            rows = [torch.tensor([prompt], device=self._model.device) for prompt in prompts]
            logits = [self._model(row, logits_to_keep=1, use_cache=False).logits[0] for row in rows]
        chosen = torch.cat(logits)[:, list(allowed)].float()
        return Odds((chosen / temperature).log_softmax(1).tolist(), 0)

    async def continuation_logprobs(
        self, request: SamplingRequest, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        found, count = [], len(continuation)
        for prompt in prompts:
            row = torch.tensor([prompt + continuation], device=self._model.device)
            with torch.no_grad():
                logits = self._model(row[:, :-1], logits_to_keep=count, use_cache=False).logits[0]
            found.append(logits.float().log_softmax(1)[range(count), row[0, -count:]].tolist())
        return found

    async def close(self) -> None:
        """Nothing is ever in hand."""

    def _generate(self, prompts: Sequence[TokenPrompt], temperature: float) -> list[Reply]:
        width = max(len(prompt.tokens) for prompt in prompts)
        rows = [(-1,) * (width - len(prompt.tokens)) + prompt.tokens for prompt in prompts]
        ids = torch.tensor(rows, device=self._model.device)
        written = self._model.eval().generate(
            input_ids=ids.clamp(min=0),
            attention_mask=ids >= 0,
            max_new_tokens=prompts[0].max_tokens,
            do_sample=True,
            temperature=temperature,
            top_k=0,
            eos_token_id=self._ends,
            pad_token_id=self._ends[0],
            use_cache=True,
        )
        replies = []
        for prompt, row in zip(prompts, written[:, width:].tolist(), strict=True):
            count = next((n for n, token in enumerate(row, 1) if token in self._ends), len(row))
            replies.append(Reply(prompt.tokens + tuple(row[:count]), (0.0,) * count, 0))
        return replies


def load(shape: Shape) -> Any:
    dtype = pick_dtype("auto", pick_device())
    return AutoModelForCausalLM.from_pretrained(shape.model, dtype=dtype)


def end_to_end(shape: Shape) -> float:
    """Seconds for two updates, each of which plays its own games, as TRL's updates do."""
    method, documents = method_of(shape.settings()), shape.documents()
    prompter = prompter_for(method)

    async def play(model: Any, step: int) -> list[Sample]:
        player = EpisodePlayer(
            method, prompter, GenerateSampler(model, prompter.tokenizer.end_tokens)
        )
        slots = range(step * shape.games, (step + 1) * shape.games)
        episodes = await asyncio.gather(*(player.play(n + 1, documents[n], slot=n) for n in slots))
        role = Role(shape.roles[step])
        return [s for each in episodes for s in trained_samples(Rollout.of(each, 0), role)]

    return _train(shape, lambda model, step: asyncio.run(play(model, step)))


def update(shape: Shape) -> float:
    """Seconds for the same pair, on games that are given."""
    games = [shape.played(SpyRole(role)) for role in shape.roles]
    samples = [
        [Sample(e.role, "", e.actions, {GAME: e.advantage}) for game in own for e in game]
        for own in games
    ]
    return _train(shape, lambda _model, step: samples[step])


def _train(shape: Shape, samples_for: Callable[[Any, int], list[Sample]]) -> float:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    moments = []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_arguments: Any, **_options: Any) -> None:
            moments.append(time.perf_counter())

        on_step_end = on_step_begin

    def rollout(_prompts: object, trainer: Any) -> dict[str, Any]:
        samples = samples_for(trainer.model, trainer.state.global_step)
        trainer.model.train()
        replies = [action for s in samples if isinstance(action := s.actions[0], Reply)]
        return {
            "prompt_ids": [list(reply.prompt) for reply in replies],
            "completion_ids": [list(reply.tokens) for reply in replies],
            "logprobs": None,
            "earned": [sample.reward for sample in samples],
        }

    group = shape.settings().config.game.players
    rows = group if torch.cuda.is_available() else 1  # on a CPU, one row a pass is the faster
    with TemporaryDirectory() as folder:
        arguments = GRPOConfig(
            output_dir=folder,
            model_init_kwargs={"dtype": pick_dtype("auto", pick_device())},
            max_steps=len(shape.roles),
            num_generations=group,
            per_device_train_batch_size=rows,
            gradient_accumulation_steps=shape.games * group // rows,
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            beta=shape.settings().config.train.kl,
            loss_type="dapo",
            use_cpu=not torch.cuda.is_available(),
            bf16=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        GRPOTrainer(
            shape.model,
            reward_funcs=lambda earned, **_: earned,
            args=arguments,
            train_dataset=Dataset.from_dict({"prompt": ["dealt in the rollout"] * 2 * shape.games}),
            rollout_func=rollout,
            callbacks=[Clock()],
        ).train()
    return moments[-1] - moments[0]
