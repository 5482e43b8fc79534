"""The paper's ablations in the laboratory, over three seeds. Finished runs are not repeated.

python -m benchmarks.ablations FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from benchmarks.laboratory import Outcome, build, train

SEEDS = (0, 1, 2)
ABLATIONS = {
    "strict, 5 players, mask 0.5": "",
    "gated": "train.schedule=gated",
    "joint": "train.schedule=joint",
    "performing only": "train.schedule=performing_only",
    "detection only": "train.schedule=detection_only",
    "no spy, no decoys": "game.mask=0 train.decoys=0",
    "no spy, with decoys": "game.mask=0",
    "no decoys": "train.decoys=0",
    "no RAE": "reward.rae=false",
    "3 players": "game.players=3",
    "4 players": "game.players=4",
    "6 players": "game.players=6",
    "8 players": "game.players=8",
    "mask 0.2": "game.mask=0.2",
}


def main(folder: Path) -> None:
    config = folder / "laboratory.yaml"
    if not config.exists():
        build(folder)
    print("| Setting | Override | Gain by seed | Mean | Detection |\n|---|---|---|---|---|")
    os.environ["OMP_NUM_THREADS"] = "1"  # two runs go at a time

    def run(number: int, seed: int, change: str) -> Outcome:
        overrides = [f"run.seed={seed}", *change.split(), "eval.stop_on_harm=false"]
        return train(config, folder / f"{number}-{seed}", *overrides)

    pool = ThreadPoolExecutor(2)
    started = [[pool.submit(run, n, s, c) for s in SEEDS] for n, c in enumerate(ABLATIONS.values())]
    for (name, change), futures in zip(ABLATIONS.items(), started, strict=True):
        runs = [future.result() for future in futures]
        gains = [100 * (run.after - run.before) for run in runs]
        print(
            f"| {name} | {change and f'`{change}`'} | {', '.join(f'{g:+.0f}' for g in gains)} "
            f"| {fmean(gains):+.0f} | {fmean(run.detection for run in runs):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
