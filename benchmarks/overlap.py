"""How busy the default stack's players and trainer keep each other, in a simulation.

python -m benchmarks.overlap [--speed 5] [--update-seconds 150] [OVERRIDE]...

The server, its admission, the queue and the loop are real. vLLM and the learner only wait, for as
long as Qwen3-4B's shape would take on H100s, divided by `speed`.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import httpx
import typer

from benchmarks.server import serving
from benchmarks.speed import MODEL
from benchmarks.stand_in import WEIGHT_BYTES, stand_in
from spyrl_server.config.folder import RunFolder
from spyrl_trainer.checkpoint.writing import Writer, Writing
from spyrl_trainer.connection.client import ServerClient
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.loop import Trainer
from spyrl_trainer.update.learner import Learner, Report

_CHECKPOINT_BYTES, _RANKS, _COPIED_A_SECOND, _WRITTEN_A_SECOND = 48e9, 4, 10e9, 1.5e9


class WaitingLearner(Learner):
    """It notes when each update began and ended."""

    def __init__(self, update_seconds: float, speed: float) -> None:
        self._update_seconds, self._speed = update_seconds, speed
        self.updates: list[tuple[float, float]] = []

    def update(self, games: object, max_gap: float = 0, in_turn: Sequence[str] = ()) -> Report:
        start = time.monotonic()
        time.sleep(self._update_seconds / self._speed)
        self.updates.append((start, time.monotonic()))
        return Report(0.0, 0.0, 0.0, 0.0)

    def publish(self, folder: Path) -> Writing:
        return self._write(WEIGHT_BYTES, 1)

    def save(self, folder: Path) -> Writing:
        return self._write(_CHECKPOINT_BYTES, _RANKS)

    def _write(self, size: float, ranks: int) -> Writing:
        time.sleep(size / ranks / _COPIED_A_SECOND / self._speed)
        (writer := Writer()).then(partial(time.sleep, size / _WRITTEN_A_SECOND / self._speed))
        return writer.close()


async def busy_shares(learner: WaitingLearner, url: str, *overrides: str) -> tuple[float, float]:
    """The players' and the trainer's, once both are under way. Reloads count as idle."""
    own = (f"server.players_url={url}", "eval.score=overlap", "data.held_out=0.2", "run.steps=13")
    with TemporaryDirectory() as path:
        async with serving(Path(path, "run"), 8000, *own, *overrides) as (server, http, queue):
            parts = (learner, TorchThread(), ServerClient(http), queue, asyncio.Event())
            folder = RunFolder(Path(path, "run"))
            await Trainer(server.player.method, folder, *parts, show=lambda *_: None).run()
    _, *updates, (stop, _), _ = learner.updates
    start, ticks = updates[0][0], httpx.get(f"{url}/ticks", trust_env=False).json()
    players = fmean(share for moment, share in ticks if start <= moment < stop)
    return players, sum(end - begun for begun, end in updates) / (stop - start)


def main(
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    speed: float = 5,
    update_seconds: float = 150,
) -> None:
    with stand_in(MODEL, speed) as url:
        shares = busy_shares(WaitingLearner(update_seconds, speed), url, *overrides or ())
        print("The players are busy {:.0%} and the trainer {:.0%}.".format(*asyncio.run(shares)))


if __name__ == "__main__":
    typer.run(main)
