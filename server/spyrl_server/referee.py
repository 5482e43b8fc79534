"""One game, from its deal to its stored result."""

import asyncio
from collections.abc import Iterable

from spyrl_server.game.deal import deal, turns
from spyrl_server.game.degrade import DEGRADATIONS
from spyrl_server.game.rewards import score
from spyrl_server.game.types import Deal, Outcome, Performance, Seat, Vote
from spyrl_server.people.room import Room
from spyrl_server.players import Players
from spyrl_server.prompts import Prompter
from spyrl_server.records import DocumentRecord, HeldOutOutput
from spyrl_server.rollout import Rollout, Sample
from spyrl_server.settings import Settings
from spyrl_server.store import Store
from spyrl_server.store.database import patiently
from spyrl_server.store.games import Opening, Result
from spyrl_server.table import Move, Table


class Referee:
    def __init__(
        self, settings: Settings, prompter: Prompter, players: Players, store: Store
    ) -> None:
        self._config, self._task = settings.config, settings.task
        self._prompter, self._players, self._store = prompter, players, store

    async def play(self, opening: Opening) -> None:
        """A training game, all in one go."""
        table = Table(self._prompter, self._players, game=opening.id, seed=opening.seed)
        document = await patiently(self._store.documents.get, opening.document_id)
        dealt = await asyncio.to_thread(self.deal, document.text, opening.seed, opening.id)
        written: dict[Seat, Move[Performance]] = {}
        for seats in turns(dealt, sequential=self._config.game.turns == "sequential"):
            written |= await table.perform(dealt, seats, _outputs(written))
        await patiently(self._store.games.start_voting, opening.id)
        cast = await table.vote(dealt, _outputs(written), range(1, self._config.game.voters + 1))
        await patiently(self._finish, opening, dealt, list(written.values()), list(cast.values()))

    async def move_in(self, room: Room) -> None:
        """The model's moves that are due in a game with people."""
        table = Table(self._prompter, self._players, game=room.game, seed=room.seed, urgent=True)
        written = await table.perform(room.deal, room.model_seats_due(), room.public_outputs())
        voters = room.model_voters_due()
        cast = await table.vote(room.deal, room.public_outputs(), voters) if voters else {}
        await patiently(
            self._store.rooms.add_model_moves,
            room.game,
            {seat: move.result for seat, move in written.items()},
            {voter: move.result for voter, move in cast.items()},
            min(_versions(written.values(), cast.values())),
        )

    def reveal(self, room: Room) -> None:
        """Score and finish a game with people, once every move is in."""
        performances = [room.performances[seat] for seat in room.deal.seats]
        votes = [room.votes[voter] for voter in sorted(room.votes)]
        outcome = self._score(room.deal, votes)
        self._store.games.finish(room.game, Result(room.deal, performances, votes, outcome))

    async def perform_plainly(self, document: DocumentRecord) -> HeldOutOutput:
        """A document has the same seed every time, so two policies differ by less noise."""
        table = Table(self._prompter, self._players, game=-document.id, seed=self._config.run.seed)
        text = await asyncio.to_thread(self._prompter.cut, document.text)
        move = await table.perform_plainly(text)
        return HeldOutOutput(document_id=document.id, document=text, output=move.result.output)

    def deal(self, text: str, seed: int, game: int) -> Deal:
        return deal(
            self._prompter.cut(text),
            players=self._config.game.players,
            mask=self._config.game.mask,
            degrade=DEGRADATIONS[self._task.degradation],
            seed=seed,
            game=game,
        )

    def _score(self, dealt: Deal, votes: list[Vote]) -> Outcome:
        weights = self._config.reward
        return score(dealt, votes, beta=weights.beta, lambda_=weights.lambda_)

    def _finish(
        self,
        opening: Opening,
        dealt: Deal,
        performances: list[Move[Performance]],
        votes: list[Move[Vote]],
    ) -> None:
        cast = [move.result for move in votes]
        outcome = self._score(dealt, cast)
        result = Result(
            deal=dealt,
            performances=[move.result for move in performances],
            votes=cast,
            outcome=outcome,
            versions=_versions(performances, votes),
            rollout=_rollout(opening, dealt, performances, votes, outcome),
        )
        self._store.games.finish(opening.id, result)


def _outputs(written: dict[Seat, Move[Performance]]) -> list[str]:
    return [move.result.output for move in written.values()]


def _versions(*stages: Iterable[Move[Performance] | Move[Vote]]) -> list[int]:
    return [action.version for moves in stages for move in moves for action in move.actions]


def _rollout(
    opening: Opening,
    dealt: Deal,
    performances: list[Move[Performance]],
    votes: list[Move[Vote]],
    outcome: Outcome,
) -> bytes:
    return Rollout(
        game=opening.id,
        slot=opening.slot,
        spy=dealt.spy,
        choices=tuple(move.result.choice for move in votes),
        performances=tuple(
            Sample(move.actions, outcome.seat_rewards[seat])
            for seat, move in enumerate(performances, 1)
        ),
        votes=tuple(
            Sample(move.actions, reward)
            for move, reward in zip(votes, outcome.voter_rewards, strict=True)
        ),
    ).encode()
