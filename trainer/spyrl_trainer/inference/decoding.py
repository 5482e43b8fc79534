"""Sampling many games in one batch."""

from collections.abc import Callable, Collection, Sequence
from random import Random

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from spyrl_server.episode.actions import Reply
from spyrl_server.sampling.sampler import TokenPrompt
from spyrl_trainer.inference.kv_cache import KeyValueCache
from spyrl_trainer.model.policy_model import PolicyModel
from spyrl_trainer.model.prefix_cache import PrefixCache


class Row:
    """A reply in the making. Its own random stream keeps it apart from the rest of the batch."""

    def __init__(self, prompt: TokenPrompt, end_tokens: Collection[int]) -> None:
        self.prompt, self._end_tokens = prompt, end_tokens
        self.random = Random(prompt.seed)
        self.tokens: list[int] = []
        self.logprobs: list[float] = []

    @property
    def done(self) -> bool:
        return bool(self.tokens) and (
            self.tokens[-1] in self._end_tokens or len(self.tokens) == self.prompt.max_tokens
        )

    def reply(self, version: int) -> Reply:
        return Reply(self.prompt.tokens + tuple(self.tokens), tuple(self.logprobs), version)


def decode(
    policy_model: PolicyModel,
    games: Sequence[Sequence[Row]],
    temperature: float,
    stop: Callable[[], bool],
    prefix_cache: PrefixCache,
) -> None:
    """Complete every row, unless `stop` says to give up."""
    rows = [row for game in games for row in game]
    if policy_model.why_rows:
        for row in rows:
            _decode_alone(policy_model, row, temperature, stop)
        return
    cache = KeyValueCache(policy_model, [[row.prompt for row in game] for game in games])
    hidden = cache.prefill(prefix_cache)
    numbers = {row: number for number, row in enumerate(rows)}
    while not stop():
        _sample(rows, policy_model.head.logits(hidden), temperature)
        rows = [row for row in rows if not row.done]
        if not rows:
            return
        cache.advance([numbers[row] for row in rows])
        tokens = [row.tokens[-1] for row in rows]
        positions = [len(row.prompt.tokens) + len(row.tokens) - 1 for row in rows]
        inputs = torch.tensor([[tokens], [positions]], device=policy_model.device)
        hidden = policy_model.hidden(inputs[0], inputs[1], cache)


def _sample(rows: Sequence[Row], logits: Tensor, temperature: float) -> None:
    """Temperature 0 takes the likeliest token, and gives its log-probability at temperature 1."""
    probabilities = (logits.float() / (temperature or 1)).softmax(-1)
    if temperature:
        cumulative = probabilities.cumsum(-1)
        draws = torch.tensor([[1 - row.random.random()] for row in rows], device=logits.device)
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
    else:
        tokens = logits.argmax(-1, keepdim=True)
    logprobs = probabilities.gather(1, tokens).log()
    for row, [token], [logprob] in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
        row.tokens.append(token)
        row.logprobs.append(logprob)


def _decode_alone(
    policy_model: PolicyModel, row: Row, temperature: float, stop: Callable[[], bool]
) -> None:
    """Decode one row of any model: `generate` keeps the cache, and takes the token that we draw."""

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        _sample([row], logits, temperature)
        return torch.zeros_like(logits).index_fill_(
            1, torch.tensor(row.tokens[-1:]).to(logits.device), 1
        )

    def finished(ids: Tensor, _scores: object, **_unused: object) -> Tensor:
        return torch.tensor([row.done or stop()], device=ids.device)

    base = policy_model.model.get_base_model() if policy_model.adapters[0] else policy_model.model
    base.generation_config = GenerationConfig()  # the model's own may set top-k or a penalty
    inputs = policy_model.own_inputs(row.prompt.tokens)
    base.generate(
        **inputs,
        attention_mask=torch.ones_like(inputs["input_ids"]),
        max_new_tokens=row.prompt.max_tokens,
        logits_processor=LogitsProcessorList([choose]),
        stopping_criteria=[finished],
    )
