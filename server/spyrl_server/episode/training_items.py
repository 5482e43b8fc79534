"""What an update learns from. A method makes these from its games, and the loss reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spyrl_server.episode.actions import Action
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.rollout import Sample


@dataclass(frozen=True)
class Experience:
    """Actions that were sampled, and how much better they did than was expected."""

    role: str
    actions: tuple[Action, ...]
    advantage: float

    @property
    def tokens(self) -> int:
        """The number of tokens that were sampled."""
        return sum(len(action.logprobs) for action in self.actions)

    @property
    def sequences(self) -> tuple[Tokens, ...]:
        return tuple(sequence for action in self.actions for sequence in action.sequences)


@dataclass(frozen=True)
class SelectionExample:
    """A selection whose right answer is known to be its first prompt.

    Nothing in it was sampled: its loss is the cross-entropy of selecting that prompt.
    """

    role: str
    sequences: tuple[Tokens, ...]
    no_yes: Tokens
    weight: float
    """Its weight in the loss, where a sampled token weighs 1."""


type TrainingItem = Experience | SelectionExample


def experiences_of(samples: Sequence[Sample], advantages: Sequence[float]) -> list[Experience]:
    pairs = zip(samples, advantages, strict=True)
    return [Experience(sample.role, sample.actions, advantage) for sample, advantage in pairs]


def experiences_in(*games: Iterable[TrainingItem]) -> list[Experience]:
    return [item for game in games for item in game if isinstance(item, Experience)]


def roles_with_signal(*games: Iterable[TrainingItem]) -> set[str]:
    """The roles that have some advantage other than zero in these games."""
    return {each.role for each in experiences_in(*games) if each.advantage}


def with_signal(game: Sequence[TrainingItem]) -> list[TrainingItem]:
    """The game without the experiences of roles whose advantages are all zero."""
    roles = roles_with_signal(game)
    return [item for item in game if isinstance(item, SelectionExample) or item.role in roles]
