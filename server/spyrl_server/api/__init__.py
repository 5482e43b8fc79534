"""The REST API. Routes are thin; domain errors become responses here, in one place."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import OperationalError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from spyrl_server.api import documents, games, prometheus, run, trainer
from spyrl_server.api.context import Context, operator_only
from spyrl_server.errors import ConflictError, NotFoundError, PlayersDownError, UserError

MAX_BODY_BYTES = 16 * 2**20

_STATUS = {
    NotFoundError: status.HTTP_404_NOT_FOUND,
    ConflictError: status.HTTP_409_CONFLICT,
    UserError: status.HTTP_422_UNPROCESSABLE_CONTENT,
    PlayersDownError: status.HTTP_503_SERVICE_UNAVAILABLE,
}


def create_app(context: Context) -> FastAPI:
    app = FastAPI(title="SpyRL", version=version("spyrl"), redoc_url=None)
    app.state.context = context
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    for routes in (run, prometheus, documents, games, trainer):
        app.include_router(routes.router, dependencies=[Depends(operator_only)])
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
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app


def _answer(code: int, detail: str | None = None) -> Callable[[Request, Exception], JSONResponse]:
    return lambda _request, error: JSONResponse({"detail": detail or str(error)}, code)
