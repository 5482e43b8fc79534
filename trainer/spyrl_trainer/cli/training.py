"""Building a trainer from settings, running it, and saying how it went."""

import asyncio

from spyrl_server.folder import RunFolder
from spyrl_server.settings import Settings
from spyrl_trainer.cli.display import progress
from spyrl_trainer.cli.summary import print_summary, summarize
from spyrl_trainer.client import ServerClient, connect
from spyrl_trainer.compute import Compute
from spyrl_trainer.learner import Learner
from spyrl_trainer.loop import Trainer
from spyrl_trainer.queues import DirectQueue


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
    async with connect(url, folder.token()) as http:
        server = ServerClient(http)
        with progress(config) as show:
            trainer = Trainer(
                config, folder, learner, compute, server, DirectQueue(server), stop, show
            )
            await trainer.run()
    summary = summarize(config, folder, trainer.state, trainer.version)
    if as_json:
        print(summary.model_dump_json())
    else:
        print_summary(summary)
