"""What the server tells people."""

from typing import Literal

from pydantic import BaseModel

from spyrl_server.methods.spy.people.human_game import NextMove
from spyrl_server.methods.spy.types import Identity
from spyrl_server.records import GameRecord, Span, Status


class InviteLink(BaseModel):
    kind: Literal["player", "voter"]
    voter: int
    token: str
    url: str


class StartedGame(BaseModel):
    id: int
    invites: list[InviteLink]


class OpenPlace(BaseModel):
    """One invite of a game in play. It does not tell which seat the person has."""

    kind: Literal["player", "voter"]
    voter: int
    awaited: bool
    """Whether the game is waiting for this invite to be opened."""
    replaced: bool


class OpenGame(BaseModel):
    id: int
    status: Status
    places: list[OpenPlace]


class SeatView(BaseModel):
    """All that one person may know. Until the reveal, nothing in it is about who holds a seat."""

    game: int
    status: Status
    turn: NextMove
    players: int
    seat: int | None
    """None for a person who only votes, as is `role`."""
    role: Identity | None
    voter: int
    instructions: str
    document: str
    """In a game on pictures it is empty, and `/api/seat/picture` gives this person's."""
    picture: bool
    gap: Span | None
    """Where the marker stands in `document`, while that is the spy's view."""
    outputs: list[str]
    """In the order of the seats, from 1. While they write, each round's follow the last one's."""
    draft: str
    max_output_tokens: int
    output: str | None
    voted: bool
    seconds_left: int | None
    absent: int
    """How many people the game is waiting for, who have not yet opened their invites."""
    model_joins_in: int
    """The seconds for which the model leaves a guest's new game waiting, so that it can train."""
    replaced: bool
    replacements: int
    """How many people in this game have been replaced by the model."""
    reveal: GameRecord | None


class DraftSaved(BaseModel):
    tokens: int


class Score(BaseModel):
    """Accuracies over the games that these votes were cast in."""

    name: str | None
    votes: int
    people: float
    model: float
    chance: float


class Scoreboard(BaseModel):
    everyone: Score | None
    guests: list[Score]
