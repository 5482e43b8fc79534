"""Sampling the turns of one game, each with a seed of its own."""

import asyncio
from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from random import Random

from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.turns import Turn
from spyrl_server.randomness import draw, random_stream
from spyrl_server.sampling.prompts import Prompter, View
from spyrl_server.sampling.replies import (
    ANSWER_CUE,
    answer_start,
    split_reply,
    with_thinking_closed,
)
from spyrl_server.sampling.sampler import Odds, Sampler, SamplingRequest, TokenPrompt

"""It tells a game's turns apart, and each turn's seed follows from it."""


class TurnSampler:
    """Gets one game's replies from a sampler. Every draw follows from the seed and the game."""

    def __init__(
        self,
        prompter: Prompter,
        sampler: Sampler,
        *,
        game: int,
        seed: int,
        urgent: bool = False,
        temperature: float | None = None,
    ) -> None:
        """`temperature` replaces the game's for writing, and 0 is greedy."""
        self.prompter, self._sampler, self._rules = prompter, sampler, prompter.game
        self._game, self._seed, self._urgent = game, seed, urgent
        self.temperature = self._rules.temperature if temperature is None else temperature
        self._documents: dict[str, View] = {}

    async def document(self, text: str) -> View:
        """Each text is tokenized once a game."""
        if text not in self._documents:
            self._documents[text] = await asyncio.to_thread(self.prompter.document, text)
        return self._documents[text]

    async def answer_plainly(self, role: str, document: str) -> Turn:
        """Do the task by itself, with no game in the prompt, as the trained model is used."""
        prompt = self.prompter.plain(await self.document(document))
        return (await self.write(role, {1: prompt}, think=self._rules.think))[1]

    async def write[K: Hashable](
        self, role: str, prompts: Mapping[K, Tokens], *, think: bool, max_tokens: int | None = None
    ) -> dict[K, Turn]:
        """Write a reply to each prompt, with a public part of up to `max_tokens` tokens.

        With `think`, a reply that has not reached its `Answer:` line in time is given one.
        """
        limit = max_tokens or self._rules.max_output_tokens
        first_limit = self._rules.max_think_tokens if think else limit
        first = await self.sample(role, "write", {k: (p, first_limit) for k, p in prompts.items()})
        cues, end_tokens = dict.fromkeys(prompts, ""), self.prompter.tokenizer.end_tokens
        unfinished: dict[K, tuple[Tokens, int]] = {}
        for key, reply in first.items() if think else ():
            text = self.prompter.reply_text(reply.tokens, think=True)
            if answer_start(text) is None:
                cues[key] = with_thinking_closed(text, ANSWER_CUE)
                unfinished[key] = (self.prompter.cued(reply.sequence, text, ANSWER_CUE), limit)
                continue
            total = self._thought_length(reply.tokens) + limit
            if total <= len(reply.tokens):
                first[key] = reply.first(total)
            elif reply.tokens[-1] not in end_tokens:
                unfinished[key] = (reply.sequence, total - len(reply.tokens))
        second = await self.sample(role, "answer", unfinished)

        turns = {}
        for key, reply in first.items():
            replies = (reply, second[key]) if key in second else (reply,)
            rest = second[key].tokens if key in second else ()
            tokens = reply.tokens + self.prompter.cue(cues[key]) + rest
            written = split_reply(self.prompter.reply_text(tokens, think=think), think=think)
            ran_out = replies[-1].tokens[-1] not in end_tokens
            turns[key] = Turn(role, *written, ran_out=ran_out, actions=replies)
        return turns

    async def sample[K: Hashable](
        self, role: str, purpose: str, wanted: Mapping[K, tuple[Tokens, int]]
    ) -> dict[K, Reply]:
        """Continue each prompt by up to its own number of tokens."""
        if not wanted:
            return {}
        prompts = [
            TokenPrompt(tokens, limit, self.random(purpose, key).getrandbits(62))
            for key, (tokens, limit) in wanted.items()
        ]
        replies = await self._sampler.generate(self._request(role), prompts, self.temperature)
        return dict(zip(wanted, replies, strict=True))

    async def draw_tokens[K: Hashable](
        self, role: str, purpose: str, prompts: Mapping[K, Tokens], allowed: Tokens
    ) -> dict[K, tuple[Reply, list[float]]]:
        """Draw one of the allowed tokens after each prompt, and give their log-probabilities."""
        if not prompts:
            return {}
        odds = await self.odds(role, list(prompts.values()), allowed, self.temperature)
        drawn = {}
        for (key, prompt), logprobs in zip(prompts.items(), odds.logprobs, strict=True):
            index = draw(logprobs, self.random(purpose, key))
            reply = Reply((*prompt, allowed[index]), (logprobs[index],), odds.version, allowed)
            drawn[key] = reply, logprobs
        return drawn

    async def odds(
        self, role: str, prompts: Sequence[Tokens], allowed: Tokens, temperature: float
    ) -> Odds:
        request = self._request(role)
        return await self._sampler.next_token_logprobs(request, prompts, allowed, temperature)

    async def logprobs(
        self, role: str, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        """For each prompt, the log-probability of each token of the continuation."""
        if not (prompts and continuation):
            return [[] for _ in prompts]
        return await self._sampler.continuation_logprobs(self._request(role), prompts, continuation)

    def random(self, purpose: str, key: Hashable) -> Random:
        return random_stream(self._seed, purpose, self._game, key)

    def _thought_length(self, tokens: Tokens) -> int:
        """How many tokens it took to get to the end of `Answer:`."""

        def has_answered(count: int) -> bool:
            return answer_start(self.prompter.reply_text(tokens[:count], think=True)) is not None

        return bisect_left(range(len(tokens)), True, key=has_answered)

    def _request(self, role: str) -> SamplingRequest:
        return SamplingRequest(self._game, role, self._urgent)
