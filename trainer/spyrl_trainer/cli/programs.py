"""`spyrl run` and `spyrl serve`: the parts, put together."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack

from spyrl_server.errors import UserError
from spyrl_server.folder import RunFolder
from spyrl_server.settings import Settings, load_settings, saved_run
from spyrl_trainer.cli.display import start_logging
from spyrl_trainer.cli.serving import prepare_server
from spyrl_trainer.compute import Compute

log = logging.getLogger(__name__)


def run(name: str, overrides: Sequence[str], *, as_json: bool) -> None:
    settings, folder = _begin(name, overrides)
    if not (settings.config.data.paths or folder.started):
        raise UserError("no documents: name some, as in 'data.paths=[reports.jsonl,docs/]'")
    compute = Compute()
    with ExitStack() as stack:
        stack.enter_context(folder.locked("trainer"))
        server = stack.enter_context(prepare_server(settings, folder, compute, for_training=True))
        from spyrl_trainer.cli.training import train
        from spyrl_trainer.learner import Learner

        learner = compute.now(lambda: Learner(settings.config))

        async def main() -> None:
            stop = _stop_on_signal()
            async with server.running(stop) as url:
                await train(settings, folder, learner, compute, url, stop, as_json=as_json)

        asyncio.run(main())


def serve(name: str, overrides: Sequence[str]) -> None:
    settings, folder = _begin(name, overrides)
    reopening = saved_run(name) is not None and folder.started
    with prepare_server(settings, folder, Compute(), read_documents=not reopening) as server:

        async def main() -> None:
            stop = _stop_on_signal()
            async with server.running(stop):
                await stop.wait()

        asyncio.run(main())


def _begin(name: str, overrides: Sequence[str]) -> tuple[Settings, RunFolder]:
    start_logging()
    settings = load_settings(name, overrides)
    return settings, RunFolder(settings.config.run.dir)


def _stop_on_signal() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. A second Ctrl-C ends the process at once, which is safe too."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def ask_to_stop() -> None:
        if not stop.is_set():
            log.info("Stopping after the work in hand. Press Ctrl-C again to stop at once.")
            stop.set()
            # Not at once: `make` and `timeout` can pass on a signal that we have had already.
            loop.call_later(0.5, signal.signal, signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ask_to_stop)
    return stop
