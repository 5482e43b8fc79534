"""Progress, on stderr: a live bar on a terminal, and a line for each update everywhere."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from spyrl_server.config import Config

if TYPE_CHECKING:
    from spyrl_trainer.checkpoints import State

log = logging.getLogger(__name__)
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

_RECENT_UPDATES = 10


class _ConsoleHandler(logging.Handler):
    """Prints through Rich, so that a line lands above the bar instead of across it."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(
            self.format(record), style="yellow" if record.levelno > logging.INFO else None
        )


def start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[_ConsoleHandler()])
    for package in ("spyrl_server", "spyrl_trainer"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def progress(config: Config) -> Iterator[Callable[["State"], None]]:
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.percentage:.0f}%")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=config.run.steps)

        def show(state: "State") -> None:
            doing = f"step {state.step + 1}: {state.schedule.phase}"
            going = state.step < config.run.steps
            bar.update(task, completed=state.step, description=doing if going else "finishing")
            if state.history:
                log.info("%s", _line(config, state))

        yield show


def _line(config: Config, state: "State") -> str:
    recent = [update.metrics for update in state.history[-_RECENT_UPDATES:]]
    last, seconds = recent[-1], sum(each.seconds for each in recent)
    left = timedelta(seconds=round(seconds / len(recent) * max(0, config.run.steps - last.step)))
    return (
        f"step {last.step:>{len(str(config.run.steps))}}/{config.run.steps}  {last.phase:<10}  "
        f"detection {last.detection_accuracy:4.0%} (chance {1 / config.game.players:.0%})  "
        f"no signal {last.games_without_signal}/{last.games}  "
        f"{60 * sum(each.games for each in recent) / seconds:.0f} games/min  {left} left"
    )
