"""What every route is given, and who may call it."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request, status
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from spyrl_server.config import Config
from spyrl_server.runner import Runner
from spyrl_server.store import Store

LARGEST_ID = 2**31 - 1


@dataclass(frozen=True)
class Context:
    config: Config
    store: Store
    runner: Runner
    token: str


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Number = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]


async def operator_only(server: Server, bearer: Bearer) -> None:
    given = bearer.credentials if bearer else ""
    if not secrets.compare_digest(given.encode(), server.token.encode()):
        raise HTTPException(
            status.HTTP_401_UNAUTHORIZED,
            "send the operator's token as `Authorization: Bearer TOKEN`",
            headers={"WWW-Authenticate": "Bearer"},
        )
