"""How a model is asked: with which task's plain prompt, at what lengths and temperature."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from spyrl_server.config.schema import GameConfig
from spyrl_server.config.settings import load_settings, saved_run
from spyrl_server.config.task import Task, load_task
from spyrl_trainer.checkpoint.model_reference import run_of

ROOM_TO_SOLVE = 16_384
"""The tokens that a worked solution gets by default. Qwen asks for this many."""
_FIRST_TRY = 2048


@dataclass(frozen=True)
class Options:
    """What the user has said on the command line."""

    task: str | None = None
    max_tokens: int | None = None
    temperature: float = 0.0


@dataclass(frozen=True)
class Usage:
    """The prompt, lengths and temperature with which a model is asked."""

    task: Task
    game: GameConfig
    temperature: float
    may_shrink: bool = False
    """Whether the output's limit is only our default, which gives way to a smaller context."""

    def limited_to(self, tokens: int) -> Usage:
        """The same usage with another limit on the output."""
        return replace(self, game=self.game.model_copy(update={"max_output_tokens": tokens}))

    def fitted(self, spare: int) -> Usage:
        """The usage for a context that has `spare` tokens left over, or lacks them if negative.

        The output gives way until it has half of what the input and the output share.
        """
        limit = self.game.max_output_tokens
        half = (self.game.max_document_tokens + limit + spare) // 2
        if not self.may_shrink or half < 1:
            return self
        return self.limited_to(min(limit, max(limit + spare, half)))

    def tries(self) -> list[Usage]:
        """The usages to try in turn on a local model, until an output does not run out.

        A batch reserves memory for the whole limit, so a short first try is many times as fast.
        """
        is_long = self.game.max_output_tokens > 2 * _FIRST_TRY
        return [self.limited_to(_FIRST_TRY), self] if is_long else [self]

    def stamp(self) -> str:
        """A text that changes whenever the answers could."""
        message = self.task.plain_message("", think=self.game.think)
        return repr((self.task.system, message, self.game, self.temperature))

    def __str__(self) -> str:
        decoding = f"at temperature {self.temperature:g}" if self.temperature else "greedily"
        return (
            f"the plain prompt of the task {self.task.name}, on up to "
            f"{self.game.max_document_tokens:,} tokens of input, with up to "
            f"{self.game.max_output_tokens:,} tokens of output, {decoding}"
        )


def usage_for(
    options: Options,
    models: Iterable[str | None],
    default: str,
    instruction: str | None = None,
    tag: str = "problem",
) -> Usage:
    """How to ask the `models`, given the user's options and the `default` task.

    A run's model is asked as it was trained to be, unless the benchmark has an `instruction` to
    solve a problem. Models that are compared are all asked alike, as the first run among them is.
    """
    runs = (run_of(model) for model in models if model and not is_url(model))
    run = saved_run(options.task) if options.task else None
    if not (options.task or instruction):
        run = next(filter(None, runs), None)
    if run:
        settings = load_settings(str(run))
        task, game = settings.task, settings.config.game
    else:
        task = load_task(options.task or default)
        game = task.game.model_copy(update={"think": False})
    if instruction and not options.task:
        task = task.asking(instruction, tag)
    may_shrink = bool(instruction) and not options.max_tokens
    limit = options.max_tokens or (ROOM_TO_SOLVE if instruction else game.max_output_tokens)
    return Usage(task, game, options.temperature, may_shrink).limited_to(limit)


def is_url(model: str) -> bool:
    """Whether a model is named by the URL of its server."""
    return model.startswith(("http://", "https://"))
