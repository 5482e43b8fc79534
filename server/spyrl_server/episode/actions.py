"""What a model does in a game, as the very tokens that were sampled."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from spyrl_server.episode.prefixes import Tokens

type Shared = Annotated[
    Tokens,
    PlainValidator(lambda index, info: info.context[index]),
    PlainSerializer(lambda sequence, info: info.context[sequence], return_type=int),
]
"""A sequence that is stored as an index into its game's prefix tree."""


@dataclass(frozen=True)
class Reply:
    """A prompt and the tokens sampled after it, which are the last `len(logprobs)`."""

    sequence: Shared
    logprobs: tuple[float, ...]
    version: int
    allowed: Tokens | None = None
    """The only tokens that could be drawn, for a reply of one restricted token."""

    @property
    def prompt(self) -> Tokens:
        return self.sequence[: -len(self.logprobs)]

    @property
    def tokens(self) -> Tokens:
        return self.sequence[-len(self.logprobs) :]

    @property
    def sequences(self) -> tuple[Tokens, ...]:
        return (self.sequence,)

    def first(self, count: int) -> Reply:
        """The reply as it would be had sampling stopped after `count` tokens."""
        return Reply(self.prompt + self.tokens[:count], self.logprobs[:count], self.version)


@dataclass(frozen=True)
class Selection:
    """A draw of one prompt among several, by how strongly the model answers No to each.

    It counts as one token, whose log-probability is that of the prompt that was drawn.
    """

    sequences: tuple[Shared, ...]
    """The prompts."""
    document_tokens: int
    """How far into each prompt the document ends."""
    no_yes: Tokens
    """The tokens for No and for Yes."""
    choice: int
    """The prompt that was drawn, counting from 1."""
    logprobs: tuple[float]
    version: int


type Action = Reply | Selection
