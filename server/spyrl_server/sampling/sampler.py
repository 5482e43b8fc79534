"""The seam between the game and whatever runs the model: tokens in, tokens out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from spyrl_server.episode.actions import Reply
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import Role
from spyrl_server.sampling.picture_slots import PictureSlots


@dataclass(frozen=True)
class Policy:
    """One version of the weights."""

    version: int
    weights: Path | None
    """A model folder, or one with a subfolder for each adapter. None is the starting model."""


@dataclass(frozen=True)
class SamplingRequest:
    """Who is asking. A game's prompts share a document, so players keep them together."""

    game: int
    role: str
    urgent: bool = False
    """A person is waiting."""

    @property
    def priority(self) -> tuple[bool, int]:
        return (not self.urgent, self.game)


@dataclass(frozen=True)
class TokenPrompt:
    """A prompt to continue, with its limit of tokens and its seed."""

    tokens: Tokens
    max_tokens: int
    seed: int


@dataclass(frozen=True)
class Odds:
    """For each prompt, the log-probability of each allowed next token, all by one version."""

    logprobs: list[list[float]]
    version: int


@dataclass(frozen=True)
class Needs:
    """What a method asks of a sampler."""

    roles: Sequence[Role]
    end_tokens: frozenset[int]
    context: int
    """The most tokens that a prompt and its reply can come to."""
    slots: PictureSlots | None = None
    """How its prompts hold a picture, if they do."""
    longest: int | None = None
    """The most tokens that the model allows."""


class Sampler(Protocol):
    """Whatever runs the model for the games.

    A call raises EpisodeError if only it is refused, and SamplerDownError if none can be answered.
    """

    async def load(self, policy: Policy) -> None:
        """Take these weights for all later requests."""

    async def generate(
        self, request: SamplingRequest, prompts: Sequence[TokenPrompt], temperature: float
    ) -> list[Reply]:
        """Continue each prompt, from the plain softmax, up to an end token or its limit.

        Temperature 0 takes the likeliest token each time.
        """

    async def next_token_logprobs(
        self,
        request: SamplingRequest,
        prompts: Sequence[Tokens],
        allowed: Tokens,
        temperature: float,
    ) -> Odds:
        """The distribution of the next token, restricted to `allowed`."""

    async def continuation_logprobs(
        self, request: SamplingRequest, prompts: Sequence[Tokens], continuation: Tokens
    ) -> list[list[float]]:
        """For each prompt, the log-probability of each token of the continuation, in order."""

    async def close(self) -> None:
        """Give up the work in hand."""
