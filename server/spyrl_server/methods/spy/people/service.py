"""What a person can do: start a game, look at their place in it, write, and vote."""

import math
import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from spyrl_server.config.schema import Config
from spyrl_server.corpus.pictures import shown_key
from spyrl_server.errors import UserError
from spyrl_server.methods.spy.game import SpyGame
from spyrl_server.methods.spy.people.human_game import Participant
from spyrl_server.methods.spy.people.storage import HumanGames, NewHumanGame, Owner
from spyrl_server.methods.spy.people.turn_driver import TurnDriver
from spyrl_server.methods.spy.people.views import SeatView
from spyrl_server.methods.spy.types import Performance, Seat, Vote
from spyrl_server.play.episodes import case_of
from spyrl_server.records import Status
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.store import Store
from spyrl_server.store.access import Invite
from spyrl_server.text import clean


@dataclass(frozen=True)
class HumanPlay:
    config: Config
    store: Store
    prompter: Prompter
    method: SpyGame
    games: HumanGames
    driver: TurnDriver

    def start(
        self, document: int | str | None, players: int, voters: int, owner: Owner
    ) -> tuple[int, dict[Participant, str]]:
        """On a stored document, a pasted text, or any. Returns the game, and a token a person."""
        rules, system = self.config.game, secrets.SystemRandom()
        if players > rules.players:
            raise UserError(f"a game has {rules.players} seats, so not {players} human players")
        if isinstance(document, str):
            stored, text = None, document
        else:
            stored = self.store.documents.any(system) if document is None else document
            text = self.store.documents.get(stored).text
        seed = system.getrandbits(63)
        deal = self.method.deal(case_of(self.prompter, text, number=0, seed=seed))
        seats = [*system.sample(deal.seats, players), *[None] * voters]
        places = [Participant(voter, seat) for voter, seat in enumerate(seats, rules.voters + 1)]
        return self.games.open(
            NewHumanGame(self.prompter.task.name, stored, seed, deal, places, owner)
        )

    def view(self, invite: Invite) -> SeatView:
        human_game = self.games.load(invite.game)
        participant = human_game.places[invite.participant]
        turn, own = human_game.turn(participant), human_game.performances.get(participant.seat or 0)
        due, document = turn in ("write", "vote"), human_game.document_for(participant)
        picture = bool(self.config.game.picture_size)
        return SeatView(
            game=human_game.game,
            status=human_game.status,
            turn=turn,
            players=human_game.deal.players,
            seat=participant.seat,
            role=human_game.deal.role(participant.seat) if participant.seat else None,
            voter=participant.voter,
            instructions=self.driver.prompter_for(human_game).task.plain_text(think=False),
            document="" if picture else document,
            picture=picture,
            gap=None if picture else human_game.gap_for(participant),
            # Outputs that came one by one would show, by their timing, which seats are people.
            outputs=human_game.public_outputs() if due or not human_game.writing() else [],
            draft=participant.draft,
            max_output_tokens=human_game.rules.max_output_tokens,
            output=own.output if own and own.human else None,
            voted=participant.voter in human_game.votes and not participant.replaced,
            seconds_left=self.driver.seconds_left(human_game, participant),
            absent=len(human_game.absent) if human_game.seconds_of_grace() else 0,
            model_joins_in=math.ceil(self.driver.seconds_of_rest(human_game)),
            replaced=participant.replaced,
            replacements=sum(each.replaced for each in human_game.places.values()),
            reveal=self.store.games.get(human_game.game)
            if human_game.status is Status.FINISHED
            else None,
        )

    def picture_key(self, invite: Invite) -> str:
        human_game = self.games.load(invite.game)
        return shown_key(human_game.document_for(human_game.places[invite.participant]))

    def keep_draft(self, invite: Invite, text: str) -> int:
        """Returns its length in tokens."""
        self.games.keep_draft(invite, text)
        return self._tokens(text)

    def write(self, invite: Invite, text: str) -> None:
        limit = self.config.game.max_output_tokens
        if (tokens := self._tokens(text)) > limit:
            raise UserError(f"that is {tokens} tokens, and every player has at most {limit}")
        self.games.write(invite, Performance(text, human=True))

    def vote(self, invite: Invite, choice: Seat | None, thoughts: str) -> None:
        if choice is not None and not 1 <= choice <= self.config.game.players:
            raise UserError(f"choose a seat from 1 to {self.config.game.players}, or null")
        self.games.vote(invite, Vote(choice, clean(thoughts), human=True))

    def _tokens(self, text: str) -> int:
        return len(self.prompter.tokenizer.text(clean(text)))


async def _service(request: Request) -> HumanPlay:
    service: HumanPlay = request.app.state.human_play
    return service


Service = Annotated[HumanPlay, Depends(_service)]
"""A route's parameter of this type is given the service."""
