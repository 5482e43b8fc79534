"""Who the caller is, and what the page should offer them."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from spyrl_server.api.auth import GuestIfAny
from spyrl_server.api.context import Server
from spyrl_server.api.human_play import plays_with_people
from spyrl_server.episode.outline import Outline

router = APIRouter(prefix="/api/me", tags=["run"])


class Me(BaseModel):
    role: Literal["operator", "guest"]
    name: str | None
    task: str
    instructions: str
    """What the task asks of a writer."""
    players: int
    pictures: bool
    """Whether the documents are pictures."""
    method: Outline
    human_play: bool
    """Whether people can take part in this method's games."""


@router.get("")
def who_am_i(server: Server, guest: GuestIfAny) -> Me:
    method = server.player.method
    return Me(
        role="guest" if guest else "operator",
        name=guest.name if guest else None,
        task=method.settings.task.name,
        instructions=method.settings.task.plain_text(think=False),
        players=server.config.game.players,
        pictures=bool(server.config.game.picture_size),
        method=method.outline,
        human_play=plays_with_people(method),
    )
