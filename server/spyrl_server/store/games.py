"""Games, from their opening to their record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, RowMapping, Table

from spyrl_server.errors import NotFoundError
from spyrl_server.game.types import Deal, Outcome, Performance, Span, Status, Vote
from spyrl_server.records import GameRecord, Page, SeatRecord, VoteRecord
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.paging import page_of
from spyrl_server.store.tables import documents, games, rollouts, seats, trainings, votes

UNFINISHED = games.c.status.in_([Status.PERFORMING, Status.VOTING])


@dataclass(frozen=True)
class Opening:
    """A game that has a number. The rest of its deal follows from the number and the seed."""

    id: int
    document_id: int
    seed: int
    slot: int | None


@dataclass(frozen=True)
class Result:
    deal: Deal
    performances: Sequence[Performance]
    votes: Sequence[Vote]
    outcome: Outcome
    versions: Sequence[int]
    rollout: bytes | None


@dataclass(frozen=True)
class GameFilter:
    status: Status | None = None
    document_id: int | None = None
    policy_version: int | None = None
    caught: bool | None = None


class Games:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self, task: str, document_id: int, seed: int) -> Opening:
        """A game outside the trainer's queue."""
        with self._database.write() as rows:
            opening = Opening(rows.next_id(games), document_id, seed, slot=None)
            insert_openings(rows, task, [opening])
        return opening

    def start_voting(self, game: int) -> None:
        with self._database.write() as rows:
            rows.run(
                rows.update(games)
                .where(games.c.id == game, UNFINISHED)
                .values(status=Status.VOTING)
            )

    def finish(self, game: int, result: Result) -> None:
        """The result and the place in the queue commit together. An ended game stays as it is."""
        deal, outcome = result.deal, result.outcome
        with self._database.write() as rows:
            ending = (
                rows.update(games)
                .where(games.c.id == game, UNFINISHED)
                .values(
                    status=Status.FINISHED,
                    document_length=len(deal.document),
                    spy=deal.spy,
                    hidden_start=deal.hidden.start,
                    hidden_end=deal.hidden.end,
                    caught=outcome.caught,
                    policy_version=min(result.versions, default=None),
                    newest_version=max(result.versions, default=None),
                )
            )
            if not rows.run(ending).rowcount:
                return
            common = {"game_id": game, "human": False}
            rows.insert(
                seats,
                [
                    common
                    | vars(performance)
                    | {
                        "seat": seat,
                        "votes": outcome.tally[seat],
                        "reward": outcome.seat_rewards[seat],
                    }
                    for seat, performance in enumerate(result.performances, 1)
                ],
            )
            rows.insert(
                votes,
                [
                    common
                    | vars(vote)
                    | {"voter": voter, "reward": outcome.voter_rewards[voter - 1]}
                    for voter, vote in enumerate(result.votes, 1)
                ],
            )
            if result.rollout is not None:
                rows.insert(rollouts, [{"game_id": game, "data": result.rollout}])

    def fail(self, game: int, reason: str) -> None:
        with self._database.write() as rows:
            fail_unfinished(rows, reason, games.c.id == game)

    def fail_all_unfinished(self, reason: str) -> None:
        with self._database.write() as rows:
            fail_unfinished(rows, reason)

    def get(self, game: int) -> GameRecord:
        with self._database.read() as rows:
            found = rows.run(rows.select(games).where(games.c.id == game)).mappings().all()
            if not found:
                raise NotFoundError(f"there is no game {game}")
            return _records(rows, found)[0]

    def page(
        self, wanted: GameFilter, *, cursor: int | None, limit: int, newest_first: bool = False
    ) -> Page[GameRecord]:
        conditions = [
            games.c[key] == value for key, value in vars(wanted).items() if value is not None
        ]
        with self._database.read() as rows:
            query = rows.select(games).where(*conditions)
            found, after = page_of(
                rows, query, games.c.id, cursor=cursor, limit=limit, newest_first=newest_first
            )
            return Page(items=_records(rows, found), next=after)

    def count_by_status(self) -> dict[str, int]:
        with self._database.read() as rows:
            return {status: rows.count(games, games.c.status == status) for status in Status}

    def finished(self) -> Iterator[GameRecord]:
        cursor: int | None = 0
        while cursor is not None:
            page = self.page(GameFilter(Status.FINISHED), cursor=cursor, limit=200)
            yield from page.items
            cursor = page.next


def insert_openings(rows: Rows, task: str, openings: Sequence[Opening]) -> None:
    rows.insert(
        games, [vars(each) | {"task": task, "status": Status.PERFORMING} for each in openings]
    )


def fail_unfinished(rows: Rows, reason: str, *conditions: ColumnElement[bool]) -> None:
    """A failed game frees its slot, and with the slot goes its document."""
    failing = rows.update(games).where(UNFINISHED, *conditions)
    rows.run(failing.values(status=Status.FAILED, slot=None, failure=reason))


def _records(rows: Rows, found: Sequence[RowMapping]) -> list[GameRecord]:
    finished = [game for game in found if game["status"] == Status.FINISHED]
    ids = [game["id"] for game in finished]
    wanted = documents.c.id.in_({game["document_id"] for game in finished})
    texts = dict(
        rows.run(rows.select(documents, documents.c.id, documents.c.text).where(wanted)).all()
    )
    seats_of, votes_of, trainings_of = (
        _by_game(rows, table, ids) for table in (seats, votes, trainings)
    )

    def record(game: RowMapping) -> GameRecord:
        shown: dict[str, Any] = {
            key: game[key] for key in ("id", "status", "task", "document_id", "failure")
        }
        if game["status"] != Status.FINISHED:
            return GameRecord(**shown)
        return GameRecord(
            **shown,
            document=texts[game["document_id"]][: game["document_length"]],
            policy_version=game["policy_version"],
            spy=game["spy"],
            hidden=Span(game["hidden_start"], game["hidden_end"]),
            caught=game["caught"],
            trained_in=sorted(row["step"] for row in trainings_of[game["id"]]),
            seats=[SeatRecord(**row) for row in seats_of[game["id"]]],
            votes=[VoteRecord(**row) for row in votes_of[game["id"]]],
        )

    return [record(game) for game in found]


def _by_game(rows: Rows, table: Table, ids: list[int]) -> dict[int, list[dict[str, Any]]]:
    grouped = defaultdict(list)
    found = rows.run(
        rows.select(table).where(table.c.game_id.in_(ids)).order_by(*table.primary_key)
    )
    names = list(found.keys())
    for row in found:
        values = dict(zip(names, row, strict=True))
        grouped[values["game_id"]].append(values)
    return grouped
