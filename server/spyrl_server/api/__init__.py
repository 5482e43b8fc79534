"""The REST API. Routes are thin; domain errors become responses here, in one place."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import OperationalError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from spyrl_server.api import (
    comparisons,
    documents,
    games,
    guests,
    me,
    pictures,
    prometheus,
    run,
    trainer,
    trials,
    typesetting,
)
from spyrl_server.api.auth import identify, operator_only
from spyrl_server.api.context import Context
from spyrl_server.api.headers import SecurityHeaders
from spyrl_server.api.rationing import Rationing
from spyrl_server.corpus.limits import UPLOAD_BYTES
from spyrl_server.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    SamplerDownError,
    UnknownTokenError,
    UserError,
)
from spyrl_server.files import shipped

MAX_BODY_BYTES = 16 * 2**20

_STATUS = {
    UnknownTokenError: status.HTTP_401_UNAUTHORIZED,
    ForbiddenError: status.HTTP_403_FORBIDDEN,
    NotFoundError: status.HTTP_404_NOT_FOUND,
    ConflictError: status.HTTP_409_CONFLICT,
    UserError: status.HTTP_422_UNPROCESSABLE_CONTENT,
    SamplerDownError: status.HTTP_503_SERVICE_UNAVAILABLE,
}


def create_app(context: Context) -> FastAPI:
    app = FastAPIOffline(title="SpyRL", version=version("spyrl"), redoc_url=None)
    app.state.context = context
    app.add_middleware(_with_body_limits)
    app.add_middleware(Rationing, context)
    app.add_middleware(SecurityHeaders)
    for routes in (run, prometheus, documents, games, guests, trainer, trials):
        app.include_router(routes.router, dependencies=[Depends(operator_only)])
    for routes in (comparisons, me, pictures, typesetting):
        app.include_router(routes.router, dependencies=[Depends(identify)])
    for kind, code in _STATUS.items():
        app.add_exception_handler(kind, _answer(code))
    app.add_exception_handler(
        OperationalError, _answer(status.HTTP_503_SERVICE_UNAVAILABLE, "the database is down")
    )

    @app.exception_handler(RequestValidationError)
    def malformed(_request: Request, error: RequestValidationError) -> JSONResponse:
        # The default answer repeats the input, which may be huge, or not encodable.
        problems = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
        return JSONResponse({"detail": problems}, status.HTTP_422_UNPROCESSABLE_CONTENT)

    @app.get("/healthz", tags=["run"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(shipped("web") / "index.html")

    app.mount("/web", StaticFiles(directory=shipped("web")))
    return app


def _with_body_limits(app: ASGIApp) -> ASGIApp:
    """An upload goes to disk as it comes, and only once the caller is known, so it can be large."""
    usual, upload = (RequestBodyLimitMiddleware(app, n) for n in (MAX_BODY_BYTES, UPLOAD_BYTES))

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        await (upload if scope["path"] == documents.UPLOAD_PATH else usual)(scope, receive, send)

    return limited


def _answer(code: int, detail: str | None = None) -> Callable[[Request, Exception], JSONResponse]:
    headers = {"WWW-Authenticate": "Bearer"} if code == status.HTTP_401_UNAUTHORIZED else None
    return lambda _request, error: JSONResponse({"detail": detail or str(error)}, code, headers)
