"""The sampler in this process. It gathers the requests of many games into one batch."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from safetensors import SafetensorError

from spyrl_server.config.schema import Config
from spyrl_server.corpus.pictures import Pictures
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens, folded_size
from spyrl_server.episode.roles import adapters_by_role
from spyrl_server.errors import ReloadError, SamplerDownError
from spyrl_server.sampling.sampler import Needs, Odds, Policy, SamplingRequest, TokenPrompt
from spyrl_trainer.checkpoint.weights import read_weights
from spyrl_trainer.inference.decoding import Row, decode
from spyrl_trainer.inference.kv_cache import cache_size
from spyrl_trainer.inference.packed import pack
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.model.head import Query
from spyrl_trainer.model.policy_model import PolicyModel, answers_to
from spyrl_trainer.model.prefix_cache import PrefixCache

_BATCH_TOKENS = {"cpu": 2**15, "cuda": 2**17}
_GATHER_SECONDS = 0.02


@dataclass(frozen=True)
class _Kind:
    """Requests of one kind can share a batch."""

    urgent: bool
    adapter: str | None
    temperature: float
    answer: Callable[[_Kind, Sequence[_Request], int], Sequence[object]]
    """Gives the answer to each request of a batch, by the weights of one version."""


@dataclass(eq=False)
class _Request:
    priority: tuple[bool, int]
    kind: _Kind
    prompts: Sequence[Any]
    size: int
    """The tokens whose keys and values it can come to hold."""
    answer: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class LocalSampler:
    """A sampler that runs the model in this process, on the thread that runs torch."""

    def __init__(
        self, config: Config, needs: Needs, torch_thread: TorchThread, *, on_cpu: bool = False
    ) -> None:
        self._end_tokens, self._torch_thread = needs.end_tokens, torch_thread
        self._adapters = adapters_by_role(config.model, needs.roles)
        self._policy_model = PolicyModel(
            config.model, needs.roles, on_cpu=on_cpu, pictures=Pictures.of(config)
        )
        pack(self._policy_model)
        self._budget = config.server.batch_tokens or _BATCH_TOKENS[self._policy_model.device.type]
        self._version: int | None = None
        self._prefix_caches: dict[str | None, PrefixCache] = {}
        self._waiting: list[_Request] = []
        self._worker: asyncio.Task[None] | None = None
        self._closed = False

    async def load(self, policy: Policy) -> None:
        await self._torch_thread(partial(self._load, policy))

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        size = cache_size(prompts)
        replies: list[Reply] = await self._ask(request, self._write, prompts, size, temperature)
        return replies

    async def next_token_logprobs(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        allowed: Tokens,
        temperature: float,
    ) -> Odds:
        queries = [Query(prompt, allowed, restricted=True) for prompt in prompts]
        odds: Odds = await self._ask(
            request, self._weigh, queries, folded_size(prompts), temperature
        )
        return odds

    async def continuation_logprobs(
        self, request: SamplingRequest, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        queries = [Query(prompt + continuation[:-1], continuation) for prompt in prompts]
        size = folded_size(query.context for query in queries)
        logprobs: list[list[float]] = await self._ask(request, self._read, queries, size, 1.0)
        return logprobs

    async def close(self) -> None:
        """Leave the batch in hand and answer no more, so that the thread is free at once."""
        self._closed = True

    def _ask(
        self,
        request: SamplingRequest,
        answer: Callable[[_Kind, Sequence[_Request], int], Sequence[object]],
        prompts: Sequence[Any],
        size: int,
        temperature: float,
    ) -> asyncio.Future[Any]:
        kind = _Kind(request.urgent, self._adapters.get(request.role), temperature, answer)
        self._waiting.append(queued := _Request(request.priority, kind, prompts, size))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return queued.answer

    async def _work(self) -> None:
        while batch := await self._next_batch():
            try:
                answers = await self._torch_thread(partial(self._answer, batch))
            except Exception as error:
                for request in _awaited(batch):
                    request.answer.set_exception(error)
                continue
            for request, answer in zip(batch, answers, strict=True):
                if not (self._closed or request.answer.done()):
                    request.answer.set_result(answer)

    async def _next_batch(self) -> list[_Request]:
        """The most pressing request, and as many of its kind as the budget allows."""
        seen = -1
        while seen != len(self._waiting) and not any(r.kind.urgent for r in self._waiting):
            seen = len(self._waiting)
            await asyncio.sleep(_GATHER_SECONDS)
        waiting = sorted(_awaited(self._waiting), key=lambda request: request.priority)
        batch: list[_Request] = []
        self._waiting, widest = [], 0
        for request in waiting:
            width = max(widest, request.size)  # the cache pads every game to the largest
            # Only writing, which takes a pass for each token, gains from a batch beyond the fill.
            writing = request.kind.answer == self._write
            budget = self._budget if writing else min(self._budget, self._policy_model.fill)
            fits = request.kind == waiting[0].kind and width * (len(batch) + 1) <= budget
            if fits or not batch:
                batch.append(request)
                widest = width
            else:
                self._waiting.append(request)
        return [] if self._closed else batch

    @torch.no_grad()
    def _answer(self, batch: Sequence[_Request]) -> Sequence[object]:
        if self._version is None:
            raise SamplerDownError("the players hold no weights")
        kind = batch[0].kind
        with self._policy_model.playing(kind.adapter):
            return kind.answer(kind, batch, self._version)

    def _write(self, kind: _Kind, batch: Sequence[_Request], version: int) -> list[list[Reply]]:
        def given_up() -> bool:
            return self._closed or not _awaited(batch)

        games = [[Row(prompt, self._end_tokens) for prompt in each.prompts] for each in batch]
        prefix_cache = self._prefix_caches[kind.adapter]
        decode(self._policy_model, games, kind.temperature, given_up, prefix_cache)
        return [[row.reply(version) for row in game] for game in games]

    def _weigh(self, kind: _Kind, batch: Sequence[_Request], version: int) -> list[Odds]:
        queries = [query for each in batch for query in each.prompts]
        known = self._prefix_caches[kind.adapter].take(query.context for query in queries)
        logits = answers_to(self._policy_model, queries, known=known)
        rows = ((each / kind.temperature).log_softmax(0).tolist() for each in logits)
        return [Odds([next(rows) for _ in each.prompts], version) for each in batch]

    def _read(self, _kind: _Kind, batch: Sequence[_Request], _version: int) -> list[object]:
        queries = [query for each in batch for query in each.prompts]
        rows = (each.tolist() for each in answers_to(self._policy_model, queries))
        return [[next(rows) for _ in each.prompts] for each in batch]

    def _load(self, policy: Policy) -> None:
        self._version = None
        adapters = set(self._adapters.values())
        # The starting model can be asked even if it plays no role, and then keeps no prefixes.
        self._prefix_caches = {None: PrefixCache(0)}
        for adapter in adapters:
            self._prefix_caches[adapter] = PrefixCache(self._budget // len(adapters))
        if policy.weights:
            try:
                read_weights(self._policy_model, policy.weights)
            except (OSError, SafetensorError) as error:
                raise ReloadError(f"cannot read {policy.weights}: {error}") from error
        self._version = policy.version


def _awaited(requests: Sequence[_Request]) -> list[_Request]:
    return [request for request in requests if not request.answer.done()]
