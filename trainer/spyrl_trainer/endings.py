"""The ways in which training ends, and what the user is told of each."""

from dataclasses import dataclass
from pathlib import Path

from spyrl_server.config import Config
from spyrl_server.quality.held_out import Evaluation
from spyrl_trainer.checkpoints import Checkpoints
from spyrl_trainer.collapse import Symptom


@dataclass(frozen=True)
class Ending:
    message: str | None
    is_alarm: bool = False
    """The run has stopped itself, because going on would do harm."""


FINISHED = Ending(None)
INTERRUPTED = Ending("The run is saved. The same command resumes it.")
OUT_OF_TIME = Ending("The time in run.max_hours is spent. The run is saved: raise it to go on.")


def harmed(result: Evaluation, best: Path | None) -> Ending:
    assert result.score
    kept = f"The best checkpoint is {best}" if best else "No checkpoint beats it"
    return Ending(
        f"at step {result.step} the held-out score ({result.scored_by}) is "
        f"{result.score.after:.3f}, clearly below the starting model's {result.score.before:.3f}. "
        f"{kept}. A weak detector is the usual cause: raise train.head_start and "
        "train.min_detection, or lower train.lr, in a new run.dir. "
        "eval.stop_on_harm=false trains on.",
        is_alarm=True,
    )


def collapsed(symptom: Symptom, config: Config, checkpoints: Checkpoints) -> Ending:
    # The games that first showed it were played by weights from before their update.
    suspect = symptom.since - 1 - config.train.max_staleness
    good = [step for step in checkpoints.steps() if step < suspect]
    kept = "No checkpoint is from before that"
    if good:
        kept = f"The last good checkpoint is {checkpoints.path(good[-1])}"
    return Ending(
        f"since step {symptom.since}, {symptom.description}. {kept}. Try `spyrl probe`, and a "
        "lower train.lr in a new run.dir; or, if this is harmless, loosen train.collapse.",
        is_alarm=True,
    )
