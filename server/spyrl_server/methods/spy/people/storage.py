"""Games with people, stored move by move."""

import hmac
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import Table, func

from spyrl_server.config.schema import Config
from spyrl_server.errors import ConflictError, NotFoundError
from spyrl_server.methods.spy.people.human_game import HumanGame, NextMove, Participant
from spyrl_server.methods.spy.rounds import as_clue
from spyrl_server.methods.spy.storage import deal_columns, replacement_in, store_extras
from spyrl_server.methods.spy.types import Deal, Performance, Seat, Vote
from spyrl_server.records import Span, Status
from spyrl_server.store.access import Invite, digest, new_token
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.game_records import by_game, documents_of
from spyrl_server.store.games import UNFINISHED
from spyrl_server.store.tables import absences, games, places, seats, votes
from spyrl_server.store.transcripts import Transcript

_GAMES_A_GUEST = 3
"""At once. People's games go ahead of training, so one pass must not start thousands."""


@dataclass(frozen=True)
class Owner:
    """Who has started a game: a guest, with the token of their pass, or else the operator."""

    guest: int | None
    token: str

    def invite_token(self, game: int) -> str:
        """A guest's follows from their pass, so going back to a game closes it on no device."""
        if self.guest is None:
            return new_token()
        return hmac.digest(self.token.encode(), str(game).encode(), "sha256")[:24].hex()


@dataclass(frozen=True)
class NewHumanGame:
    task: str
    document_id: int | None
    """None for a pasted text, which stays with its game and never joins the corpus."""
    seed: int
    deal: Deal
    places: Sequence[Participant]
    owner: Owner


class HumanGames:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._rules = database, config.game
        self._invite_seconds = 3600 * config.server.invite_hours

    def open(self, new: NewHumanGame) -> tuple[int, dict[Participant, str]]:
        with self._database.write() as rows:
            if new.owner.guest and len(_games_in_play(rows, new.owner)) >= _GAMES_A_GUEST:
                raise ConflictError(
                    f"you have {_GAMES_A_GUEST} games in play: go back to one, and finish it first"
                )
            game = rows.next_id(games)
            tokens = {each: new.owner.invite_token(game) for each in new.places}
            opening = {
                "id": game,
                "status": Status.PERFORMING,
                "task": new.task,
                "on_request": True,
                "document_id": new.document_id,
                "pasted": None if new.document_id else new.deal.document,
                "seed": new.seed,
            }
            rows.insert(games, [opening | deal_columns(new.deal)])
            store_extras(rows, game, new.deal, Transcript())
            common = {
                "game_id": game,
                "guest_id": new.owner.guest,
                "expires": time.time() + self._invite_seconds,
            }
            rows.insert(
                places,
                [common | vars(each) | {"digest": digest(token)} for each, token in tokens.items()],
            )
            rows.insert(absences, [{"game_id": game, "voter": each.voter} for each in new.places])
        return game, tokens

    def in_play(self, owner: Owner) -> list[HumanGame]:
        with self._database.read() as rows:
            return [self._load(rows, game) for game in _games_in_play(rows, owner)]

    def reissue(self, owner: Owner, game: int, voter: int) -> tuple[Participant, str]:
        """Give a place a token that lasts as long as a new one. Any other token for it ends."""
        token, expires = owner.invite_token(game), time.time() + self._invite_seconds
        with self._database.write() as rows:
            if (participant := self._owned(rows, owner, game).places.get(voter)) is None:
                raise NotFoundError(f"game {game} has no invite for voter {voter}")
            _change_place(rows, game, voter, digest=digest(token), expires=expires)
        return participant, token

    def stop_waiting(self, owner: Owner, game: int) -> None:
        with self._database.write() as rows:
            self._owned(rows, owner, game)
            rows.run(rows.delete(absences).where(absences.c.game_id == game))

    def arrive(self, invite: Invite) -> bool:
        """Note that the invite has been opened. Returns whether the game was waiting for that."""
        own = absences.c.game_id == invite.game, absences.c.voter == invite.participant
        with self._database.read() as rows:
            if not rows.count(absences, *own):
                return False
        with self._database.write() as rows:
            rows.run(rows.delete(absences).where(*own))
        return True

    def unfinished(self) -> list[int]:
        with self._database.read() as rows:
            query = rows.select(games, games.c.id).where(UNFINISHED, games.c.on_request)
            return list(rows.run(query).scalars())

    def load(self, game: int) -> HumanGame:
        with self._database.read() as rows:
            return self._load(rows, game)

    def keep_draft(self, invite: Invite, text: str) -> None:
        with self._database.write() as rows:
            human_game = self._load(rows, invite.game)
            participant = human_game.places[invite.participant]
            if human_game.turn(participant) != "vote":
                _expect(human_game, participant, "write")
            _change_place(rows, invite.game, invite.participant, draft=text)

    def write(self, invite: Invite, performance: Performance) -> None:
        """The same move again, as from a double click, changes nothing. So it is with `vote`."""
        with self._database.write() as rows:
            human_game = self._load(rows, invite.game)
            participant = human_game.places[invite.participant]
            last = human_game.clues(participant.seat or 0)[-1:]
            again = (
                list(map(as_clue, last)) == [as_clue(performance.output)]
                and not participant.replaced
            )
            if human_game.turn(participant) == "write" or not again:
                _expect(human_game, participant, "write")
                _add_moves(rows, human_game, {participant.seat or 0: performance}, {})
                _change_place(rows, invite.game, invite.participant, draft="")

    def vote(self, invite: Invite, vote: Vote) -> None:
        with self._database.write() as rows:
            human_game = self._load(rows, invite.game)
            if human_game.votes.get(invite.participant) != vote:
                _expect(human_game, human_game.places[invite.participant], "vote")
                _add_moves(rows, human_game, {}, {invite.participant: vote})

    def add_model_moves(
        self, game: int, written: Mapping[Seat, Performance], cast: Mapping[int, Vote], version: int
    ) -> None:
        with self._database.write() as rows:
            _add_moves(rows, self._load(rows, game), written, cast)
            oldest = func.coalesce(games.c.policy_version, version)
            rows.run(rows.update(games).where(games.c.id == game).values(policy_version=oldest))

    def replace(self, seen: HumanGame, late: Sequence[Participant]) -> None:
        """Give these places to the model, but for any whose person has stirred since `seen`."""
        with self._database.write() as rows:
            human_game = self._load(rows, seen.game)
            for participant in late:
                same_turn = human_game.turn(participant) == seen.turn(participant)
                if same_turn and participant in human_game.people_due():
                    _change_place(rows, seen.game, participant.voter, replaced=True)

    def _owned(self, rows: Rows, owner: Owner, game: int) -> HumanGame:
        if game not in _games_in_play(rows, owner):
            raise NotFoundError(f"game {game} is not one of your open games")
        return self._load(rows, game)

    def _load(self, rows: Rows, game: int) -> HumanGame:
        row = rows.run(rows.select(games).where(games.c.id == game)).mappings().one()
        hidden = Span(row["hidden_start"], row["hidden_end"])

        own = {t: by_game(rows, t, [game])[game] for t in (places, seats, votes, absences)}
        expires = {each["voter"]: each["expires"] for each in own[places]}

        def read(table: Table, key: str, kind: Any) -> dict[int, Any]:
            names = [each.name for each in fields(kind)]
            return {each[key]: kind(**{name: each[name] for name in names}) for each in own[table]}

        return HumanGame(
            game=game,
            status=Status(row["status"]),
            seed=row["seed"],
            deal=Deal(
                documents_of(rows, [row])[game],
                self._rules.players,
                row["spy"],
                hidden,
                replacement_in(rows, game),
            ),
            rules=self._rules,
            places=read(places, "voter", Participant),
            performances=read(seats, "seat", Performance),
            votes=read(votes, "voter", Vote),
            document_id=row["document_id"],
            guest=next((each["guest_id"] for each in own[places]), None),
            absent={each["voter"]: expires[each["voter"]] for each in own[absences]},
        )


