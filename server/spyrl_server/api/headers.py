"""Headers on every response, which keep the browser from trusting anything but our own files."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OURS = (
    "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_PAGE = (
    f"{_OURS}; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "require-trusted-types-for 'script'"
)
# Swagger UI starts from an inline script. It shows no user's text until it is given a token.
_API_DOCS = (
    f"{_OURS}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:"
)


class SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"]
                MutableHeaders(scope=message).update(
                    {
                        "Content-Security-Policy": _API_DOCS if path == "/docs" else _PAGE,
                        "X-Content-Type-Options": "nosniff",
                        "Referrer-Policy": "no-referrer",
                        "Cache-Control": "no-store" if path.startswith("/api") else "no-cache",
                    }
                )
            await send(message)

        await self._app(scope, receive, with_headers)
