"""The training loop."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from spyrl_server.config import Config
from spyrl_server.errors import StoppedError, UserError
from spyrl_server.folder import RunFolder
from spyrl_server.quality.held_out import Evaluation, HeldOut
from spyrl_server.records import Publication, RunRecord
from spyrl_server.rollout import Rollout
from spyrl_trainer import metrics
from spyrl_trainer.advantages import Baselines, examples_of
from spyrl_trainer.checkpoints import Checkpoints, State, read_state, written
from spyrl_trainer.client import ServerClient
from spyrl_trainer.compute import Compute
from spyrl_trainer.learner import Learner
from spyrl_trainer.queues import Queue
from spyrl_trainer.schedule import Schedule

log = logging.getLogger(__name__)
T = TypeVar("T")

_LONG_WAIT_SECONDS = 60.0
_LAST_WORD_SECONDS = 5.0


class _InterruptedError(Exception):
    pass


@dataclass
class Trainer:
    config: Config
    folder: RunFolder
    learner: Learner
    compute: Compute
    server: ServerClient
    queue: Queue
    stop: asyncio.Event
    """Once it is set, the update in hand is finished and saved."""
    show: Callable[[State], None]

    def __post_init__(self) -> None:
        self.state = State(
            schedule=Schedule.start(self.config.train), baselines=Baselines(), history=[]
        )
        self._checkpoints = Checkpoints(self.folder.checkpoints, self.config.run.keep_checkpoints)
        self._held_out = HeldOut(self.folder.held_out)
        self.harm: Evaluation | None = None
        """The evaluation that has stopped the run."""
        self._saved_step = self._first_version = self._version = 0
        self._clock = time.monotonic()

    async def run(self) -> None:
        """Returns at the last step, on a stop, or once `harm` is set."""
        with suppress(_InterruptedError):
            await self._resume()
            await self._evaluate()
            self._clock = time.monotonic()
            while self.state.step < self.config.run.steps and not self.harm:
                games = await self._unless_stopped(self._take(self.state.step + 1))
                await self._update(games)
                await self._publish(self._version + 1)
                await self._evaluate()
                if self.state.step % self.config.run.checkpoint_every == 0:
                    await self._save()
            await self._save()
            await self._unless_stopped(self.server.archive())
        await self._save()

    async def _resume(self) -> None:
        """The checkpoint wins: the log, the database and the players all go back to it."""
        if checkpoint := self._checkpoints.latest():
            self.state = read_state(checkpoint)
            self._saved_step = self.state.step
            await self.compute(partial(self.learner.restore, checkpoint))
            log.info("Resuming after step %d.", self.state.step)
        run = await self._unless_stopped(self.server.run())
        if run.id != self.folder.run_id:
            raise UserError(f"the game server hosts another run than the one in {self.folder.path}")
        self._first_version = 0 if run.policy_version is None else run.policy_version + 1
        metrics.rewrite_log(self.folder.metrics, self.state.history)
        self._held_out.rewind(self.state.step)
        await self._publish(self._first_version)
        self.show(self.state)

    async def _take(self, step: int) -> list[Rollout]:
        """The step's games, in the order of the deal, however long the slowest one takes."""
        said = time.monotonic()
        while True:
            run = await self.server.deal_through(self.config.run.steps)
            if run.paused:
                log.info("Paused. Resume the run on its page.")
                while (await self.server.deal_through(self.config.run.steps)).paused:
                    await asyncio.sleep(1)
                self._clock = said = time.monotonic()
            if games := await self.queue.poll(step, self._first_version):
                return sorted(games, key=lambda game: game.slot)
            if time.monotonic() - said > _LONG_WAIT_SECONDS:
                said = time.monotonic()
                log.info("Step %d is waiting for %s", step, _cause_of_wait(run))

    async def _update(self, games: list[Rollout]) -> None:
        state, train = self.state, self.config.train
        phase = state.schedule.phase
        examples = examples_of(games, phase, state.baselines, self.config.reward, train.decoys)
        report = await self.compute(partial(self.learner.update, examples))
        if not report.logprob_gap <= train.max_logprob_gap:
            raise StoppedError(
                f"at step {state.step + 1} the players' log-probabilities are "
                f"{report.logprob_gap:.2f} from the trainer's, above train.max_logprob_gap: either "
                "they run other weights, or train.lr is too high for train.max_staleness."
            )
        seconds = time.monotonic() - self._clock
        self._clock += seconds
        update = metrics.measure(state.step + 1, phase, games, examples, report, seconds)
        seen = update.metrics
        rates = seen.detection_accuracy or 0.0, seen.abstain_rate or 0.0
        state.schedule = state.schedule.after(*rates, train)
        state.history.append(update)
        metrics.append_to_log(self.folder.metrics, update)
        self.show(state)

    async def _publish(self, version: int) -> None:
        def write() -> None:
            with written(self.folder.weights / str(version)) as draft:
                self.learner.publish(draft)

        await self.compute(write)
        self._version = version
        publication = Publication(
            version=version,
            since=self._first_version,
            step=self.state.step,
            checkpoint=self._checkpoints.oldest_step(),
            phase=self.state.schedule.phase,
            update=self.state.history[-1] if self.state.history else None,
        )
        await self._unless_stopped(self.server.publish(publication), grace=_LAST_WORD_SECONDS)
        await self.queue.acknowledge(self.state.step, self._first_version)

    async def _save(self) -> None:
        if self.state.step > self._saved_step:
            best = self._held_out.best_step()
            await self.compute(partial(self._checkpoints.save, self.state, self.learner.save, best))
            self._saved_step = self.state.step

    async def _evaluate(self) -> None:
        """At the start, every `eval.every` updates, and at the end."""
        step, config = self.state.step, self.config.eval
        if not config.documents or (step % config.every and step != self.config.run.steps):
            return
        result = next((each for each in self._held_out.evaluations() if each.step == step), None)
        if result is None:
            log.info("Trying the policy of step %d on held-out documents.", step)
            result = await self._unless_stopped(self.server.evaluate(step))
        if result is None or result.score is None or step == 0:
            return
        log.info("Held-out %s: %s", result.scored_by, result.score)
        if self._held_out.best_step() == step:
            await self._save()
        if result.harmed and config.stop_on_harm:
            self.harm = result

    async def _unless_stopped(self, work: Awaitable[T], grace: float = 0.0) -> T:
        """A wait on others gives way to a stop, after `grace` seconds."""
        task, stopping = asyncio.ensure_future(work), asyncio.ensure_future(self.stop.wait())
        try:
            await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([task], timeout=grace)
            if not task.done():
                raise _InterruptedError
            return task.result()
        finally:
            task.cancel()
            stopping.cancel()


def _cause_of_wait(run: RunRecord) -> str:
    if run.waiting_for:
        return run.waiting_for
    if run.queue.playing or run.queue.ready:
        return f"its games: {run.queue.playing} are in play and {run.queue.ready} are ready"
    return "the server to deal. Has the run any documents?"
