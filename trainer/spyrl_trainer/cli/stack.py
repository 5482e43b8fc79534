"""What the containers of docker-compose.yml run.

Docker restarts a container that exits with an error. So these exit with 0 whenever a restart would
not help: after a mistake in the settings, a run that stopped itself, or three crashes at one step.
"""

import base64
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.errors import StoppedError, UserError, first_cause
from spyrl_server.files import write_atomically
from spyrl_server.progress import log
from spyrl_server.store import open_store
from spyrl_server.urls import struck_out
from spyrl_trainer.cli import MISTAKE, STOPPED
from spyrl_trainer.launch.programs import begin
from spyrl_trainer.launch.serving import vllm_config

_MOST_CRASHES = 3


def migrate(name: str, overrides: Sequence[str], vllm_file: Path) -> None:
    """Check the settings, bring the schema up to date, and tell vLLM what to serve."""
    method, folder = begin(load_settings(name, overrides))
    settings = method.settings
    if not folder.path.resolve().is_relative_to(Path("runs").resolve()):
        raise UserError("run.dir must be under runs/, which is the folder that the services share")
    players, trainer = _gpus("PLAYER_GPUS"), _gpus("TRAINER_GPUS")
    if set(players) & set(trainer):
        raise UserError("PLAYER_GPUS and TRAINER_GPUS must not name the same GPU")
    settings.load_code()
    folder.claim()
    folder.check(settings)
    folder.given_up.unlink(missing_ok=True)
    with open_store(settings.config, folder, writing=True):
        write_atomically(vllm_file, vllm_config(method, len(players)))


@contextmanager
def telling_the_trainer(name: str, overrides: Sequence[str]) -> Iterator[None]:
    """The trainer must not wait for a server that Docker will not start again."""
    folder = RunFolder(load_settings(name, overrides).config.run.dir)
    folder.given_up.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        if isinstance(cause := first_cause(error), UserError | StoppedError):
            write_atomically(folder.given_up, struck_out(str(cause)))
        raise


def supervise_trainer(name: str, overrides: Sequence[str]) -> int:
    """Run the trainer on every GPU through DeepSpeed's launcher. Returns the exit status."""
    folder = RunFolder(load_settings(name, overrides).config.run.dir)
    record = folder.path / "crashes.json"
    # Crashes are counted at the next start, since what ends the ranks may end this process too.
    crashes = _crashes_so_far(record, folder)
    if len(crashes) >= _MOST_CRASHES:
        log.error(
            "The trainer has crashed %d times at step %d: see above.", len(crashes), crashes[0]
        )
        record.unlink()
        return 0
    write_atomically(record, json.dumps(crashes))
    program = ["--module", "spyrl_trainer.cli", "train", name, *overrides]
    status, asked_to_stop = _run_passing_on_signals(
        [*launcher(_gpus("TRAINER_GPUS")), *program], folder.given_up.exists
    )
    if folder.given_up.exists():
        log.error("The trainer has stopped, since the server has: %s", folder.given_up.read_text())
    if status not in (0, MISTAKE, STOPPED) and not asked_to_stop:
        return 1
    record.unlink()
    return 0


def launcher(gpus: list[int]) -> list[str]:
    """DeepSpeed's launcher for one host. It gives each of these GPUs a rank."""
    world = base64.urlsafe_b64encode(json.dumps({"localhost": gpus}).encode()).decode()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [f"--world_info={world}", "--master_addr=127.0.0.1", f"--master_port={port}"]
    return [sys.executable, "-m", "deepspeed.launcher.launch", "--no_local_rank", *options]


def _gpus(variable: str) -> list[int]:
    try:
        return [int(number) for number in os.environ[variable].split(",")]
    except ValueError as error:
        raise UserError(f"{variable} must list GPUs by number, as in 0,1,2") from error


def _crashes_so_far(record: Path, folder: RunFolder) -> list[int]:
    """The latest crashes that were all at the same step. A record that is left means a crash."""
    if not record.exists():
        return []
    step = 1 + (len(folder.metrics.read_bytes().splitlines()) if folder.metrics.exists() else 0)
    return [earlier for earlier in json.loads(record.read_text()) if earlier == step] + [step]


def _run_passing_on_signals(command: list[str], must_stop: Callable[[], bool]) -> tuple[int, bool]:
    """A signal goes straight to rank 0: the launcher would allow no time for a checkpoint."""
    child = psutil.Popen(command, start_new_session=True)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: signals.append(received))
    told: set[psutil.Process] = set()
    while child.poll() is None:
        if not told and (signals or must_stop()):
            told = {each for each in child.children(recursive=True) if _rank(each) == "0"}
            for leader in told:
                leader.terminate()
        time.sleep(0.2)
    return child.returncode, bool(signals or told)


def _rank(process: psutil.Process) -> str | None:
    try:
        return process.environ().get("RANK")
    except psutil.NoSuchProcess:
        return None
