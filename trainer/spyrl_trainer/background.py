"""The loop's work that goes on beside the next update: writing weights and checkpoints."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from spyrl_trainer.checkpoint.writing import Writing
from spyrl_trainer.inference.torch_thread import TorchThread


async def start_writing(
    torch_thread: TorchThread,
    copy: Callable[[Path], Writing],
    into_a_folder: Callable[[Callable[[Path], None]], None],
) -> asyncio.Future[None]:
    """Returns once the learner has copied its tensors. What it returns ends with the folder.

    `into_a_folder` makes a folder appear whole, with the function that it is given to fill it.
    """
    copied: Future[None] = Future()

    def fill(draft: Path) -> None:
        writing = torch_thread.now(partial(copy, draft))
        copied.set_result(None)
        writing.result()

    whole = asyncio.get_running_loop().run_in_executor(None, into_a_folder, fill)
    await asyncio.wait([whole, asyncio.wrap_future(copied)], return_when=asyncio.FIRST_COMPLETED)
    if not copied.done():
        whole.result()
    return whole
