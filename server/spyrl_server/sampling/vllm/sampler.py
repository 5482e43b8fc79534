"""Sampling on one vLLM server or several. The run goes on for as long as one of them does."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from spyrl_server.config.schema import Config
from spyrl_server.corpus.pictures import Pictures
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens, folded_size
from spyrl_server.errors import ReloadError, SamplerDownError, UserError
from spyrl_server.progress import log
from spyrl_server.sampling.sampler import Needs, Odds, Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.vllm.completions import (
    Choice,
    PictureCompleter,
    Route,
    Wanted,
    complete_texts,
)
from spyrl_server.sampling.vllm.server import VllmServer

_REJOIN_SECONDS = 5.0


class VllmSampler:
    """A game stays on one replica of one server, so that its document is prefilled once."""

    def __init__(
        self, urls: str | Sequence[str], config: Config, needs: Needs, run_id: str
    ) -> None:
        urls = [urls] if isinstance(urls, str) else urls
        self._needs, self._servers = needs, [VllmServer(u, config, needs, run_id) for u in urls]
        self._complete: Callable[[Route, Wanted], Awaitable[list[Choice]]] = complete_texts
        if needs.slots and (pictures := Pictures.of(config)):
            self._complete = PictureCompleter(pictures, needs.slots)
        self._policy = Policy(0, None)
        self._away: dict[VllmServer, asyncio.Task[None]] = {}
        """Each server that has failed while another has not, and the task that brings it back."""

    async def load(self, policy: Policy) -> None:
        self._policy = policy
        for rejoining in self._away.values():
            rejoining.cancel()
        loads = (server.load(policy) for server in self._servers)
        outcomes = zip(
            self._servers, await asyncio.gather(*loads, return_exceptions=True), strict=True
        )
        failed = {server: error for server, error in outcomes if error}
        known, self._away = set(self._away), {}
        for error in failed.values():
            is_away = isinstance(error, SamplerDownError) and not isinstance(error, ReloadError)
            if len(failed) == len(self._servers) or not is_away:
                raise error
        for server, error in failed.items():
            self._set_aside(server, None if server in known else error)

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        alike: dict[tuple[Tokens, int], list[TokenPrompt]] = defaultdict(list)
        for prompt in prompts:
            alike[prompt.tokens, prompt.max_tokens].append(prompt)
        groups = await asyncio.gather(
            *(self._write(request, same, temperature) for same in alike.values())
        )
        replies = dict(zip(alike, map(iter, groups), strict=True))
        return [next(replies[prompt.tokens, prompt.max_tokens]) for prompt in prompts]

    async def next_token_logprobs(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        allowed: Tokens,
        temperature: float,
    ) -> Odds:
        choices, version = await self._ask(
            request,
            prompts,
            temperature=temperature,
            allowed_token_ids=allowed,
            logprobs=len(allowed),
        )
        return Odds([[choice.first[token] for token in allowed] for choice in choices], version)

    async def continuation_logprobs(
        self, request: SamplingRequest, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        sequences = [prompt + continuation for prompt in prompts]
        choices, _ = await self._ask(request, sequences, temperature=1.0, prompt_logprobs=0)
        ends = [(choice.of_prompt or [])[-len(continuation) :] for choice in choices]
        return [
            [place[str(token)]["logprob"] for place, token in zip(end, continuation, strict=True)]
            for end in ends
        ]

    async def close(self) -> None:
        """Requests end with the games that made them."""
        for rejoining in self._away.values():
            rejoining.cancel()

    async def _write(
        self, request: SamplingRequest, same: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        prompt = same[0]
        choices, version = await self._ask(
            request,
            [prompt.tokens],
            n=len(same) if temperature else 1,  # vLLM refuses more than one greedy reply
            max_tokens=prompt.max_tokens,
            seed=prompt.seed,  # sample i takes seed + i
            temperature=temperature,
            stop_token_ids=sorted(self._needs.end_tokens),
        )
        replies = [Reply(prompt.tokens + each.tokens, each.logprobs, version) for each in choices]
        return replies * (len(same) // len(replies))

    async def _ask(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        n: int = 1,
        max_tokens: int = 1,
        **more: object,
    ) -> tuple[list[Choice], int]:
        wanted = Wanted(prompts, {"n": n, "max_tokens": max_tokens, "logprobs": 0, **more})
        tokens = folded_size(prompts) + len(prompts) * n * max_tokens
        while True:
            there = [server for server in self._servers if server not in self._away]
            place, index = divmod(request.game, len(there))
            try:
                return await there[index].complete(
                    request, place, tokens, lambda route: self._complete(route, wanted)
                )
            except SamplerDownError as error:
                if all(server in self._away for server in there if server is not there[index]):
                    raise
                self._set_aside(there[index], error)

    def _set_aside(self, server: VllmServer, error: BaseException | None) -> None:
        if server not in self._away:
            if error:
                log.warning("The other vLLM servers play on without one: %s", error)
            self._away[server] = asyncio.create_task(self._rejoin(server))

    async def _rejoin(self, server: VllmServer) -> None:
        while True:
            await asyncio.sleep(_REJOIN_SECONDS)
            try:
                await server.load(self._policy)
            except SamplerDownError, UserError:
                continue  # if it is up and still fails, the next reload says so
            log.info("A vLLM server has come back.")
            del self._away[server]
            return
