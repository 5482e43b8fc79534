"""Players that answer at once, to time everything around them."""

from collections.abc import Sequence
from random import Random

from spyrl_server.corpus import demo
from spyrl_server.game.types import Stage
from spyrl_server.players import Ask, Odds, Policy, Prompt
from spyrl_server.prefixes import Tokens
from spyrl_server.rollout import Reply
from spyrl_server.vocabulary import Vocabulary


class InstantPlayers:
    """Replies of about 250 tokens, all different."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._sentences = [vocabulary.text(f" {report}") for report in demo.reports()]
        self._answer, self._box = vocabulary.text("\nAnswer:"), vocabulary.text(r" \boxed{2}")
        self._end, self._version = min(vocabulary.end_tokens), 0
        self._random = Random(0)

    async def load(self, policy: Policy) -> None:
        self._version = policy.version

    async def write(self, ask: Ask, prompts: Sequence[Prompt], temperature: float) -> list[Reply]:
        replies = []
        for prompt in prompts:
            first, *rest = self._random.sample(self._sentences, 8)
            middle, last = (self._answer, ()) if ask.stage is Stage.PERFORMING else ((), self._box)
            tokens = (*first, *middle, *sum(rest, ()), *last, self._end)
            replies.append(
                Reply(prompt.tokens + tokens, (-1.2345678,) * len(tokens), self._version)
            )
        return replies

    async def weigh(
        self, ask: Ask, prompts: Sequence[Tokens], allowed: Tokens, temperature: float
    ) -> Odds:
        raise AssertionError("every vote here is readable")

    async def close(self) -> None:
        """Nothing is ever in hand."""
