"""Getting a model's answers to a task's plain prompt: in this process, or from a URL."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from typing import Protocol

from spyrl_server.config import Config, GameConfig, RunConfig
from spyrl_server.errors import UserError
from spyrl_server.game.replies import read_performance
from spyrl_server.players import Policy
from spyrl_server.prompts import Prompter
from spyrl_server.quality.chat import Chat, ChatError
from spyrl_server.table import Table
from spyrl_server.tasks import Task
from spyrl_server.vocabulary import Vocabulary
from spyrl_trainer.compute import Compute
from spyrl_trainer.evaluation.cache import Cache
from spyrl_trainer.origins import Origin

log = logging.getLogger(__name__)

_AT_ONCE = 64
_REQUESTS = 16


class Writer(Protocol):
    lasting: bool
    """Whether its stamp will still mean the same weights tomorrow."""

    async def stamp(self) -> str: ...

    async def write(self, number: int, text: str) -> str:
        """Raises ChatError if this one call fails."""

    async def close(self) -> None: ...


async def answers(
    writer: Writer, texts: Sequence[str], cache: Cache, advance: Callable[[int], None]
) -> list[str]:
    stamp, turns = await writer.stamp(), asyncio.Semaphore(_AT_ONCE)
    keys = _keys(stamp, texts)
    failures: list[ChatError] = []

    async def answer(number: int) -> str:
        async with turns:
            if (output := cache.get(keys[number])) is None and not failures:
                try:
                    output = await writer.write(number, texts[number])
                except ChatError as error:
                    failures.append(error)
                else:
                    cache.put(keys[number], output)
            advance(1)
            return output or ""

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(answer(number)) for number in range(len(texts))]
    if failures:
        raise UserError(f"{failures[0]}. The same command goes on from the answers so far.")
    return [task.result() for task in tasks]


def forget(stamp: str, texts: Sequence[str], cache: Cache) -> None:
    for key in _keys(stamp, texts):
        cache.drop(key)


def _keys(stamp: str, texts: Sequence[str]) -> list[str]:
    return [repr((stamp, number, text)) for number, text in enumerate(texts)]


class LocalWriter:
    lasting = True

    def __init__(self, origin: Origin, task: Task, game: GameConfig) -> None:
        self._origin, self._task, self._game = origin, task, game
        self._loading: asyncio.Task[Callable[[int], Table]] | None = None

    async def stamp(self) -> str:
        return repr((self._origin.stamp(), self._task.plain_message(""), self._game))

    async def write(self, number: int, text: str) -> str:
        self._loading = self._loading or asyncio.create_task(self._load())
        table = (await self._loading)(number)
        return (await table.perform_plainly(text)).result.output

    async def close(self) -> None:
        self._loading = None

    async def _load(self) -> Callable[[int], Table]:
        """Only once an answer is missing from the cache."""
        from spyrl_trainer.model.players import LocalPlayers

        name, compute = self._origin.model.name, Compute()
        vocabulary = Vocabulary(name)
        prompter = Prompter(self._task, self._game, vocabulary)
        room = self._game.max_document_tokens + vocabulary.context - prompter.longest_plain()
        if room < 1:
            raise UserError(
                f"the context of {name} holds {vocabulary.context:,}: lower --max-tokens"
            )
        if room < self._game.max_document_tokens:
            log.warning("Inputs are cut to %d tokens, to fit the context of %s.", room, name)
            game = self._game.model_copy(update={"max_document_tokens": room})
            prompter = Prompter(self._task, game, vocabulary)
        config = Config(run=RunConfig(dir=os.curdir), model=self._origin.model)
        players = await compute(lambda: LocalPlayers(config, vocabulary.end_tokens, compute))
        await players.load(Policy(0, self._origin.weights))
        return lambda number: Table(prompter, players, game=number, seed=0)


class RemoteWriter:
    lasting = False

    def __init__(self, url: str, name: str | None, task: Task, game: GameConfig) -> None:
        self._chat = Chat(url, name, os.environ.get("SPYRL_MODEL_KEY"), _REQUESTS)
        self._task, self._game = task, game

    async def stamp(self) -> str:
        return repr((self._chat.url, await self._chat.model(), self._task, self._game))

    async def write(self, number: int, text: str) -> str:
        game = self._game
        reply = await self._chat.reply(
            self._task.plain_message(text),
            temperature=game.temperature,
            max_tokens=game.max_output_tokens,
            seed=number,
        )
        return read_performance(reply, think=False).output

    async def close(self) -> None:
        await self._chat.close()
