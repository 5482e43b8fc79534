"""The paper's ablations in the laboratory, over three seeds. Finished runs are not repeated.

python -m benchmarks.ablations FOLDER
"""

import sys
from pathlib import Path
from statistics import fmean

from benchmarks.laboratory import build, train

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
    for number, (name, change) in enumerate(ABLATIONS.items()):
        overrides = [*change.split(), "eval.stop_on_harm=false"]
        runs = [train(config, folder / f"{number}-{s}", f"run.seed={s}", *overrides) for s in SEEDS]
        gains = [100 * (run.after - run.before) for run in runs]
        print(
            f"| {name} | {change and f'`{change}`'} | {', '.join(f'{g:+.0f}' for g in gains)} "
            f"| {fmean(gains):+.0f} | {fmean(run.detection for run in runs):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
