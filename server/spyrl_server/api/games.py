"""Games: listing them, reading one, and starting one."""

from typing import Annotated, Literal

from fastapi import APIRouter, status
from pydantic import BaseModel, Field

from spyrl_server.api.context import LARGEST_ID, Id, Limit, Number, Server
from spyrl_server.api.documents import Created
from spyrl_server.game.types import Status
from spyrl_server.records import GameRecord, Page
from spyrl_server.store.games import GameFilter

router = APIRouter(prefix="/api/games", tags=["games"])


class NewGame(BaseModel, extra="forbid"):
    document_id: Annotated[int, Field(ge=0, le=LARGEST_ID)]


@router.get("")
def list_games(
    server: Server,
    status: Status | None = None,
    document_id: Number = None,
    policy_version: Number = None,
    caught: bool | None = None,
    order: Literal["oldest", "newest"] = "oldest",
    cursor: Number = None,
    limit: Limit = 20,
) -> Page[GameRecord]:
    """`policy_version` and `caught` match finished games only."""
    wanted = GameFilter(status, document_id, policy_version, caught)
    return server.store.games.page(
        wanted, cursor=cursor, limit=limit, newest_first=order == "newest"
    )


@router.post("", status_code=status.HTTP_201_CREATED)
async def start_game(server: Server, new: NewGame) -> Created:
    """The latest policy plays it, ahead of the training games. It is never trained on."""
    return Created(id=await server.runner.exhibit(new.document_id))


@router.get("/{game}")
def get_game(server: Server, game: Id) -> GameRecord:
    return server.store.games.get(game)
