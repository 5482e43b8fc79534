"""Building a trainer from settings, running it, and saying how it went."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from spyrl_server.config import Config
from spyrl_server.folder import RunFolder
from spyrl_server.settings import Settings
from spyrl_trainer.cli.display import progress
from spyrl_trainer.cli.summary import print_summary, summarize
from spyrl_trainer.client import ServerClient, connect
from spyrl_trainer.compute import Compute
from spyrl_trainer.learner import Learner
from spyrl_trainer.loop import Trainer
from spyrl_trainer.queues import queue_for
from spyrl_trainer.team import Team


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
    summary = summarize(config, folder, trainer.state)
    if as_json:
        print(summary.model_dump_json())
    else:
        print_summary(summary)
