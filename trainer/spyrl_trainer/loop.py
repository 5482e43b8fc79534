"""The training loop."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import Config
from spyrl_server.config.stop_cause import Cause, Ending, record_ending
from spyrl_server.episode.rollout import Rollout
from spyrl_server.errors import StoppedError, UserError
from spyrl_server.evaluation.held_out import HeldOut
from spyrl_server.evaluation.verdict import how_to_score_afresh
from spyrl_server.play.episodes import STATE_FILE
from spyrl_server.play.method import Method
from spyrl_server.progress import log
from spyrl_server.records import Metrics, Publication, RunRecord
from spyrl_trainer.background import start_writing
from spyrl_trainer.checkpoint.folders import Checkpoints, State, check_whole, read_state, written
from spyrl_trainer.connection.client import ServerClient
from spyrl_trainer.connection.queues import Queue
from spyrl_trainer.inference.torch_thread import TorchThread
from spyrl_trainer.monitoring import metrics, notices
from spyrl_trainer.monitoring.collapse import collapse, symptoms
from spyrl_trainer.monitoring.stop_reasons import (
    FINISHED,
    INTERRUPTED,
    OUT_OF_TIME,
    StopReason,
    collapsed,
    harmed,
    relapsed,
)
from spyrl_trainer.monitoring.time_budget import TimeBudget
from spyrl_trainer.monitoring.trackers import Trackers
from spyrl_trainer.update.learner import Learner, Report
from spyrl_trainer.update.planning import Plan, Planner

_LONG_WAIT_SECONDS = 60.0
_LAST_WORD_SECONDS = 5.0


class _InterruptedError(Exception):
    pass


@dataclass
class Trainer:
    """Takes an update's games from the queue, learns from them, and publishes the weights."""

    method: Method
    folder: RunFolder
    learner: Learner
    torch_thread: TorchThread
    server: ServerClient
    queue: Queue
    stop: asyncio.Event
    """Once it is set, the update in hand is finished and saved."""
    show: Callable[[Sequence[Metrics], str, float], None]
    """It is given the updates so far, the next one's phase, and the seconds left of the budget."""

    def __post_init__(self) -> None:
        self.config, self._planner = self.method.config, Planner(self.method)
        self.state = State(method=self._planner.first_state, history=[])
        self._checkpoints = Checkpoints(self.folder.checkpoints, self.config.run.keep_checkpoints)
        self._held_out = HeldOut(self.folder.held_out)
        self._budget = TimeBudget(self.folder.clock, self.config.run.max_hours)
        self._saved_step = self._first_version = self._version = 0
        self._clock = time.monotonic()
        self._warned_of_budget = False
        self._in_hand: asyncio.Future[Any] | None = None
        """The learner's latest piece of work. If that failed, its weights cannot be trusted."""
        self._publishing: asyncio.Future[None] | None = None
        self._saving: asyncio.Future[None] | None = None

    async def run(self) -> StopReason:
        record = Ending(cause=Cause.ERROR)
        with ExitStack() as leaving:
            leaving.callback(self._budget.write)
            try:
                await self._resume()
                record_ending(self.folder.ending, None)
                leaving.callback(lambda: record_ending(self.folder.ending, record))
                self._trackers = Trackers(self.config, self.folder, self.state.step)
                leaving.callback(self._trackers.close)
                ending = await self._train()
                await self._published()
                await self._unless_stopped(self.server.archive())
            except _InterruptedError:
                await self._save()
                await self._last_word()
                ending = INTERRUPTED
            except BaseException:  # an error in the server's half arrives as a cancellation
                await self._save_what_is_sound()
                raise
            finally:
                if self._publishing:
                    self._publishing.cancel()
            record = Ending(cause=ending.cause, sign=ending.sign)
        return ending

    async def _train(self) -> StopReason:
        alarm = await self._evaluate()
        self._clock = time.monotonic()
        while self.state.step < self.config.run.steps and not alarm:
            if not (games := await self._unless_stopped(self._take(self.state.step + 1))):
                break
            plan = self._planner.plan(games, self.state.step + 1, self.state.method)
            _check_gap(await self._whole(self._update(games, plan)), self.state, self.config)
            self._show()
            await self._publish(self._version + 1)
            if fallen := collapse(
                self.state.metrics, self.config.train.collapse, self.method.outline
            ):
                await self._saved()
                return collapsed(fallen, self.config, self._checkpoints)
            alarm = await self._evaluate()
            if self.state.step % self.config.run.checkpoint_every == 0 and not self._ailing():
                await self._start_saving()  # an ailing one would push the last good one out
        await self._save()
        alarm = alarm or await self._evaluate(last=True)
        return alarm or (FINISHED if self.state.step >= self.config.run.steps else OUT_OF_TIME)

    async def _resume(self) -> None:
        """The checkpoint wins: the log, the database and the players all go back to it."""
        if checkpoint := self._checkpoints.latest():
            check_whole(checkpoint)
            self.state = read_state(checkpoint)
            self._saved_step = self.state.step
            await self.torch_thread(partial(self.learner.restore, checkpoint))
            log.info("Resuming after step %d.", self.state.step)
        run = await self._unless_stopped(self.server.run())
        if run.id != self.folder.run_id:
            raise UserError(f"the game server hosts another run than the one in {self.folder.path}")
        self._first_version = 0 if run.policy_version is None else run.policy_version + 1
        metrics.rewrite_log(self.folder.metrics, self.state.history)
        self._held_out.rewind(self.state.step)
        await self._publish(self._first_version)
        await self._published()
        if advice := how_to_score_afresh(self.folder):
            log.warning("%s", advice)
        self._show()

    async def _take(self, step: int) -> list[Rollout]:
        """The step's games, in the order of the deal, however long the slowest one takes.

        None come if the time budget has no room for another update.
        """
        said = time.monotonic()
        usual = min((each.seconds for each in self.state.metrics[-3:]), default=0.0)
        if not self._budget.allows(usual):
            return []
        while self._budget.allows():
            run = await self.server.deal_through(self.config.run.steps)
            if run.paused:
                log.info("Paused. Resume the run on its page.")
                while run.paused and self._budget.allows():
                    await asyncio.sleep(1)
                    run = await self.server.deal_through(self.config.run.steps)
                self._clock = said = time.monotonic()
            if games := await self.queue.poll(step, self._first_version):
                return sorted(games, key=lambda game: game.slot)
            if time.monotonic() - said > _LONG_WAIT_SECONDS:
                said = time.monotonic()
                log.info("Step %d is waiting for %s", step, _cause_of_wait(run))
        return []

    async def _update(self, games: list[Rollout], plan: Plan) -> Report:
        """If the games were played by other weights than ours, nothing changes."""
        step, max_gap = self.state.step + 1, self.config.train.max_logprob_gap
        report = await self.torch_thread(
            partial(self.learner.update, plan.items, max_gap, plan.in_turn)
        )
        if not report.logprob_gap <= max_gap:
            return report
        seconds = time.monotonic() - self._clock
        self._clock += seconds
        update = metrics.measure(
            step, games, plan, report, self.method.outline.writer.name, seconds
        )
        self.state = State(method=plan.state, history=[*self.state.history, update])
        metrics.append_to_log(self.folder.metrics, update)
        self._trackers.update(update.metrics)
        return report

    def _next_phase(self) -> str:
        return self._planner.phase(self.state.step + 1, self.state.method)

    def _ailing(self) -> bool:
        return bool(symptoms(self.state.metrics, self.config.train.collapse, self.method.outline))

    def _show(self) -> None:
        left = self._budget.seconds_left()
        self.show(self.state.metrics, self._next_phase(), left)
        if not self._warned_of_budget:
            self._warned_of_budget = notices.of_budget(self.method, self.state.metrics, left)

    async def _publish(self, version: int) -> None:
        """The weights are written, and the server is told of them, beside the next update."""
        await self._published()
        state = self.state
        publication = Publication(
            version=version,
            since=self._first_version,
            step=state.step,
            checkpoint=self._checkpoints.oldest_step(),
            phase=self._next_phase(),
            update=state.history[-1] if state.history else None,
        )

        def into_a_folder(fill: Callable[[Path], None]) -> None:
            with written(self.folder.weights / str(version)) as draft:
                fill(draft)
                (draft / STATE_FILE).write_text(json.dumps(state.method))

        async def announce(writing: asyncio.Future[None]) -> None:
            await writing
            await self.server.publish(publication)
            await self.queue.acknowledge(state.step, self._first_version)

        async def start() -> None:
            writing = await start_writing(self.torch_thread, self.learner.publish, into_a_folder)
            self._version, self._publishing = version, asyncio.create_task(announce(writing))

        await self._whole(start())

    async def _published(self) -> None:
        if self._publishing:
            await self._unless_stopped(asyncio.shield(self._publishing), _LAST_WORD_SECONDS)

    async def _last_word(self) -> None:
        """A run that is stopped still tells the server of its last update, if that is quick."""
        with suppress(_InterruptedError):
            await self._published()

    async def _start_saving(self) -> None:
        async def start() -> None:
            save = partial(self._checkpoints.save, self.state, best=self._held_out.best_step())
            self._saving = await start_writing(self.torch_thread, self.learner.save, save)
            self._saved_step = self.state.step

        if self.state.step > self._saved_step:
            await self._saved()
            await self._whole(start())

    async def _saved(self) -> None:
        if self._saving:
            await asyncio.shield(self._saving)

    async def _save(self) -> None:
        await self._start_saving()
        await self._saved()

    async def _save_what_is_sound(self) -> None:
        """After an error, save all updates, unless the learner failed or seems to be collapsing."""
        if self._in_hand is None:
            return
        await asyncio.wait([self._in_hand])
        if self._saving:
            await asyncio.wait([self._saving])
        failed = any(each and each.exception() for each in (self._in_hand, self._saving))
        if failed or self._ailing():
            return
        try:
            await self._save()
        except StoppedError as error:
            log.warning("%s", error)
        else:
            if self.state.step:
                log.info("The run is saved after step %d.", self.state.step)

    async def _whole[T](self, work: Awaitable[T]) -> T:
        """The learner's work goes on to its end, even if the loop is cancelled meanwhile."""
        self._in_hand = task = asyncio.ensure_future(work)
        return await asyncio.shield(task)

    async def _evaluate(self, *, last: bool = False) -> StopReason | None:
        """Evaluate at the start, every `eval.every` updates, and at the end. Harm ends the run."""
        step, config = self.state.step, self.config.eval
        if not config.documents or (step % config.every and not last):
            return None
        if (result := self._held_out.evaluation(step)) is None:
            await self._published()
            log.info("Trying the policy of step %d on held-out documents.", step)
            result = await self._unless_stopped(self.server.evaluate(step))
            notices.of_evaluation(step, result, self._held_out)
            if result is None:
                return None
            self._trackers.evaluation(result)
        best = self._held_out.best_step()
        if best == step:
            await self._start_saving()
        if result.harmed and config.stop_on_harm and step < self.config.run.steps:
            return harmed(result, self._checkpoints.path(best) if best else None)
        watching = config.stop_on_relapse and step < self.config.run.steps
        if watching and (fall := self._held_out.relapse(step)):
            return relapsed(step, fall, self._checkpoints.path(best))
        return None

    async def _unless_stopped[T](self, work: Awaitable[T], grace: float = 0.0) -> T:
        """A wait on others gives way to a stop, after `grace` seconds, and to a failed write."""
        task, stopping = asyncio.ensure_future(work), asyncio.ensure_future(self.stop.wait())
        try:
            writing = {each for each in (self._publishing, self._saving) if each}
            while not (task.done() or stopping.done()):
                ended, _ = await asyncio.wait(
                    [task, stopping, *writing], return_when=asyncio.FIRST_COMPLETED
                )
                for each in writing & ended:
                    each.result()
                writing -= ended
            await asyncio.wait([task], timeout=grace)
            if not task.done():
                raise _InterruptedError
            return task.result()
        finally:
            task.cancel()
            stopping.cancel()


def _check_gap(report: Report, state: State, config: Config) -> None:
    if not report.logprob_gap <= config.train.max_logprob_gap:
        raise StoppedError(
            f"at step {state.step + 1} the players' log-probabilities are "
            f"{report.logprob_gap:.2f} from the trainer's, above train.max_logprob_gap: either "
            "they run other weights, or train.lr is too high for train.max_staleness."
        )


def _cause_of_wait(run: RunRecord) -> str:
    if run.waiting_for:
        return run.waiting_for
    if run.queue.playing or run.queue.ready:
        return f"its games: {run.queue.playing} are in play and {run.queue.ready} are ready"
    return "the server to deal. Has the run any documents?"
