"""The model's roles in one game, as a method sees them. Every reply joins the episode by itself."""

import math
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import Role
from spyrl_server.episode.turns import Prompt, Turn
from spyrl_server.errors import EpisodeError, UserError
from spyrl_server.records import Status
from spyrl_server.sampling.judge import Judge
from spyrl_server.sampling.replies import ANSWER_CUE
from spyrl_server.sampling.turn_sampler import TurnSampler


class Agents:
    """The roles of one game. `agents["writer"]` is one of them."""

    def __init__(
        self,
        roles: Sequence[Role],
        sampler: TurnSampler,
        context: int,
        judge: Judge | None,
        announce: Callable[[Status], Awaitable[None]],
    ) -> None:
        self.sampler = sampler
        """It works on token ids, for a method that builds its own prompts and turns."""
        self.judge = judge
        """The model at `judge.url`, if the run has one."""
        self.announce = announce
        """Call it to change the status that the game shows while it is in play."""
        self._groups: list[list[Turn]] = []
        self._agents = {role.name: Agent(role.name, self, context) for role in roles}

    def __getitem__(self, role: str) -> Agent:
        if role not in self._agents:
            raise UserError(f"the method has no role {role}: it has {', '.join(self._agents)}")
        return self._agents[role]

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._agents.values())

    @property
    def turns(self) -> list[Turn]:
        """All turns so far, in the order in which they were asked for."""
        return [turn for group in self._groups for turn in group]

    def add(self, turns: list[Turn]) -> list[Turn]:
        """Make these turns a part of the episode, with any that are put into the list later."""
        self._groups.append(turns)
        return turns


class Agent:
    """One role of the model, in process or on vLLM. A prompt is a Prompt, or just a text."""

    def __init__(self, role: str, agents: Agents, context: int) -> None:
        self.role, self._agents, self._context = role, agents, context
        self._sampler, self._prompter = agents.sampler, agents.sampler.prompter
        self._calls = count()

    async def generate(
        self,
        prompts: Sequence[Prompt | str],
        max_tokens: int | None = None,
        *,
        trained: bool = True,
    ) -> list[Turn]:
        """Write one reply to each prompt, of up to `game.max_output_tokens` unless it is given.

        Unset `trained` for replies that only measure something, to keep them out of the queue.
        """
        asked, turns = self._numbered(prompts), self._agents.add([])
        rules, written = self._prompter.game, dict[Hashable, Turn]()
        for think in {prompt.think for prompt in asked.values()}:
            thinking = rules.max_think_tokens + self._prompter.longest_cue(ANSWER_CUE)
            room = (max_tokens or rules.max_output_tokens) + think * thinking
            alike = {k: await self._tokens(p, room) for k, p in asked.items() if p.think == think}
            written |= await self._sampler.write(
                self.role, alike, think=think, max_tokens=max_tokens
            )
        turns += [
            replace(written[key], instruction=prompt.instruction, trained=trained)
            for key, prompt in asked.items()
        ]
        return list(turns)

    async def choose(self, prompts: Sequence[Prompt | str], among: Sequence[str]) -> list[Turn]:
        """Draw one of the options for each prompt. A turn's `odds` has the chance of each.

        The model's first token decides, so the options must begin differently, as A, B and C do.
        """
        asked, turns = self._numbered(prompts), self._agents.add([])
        allowed = self._prompter.tokenizer.first_tokens(list(among))
        tokens = {key: await self._tokens(prompt, 1) for key, prompt in asked.items()}
        drawn = await self._sampler.draw_tokens(self.role, "choose", tokens, allowed)
        turns += [
            Turn(
                self.role,
                among[allowed.index(reply.tokens[0])],
                instruction=asked[key].instruction,
                odds=dict(zip(among, map(math.exp, logprobs), strict=True)),
                actions=(reply,),
            )
            for key, (reply, logprobs) in drawn.items()
        ]
        return list(turns)

    async def logprobs(
        self, prompts: Sequence[Prompt | str], continuation: str
    ) -> list[list[float]]:
        """For each prompt, the log-probability of each token of `continuation` as the reply.

        Nothing is sampled, so this adds no turn, and nothing is trained on it.
        """
        reply, asked = self._prompter.tokenizer.text(continuation), self._numbered(prompts)
        tokens = [await self._tokens(prompt, len(reply) + 1) for prompt in asked.values()]
        return await self._sampler.logprobs(self.role, tokens, reply)

    def _numbered(self, prompts: Sequence[Prompt | str]) -> dict[Hashable, Prompt]:
        """Each prompt under a key that no other in this game has, so that it gets its own seed."""
        if isinstance(prompts, str | Prompt):
            raise UserError("an agent takes a list of prompts, even if there is only one")
        call = next(self._calls)
        return {
            (self.role, call, number): Prompt(prompt) if isinstance(prompt, str) else prompt
            for number, prompt in enumerate(prompts)
        }

    async def _tokens(self, prompt: Prompt, room: int) -> Tokens:
        """The prompt's token ids, if they leave `room` tokens for the reply."""
        document = (
            None if prompt.document is None else await self._sampler.document(prompt.document)
        )
        tokens = self._prompter.prompt(document, prompt.instruction, think=prompt.think)
        if len(tokens) + room > self._context:
            raise EpisodeError(
                f"a prompt for the {self.role} needs {len(tokens) + room:,} tokens with its reply, "
                f"and the method's `longest` allows {self._context:,}"
            )
        return tokens
