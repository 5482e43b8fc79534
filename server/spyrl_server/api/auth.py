"""Who is calling, and which routes are theirs."""

import asyncio
import secrets
from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from spyrl_server.api.context import Context, Server
from spyrl_server.errors import ForbiddenError, UnknownTokenError
from spyrl_server.records import Guest
from spyrl_server.store.access import Invite


class Operator:
    pass


type Anyone = Operator | Guest | Invite
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _token(bearer: _Bearer) -> str:
    if bearer is None:
        raise UnknownTokenError("send a token as `Authorization: Bearer TOKEN`")
    return bearer.credentials


Token = Annotated[str, Depends(_token)]


def is_operator(context: Context, token: str) -> bool:
    return secrets.compare_digest(token.encode(), context.token.encode())


async def identify(server: Server, token: Token) -> Anyone:
    if is_operator(server, token):
        return Operator()
    return await asyncio.to_thread(server.store.access.identify, token)


Caller = Annotated[Anyone, Depends(identify)]


async def operator_only(caller: Caller) -> None:
    if not isinstance(caller, Operator):
        raise ForbiddenError("this takes the operator's token")


async def _guest_or_operator(caller: Caller) -> Guest | None:
    if isinstance(caller, Invite):
        raise ForbiddenError("an invite opens one place in one game, and nothing else")
    return caller if isinstance(caller, Guest) else None


async def _invited(caller: Caller) -> Invite:
    if not isinstance(caller, Invite):
        raise ForbiddenError("this takes an invite's token")
    return caller


GuestIfAny = Annotated[Guest | None, Depends(_guest_or_operator)]
"""None is the operator."""
Invited = Annotated[Invite, Depends(_invited)]
