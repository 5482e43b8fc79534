"""Three updates of the demo alone, and beside one busy process, by turns.

python -m benchmarks.busy [--repeats 1] [OVERRIDE]...
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from spyrl_trainer.monitoring.metrics import read_log


def seconds(overrides: list[str]) -> float:
    with TemporaryDirectory() as folder:
        own = [f"run.dir={folder}/run", "run.steps=3", "eval.documents=0", "server.port=0"]
        command = [sys.executable, "-m", "spyrl_trainer.cli", "run", "demo", "train.trial=false"]
        subprocess.run([*command, *own, *overrides], capture_output=True, check=True)
        return sum(update.seconds for update in read_log(Path(folder, "run/metrics.jsonl")))


def main(overrides: Annotated[list[str] | None, typer.Argument()] = None, repeats: int = 1) -> None:
    for _ in range(repeats):
        alone = seconds(overrides or [])
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                beside = seconds(overrides or [])
            finally:
                other.kill()
        print(f"{alone:.1f} s alone, {beside:.1f} s beside it: {beside / alone:.2f}x; target 1.6x")


if __name__ == "__main__":
    typer.run(main)
