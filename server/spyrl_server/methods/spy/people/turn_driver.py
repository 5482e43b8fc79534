"""Takes each game with people forward: the model's moves, the deadlines, and the reveal.

Every move is in the database as soon as it is made, so a restart goes on where the game stood.
"""

import asyncio
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

from spyrl_server.api.context import Context
from spyrl_server.api.shares import Allowance
from spyrl_server.errors import EpisodeError, SamplerDownError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.people.human_game import HumanGame, Participant
from spyrl_server.methods.spy.people.storage import HumanGames
from spyrl_server.methods.spy.storage import store_game
from spyrl_server.methods.spy.types import Performance
from spyrl_server.notifier import Notifier, notified
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_server.store.database import until_available
from spyrl_server.store.games import Result

_RETRY_SECONDS = 1.0


class TurnDriver:
    def __init__(self, method: SpyGame, context: Context, games: HumanGames) -> None:
        self._method, self._context, self._games = method, context, games
        self._turn_seconds = context.config.server.turn_seconds
        self._opened = Notifier()
        self._moved: dict[int, Notifier] = {}
        self._deadlines: dict[int, dict[int, float]] = defaultdict(dict)
        """By game and voter. They are not stored: time without a server counts against nobody."""

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                listening = self._opened.listen()
                for game in await until_available(self._games.unfinished):
                    if game not in self._moved:
                        self._moved[game] = Notifier()
                        tasks.create_task(self._attend(game))
                await listening.wait()

    def opened(self) -> None:
        self._opened.notify()

    def active(self, game: int, voter: int) -> None:
        """A person has typed or moved, so their clock starts again."""
        self._deadlines.get(game, {}).pop(voter, None)
        self.changed(game)

    def changed(self, game: int) -> None:
        if game in self._moved:
            self._moved[game].notify()

    def seconds_left(self, human_game: HumanGame, participant: Participant) -> int | None:
        """It is None while the person's clock is not running."""
        if participant not in _on_the_clock(human_game):
            return None
        deadline = self._deadlines.get(human_game.game, {}).get(participant.voter)
        return round(
            self._turn_seconds if deadline is None else max(0, deadline - time.monotonic())
        )

    def seconds_of_rest(self, human_game: HumanGame) -> float:
        """How long the model's first move must wait, because the guest has had their share."""
        allowance = self._allowance(human_game)
        return allowance.seconds_to_wait() if allowance and not human_game.model_has_moved() else 0

    def prompter_for(self, human_game: HumanGame) -> Prompter:
        """The prompts of one game, with its document's row in them if the task shows one."""
        prompter, document = self._context.player.prompter, human_game.document_id
        if blank := prompter.task.blank_row():
            row = self._context.store.documents.row(document) if document else {}
            return prompter.about({**blank, **row})
        return prompter

    def _allowance(self, human_game: HumanGame) -> Allowance | None:
        """vLLM plays a guest's few games beside the others. In process, they stop the training."""
        context = self._context
        competes = context.orchestrator.has_trainer and not context.config.server.players_url
        return context.shares[human_game.guest].model if human_game.guest and competes else None

    async def _attend(self, game: int) -> None:
        while True:
            listening = self._moved[game].listen()
            human_game = await until_available(self._games.load, game)
            if not (human_game.writing() or human_game.voting()):
                break
            left, rest = self._time_left(human_game), self.seconds_of_rest(human_game)
            if late := [participant for participant, seconds in left.items() if seconds <= 0]:
                await until_available(self._games.replace, human_game, late)
            elif (human_game.model_seats_due() or human_game.model_voters_due()) and not rest:
                await self._let_the_model_move(human_game)
            else:
                waits = filter(None, [*left.values(), rest, human_game.seconds_of_grace()])
                await notified(listening, min(waits, default=0))
        await until_available(self._reveal, human_game)
        del self._moved[game]
        self._deadlines.pop(game, None)

    def _time_left(self, human_game: HumanGame) -> dict[Participant, float]:
        now, running = time.monotonic(), self._deadlines[human_game.game]
        due = _on_the_clock(human_game)
        deadlines = {
            participant.voter: running.get(participant.voter, now + self._turn_seconds)
            for participant in due
        }
        self._deadlines[human_game.game] = deadlines
        return {participant: deadlines[participant.voter] - now for participant in due}

    async def _let_the_model_move(self, human_game: HumanGame) -> None:
        """People have put work into this game, so it waits for the sampler instead of failing."""
        allowance = self._allowance(human_game)
        try:
            with allowance.spending() if allowance else nullcontext():
                await self._context.orchestrator.with_sampler(partial(self._move, human_game))
        except SamplerDownError, EpisodeError:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _move(self, human_game: HumanGame) -> None:
        """Make the model's moves that are due."""
        player, outputs = self._context.player, human_game.public_outputs()
        prompter = await until_available(self.prompter_for, human_game)
        moves = self._method.moves(
            TurnSampler(
                prompter,
                player.sampler,
                game=human_game.game,
                seed=human_game.seed,
                urgent=True,
            )
        )
        written = await moves.perform(human_game.deal, human_game.model_seats_due(), outputs)
        voters = human_game.model_voters_due()
        cast = await moves.vote(human_game.deal, outputs, voters) if voters else {}
        actions = [each.actions for each in written.values()] + [e.actions for e in cast.values()]
        await until_available(
            self._games.add_model_moves,
            human_game.game,
            {seat: Performance(turn.text, turn.thoughts) for seat, turn in written.items()},
            {voter: each.vote for voter, each in cast.items()},
            min(action.version for own in actions for action in own),
        )

    def _reveal(self, human_game: HumanGame) -> None:
        """Score and finish the game, once every move is in."""
        performances = [human_game.performances[seat] for seat in human_game.deal.seats]
        votes = [human_game.votes[voter] for voter in sorted(human_game.votes)]
        game = self._method.finish(human_game.deal, performances, votes)
        result = Result(
            human_game.deal.document, lambda rows: store_game(rows, human_game.game, game)
        )
        self._context.store.games.finish(human_game.game, result)


def _on_the_clock(human_game: HumanGame) -> list[Participant]:
    """A clock runs only on that person's turn, and not while the game waits for its people."""
    return [] if human_game.seconds_of_grace() else human_game.people_due()
