"""Building a trainer from settings, running it, and saying how it went."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from spyrl_server.config import Config
from spyrl_server.errors import StoppedError
from spyrl_server.folder import RunFolder
from spyrl_server.quality.audits import Audit
from spyrl_server.settings import Settings
from spyrl_trainer.cli.display import progress
from spyrl_trainer.cli.summary import print_summary
from spyrl_trainer.client import ServerClient, connect
from spyrl_trainer.compute import Compute
from spyrl_trainer.evaluation.summary import summarize
from spyrl_trainer.learner import Learner
from spyrl_trainer.loop import Trainer
from spyrl_trainer.queues import queue_for
from spyrl_trainer.team import Team

_AUDIT_SECONDS = 15


@contextmanager
def learner_for(config: Config, compute: Compute) -> Iterator[Learner]:
    """On DeepSpeed if a ZeRO stage is set or a launcher started us, and else on plain PyTorch."""
    kind = Team if config.train.zero_stage or "WORLD_SIZE" in os.environ else Learner
    with redirect_stdout(sys.stderr):  # DeepSpeed logs to what stdout is when it is imported
        learner = compute.now(lambda: kind(config))
    try:
        yield learner
    finally:
        compute.now(learner.close)


async def train(
    settings: Settings,
    folder: RunFolder,
    learner: Learner,
    compute: Compute,
    url: str,
    stop: asyncio.Event,
    *,
    as_json: bool,
) -> None:
    config = settings.config
    async with (
        connect(url, folder.token()) as http,
        queue_for(config, folder, server := ServerClient(http)) as queue,
    ):
        with progress(config) as show:
            trainer = Trainer(config, folder, learner, compute, server, queue, stop, show)
            await trainer.run()
        audits = await _audits(server)
    summary = summarize(config, folder, audits)
    if as_json:
        print(summary.model_dump_json())
    else:
        print_summary(summary)
    if (harm := trainer.harm) and harm.score:
        best = summary.best
        kept = f"The best checkpoint is {best.path}" if best else "No checkpoint beats it"
        raise StoppedError(
            f"at step {harm.step} the held-out score ({harm.scored_by}) is {harm.score.after:.3f}, "
            f"clearly below the starting model's {harm.score.before:.3f}. {kept}. A weak detector "
            "is the usual cause: raise train.head_start and train.min_detection, or lower "
            "train.lr, in a new run.dir. eval.stop_on_harm=false trains on."
        )


async def _audits(server: ServerClient) -> list[Audit]:
    """None if the server has gone: the summary does not wait for it."""
    with suppress(TimeoutError):
        return await asyncio.wait_for(server.audits(), _AUDIT_SECONDS)
    return []
