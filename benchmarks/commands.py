"""Every command that does not train, on a small and a large input.

python -m benchmarks.commands FOLDER [--documents 100000] [--run RUN]

With `--run`, a finished run of the demo, it also times the commands that load its model.
"""

import asyncio
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from random import Random

import typer
from PIL import Image

from spyrl_server.corpus import demo

_SPYRL = str(Path(sys.executable).with_name("spyrl"))
_IMPORT = """
import sys
from spyrl_server.corpus import sources_of
from spyrl_server.config.folder import RunFolder
from spyrl_server.config.settings import load_settings
from spyrl_server.store import open_store
from spyrl_trainer.launch.importing import import_documents

config = load_settings("demo", sys.argv[1:]).config
folder = RunFolder(config.run.dir)
folder.claim()
with open_store(config, folder, writing=True) as store:
    import_documents(sources_of(config.data), store)
"""
"""The first step of `spyrl run`, without the model that comes after it."""


def timed(title: str, *command: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"{title} failed")
    seconds = time.perf_counter() - start
    print(f"| {title} | {seconds:.2f} s | {usage.ru_maxrss / 1000:.0f} MB |", flush=True)


def write_documents(path: Path, count: int) -> None:
    random, reports = Random(0), demo.reports()
    bodies = [json.dumps(" ".join(random.sample(reports, 80))[:10_000])[1:] for _ in range(500)]
    with path.open("w") as file:
        file.writelines(f'{{"text": "{n}. {bodies[n % 500]}}}\n' for n in range(count))


def write_answers(path: Path, count: int, length: int = 15) -> None:
    """An output is made of `length` reports, and 15 of them have about 400 words."""
    random, reports = Random(0), demo.reports()
    with path.open("w") as file:
        for n in range(count):
            gold, output = (" ".join(random.sample(reports, k)) for k in (15, length))
            row = {"question": "?", "answer": str(n), "summary": gold}
            file.write(json.dumps(row | {"output": rf"{output} \boxed{{{n}}}"}) + "\n")


def write_pictures(folder: Path, count: int) -> None:
    folder.mkdir()
    for n in range(count):
        noise = Image.frombytes("RGB", (100, 75), Random(n).randbytes(100 * 75 * 3))
        noise.resize((2000, 1500)).save(folder / f"{n}.jpg")


def store_games(run: Path, count: int) -> None:
    """In a process of its own: a child's peak memory starts at what its parent holds."""
    process = multiprocessing.get_context("spawn").Process(target=_store_games, args=(run, count))
    process.start()
    process.join()


def _store_games(run: Path, count: int) -> None:
    from benchmarks import server

    async def play() -> None:
        async with server.played(run, 800, 1) as (store, _):
            server.fill(store, 1, count)

    with redirect_stdout(sys.stderr):
        asyncio.run(play())


def with_a_model(folder: Path, run: Path) -> None:
    timed("`compare`", _SPYRL, "compare", run, shutil.copytree(run, folder / "copy"))
    timed("`trust`", _SPYRL, "trust", run, "--yes")
    timed("`link`", _SPYRL, "link", run)
    timed("`vllm-config`", _SPYRL, "vllm-config", "demo")
    last = f"{run}@last"
    timed("`export`", _SPYRL, "export", last, folder / "model")
    timed("`export --adapter`", _SPYRL, "export", last, folder / "adapter", "--adapter")
    for count in (8, 80):
        timed(f"`probe`, {count} games a mask", _SPYRL, "probe", "demo", "--games", count)
        write_answers(data := folder / "answers.jsonl", count)
        options = "--data", data, "--field", "output", "--cache", folder / f"cache-{count}"
        command = _SPYRL, "eval", "rouge", "--model", last, "--max-tokens", 64, *options
        timed(f"`eval rouge --model`, {count} documents of 400 words", *command)
        options = "--data", data, "--field", "output", "--cache", folder / f"new-{count}"
        timed(f"`generate`, {count} documents of 400 words", _SPYRL, "generate", last, *options)
    for count, length, words in ((8, 1, 27), (80, 1, 27), (8, 15, 400)):
        write_answers(data, count, length)
        files = "--data", data, "--field", "summary", "--outputs", data
        title = f"`eval quality`, {count} outputs of {words} words"
        timed(title, _SPYRL, "eval", "quality", *files)


def main(folder: Path, documents: int = 100_000, run: Path | None = None) -> None:
    folder.mkdir(parents=True)
    print("| Command | Time | Peak memory |\n|---|---|---|")
    timed("`--help`", _SPYRL, "--help")
    timed("`init`", _SPYRL, "init", folder / "new")
    for count in (documents // 10, documents):
        write_documents(data := folder / f"{count}.jsonl", count)
        places = f"data.paths={data}", f"run.dir={folder / str(count)}"
        for title in (f"Importing {count:,} documents of 10 KB", "Importing them again"):
            timed(title, sys.executable, "-c", _IMPORT, *places)
        timed("`inspect` on them", _SPYRL, "inspect", "demo", places[0])
    for count in (20, 500):
        write_answers(data := folder / "answers.jsonl", count)
        for kind in ("rouge", "math"):
            options = "--data", data, "--outputs", data, "--field", "question"
            timed(f"`eval {kind}`, {count} outputs of 400 words", _SPYRL, "eval", kind, *options)
    for count in (20, 500):
        rows = ({"code": "def f(x): return 2 * x", "input": str(n)} for n in range(count))
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        (outputs := folder / "outputs.jsonl").write_text('{"output": "2"}\n' * count)
        files = "--data", data, "--outputs", outputs
        timed(f"`eval code`, {count} programs", _SPYRL, "eval", "code", *files)
    for count in (20, 500):
        write_pictures(pictures := folder / f"pictures-{count}", count)
        inspecting = _SPYRL, "inspect", "vision-zero", f"data.paths={pictures}"
        timed(f"`inspect`, {count} photographs of 3 million pixels", *inspecting)
    for count in (256, 10_240):
        store_games(played := folder / f"games-{count}", count)
        for command in ("games", "report"):
            timed(f"`{command}`, {count:,} games of 800 tokens", _SPYRL, command, played)
    if run:
        with_a_model(folder, run)


if __name__ == "__main__":
    typer.run(main)
