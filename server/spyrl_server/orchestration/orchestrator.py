"""The orchestrator keeps the sampler on the latest policy, and many games in play at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from sqlalchemy.exc import OperationalError

from spyrl_server.config.folder import RunFolder
from spyrl_server.corpus.passages import passage_of
from spyrl_server.corpus.pictures import without_edited_copy
from spyrl_server.episode.rollout import Rollout
from spyrl_server.errors import EpisodeError, SamplerDownError
from spyrl_server.files import remove
from spyrl_server.notifier import Notifier, notified
from spyrl_server.orchestration.failures import Failures, Reloads
from spyrl_server.play.episodes import EpisodePlayer
from spyrl_server.progress import log
from spyrl_server.randomness import random_stream
from spyrl_server.records import Publication, RunRecord, Span
from spyrl_server.sampling.sampler import Policy
from spyrl_server.store import Store, copy_to_folder, plays_passages
from spyrl_server.store.database import driver_message, until_available
from spyrl_server.store.games import Opening, Result
from spyrl_server.store.policy_log import Published
from spyrl_server.store.transcripts import HasOwnTables, store_transcript
from spyrl_server.urls import struck_out

_RETRY_SECONDS = 1.0
_LONGEST_UPDATE_SECONDS = 900


class Orchestrator:
    """Deals a game for each free slot of the queue, plays it, and stores the result."""

    def __init__(self, folder: RunFolder, store: Store, player: EpisodePlayer) -> None:
        self._settings, self._folder, self._store = player.method.settings, folder, store
        self._player = player
        self._in_passages = plays_passages(self._settings, store)
        self._failures = Failures(self._settings.config.train.games_per_step)
        self._reloads = Reloads()
        self.changed = Notifier()
        """It notifies when a game ends or a policy is published or loaded."""
        self._work = Notifier()
        self._tasks = asyncio.TaskGroup()
        self._playing: dict[Opening, asyncio.Task[None]] = {}
        self._dealing = asyncio.Lock()
        self._loaded: Policy | None = None
        self._last_step: int | None = None
        self._trainer_heard: float | None = None
        self._waiting_for: str | None = None

    async def run(self) -> None:
        """Runs until it is cancelled. It raises StoppedError if too many games fail."""
        await until_available(self._store.games.fail_training_games, "the server was stopped")
        async with self._tasks:
            while True:
                listening = self._work.listen()
                try:
                    await self._catch_up()
                except SamplerDownError as error:
                    self._wait_for(f"the players: {error}")
                except OperationalError as error:
                    self._wait_for(f"the database: {driver_message(error)}")
                else:
                    self._wait_for(None)
                    await listening.wait()
                    continue
                await asyncio.sleep(_RETRY_SECONDS)

    def deal_through(self, last_step: int) -> None:
        """A trainer is there. Until one has said so, no training game is dealt."""
        self._last_step, self._trainer_heard = last_step, time.monotonic()
        self._work.notify()

    @property
    def has_trainer(self) -> bool:
        """Whether a trainer has called lately enough to be at work still."""
        heard = self._trainer_heard
        return heard is not None and time.monotonic() - heard < _LONGEST_UPDATE_SECONDS

    async def publish(self, publication: Publication) -> None:
        async with self._dealing:
            before = await asyncio.to_thread(self._store.policies.latest)
            await asyncio.to_thread(self._store.policies.publish, publication)
            if before and publication.step < before.step:
                for task in self._playing.values():
                    task.cancel()
        self._work.notify()
        self.changed.notify()

    async def set_paused(self, paused: bool) -> None:
        """Games in play and the update in hand are finished. People's games go on."""
        await asyncio.to_thread(self._store.queue.set_paused, paused)
        self._work.notify()

    def archive(self) -> None:
        """Make the folder of a run on Postgres whole by itself."""
        if self._settings.config.server.database_url:
            copy_to_folder(self._store, self._folder)
        self._folder.save(self._settings.on_one_machine())

    def record(self) -> RunRecord:
        latest = self._store.policies.latest()
        step = latest.step if latest else 0
        config, heard = self._settings.config, self._trainer_heard
        return RunRecord(
            id=self._folder.run_id,
            model=config.model.name,
            task=self._settings.task.name,
            method=self._player.method.outline,
            players=config.game.players,
            first_version=latest.since if latest else None,
            paused=self._store.queue.paused(),
            trainer_heard_seconds_ago=None if heard is None else round(time.monotonic() - heard),
            step=step,
            steps=self._last_step or config.run.steps,
            phase=latest.phase if latest else None,
            policy_version=latest.version if latest else None,
            queue=self._store.queue.occupancy(step),
            waiting_for=self._waiting_for,
        )

    async def _catch_up(self) -> None:
        latest = await asyncio.to_thread(self._store.policies.latest)
        if (policy := self._policy(latest)) != self._loaded:
            self._loaded = None
            with self._reloads.counted():
                await self._player.load(policy)
            self._loaded = policy
            self.changed.notify()
            await asyncio.to_thread(self._remove_weights_before, policy.version)
        async with self._dealing:
            if latest and self._last_step and self._loaded:
                playing = [opening.id for opening in self._playing]
                passed_over = self._failures.passed_over()
                openings = await asyncio.to_thread(
                    self._deal, latest, self._last_step, playing, passed_over
                )
                for opening in openings:
                    self._start(opening)

    def _deal(
        self, loaded: Published, last_step: int, playing: list[int], passed_over: dict[int, int]
    ) -> list[Opening]:
        newer_policy = loaded != self._store.policies.latest()  # it came during the load
        if newer_policy or self._store.queue.paused():
            return []
        return self._store.queue.deal(
            self._settings.task.name,
            loaded,
            last_step,
            playing,
            passed_over,
            with_documents=self._player.method.needs_documents,
        )

    def _start(self, opening: Opening) -> None:
        task = self._playing[opening] = self._tasks.create_task(self._play(opening))
        task.add_done_callback(lambda _: self._playing.pop(opening))

    async def _play(self, opening: Opening) -> None:
        try:
            await self._play_and_store(opening)
            self._failures.succeeded(opening.slot)
        except SamplerDownError as error:
            self._loaded = None
            self._wait_for(f"the players: {error}")
            await self._free_slot(opening, error)
        except EpisodeError as error:
            await asyncio.sleep(self._failures.failed(opening.slot, error))
            await self._free_slot(opening, error)
        self.changed.notify()

    async def _play_and_store(self, opening: Opening) -> None:
        games, method = self._store.games, self._player.method
        text, row = "", None
        if opening.document_id is not None:
            text = (await until_available(self._store.documents.get, opening.document_id)).text
            if self._settings.task.row_fields():
                row = await until_available(self._store.documents.row, opening.document_id)
        announce = partial(until_available, games.set_status, opening.id)
        span = await asyncio.to_thread(self._passage, opening, text)
        episode = await self._player.play(
            opening.id,
            text[span.start : span.end],
            row,
            announce,
            opening.slot,
            fits=self._in_passages,
        )
        store = method.store_episode if isinstance(method, HasOwnTables) else store_transcript
        rollout = await asyncio.to_thread(lambda: Rollout.of(episode, opening.slot).encode())
        result = Result(
            episode.case.document,
            lambda rows: store(rows, episode),
            episode.versions,
            rollout,
            (span.start, len(without_edited_copy(text))) if text else None,
        )
        await until_available(games.finish, opening.id, result)

    def _passage(self, opening: Opening, text: str) -> Span:
        """A long document gives another passage each epoch, or else always its beginning."""
        if not (self._in_passages and text):
            return Span(0, len(text))
        first = random_stream(opening.seed, "passage", opening.document_id).getrandbits(32)
        return passage_of(text, first + opening.epoch, self._player.prompter.cut)

    async def _free_slot(self, opening: Opening, error: Exception) -> None:
        async with self._dealing:  # or a deal that is under way would fill its slot again
            await until_available(self._store.games.fail, opening.id, struck_out(str(error)))
        self._work.notify()

    async def with_sampler[T](self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work once the sampler holds the latest policy."""
        while True:
            listening = self.changed.listen()
            if self._loaded == self._policy(await until_available(self._store.policies.latest)):
                break
            if self._waiting_for:
                raise SamplerDownError(f"waiting for {self._waiting_for}")
            await notified(listening, _RETRY_SECONDS)
        try:
            return await work()
        except SamplerDownError:
            self._loaded = None
            self._work.notify()
            raise

    def _policy(self, published: Published | None) -> Policy:
        if published is None:
            return Policy(0, None)
        return Policy(published.version, self._folder.weights / str(published.version))

    def _remove_weights_before(self, version: int) -> None:
        for older, folder in self._folder.published().items():
            if older < version:
                remove(folder)

    def _wait_for(self, part: str | None) -> None:
        if part and part != self._waiting_for:
            log.warning("Waiting for %s", part)
        self._waiting_for = part
