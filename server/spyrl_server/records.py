"""What the server tells its clients, over REST and from `spyrl games`."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, NonNegativeInt

from spyrl_server.episode.outline import Outline

Figure = Annotated[
    float | None,
    AfterValidator(lambda value: value if value is None or math.isfinite(value) else None),
]
"""A number, or None where it was not finite, which JSON cannot say."""


class Page[T](BaseModel):
    """One page of a list."""

    items: list[T]
    next: int | None
    """Pass it as `cursor` for the next page. None on the last."""


class Status(StrEnum):
    """Where a game stands."""

    PERFORMING = "performing"
    VOTING = "voting"
    FINISHED = "finished"
    FAILED = "failed"


@dataclass(frozen=True)
class Span:
    """The characters from `start` up to, but not including, `end`."""

    start: int
    end: int


class Guest(BaseModel):
    """A person with a guest pass."""

    id: int
    name: str
    revoked: bool


class GuestPass(Guest):
    """A new guest pass, with the token that is shown only once."""

    token: str
    url: str


class DocumentRecord(BaseModel):
    """A stored document."""

    id: int
    text: str
    source: str
    held_out: bool
    withdrawn: bool = False
    """Whether it has been taken out of play."""


class FileRecord(BaseModel):
    """The documents that came from one file at one time, by their side of the split."""

    id: int
    name: str
    training: int
    held_out: int
    withdrawn: int
    """How many of them have been taken out of play."""


class SeatRecord(BaseModel):
    """What one seat of a game wrote, and what it earned."""

    seat: int
    human: bool
    output: str
    thoughts: str
    votes: int
    reward: float
    terms: dict[str, float] = {}
    """The parts of the reward by name, if the game itself is not the only one."""
    fouls: dict[str, float] = {}


class VoteRecord(BaseModel):
    """One vote of a game, and what it earned."""

    voter: int
    human: bool
    choice: int | None
    thoughts: str
    forced: bool
    reward: float


class PersonRecord(BaseModel):
    """The place that a person had in a game."""

    voter: int
    seat: int | None
    replaced: bool


class TurnRecord(BaseModel):
    """One reply in a game of any method, and what it earned."""

    role: str
    instruction: str
    output: str
    thoughts: str
    ran_out: bool
    reward: float
    terms: dict[str, float]
    """The parts of the reward, by name. They add up to it."""
    fouls: dict[str, float] = {}
    """The task's rules that the output breaks, and how badly."""


class GameRecord(BaseModel):
    """One game. Until it is finished, all that could give its secrets away is null or empty."""

    id: int
    status: Status
    task: str
    document_id: int | None
    document: str | None = None
    policy_version: int | None = None
    spy: int | None = None
    hidden: Span | None = None
    caught: bool | None = None
    trained_in: list[int] = []
    seats: list[SeatRecord] = []
    votes: list[VoteRecord] = []
    people: list[PersonRecord] = []
    turns: list[TurnRecord] = []
    """Every reply in order, unless the method keeps its games in the three lists above."""
    facts: Any = None
    """What the method has said of the game."""
    failure: str | None = None

    def outputs(self, role: str) -> list[str]:
        """What the writer wrote, whose role this is."""
        written = [each.output for each in self.turns if each.role == role]
        return written or [each.output for each in self.seats]


class Metrics(BaseModel):
    """One update: a line of metrics.jsonl."""

    NAMED_FIGURES: ClassVar = ("detection_accuracy", "abstain_rate", "forced_rate")
    """A method's figures go into `figures`, but for these, which have fields of their own."""

    step: int
    phase: str
    detection_accuracy: float | None = None
    """This and the next two are None under a method that does not report them."""
    abstain_rate: float | None = None
    forced_rate: float | None = None
    empty_rate: float
    loss: Figure
    kl: Figure
    grad_norm: Figure
    logprob_gap: float
    games: int
    games_without_signal: int
    output_tokens: float
    seconds: float
    game_tokens: int | None = None
    """The tokens of its games' prompts and replies. An older run did not count them."""
    figures: dict[str, Figure] = {}
    """The method's other figures, and the mean of each reward term, by name."""

    def numbers(self) -> dict[str, float]:
        """Every figure that was measured, by name."""
        named = self.model_dump(exclude={"step", "phase", "figures"})
        return {name: value for name, value in (self.figures | named).items() if value is not None}


class Update(BaseModel):
    """One update's metrics, and the games that it trained on."""

    metrics: Metrics
    games: list[int]


class Publication(BaseModel):
    """The trainer's word that the weights after `step` are in the folder of `version`."""

    version: NonNegativeInt
    since: NonNegativeInt
    """The first version that this trainer process published."""
    step: NonNegativeInt
    checkpoint: NonNegativeInt
    """The step of the oldest checkpoint that is kept; 0 if there is none."""
    phase: str
    """The phase of the next update."""
    update: Update | None
    """The update that made `step`; None at step 0."""


class QueueRecord(BaseModel):
    """How full the trainer's queue is."""

    playing: int
    ready: int
    capacity: int


class RunRecord(BaseModel):
    """Where a run stands."""

    id: str
    model: str
    task: str
    method: Outline
    players: int
    step: int
    steps: int
    phase: str | None
    policy_version: int | None
    first_version: int | None
    """The first version of the trainer's latest start. When it changes, curves may be rewound."""
    queue: QueueRecord
    paused: bool
    trainer_heard_seconds_ago: int | None
    """It is None if no trainer has called since the server started."""
    waiting_for: str | None
    """Why no game can be dealt, if a part is down."""


class CorpusSeen(BaseModel):
    """How much of the training documents has been in a game that was trained on."""

    documents: int
    played: int
    too_long: int
    """How many of those that were played are longer than a game can take."""
    share: float
    """The share of all their text."""

    def __str__(self) -> str:
        cut = f" Of those, {self.too_long:,} are too long for one game." if self.too_long else ""
        return (
            f"The model has seen {self.share:.0%} of the training text, from {self.played:,} of "
            f"{self.documents:,} documents.{cut}"
        )
