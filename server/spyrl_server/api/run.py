"""The run: where it stands, and its curves."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from spyrl_server.api.context import Number, Server
from spyrl_server.records import Metrics, Page, RunRecord

router = APIRouter(prefix="/api/run", tags=["run"])


@router.get("")
def get_run(server: Server) -> RunRecord:
    """The step, phase, policy version and queue."""
    return server.runner.record()


@router.get("/metrics")
def list_metrics(
    server: Server, cursor: Number = None, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Page[Metrics]:
    """One item for each update, oldest first."""
    return server.store.ledger.metrics(cursor=cursor, limit=limit)


@router.post("/pause")
async def pause(server: Server) -> RunRecord:
    """No more training games are dealt or trained on. The pause outlasts a restart."""
    await server.runner.set_paused(True)
    return await asyncio.to_thread(server.runner.record)


@router.post("/resume")
async def resume(server: Server) -> RunRecord:
    await server.runner.set_paused(False)
    return await asyncio.to_thread(server.runner.record)
