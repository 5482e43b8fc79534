"""Running the `spyrl` command as a user does, and reading what it leaves."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spyrl_trainer import cli

SPYRL = str(Path(sys.executable).with_name("spyrl"))
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preloaded"])


def spyrl(*arguments, status=0, fresh=False):
    """Unless it is `fresh`, the process is forked from one that has imported torch already."""
    command = [SPYRL, *map(str, arguments)]
    if fresh:
        result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    else:
        with TemporaryDirectory() as folder:
            outputs = [Path(folder, name) for name in ("stdout", "stderr")]
            process = _FORKS.Process(target=_command, args=(command, dict(os.environ), outputs))
            process.start()
            process.join(600)
            process.kill()
            printed = (path.read_text() for path in outputs)
            result = subprocess.CompletedProcess(command, process.exitcode, *printed)
    assert result.returncode == status, result.stderr
    return result


def _command(command, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    cli.main()


@contextmanager
def started(*arguments, log):
    with log.open("a") as file:
        process = subprocess.Popen([SPYRL, *map(str, arguments)], stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition, seconds=120, every=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def games_of(run):
    return [json.loads(line) for line in spyrl("games", run).stdout.splitlines()]


def metrics_of(run):
    path = run / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def assert_books_balance(run, steps, games_per_step):
    """Every step once, with its full number of games, and no game in two."""
    assert [line["step"] for line in metrics_of(run)] == list(range(1, steps + 1))
    games = games_of(run)
    assert all(len(game["trained_in"]) <= 1 for game in games)
    counted = Counter(step for game in games for step in game["trained_in"])
    assert counted == dict.fromkeys(range(1, steps + 1), games_per_step)
    return games
