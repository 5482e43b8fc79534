"""Trying the policy on held-out documents, with the task's plain prompt and no game."""

import asyncio
import logging

from spyrl_server.folder import RunFolder
from spyrl_server.players import Players
from spyrl_server.prompts import Prompter
from spyrl_server.quality.chat import ChatError
from spyrl_server.quality.held_out import Evaluation, HeldOut, HeldOutOutput
from spyrl_server.quality.judge import OVERALL, TIE, Judge
from spyrl_server.quality.overlap import SCORES
from spyrl_server.settings import Settings
from spyrl_server.store import Store
from spyrl_server.table import Table

log = logging.getLogger(__name__)


class Examiner:
    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        store: Store,
        prompter: Prompter,
        players: Players,
        judge: Judge | None,
    ) -> None:
        self._config, self._task, self._store = settings.config, settings.task, store
        self._prompter, self._players, self._judge = prompter, players, judge
        self.held_out = HeldOut(folder.held_out)

    async def evaluate(self, step: int) -> Evaluation | None:
        """The players must hold the policy of `step`. None if step 0 had nothing held out."""
        first = await asyncio.to_thread(self.held_out.outputs, 0) if step else []
        cases = [(each.document_id, each.document, each.output) for each in first]
        work = cases if step else await asyncio.to_thread(self._first_cases)
        if not work:
            return None
        if self._judge and not step:  # a wrong URL or key shows now, and not hours later
            await self._score(work[0][1], "One answer.", "Another answer.")
        outputs = await asyncio.gather(*(self._try(*case) for case in work))
        scored_by = "the judge's win rate" if self._judge else self._task.score
        return await asyncio.to_thread(self.held_out.add, step, outputs, scored_by)

    def _first_cases(self) -> list[tuple[int, str, None]]:
        sample = self._store.documents.sample(self._config.eval.documents, held_out=True)
        return [(each.id, self._prompter.cut(each.text), None) for each in sample]

    async def _try(self, number: int, document: str, before: str | None) -> HeldOutOutput:
        """A document has the same seed every time, so two policies differ by less noise."""
        table = Table(self._prompter, self._players, game=-number, seed=self._config.run.seed)
        output = (await table.perform_plainly(document)).result.output
        score = await self._score(document, output, before)
        return HeldOutOutput(document_id=number, document=document, output=output, score=score)

    async def _score(self, document: str, output: str, before: str | None) -> float | None:
        if self._judge is None:
            return SCORES[self._task.score](document, output)
        if before is None or before == output:
            return TIE
        try:
            task = self._task.plain_message(document)
            return (await self._judge.compare(task, output, before))[OVERALL]
        except ChatError as error:
            log.warning("The judge failed on a held-out document: %s", error)
            return None
