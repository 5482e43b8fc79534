"""Playing one episode of any method. Training, the probe and the benchmarks all do it here."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from spyrl_server.config.templates import Row
from spyrl_server.episode.turns import Case, Episode, Prompt
from spyrl_server.errors import (
    EpisodeError,
    SamplerDownError,
    StoppedError,
    UserError,
    first_cause,
    with_place,
)
from spyrl_server.play.agents import Agents
from spyrl_server.play.fouls import call_fouls
from spyrl_server.play.method import Method, needs_of
from spyrl_server.play.reward_terms import RewardTerm, terms_of
from spyrl_server.records import Status
from spyrl_server.sampling.judge import Judge
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.sampler import Policy, Sampler
from spyrl_server.sampling.turn_sampler import TurnSampler

STATE_FILE = "method_state.json"
"""In a folder of published weights, the state of the method after the same update."""


async def _unannounced(_status: Status) -> None:
    """Nobody is watching this game."""


@dataclass
class EpisodePlayer:
    """Plays a method's games on a sampler, and adds the user's terms and the fouls."""

    method: Method
    prompter: Prompter
    sampler: Sampler
    judge: Judge | None = None
    state: Any = None
    """The method's state, which each game is given. By default it is the state at the start."""
    _terms: list[RewardTerm] = field(init=False)
    _context: int = field(init=False)

    def __post_init__(self) -> None:
        self.state = self.method.start() if self.state is None else self.state
        self._terms = terms_of(self.method.settings)
        self._context = needs_of(self.method, self.prompter).context

    async def load(self, policy: Policy) -> None:
        """Play later games with these weights, and with the method's state that is beside them."""
        await self.sampler.load(policy)
        if policy.weights and (path := policy.weights / STATE_FILE).is_file():
            kind = TypeAdapter(type(self.state))
            self.state = await asyncio.to_thread(lambda: kind.validate_json(path.read_bytes()))

    async def play(
        self,
        number: int,
        text: str,
        row: Row | None = None,
        announce: Callable[[Status], Awaitable[None]] = _unannounced,
        slot: int | None = None,
        *,
        fits: bool = False,
    ) -> Episode:
        """Play game `number` on a document. Raises EpisodeError if only this game has failed.

        With `fits`, the text is known to be no longer than a game's document may be.
        """
        method, seed = self.method, self.method.config.run.seed
        prompter = self.prompter.about(row) if row else self.prompter
        document = text if fits else await asyncio.to_thread(prompter.cut, text)
        case = replace(_case_on(prompter, document, number, seed), state=self.state, slot=slot)
        sampler = TurnSampler(prompter, self.sampler, game=number, seed=seed)
        agents = Agents(method.roles, sampler, self._context, self.judge, announce)
        try:
            facts = await method.play(case, agents)
            to_json(facts)
        except Exception as error:
            if isinstance(cause := first_cause(error), UserError | SamplerDownError | StoppedError):
                raise cause from None
            raise EpisodeError(f"{method.outline.name} raised {with_place(cause)}") from error
        written = [turn for turn in agents.turns if turn.role == method.outline.writer.name]
        for term in self._terms:
            await term.pay(case.document, written)
        if method.config.reward.fouls:
            await asyncio.to_thread(
                call_fouls, self.prompter.task.fouls, method, case.document, written
            )
        return Episode(case, agents.turns, facts)


def case_of(prompter: Prompter, text: str, *, number: int, seed: int) -> Case:
    return _case_on(prompter, prompter.cut(text), number, seed)


def _case_on(prompter: Prompter, document: str, number: int, seed: int) -> Case:
    think = prompter.game.think
    prompt = Prompt(prompter.task.plain_text(think=think), document, think)
    return Case(number, seed, document, prompt, row=prompter.task.row)
