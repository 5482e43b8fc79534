"""How much compute the laboratory takes to gain 20 points, with and without pairing the roles.

python -m benchmarks.pairing FOLDER [HEAD_START]
"""

import sys
from itertools import accumulate
from pathlib import Path

import numpy as np

from benchmarks.laboratory import build, quality, train
from spyrl_trainer.monitoring.metrics import read_log

_GAIN, _EVERY, _STEPS = 0.2, 3, {"strict": 25, "paired": 13}
"""After the detector's head start, both make about 13 updates of the performer."""


def seconds_to_gain(run: Path) -> float:
    """The updates' time, with play and without evaluations, until the gain is first reached."""
    updates = read_log(run / "metrics.jsonl")
    clean = [each for each in updates if each.step % _EVERY != 1]  # the rest include an evaluation
    usual = [np.median([c.seconds for c in clean if c.phase == each.phase]) for each in updates]
    spent = [0.0, *accumulate(usual)]
    gains = [quality(run, step) - quality(run, 0) for step in range(0, len(spent), _EVERY)]
    return float(np.interp(_GAIN, np.maximum.accumulate(gains), spent[::_EVERY], right=np.nan))


def main(folder: Path, head_start: int = 8) -> None:
    if not (config := folder / "laboratory.yaml").exists():
        build(folder)
    for seed in range(3):
        for schedule, steps in _STEPS.items():
            own = [
                f"run.seed={seed}",
                f"train.schedule={schedule}",
                f"run.steps={head_start + steps}",
            ]
            own += [f"train.head_start={head_start}"]
            run = folder / f"{schedule}-{head_start}-{seed}"
            outcome = train(config, run, *own, f"eval.every={_EVERY}", "eval.stop_on_harm=false")
            gain = 100 * (outcome.after - outcome.before)
            print(f"{run.name}: {seconds_to_gain(run):.1f} s; {gain:+.0f} in the end", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
