"""Players that say what a test tells them to."""

import asyncio
import math

from spyrl_server.errors import PlayersDownError
from spyrl_server.game.types import Stage
from spyrl_server.players import Odds
from spyrl_server.rollout import Reply
from tests.tiny import END


class ScriptedPlayers:
    """`say` maps a prompt's text to a reply, which ends unless it is over its limit."""

    def __init__(self, vocabulary, say=None, odds=None):
        self.vocabulary, self.version = vocabulary, 0
        self.say = say or (lambda text: r"\boxed{1}" if "Which player" in text else "Answer: ok")
        self.odds = odds or (lambda text, allowed: [1 / len(allowed)] * len(allowed))
        self.prompts = {stage: [] for stage in Stage}
        self.open = asyncio.Event()
        self.open.set()
        self.down = False

    async def load(self, policy):
        self._check()
        self.version = policy.version

    async def write(self, ask, prompts, temperature):
        await self.open.wait()
        self._check()
        replies = []
        for prompt in prompts:
            said = self.vocabulary.markup(self.say(self._read(ask, prompt.tokens)))
            tokens = (*said, END)[: prompt.max_tokens]
            replies.append(Reply(prompt.tokens + tokens, (-1.0,) * len(tokens), self.version))
        return replies

    async def weigh(self, ask, prompts, allowed, temperature):
        self._check()
        odds = [self.odds(self._read(ask, prompt), allowed) for prompt in prompts]
        return Odds([[math.log(p or 1e-300) for p in each] for each in odds], self.version)

    async def close(self):
        pass

    def _read(self, ask, tokens):
        self.prompts[ask.stage].append(self.vocabulary.decode(tokens))
        return self.prompts[ask.stage][-1]

    def _check(self):
        if self.down:
            raise PlayersDownError("the script says that they are down")
