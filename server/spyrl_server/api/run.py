"""The run: where it stands, and its curves."""

from fastapi import APIRouter

from spyrl_server.api.context import Limit, Number, Server
from spyrl_server.records import Metrics, Page, RunRecord

router = APIRouter(prefix="/api/run", tags=["run"])


@router.get("")
def get_run(server: Server) -> RunRecord:
    """The step, phase, policy version and queue."""
    return server.runner.record()


@router.get("/metrics")
def list_metrics(server: Server, cursor: Number = None, limit: Limit = 1000) -> Page[Metrics]:
    """One item for each update, oldest first."""
    return server.store.ledger.metrics(cursor=cursor, limit=limit)
