"""Does the 135M model get better? The demo's settings on passages of GovReport, with controls.

python -m benchmarks.learning govreport.jsonl FOLDER

Two runs go at a time, on a thread each. One that is finished is not repeated.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.passages import write_split
from spyrl_server.folder import RunFolder
from spyrl_server.quality.held_out import HeldOut
from spyrl_trainer.metrics import read_log

_UNGUARDED = "train.min_detection=0 train.gate.accuracy_to_perform=0 train.gate.error_to_detect=1"
RUNS = {
    "seed 0": "run.seed=0",
    "seed 1": "run.seed=1",
    "seed 2": "run.seed=2",
    "no spy, no decoys, unguarded": f"game.mask=0 train.decoys=0 {_UNGUARDED}",
    "no guards": "train.decoys=0 train.head_start=0 train.min_detection=0 train.schedule=strict "
    "train.kl=0 reward.beta=0.1",
    "no spy": "game.mask=0",
    "no spy, unguarded": f"game.mask=0 {_UNGUARDED} eval.stop_on_harm=false",
}


def main(reports: Path, folder: Path) -> None:
    seen, unseen = write_split(reports, folder)
    common = [f"data.paths={seen}", f"data.held_out_paths={unseen}", "server.port=0"]
    common += ["run.steps=28", "eval.documents=200", "eval.every=7"]

    def row(name: str) -> str:
        run = folder / name.replace(",", "").replace(" ", "-")
        command = [sys.executable, "-m", "spyrl_trainer.cli", "run", "demo", f"run.dir={run}"]
        result = subprocess.run(
            [*command, *common, *RUNS[name].split(), "--json"],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        if not result.stdout:
            raise RuntimeError(result.stderr)
        return _row(name, RunFolder(run), json.loads(result.stdout)["detection_after"]["accuracy"])

    print(
        "| Run | Updates (performing) | Detection | Coverage | Precision | Copying | Words | Time |"
    )
    print("|---" * 8 + "|")
    with ThreadPoolExecutor(2) as pool:
        for line in pool.map(row, RUNS):
            print(line, flush=True)


def _row(name: str, run: RunFolder, detection: float) -> str:
    last, updates = HeldOut(run.held_out).evaluations()[-1], read_log(run.metrics)
    cells = {key: f"{each.before:.2f} to {each.after:.2f}" for key, each in last.measures.items()}
    coverage, words = last.measures["coverage"], last.measures["words"]
    gain = coverage.difference.mean / coverage.before
    margin = (coverage.difference.high or 0) / coverage.before - gain
    cells["coverage"] += f", {gain:+.0%} ± {margin:.0%}"
    cells["words"] = f"{words.before:.0f} to {words.after:.0f}"
    steps = f"{last.step} ({sum(each.phase == 'performing' for each in updates)})"
    minutes = f"{sum(each.seconds for each in updates) / 60:.0f} min"
    steps += ", stopped for harm" * last.harmed
    return f"| {' | '.join([name, steps, f'{detection:.0%}', *cells.values(), minutes])} |"


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
