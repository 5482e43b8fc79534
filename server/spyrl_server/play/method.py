"""A method is a self-play game: how to play one episode, and what to learn from an update's."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any

from spyrl_server.config.settings import Settings
from spyrl_server.episode.advantages import alternating, compared_within_games
from spyrl_server.episode.lengths import Longest
from spyrl_server.episode.outline import Curve, Outline
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import Role
from spyrl_server.episode.rollout import Rollout
from spyrl_server.episode.training_items import TrainingItem
from spyrl_server.episode.turns import FOUL, GAME, Case, Problem
from spyrl_server.errors import UserError
from spyrl_server.play.agents import Agents
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.sampler import Needs

_INSTRUCTION_TOKENS = 512
_NAME = re.compile(r"[a-z][a-z0-9_]{0,15}")

FOULS = Curve("fouls", "Fouls", "The share of outputs that break a rule of the task.", share=True)


@dataclass(frozen=True)
class Batch:
    """What one update learns from, and the method's state after it."""

    items: Sequence[Sequence[TrainingItem]]
    """A list for each game. A game's items are computed together, so they share their prefixes."""
    state: Any
    in_turn: Sequence[str] = ()
    """Roles that learn one after the other, in optimizer steps of their own. The rest follow."""


class Method(ABC):
    """The base class of every game. Only `play` must be written, and none of it needs torch.

    `play` runs in the game server, and `batch` in the trainer, which may be another process. So
    what one tells the other goes through the turns' rewards and the facts that `play` returns.
    """

    roles: Sequence[Role] = (Role("writer"),)
    """The first is the writer: it gets the user's reward terms, and is evaluated and exported."""
    phases: Mapping[str, Sequence[str]] = {}
    """The roles that each phase trains. With none, every update trains all that are not frozen."""
    curves: Sequence[Curve] = ()
    """How to show the figures. The first curve's figure is on the progress line too."""
    needs_documents: bool = True
    """If it is unset, a run takes no `data.paths`, and each case has an empty document."""
    plays_on_pictures: bool = False
    """Set it if the game can be played where a document's text only names a picture."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.config = settings, settings.config

    @abstractmethod
    async def play(self, case: Case, agents: Agents) -> Any:
        """Play one game, and pay its turns. What it returns is stored as the game's facts."""

    def start(self) -> Any:
        """The state before the first update: a dictionary, a dataclass or a pydantic model.

        The state is a part of every checkpoint, and goes back with it on a resume.
        """
        return {}

    def phase(self, step: int, state: Any) -> str:
        """The phase of update `step`. By default the phases take turns."""
        return alternating(list(self.outline.phases), step)

    def batch(self, games: Sequence[Rollout], phase: str, state: Any) -> Batch:
        """Turn an update's games into advantages. By default, a role's turns compete."""
        by_role = [compared_within_games(games, role) for role in self.outline.phases[phase]]
        return Batch([list(chain(*own)) for own in zip(*by_role, strict=True)], state)

    def figures(self, games: Sequence[Rollout]) -> dict[str, float]:
        """Numbers that describe an update's games, by name. By default, each role's mean reward."""
        by_role = {
            role.name: [s for g in games for s in g.samples_of(role.name)] for role in self.roles
        }
        return {
            f"{role} reward": fmean(s.reward for s in own) for role, own in by_role.items() if own
        }

    def held_out_problems(self, count: int) -> Sequence[Problem]:
        """So many problems to score the writer on, if the user brings none that have answers.

        They must be the same in every run, so that runs can be compared. By default there are none.
        """
        return ()

    def speaks_of_the_game(self, document: str, output: str) -> bool:
        """Whether an output talks about the game in place of doing the task, which is a foul."""
        return False

    def longest(self, prompter: Prompter) -> list[Longest]:
        """The longest prompts and replies of a game.

        The check of the model's context, vLLM's options and the memory check all read this. By
        default a prompt has room for the document, an instruction, and every player's output.
        """
        players, reply = self.config.game.players, prompter.longest_reply()
        plain = prompter.longest_plain()
        room = max(0, prompter.tokenizer.context - plain)
        more = min(room, _INSTRUCTION_TOKENS + players * prompter.longest_quote)
        return [Longest(role.name, plain - reply + more, 0, reply, players) for role in self.roles]

    def first_writer_update(self) -> int | None:
        """The earliest update that can train the writer, or None if none is meant to."""
        phases = enumerate(self.outline.phases, 1)
        return next((step for step, phase in phases if self.outline.trains_writer(phase)), None)

    def sample_prompts(self, prompter: Prompter, case: Case) -> dict[str, Tokens]:
        """Prompts for `spyrl inspect` to show beside the plain one, by who gets them."""
        return {}

    def message_for(self, role: str) -> str | None:
        """How to prompt a role once it is exported, for its model card. None says nothing."""
        if role != self.roles[0].name:
            return None
        if self.config.game.picture_size:
            return self.settings.task.plain_text(think=self.config.game.think)
        return self.settings.task.plain_message("YOUR DOCUMENT", think=self.config.game.think)

    @cached_property
    def outline(self) -> Outline:
        """The method's description, checked so that a mistake in it shows before any play."""
        name = self.config.reward.source.rpartition(":")[2]
        if not (self.roles and all(isinstance(role, Role) for role in self.roles)):
            raise UserError(f'{name}.roles must be a list of roles, such as [Role("writer")]')
        trained = [role.name for role in self.roles if not role.frozen]
        phases = {key: list(roles) for key, roles in self.phases.items()} or {"training": trained}
        names = [role.name for role in self.roles]
        if len(set(names)) < len(names) or not all(map(_NAME.fullmatch, [*names, *phases])):
            raise UserError(
                f"each role and phase of {name} needs a name of its own, with up to 16 small "
                "letters, digits and underscores"
            )
        if self.roles[0].frozen:
            raise UserError(f"the first role of {name} is its writer, which cannot be frozen")
        if not all(roles and set(roles) <= set(trained) for roles in phases.values()):
            raise UserError(f"each phase of {name} must list some of {', '.join(trained)}")
        curves = [*self.curves, *[FOULS] * self.config.reward.fouls]
        return Outline(name=name, roles=list(self.roles), phases=phases, curves=curves)


def needs_of(method: Method, prompter: Prompter) -> Needs:
    """What a sampler must offer for the method's games, and for held-out evaluation."""
    context = max([prompter.longest_plain(), *(each.tokens for each in method.longest(prompter))])
    tokenizer = prompter.tokenizer
    return Needs(method.roles, tokenizer.end_tokens, context, prompter.slots, tokenizer.context)


def figures_of(method: Method, games: Sequence[Rollout]) -> dict[str, float]:
    """The method's own figures, the share of fouls, and the mean of each other reward term."""
    figures, values = method.figures(games), defaultdict(list)
    for sample in (sample for game in games for sample in game.samples):
        if sample.role == method.outline.writer.name and method.config.reward.fouls:
            values[FOULS.figure].append(float(bool(sample.foul)))
        for term, value in sample.terms.items():
            if term not in (GAME, FOUL, *figures):
                values[f"{sample.role} reward: {term}"].append(value)
    return figures | {name: fmean(own) for name, own in values.items()}


def longest_plain_turns(prompter: Prompter, role: Role, count: int) -> Longest:
    """The size of so many answers to the task's plain prompt."""
    reply = prompter.longest_reply()
    return Longest(role.name, prompter.longest_plain() - reply, 0, reply, count)
