"""A game with people as it stands, and what follows from that: whose turn it is, who sees what."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Literal, Self

from spyrl_server.config.schema import GameConfig
from spyrl_server.methods.spy.deal import writing_order
from spyrl_server.methods.spy.rounds import as_clue
from spyrl_server.methods.spy.types import Deal, Identity, Performance, Seat, Vote
from spyrl_server.records import Span, Status

type NextMove = Literal["write", "vote", "wait", "done"]


@dataclass(frozen=True)
class Participant:
    """A person's part in a game. All vote, after the model's voters; some have a seat too."""

    voter: int
    seat: Seat | None
    replaced: bool = False
    """The person let a deadline pass, and the model makes the moves that are left."""
    draft: str = ""
    """What they have typed on this turn: an output, or the reason for a vote."""


@dataclass(frozen=True)
class HumanGame:
    game: int
    status: Status
    seed: int
    deal: Deal
    rules: GameConfig
    places: dict[int, Participant]
    """By voter."""
    performances: dict[Seat, Performance]
    votes: dict[int, Vote]
    document_id: int | None
    guest: int | None
    absent: dict[int, float]
    """For each voter who has not opened their invite, the time at which it expires."""

    def seconds_of_grace(self) -> float:
        """For how much longer the game waits for its people. Until then nobody's clock runs."""
        return max(0.0, max(self.absent.values(), default=0.0) - time.time())

    def model_has_moved(self) -> bool:
        return not all(each.human for each in self.performances.values())

    def writing(self) -> list[Seat]:
        """The seats whose turn it is."""
        order = writing_order(self.deal, sequential=self.rules.turns == "sequential")
        for done, seats in product(range(self.rules.rounds), order):
            if waiting := [seat for seat in seats if len(self.clues(seat)) <= done]:
                return waiting
        return []

    def clues(self, seat: Seat) -> list[str]:
        """What the seat has written in each round so far."""
        if (own := self.performances.get(seat)) is None:
            return []
        return own.output.split("\n") if self.rules.rounds > 1 else [own.output]

    def after(self, written: Mapping[Seat, Performance]) -> Self:
        """The game once these seats have written. A seat whose turn it is not is passed over."""
        performances = dict(self.performances)
        for seat in written.keys() & self.writing():
            new, old = written[seat], performances.get(seat, Performance("", human=True))
            output = as_clue(new.output) if self.rules.rounds > 1 else new.output
            thoughts = f"{old.thoughts}\n\n{new.thoughts}".strip()
            output = "\n".join([*self.clues(seat), output])
            performances[seat] = Performance(output, thoughts, old.human and new.human)
        return replace(self, performances=performances)

    def voting(self) -> list[int]:
        """The voters whose turn it is."""
        voters = [*range(1, self.rules.voters + 1), *self.places]
        return [] if self.writing() else [voter for voter in voters if voter not in self.votes]

    def turn(self, participant: Participant) -> NextMove:
        if self.status is Status.FINISHED:
            return "done"
        if participant.replaced:
            return "wait"
        if participant.seat in self.writing():
            return "write"
        return "vote" if participant.voter in self.voting() else "wait"

    def people_due(self) -> list[Participant]:
        return [
            participant
            for participant in self.places.values()
            if self.turn(participant) in ("write", "vote")
        ]

    def model_seats_due(self) -> list[Seat]:
        people = {participant.seat for participant in self.people_due()}
        return [seat for seat in self.writing() if seat not in people]

    def model_voters_due(self) -> list[int]:
        people = {participant.voter for participant in self.people_due()}
        return [voter for voter in self.voting() if voter not in people]

    def public_outputs(self) -> list[str]:
        """All outputs once they are in. Before that, the clues that a seat may read on its turn."""
        if not (due := self.writing()):
            return [self.performances[seat].output for seat in self.deal.seats]
        rounds = len(self.clues(due[0])) + (self.rules.turns == "sequential")
        said = (self.clues(seat)[n : n + 1] for n in range(rounds) for seat in self.deal.seats)
        return list(chain(*said))

    def document_for(self, participant: Participant) -> str:
        """A seat keeps its own view until the outputs are in or, under `own_view`, to the end."""
        own_view = self.writing() or self.rules.voter_sees == "own_view"
        return (
            self.deal.view(participant.seat)
            if participant.seat and own_view
            else self.deal.document
        )

    def gap_for(self, participant: Participant) -> Span | None:
        """Where the marker is in that document. An altered copy must not show where it differs."""
        masked = participant.seat and self.deal.role(participant.seat) is Identity.SPY
        own = self.document_for(participant) != self.deal.document
        return self.deal.gap if masked and own else None
