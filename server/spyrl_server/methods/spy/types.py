"""A game passes through these types in order: Deal, Performance, Vote, Outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel, Field, SkipValidation

from spyrl_server.config.task import MARKER
from spyrl_server.records import Span

type Seat = int
"""Seats count from 1."""


class Identity(StrEnum):
    """What a seat is told that it is."""

    CIVILIAN = "civilian"
    SPY = "spy"


class SpyRole(StrEnum):
    """The two jobs that the model does in a game. Each may have an adapter of its own."""

    PERFORMER = "performer"
    DETECTOR = "detector"


@dataclass(frozen=True)
class Alteration:
    """A span of the document, and the other words that the spy reads in its place."""

    span: Span
    replacement: str


@dataclass(frozen=True)
class Deal:
    """The secret of one game: who the spy is, and how its copy of the document differs."""

    document: str
    players: int
    spy: Seat
    hidden: Span
    replacement: str = MARKER
    """What the spy reads in place of the hidden span."""

    @property
    def seats(self) -> range:
        return range(1, self.players + 1)

    @property
    def gap(self) -> Span:
        """Where the replacement is in the spy's view."""
        return Span(self.hidden.start, self.hidden.start + len(self.replacement))

    def role(self, seat: Seat) -> Identity:
        """What the seat is told. A spy whose copy shows no gap is not told that it is the spy."""
        masked = self.hidden.start < self.hidden.end and self.replacement == MARKER
        return Identity.SPY if seat == self.spy and masked else Identity.CIVILIAN

    def view(self, seat: Seat) -> str:
        """Eq. 5: the document as this seat sees it."""
        if seat != self.spy or (
            self.hidden.start == self.hidden.end and self.replacement == MARKER
        ):
            return self.document
        return (
            self.document[: self.hidden.start] + self.replacement + self.document[self.hidden.end :]
        )


@dataclass(frozen=True)
class Performance:
    """What one seat has written."""

    output: str
    thoughts: str = ""
    human: bool = False


@dataclass(frozen=True)
class Vote:
    """What one voter has decided."""

    choice: Seat | None
    """The seat that is named, or None for an abstention."""
    thoughts: str = ""
    forced: bool = False
    human: bool = False


@dataclass(frozen=True)
class Outcome:
    """A game's votes as they were counted, and everybody's reward."""

    tally: dict[Seat, int]
    seat_rewards: dict[Seat, float]
    voter_rewards: list[float]
    caught: bool
    """The spy drew more votes than any other seat."""


@dataclass(frozen=True)
class FinishedGame:
    """A game with all of its moves and their outcome."""

    deal: Deal
    performances: Sequence[Performance]
    votes: Sequence[Vote]
    outcome: Outcome


class SpyFacts(BaseModel):
    """The facts of an episode. Only the first two fields go on to the trainer."""

    spy: Seat
    choices: list[Seat | None]
    """The seat that each voter named. None abstains."""
    game: SkipValidation[FinishedGame] = Field(exclude=True)
