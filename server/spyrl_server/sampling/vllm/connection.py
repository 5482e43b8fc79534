"""HTTP to vLLM. A fault that may pass is tried again; one that stays is raised."""

from collections.abc import Mapping
from typing import Any

import httpx
from pydantic_core import from_json, to_json
from tenacity import (
    AsyncRetrying,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
)

from spyrl_server.errors import SamplerDownError, first_line
from spyrl_server.urls import without_credentials

_ATTEMPTS = 5
_LONGEST_REPLY_SECONDS = 1800


class AnsweredError(SamplerDownError):
    """vLLM is up, and has answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(AnsweredError):
    """vLLM answered with a 4xx, so asking again would not help."""


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, SamplerDownError) and not isinstance(error, RefusedError)


class _Lanes(httpx.AsyncBaseTransport):
    """Each request in flight has a pool of its own, since httpx searches a large one slowly."""

    def __init__(self) -> None:
        self._tls = httpx.create_ssl_context(trust_env=False)
        self._free: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        limits = httpx.Limits(keepalive_expiry=2)
        lane = (
            self._free.pop() if self._free else httpx.AsyncHTTPTransport(self._tls, limits=limits)
        )
        try:
            response = await lane.handle_async_request(request)
            await response.aread()
            return response
        finally:
            self._free.append(lane)


class Connection:
    """The HTTP connection to one vLLM server."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self._shown = without_credentials(url)
        self._http = httpx.AsyncClient(
            base_url=url.rstrip("/").removesuffix("/v1"),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=httpx.Timeout(_LONGEST_REPLY_SECONDS, connect=10),
            transport=_Lanes(),
            trust_env=False,
        )

    async def get(self, path: str) -> Any:
        return await self._request("GET", path)

    async def post(
        self, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Any:
        return await self._request("POST", path, content=to_json(body or {}), headers=headers)

    async def complete(self, path: str, body: object, headers: Mapping[str, str]) -> Any:
        """An answer whose choices are in order, and each of which ran to its end."""

        async def attempt() -> Any:
            answer = await self.post(path, body, headers)
            if any(each["finish_reason"] not in ("stop", "length") for each in answer["choices"]):
                raise SamplerDownError("vLLM aborted a reply")
            answer["choices"].sort(key=lambda choice: choice["index"])
            return answer

        retrying = AsyncRetrying(
            retry=retry_if_exception(_may_pass),
            wait=wait_exponential(0.25),
            stop=stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )
        return await retrying(attempt)

    async def _request(self, method: str, path: str, **options: Any) -> Any:
        # vLLM may have closed a kept connection just as we take it up, as it does after an error.
        on_a_new_connection = AsyncRetrying(
            retry=retry_if_exception_type((httpx.ReadError, httpx.RemoteProtocolError)),
            stop=stop_after_attempt(3),
            reraise=True,
        )
        try:
            response: httpx.Response = await on_a_new_connection(
                self._http.request, method, path, **options
            )
        except httpx.TransportError as error:
            raise SamplerDownError(
                f"vLLM at {self._shown} is away ({first_line(error)})"
            ) from error
        if response.is_error:
            passing = (
                response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS
            )
            problem = f"vLLM answered {path} with {response.status_code}: {response.text[:300]}"
            raise (AnsweredError if passing else RefusedError)(problem, response.status_code)
        is_json = response.headers.get("content-type", "").startswith("application/json")
        return from_json(response.content) if is_json else None
