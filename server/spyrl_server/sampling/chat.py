"""A client for any model behind an OpenAI-compatible URL, which sends one message at a time."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from spyrl_server.errors import UserError, first_line
from spyrl_server.progress import log
from spyrl_server.sampling.chat_options import Decoding, Dialect
from spyrl_server.sampling.reasoning import without_reasoning
from spyrl_server.sampling.truncation import TruncationCheck
from spyrl_server.text import clean
from spyrl_server.urls import secrets_in, without_credentials

_ATTEMPTS = 4
_REPLY_SECONDS = 1800
"""A slow server needs about this long for a worked solution of 16,384 tokens."""
_PATIENCE_SECONDS = 600
"""How long one call goes on waiting for as long as the server says."""
_RATE_LIMIT_SECONDS = 10
"""The wait after a 429 that names none. Limits are mostly by the minute."""
_RATE_LIMIT_ATTEMPTS = 8
_BACK_OFF = wait_random_exponential(0.5)
_SERVERS_CHOICE, _BRIEFLY = Decoding(), Decoding(max_tokens=16)
_TOO_MANY_TOKENS = re.compile(
    r"context[ _](?:length|window|size)|max_model_len|too long|(?:max_?\w*tokens).{0,80}"
    r"(?:too large|exceed|at most|less than|<=|range|maximum)|range of max_tokens",
    re.IGNORECASE,
)
_FILTERED = re.compile("content_filter|content_policy|invalid_prompt")


class ChatError(Exception):
    """One call has failed. Others may not."""


class RefusedInputError(ChatError):
    """The server will not take this one input, as a content filter may decide."""


class TooLongError(RefusedInputError):
    """The input and the tokens that were asked for do not fit the model's context."""


class _BadRequestError(ChatError):
    """The server objects to something in the request, and its `reason` may say to what."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class _PassingError(ChatError):
    """A failure that may be over by the next attempt."""

    def __init__(self, message: str, wait: float | None = None, attempts: int = _ATTEMPTS) -> None:
        super().__init__(message)
        self.wait, self.attempts = wait, attempts


@dataclass(frozen=True)
class Completion:
    """A model's reply to one message."""

    text: str
    """The reply without its reasoning."""
    ran_out: bool
    """Whether it was stopped by the limit of tokens."""
    ignored: frozenset[str] = frozenset()
    """The options that the server would not take, by their names in `Decoding.spellings`."""


