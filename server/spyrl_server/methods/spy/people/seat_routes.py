"""One person's place in one game, opened by an invite's token."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field, StrictInt

from spyrl_server.api.auth import Invited
from spyrl_server.api.context import Server
from spyrl_server.api.pictures import Png, png_of
from spyrl_server.methods.spy.people.service import Service
from spyrl_server.methods.spy.people.views import DraftSaved, SeatView
from spyrl_server.text import LONGEST_TYPED, Text, Typed


async def _arrive(service: Service, invite: Invited) -> None:
    if await asyncio.to_thread(service.games.arrive, invite):
        service.driver.changed(invite.game)


router = APIRouter(prefix="/api/seat", tags=["seat"], dependencies=[Depends(_arrive)])


class Draft(BaseModel, extra="forbid"):
    text: Typed


class Output(BaseModel, extra="forbid"):
    text: Annotated[Text, Field(max_length=LONGEST_TYPED)]


class Ballot(BaseModel, extra="forbid"):
    choice: StrictInt | None
    thoughts: Typed = ""


@router.get("")
def look(service: Service, invite: Invited) -> SeatView:
    """`turn` says what to do now. `reveal` is the whole game, once it has finished."""
    return service.view(invite)


@router.get("/picture", response_class=Png)
def look_at_picture(server: Server, service: Service, invite: Invited) -> Png:
    """Every seat's has this address, and the same headers and length."""
    return png_of(server, service.picture_key(invite))


@router.put("/draft")
async def keep_draft(service: Service, invite: Invited, draft: Draft) -> DraftSaved:
    """Keep the output or the vote's reason as typed so far, and start the turn's clock again."""
    tokens = await asyncio.to_thread(service.keep_draft, invite, draft.text)
    service.driver.active(invite.game, invite.participant)
    return DraftSaved(tokens=tokens)


@router.post("/output")
async def write(service: Service, invite: Invited, output: Output) -> SeatView:
    await asyncio.to_thread(service.write, invite, output.text)
    return await _after_a_move(service, invite)


@router.post("/vote")
async def vote(service: Service, invite: Invited, ballot: Ballot) -> SeatView:
    """A `choice` of null abstains."""
    await asyncio.to_thread(service.vote, invite, ballot.choice, ballot.thoughts)
    return await _after_a_move(service, invite)


async def _after_a_move(service: Service, invite: Invited) -> SeatView:
    service.driver.active(invite.game, invite.participant)
    return await asyncio.to_thread(service.view, invite)