def _expect(human_game: HumanGame, participant: Participant, turn: NextMove) -> None:
    if human_game.turn(participant) == turn:
        return
    if participant.replaced:
        raise ConflictError("your time ran out, and the model has taken your place")
    if turn == "write" and participant.seat is None:
        raise ConflictError("you have no seat in this game: you only vote")
    if (
        participant.seat in human_game.performances
        if turn == "write"
        else participant.voter in human_game.votes
    ):
        raise ConflictError(f"you have already made your move, and cannot {turn} again")
    raise ConflictError(f"it is not yet your turn to {turn}")


def _add_moves(
    rows: Rows, human_game: HumanGame, written: Mapping[Seat, Performance], cast: Mapping[int, Vote]
) -> None:
    """Tallies and rewards are 0 until the game is finished."""
    unscored = {"game_id": human_game.game, "reward": 0.0}
    after = human_game.after(written)
    written = {seat: after.performances[seat] for seat in written.keys() & human_game.writing()}
    rows.run(
        rows.delete(seats).where(seats.c.game_id == human_game.game, seats.c.seat.in_(written))
    )
    cast = {voter: each for voter, each in cast.items() if voter not in human_game.votes}
    rows.insert(
        seats,
        [unscored | vars(each) | {"seat": seat, "votes": 0} for seat, each in written.items()],
    )
    rows.insert(votes, [unscored | vars(each) | {"voter": voter} for voter, each in cast.items()])
    if written and not after.writing():
        rows.run(
            rows.update(games).where(games.c.id == human_game.game).values(status=Status.VOTING)
        )


def _games_in_play(rows: Rows, owner: Owner) -> list[int]:
    theirs = rows.select(places, places.c.game_id).where(places.c.guest_id == owner.guest)
    query = rows.select(games, games.c.id).where(UNFINISHED, games.c.id.in_(theirs))
    return list(rows.run(query.order_by(games.c.id)).scalars())


def _change_place(rows: Rows, game: int, voter: int, **values: object) -> None:
    own = places.c.game_id == game, places.c.voter == voter
    rows.run(rows.update(places).where(*own).values(values))
