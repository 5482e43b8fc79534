"""Curves for TensorBoard and, if it is asked for, Weights & Biases."""

from typing import Any

lazy from torch.utils.tensorboard import SummaryWriter

from spyrl_server.config.folder import RunFolder, shareable
from spyrl_server.config.schema import Config
from spyrl_server.errors import UserError, first_line
from spyrl_server.evaluation.evaluation import Evaluation
from spyrl_server.records import Metrics


class Trackers:
    """Sends a run's figures to TensorBoard, and to Weights & Biases if that is set up."""

    def __init__(self, config: Config, folder: RunFolder, step: int) -> None:
        """`step` is where the run resumes. TensorBoard hides whatever came after it."""
        self._wandb = _wandb(config, folder) if config.run.wandb_project else None
        self._board = SummaryWriter(str(folder.tensorboard), purge_step=step + 1, flush_secs=10)

    def update(self, metrics: Metrics) -> None:
        self._add(metrics.step, {f"train/{name}": v for name, v in metrics.numbers().items()})

    def evaluation(self, result: Evaluation) -> None:
        changes = {"score": result.score, **result.measures}
        self._add(result.step, {f"held_out/{name}": c.after for name, c in changes.items() if c})

    def close(self) -> None:
        self._board.close()
        if self._wandb:
            self._wandb.finish()

    def _add(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        if self._wandb:
            self._wandb.log({"step": step, **values})


def _wandb(config: Config, folder: RunFolder) -> Any:
    try:
        import wandb
    except ImportError as error:
        raise UserError("run.wandb_project needs it: pip install '.[wandb]'") from error
    # By default it uploads the console and the command line, which hold the token and passwords.
    private = wandb.Settings(console="off", x_disable_meta=True, disable_git=True, silent=True)
    try:
        run = wandb.init(
            project=config.run.wandb_project,
            id=folder.run_id,
            name=folder.path.name,
            dir=folder.path,
            resume="allow",
            config=shareable(config),
            settings=private,
        )
    except wandb.Error as error:
        raise UserError(f"cannot start Weights & Biases: {first_line(error)}") from error
    run.define_metric("*", step_metric="step")  # its own step could not go back on a resume
    return run