class Chat:
    """A connection to one model. It waits out rate limits, and leaves out options it is refused."""

    def __init__(self, url: str, model: str | None, key: str | None, requests: int) -> None:
        """With no `model`, the server must have just one."""
        self.url, self._model = without_credentials(url), model
        if not url.startswith(("http://", "https://")):
            raise UserError(f"{self.url} is no URL: write it like http://127.0.0.1:8001/v1")
        self._base = httpx.URL(url)
        self._root = self._base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._secrets = [*secrets_in(url), *filter(None, [key])]
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and "api-version" in self._base.params:
            self._headers["api-key"] = key  # Azure looks for the key there.
        self._turns = asyncio.Semaphore(requests)
        self._dialect, self._truncation = Dialect(), TruncationCheck(self._count_tokens)
        # A proxy named in the environment is for the internet, where plain HTTP does not go.
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(_REPLY_SECONDS, connect=10), trust_env=url.startswith("https")
        )

    async def model(self) -> str:
        """The model's name, which the server is asked for if none was given."""
        if self._model is None:
            try:
                names = [each["id"] for each in (await self._call("GET", "/models"))["data"]]
            except (ChatError, LookupError, TypeError) as error:
                raise UserError(f"cannot list the models at {self.url}: {error}") from error
            if len(names) != 1:
                raise UserError(f"name one of the models at {self.url}: {', '.join(names[:20])}")
            self._model = names[0]
        return self._model

    async def reply(
        self, message: str, decoding: Decoding = _SERVERS_CHOICE, system: str | None = None
    ) -> Completion:
        """The model's reply. Raises ChatError if there is none, or the message was not all read."""
        answer, ignored = await self._complete(message, decoding, system)
        completion = replace(self._completion_in(answer), ignored=ignored)
        if await self._truncation.was_cut(message, counted := _prompt_tokens(answer)):
            raise RefusedInputError(
                f"{self.url} read only {counted:,} tokens of a longer prompt: give its model a "
                "longer context (in Ollama, with OLLAMA_CONTEXT_LENGTH)"
            )
        return completion

    async def close(self) -> None:
        await self._http.aclose()

    async def _complete(
        self, message: str, decoding: Decoding, system: str | None = None
    ) -> tuple[Any, frozenset[str]]:
        """The server's answer, and the options that had to be left out to get it."""
        texts = {"system": system, "user": message}
        messages = [
            {"role": role, "content": text} for role, text in texts.items() if text is not None
        ]
        body = {"model": await self.model(), "messages": messages}
        while True:
            fields, forms = self._dialect.request(decoding)
            try:
                answer = await self._call("POST", "/chat/completions", json=body | fields)
            except _BadRequestError as error:
                if _TOO_MANY_TOKENS.search(error.reason):
                    raise TooLongError(str(error)) from None
                if _FILTERED.search(error.reason):
                    raise RefusedInputError(str(error)) from None
                if not self._dialect.refuse(forms, error.reason):
                    raise
            else:
                self._dialect.accept(forms)
                return answer, frozenset(decoding.spellings().keys() - forms)

    def _completion_in(self, answer: Any) -> Completion:
        try:
            choice = answer["choices"][0]
            ending = choice.get("finish_reason")
            if ending == "content_filter":
                raise RefusedInputError(f"the content filter of {self.url} withheld the reply")
            content = choice["message"].get("content") or ""
            if not isinstance(content, str):  # Mistral sends a list, with the reasoning as a part.
                content = "".join(part["text"] for part in content if part["type"] == "text")
        except (AttributeError, LookupError, TypeError) as error:
            raise ChatError(f"{self.url} gave no chat completion") from error
        return Completion(without_reasoning(clean(content)), ending == "length")

    async def _count_tokens(self, message: str) -> int | None:
        with suppress(RefusedInputError):  # A server that refuses a long prompt does not cut it.
            return _prompt_tokens((await self._complete(message, _BRIEFLY))[0])
        return None

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_PassingError),
            wait=lambda state: _passing(state).wait or _BACK_OFF(state),
            stop=_gives_up,
            before_sleep=_say_if_long,
            reraise=True,
        )
        async with self._turns:
            return await retrying(self._try, method, path, **options)

    async def _try(self, method: str, path: str, **options: Any) -> Any:
        try:
            url = self._base.copy_with(path=self._root + path)
            response = await self._http.request(method, url, headers=self._headers, **options)
        except httpx.TransportError as error:
            raise _PassingError(f"{self.url} is away ({first_line(error)})") from error
        problem = f"{self.url} answered {response.status_code} {response.reason_phrase}"
        # The text of a refusal may quote the key, so it is left out.
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.NOT_FOUND):
            raise UserError(f"{problem}: check the URL, the model's name and the key")
        if response.status_code == httpx.codes.FORBIDDEN:
            raise RefusedInputError(problem)
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            wait = _retry_after(response) or _RATE_LIMIT_SECONDS
            raise _PassingError(problem, wait, _RATE_LIMIT_ATTEMPTS)
        if response.is_server_error:
            raise _PassingError(problem, _retry_after(response))
        if not response.is_success:
            shown = response.text
            for secret in self._secrets:
                shown = shown.replace(secret, "***")
            raise _BadRequestError(f"{problem}: {' '.join(shown.split())[:300]}", response.text)
        try:
            return response.json()
        except ValueError as error:
            raise ChatError(f"{self.url} gave no JSON") from error


def _prompt_tokens(answer: Any) -> int | None:
    """How many tokens of the prompt the server says that it has read."""
    match answer:
        case {"usage": {"prompt_tokens": int(count)}}:
            return count
    return None


def _retry_after(response: httpx.Response) -> float | None:
    """The seconds that the server asks us to wait. Its header gives either those or a date."""
    header = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0.1, float(header))
    with suppress(ValueError):
        return max(0.1, parsedate_to_datetime(header).timestamp() - time.time())
    return None


def _passing(state: RetryCallState) -> _PassingError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, _PassingError)
    return error


def _gives_up(state: RetryCallState) -> bool:
    too_long = state.idle_for + state.upcoming_sleep > _PATIENCE_SECONDS
    return too_long or state.attempt_number >= _passing(state).attempts


def _say_if_long(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.upcoming_sleep >= _RATE_LIMIT_SECONDS:
        log.info("%s. Trying again in %.0f s.", _passing(state), state.upcoming_sleep)
