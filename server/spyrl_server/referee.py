"""One game, from its deal to its stored result."""

import asyncio

from spyrl_server.game.deal import deal
from spyrl_server.game.degrade import DEGRADATIONS
from spyrl_server.game.rewards import score
from spyrl_server.game.types import Deal, Outcome, Performance, Seat, Vote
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
        table = Table(
            self._prompter,
            self._players,
            game=opening.id,
            seed=opening.seed,
            urgent=opening.slot is None,
        )
        dealt = await patiently(self._deal, opening)
        performances = await self._perform(table, dealt)
        await patiently(self._store.games.start_voting, opening.id)
        outputs = [move.result.output for move in performances]
        votes = await table.vote(dealt, outputs, range(1, self._config.game.voters + 1))
        await patiently(self._finish, opening, dealt, performances, list(votes.values()))

    async def perform_plainly(self, document: DocumentRecord) -> HeldOutOutput:
        """A document has the same seed every time, so two policies differ by less noise."""
        table = Table(self._prompter, self._players, game=-document.id, seed=self._config.run.seed)
        text = await asyncio.to_thread(self._prompter.cut, document.text)
        move = await table.perform_plainly(text)
        return HeldOutOutput(document_id=document.id, document=text, output=move.result.output)

    def _deal(self, opening: Opening) -> Deal:
        return deal(
            self._prompter.cut(self._store.documents.get(opening.document_id).text),
            players=self._config.game.players,
            mask=self._config.game.mask,
            degrade=DEGRADATIONS[self._task.degradation],
            seed=opening.seed,
            game=opening.id,
        )

    async def _perform(self, table: Table, dealt: Deal) -> list[Move[Performance]]:
        sequential = self._config.game.turns == "sequential"
        turns = [[seat] for seat in dealt.seats] if sequential else [list(dealt.seats)]
        moves: dict[Seat, Move[Performance]] = {}
        for seats in turns:
            moves |= await table.perform(dealt, seats, [m.result.output for m in moves.values()])
        return list(moves.values())

    def _finish(
        self,
        opening: Opening,
        dealt: Deal,
        performances: list[Move[Performance]],
        votes: list[Move[Vote]],
    ) -> None:
        weights = self._config.reward
        cast = [move.result for move in votes]
        outcome = score(dealt, cast, beta=weights.beta, lambda_=weights.lambda_)
        actions = [action for moves in (performances, votes) for m in moves for action in m.actions]
        result = Result(
            deal=dealt,
            performances=[move.result for move in performances],
            votes=cast,
            outcome=outcome,
            versions=[action.version for action in actions],
            rollout=_rollout(opening, dealt, performances, votes, outcome),
        )
        self._store.games.finish(opening.id, result)


def _rollout(
    opening: Opening,
    dealt: Deal,
    performances: list[Move[Performance]],
    votes: list[Move[Vote]],
    outcome: Outcome,
) -> bytes | None:
    if opening.slot is None:
        return None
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
