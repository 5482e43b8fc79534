"""Getting a model's answers to a task's plain prompt: in this process, or from a URL."""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from spyrl_server.config.schema import Config, RunConfig
from spyrl_server.errors import UserError
from spyrl_server.progress import log
from spyrl_server.sampling.chat import Chat, ChatError, RefusedInputError, TooLongError
from spyrl_server.sampling.chat_options import Decoding
from spyrl_server.sampling.prompts import Prompter
from spyrl_server.sampling.replies import answer_start, split_reply
from spyrl_server.sampling.sampler import Needs, Policy, Sampler
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.sampling.turn_sampler import TurnSampler
from spyrl_trainer.checkpoint.model_reference import ModelReference, reference_to
from spyrl_trainer.evaluation.disk_cache import DiskCache, cache_folder
from spyrl_trainer.evaluation.questions import Output, Question
from spyrl_trainer.evaluation.usage import Usage, is_url
from spyrl_trainer.inference.torch_thread import TorchThread
lazy from spyrl_trainer.inference.sampler import LocalSampler

_AT_ONCE = 64
_REQUESTS = 16


class Writer(Protocol):
    """A model that answers a task's plain prompt."""

    lasting: bool
    """Whether its stamp will still mean the same weights tomorrow."""

    async def stamp(self) -> str: ...

    async def write(self, number: int, question: Question) -> Output:
        """Raises ChatError if this one call fails."""

    async def close(self) -> None: ...


def writer_for(model: str, usage: Usage) -> Writer:
    if is_url(model):
        url, _, name = model.partition("#")
        return RemoteWriter(url, name or None, usage)
    return LocalWriter(reference_to(model), usage)


async def answers(
    writer: Writer, asked: Sequence[Question], cache: DiskCache, advance: Callable[[int], None]
) -> list[Output | None]:
    """The writer's output for each question, or None for one that its server has refused."""
    turns = asyncio.Semaphore(_AT_ONCE)
    failures: list[ChatError] = []
    refusals: list[ChatError] = []

    async def answer(stamp: str, number: int) -> Output | None:
        key, output = repr((stamp, number, asked[number].text, *asked[number].row.items())), None
        async with turns:
            if kept := cache.get(key):
                output = Output(**json.loads(kept))
            elif not failures:
                try:
                    output = await writer.write(number, asked[number])
                except ChatError as error:
                    (refusals if isinstance(error, RefusedInputError) else failures).append(error)
                else:
                    cache.put(key, json.dumps(vars(output)))
            advance(1)
            return output

    try:
        stamp = await writer.stamp()
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(answer(stamp, number)) for number in range(len(asked))]
    finally:
        await writer.close()
    if failures:
        raise UserError(
            f"{failures[0]}. If it still has the same weights, --resume goes on from the answers "
            "so far."
        )
    if len(refusals) == len(asked):
        raise UserError(f"every input was refused. For the first, {refusals[0]}")
    if refusals:
        log.warning("%d inputs were refused. For the first, %s", len(refusals), refusals[0])
    return [task.result() for task in tasks]


class LocalWriter:
    """A model that is loaded into this process."""

    lasting = True

    def __init__(self, reference: ModelReference, usage: Usage) -> None:
        self._reference, self._usage = reference, usage
        self._loading: asyncio.Task[tuple[list[Prompter], Sampler]] | None = None

    async def stamp(self) -> str:
        return repr((self._reference.stamp(), self._usage.stamp()))

    async def write(self, number: int, question: Question) -> Output:
        self._loading = self._loading or asyncio.create_task(self._load())
        prompters, sampler = await self._loading
        for prompter in prompters:
            temperature = self._usage.temperature
            turns = TurnSampler(
                prompter.about(question.row), sampler, game=number, seed=0, temperature=temperature
            )
            document = await asyncio.to_thread(prompter.cut, question.text)
            answer = await turns.answer_plainly(self._reference.role.name, document)
            if not answer.ran_out:
                break
        return Output(answer.text, answer.ran_out)

    async def close(self) -> None:
        self._loading = None

    async def _load(self) -> tuple[list[Prompter], Sampler]:
        """Load the model. This happens only once an answer is missing from the cache."""
        name, torch_thread = self._reference.model.name, TorchThread()
        task, game = self._usage.task, self._usage.game
        tokenizer = ChatTokenizer(self._reference.model)
        spare = tokenizer.context - Prompter(task, game, tokenizer).longest_plain()
        if (fitted := self._usage.fitted(spare).game) != game:
            game, limit = fitted, fitted.max_output_tokens
            log.warning("Outputs get up to %d tokens, to fit the context of %s.", limit, name)
        prompter = Prompter(task, game, tokenizer)
        room = game.max_document_tokens + tokenizer.context - prompter.longest_plain()
        if room < 1:
            raise UserError(
                f"the context of {name} holds {tokenizer.context:,}: lower --max-tokens"
            )
        if room < game.max_document_tokens:
            log.warning("Inputs are cut to %d tokens, to fit the context of %s.", room, name)
            game = game.model_copy(update={"max_document_tokens": room})
        config = Config(run=RunConfig(dir=cache_folder()), model=self._reference.model, game=game)
        needs = Needs([self._reference.role], tokenizer.end_tokens, tokenizer.context)
        sampler = await torch_thread(lambda: LocalSampler(config, needs, torch_thread))
        await sampler.load(Policy(0, self._reference.weights))
        tries = replace(self._usage, game=game).tries()
        return [Prompter(task, each.game, tokenizer) for each in tries], sampler


class RemoteWriter:
    """A model behind an OpenAI-compatible URL."""

    lasting = False

    def __init__(self, url: str, name: str | None, usage: Usage) -> None:
        self._chat = Chat(url, name, os.environ.get("SPYRL_MODEL_KEY"), _REQUESTS)
        self._usage = usage
        self.limits: list[str] = []
        """A sentence for each way in which the model could not be asked as we wished."""

    async def stamp(self) -> str:
        return repr((self._chat.url, await self._chat.model(), self._usage.stamp()))

    async def write(self, number: int, question: Question) -> Output:
        game, temperature, system = (
            self._usage.game,
            self._usage.temperature,
            self._usage.task.system,
        )
        if game.picture_size:
            raise UserError("a model at a URL cannot be sent pictures: name a run or a folder")
        message = self._usage.task.about(question.row).plain_message(
            question.text, think=game.think
        )
        limit = game.max_output_tokens + game.think * game.max_think_tokens
        decoding = Decoding(limit, temperature, number if temperature else None, game.think)
        try:
            reply = await self._chat.reply(message, decoding, system)
        except TooLongError:
            if not self._usage.may_shrink:
                raise
            reply = await self._chat.reply(message, replace(decoding, max_tokens=None), system)
            self._note(f"has no room for {limit:,} tokens of output, so its own limit applied")
        for option in sorted(reply.ignored & {"limit", "temperature"}):
            self._note(f"does not let us set the {option}, so its own applied")
        marked = game.think and answer_start(reply.text) is not None
        return Output(split_reply(reply.text, think=marked).output, reply.ran_out)

    async def close(self) -> None:
        await self._chat.close()

    def _note(self, limit: str) -> None:
        if (sentence := f"The model at {self._chat.url} {limit}.") not in self.limits:
            self.limits.append(sentence)
            log.warning("%s", sentence)
