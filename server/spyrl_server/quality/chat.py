"""Any model behind an OpenAI-compatible URL, one message at a time."""

import asyncio
from typing import Any

import httpx
from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)

from spyrl_server.errors import UserError, first_line
from spyrl_server.folder import without_credentials
from spyrl_server.text import clean

_ATTEMPTS = 4
_REFUSED = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND)


class ChatError(Exception):
    """One call has failed. Others may not."""


class _PassingError(ChatError):
    pass


class Chat:
    def __init__(self, url: str, model: str | None, key: str | None, requests: int) -> None:
        """With no `model`, the server must have just one."""
        self.url, self._model = without_credentials(url), model
        if not url.startswith(("http://", "https://")):
            raise UserError(f"{self.url} is no URL: write it like http://127.0.0.1:8001/v1")
        self._base = url.rstrip("/") + ("" if httpx.URL(url).path.strip("/") else "/v1")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._turns = asyncio.Semaphore(requests)
        # A proxy named in the environment is for the internet, where plain HTTP does not go.
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(600, connect=10), trust_env=url.startswith("https")
        )

    async def model(self) -> str:
        if self._model is None:
            try:
                names = [each["id"] for each in (await self._call("GET", "/models"))["data"]]
            except (ChatError, LookupError, TypeError) as error:
                raise UserError(f"cannot list the models at {self.url}: {error}") from error
            if len(names) != 1:
                raise UserError(f"name one of the models at {self.url}: {', '.join(names[:20])}")
            self._model = names[0]
        return self._model

    async def reply(self, message: str, **options: object) -> str:
        body = {"model": await self.model(), "messages": [{"role": "user", "content": message}]}
        answer = await self._call("POST", "/chat/completions", json=body | options)
        try:
            return clean(str(answer["choices"][0]["message"]["content"] or ""))
        except (LookupError, TypeError) as error:
            raise ChatError(f"{self.url} gave no chat completion") from error

    async def close(self) -> None:
        await self._http.aclose()

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_PassingError),
            wait=wait_random_exponential(0.5),
            stop=stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )
        async with self._turns:
            return await retrying(self._try, method, path, **options)

    async def _try(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = await self._http.request(
                method, self._base + path, headers=self._headers, **options
            )
        except httpx.TransportError as error:
            raise _PassingError(f"{self.url} is away ({first_line(error)})") from error
        problem = f"{self.url} answered {response.status_code} {response.reason_phrase}"
        if response.status_code in _REFUSED:  # its text may quote the key
            raise UserError(f"{problem}: check the URL, the model's name and the key")
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise _PassingError(problem)
        if not response.is_success:
            raise ChatError(f"{problem}: {response.text[:200]}")
        try:
            return response.json()
        except ValueError as error:
            raise ChatError(f"{self.url} gave no JSON") from error
