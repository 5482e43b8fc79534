"""Players that answer at once, to time everything around them."""

from collections.abc import Sequence
from random import Random

from spyrl_server.corpus import demo
from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.sampling.sampler import Odds, Policy, SamplingRequest, TokenPrompt
from spyrl_server.sampling.tokenizer import ChatTokenizer


class Replies:
    """Replies of about 250 tokens, all different. Each can be read as an output or as a vote."""

    def __init__(self, tokenizer: ChatTokenizer) -> None:
        self._sentences = [tokenizer.text(f" {report}") for report in demo.reports()]
        self._answer, self._box = tokenizer.text("\nAnswer:"), tokenizer.text(r" \boxed{2}")
        self._end, self._random = min(tokenizer.end_tokens), Random(0)

    def next(self) -> Tokens:
        first, *rest = self._random.sample(self._sentences, 8)
        return (*first, *self._answer, *sum(rest, ()), *self._box, self._end)


class InstantSampler:
    """It gives those replies in process."""

    def __init__(self, tokenizer: ChatTokenizer) -> None:
        self._replies, self._version = Replies(tokenizer), 0

    async def load(self, policy: Policy) -> None:
        self._version = policy.version

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        replies = []
        for prompt in prompts:
            tokens = self._replies.next()
            replies.append(
                Reply(prompt.tokens + tokens, (-1.2345678,) * len(tokens), self._version)
            )
        return replies

    async def next_token_logprobs(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        allowed: Tokens,
        temperature: float,
    ) -> Odds:
        raise AssertionError("every vote here is readable")

    async def continuation_logprobs(
        self, request: SamplingRequest, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        return [[-1.2345678] * len(continuation) for _ in prompts]

    async def close(self) -> None:
        """Nothing is ever in hand."""
