"""Which weights a name means: a hub model, a model's folder, or a point in a run."""

from dataclasses import dataclass
from pathlib import Path

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.settings import load_settings, saved_run
from spyrl_server.config.starting_model import pinned
from spyrl_server.episode.outline import read_outline
from spyrl_server.episode.roles import PERFORMER, Role
from spyrl_server.errors import UserError
from spyrl_server.evaluation.held_out import HeldOut
from spyrl_trainer.checkpoint.folders import Checkpoints


@dataclass(frozen=True)
class ModelReference:
    """A starting model, and the trained weights to lay over it, if there are any."""

    model: ModelConfig
    weights: Path | None = None
    """A checkpoint or published weights, to lay over `model`."""
    role: Role = PERFORMER
    """The role whose adapter is meant."""

    def stamp(self) -> str:
        """It changes when the files do."""
        folders = [
            path for path in (Path(self.model.location), self.weights) if path and path.is_dir()
        ]
        files = sorted(file.resolve() for folder in folders for file in folder.rglob("*.*"))
        return repr(
            (
                self.model,
                self.role.name,
                [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files],
            )
        )


def reference_to(name: str) -> ModelReference:
    """A run is `RUN`, which is its best checkpoint, or `RUN@WHICH`, or a path to weights in it."""
    run, which = run_and_checkpoint(name)
    if run and saved_run(run):
        return in_run(run, checkpoint_step(run, which or "best"))
    if inside := _weights_in_a_run(name):
        return _of_run(str(inside[0]), inside[1])
    return ModelReference(pinned(ModelConfig(name=name)))


def run_of(name: str) -> Path | None:
    """The folder of the run that a model's name points into, if it does."""
    run, inside = run_and_checkpoint(name)[0], _weights_in_a_run(name)
    return (saved_run(run) if run else None) or (inside[0] if inside else None)


def run_and_checkpoint(name: str) -> tuple[str, str | None]:
    """The two parts of `RUN@WHICH`. A path that exists is taken whole, whatever is in its name."""
    run, marked, which = name.rpartition("@")
    return (run, which) if marked and not Path(name).exists() else (name, None)


def in_run(run: str, step: int) -> ModelReference:
    return _of_run(run, _checkpoints(run).path(step) if step else None)


def checkpoint_step(run: str, which: str) -> int:
    """`which` is best, last, start or a step. With no held-out scores, the best is the last."""
    steps, held_out = _checkpoints(run).steps(), HeldOut(RunFolder(Path(run)).held_out)
    if which == "start":
        return 0
    if not steps:
        raise UserError(f"{run} has no checkpoint yet")
    if which == "best" and any(each.step and each.counts for each in held_out.evaluations()):
        if not (best := held_out.best_step()):
            raise UserError(
                f"no checkpoint of {run} scores above its starting model: to take one all the "
                f"same, name it, as in {run}@last"
            )
        which = str(best)
    number = str(steps[-1]) if which in ("best", "last") else which.removeprefix("step-")
    if not (number.isdecimal() and int(number) in steps):
        kept = ", ".join(map(str, steps))
        raise UserError(
            f"{run} has no checkpoint {which}: choose best, last, start or one of {kept}"
        )
    return int(number)


def _weights_in_a_run(name: str) -> tuple[Path, Path] | None:
    """The run's folder, and that of its checkpoint or published weights which holds the path."""
    path = Path(name).expanduser().resolve()
    for parent in path.parents if path.is_dir() else ():
        if saved_run(str(parent)):
            folder = RunFolder(parent)
            for weights in (*folder.checkpoints.glob("step-*"), *folder.published().values()):
                if path.is_relative_to(weights):
                    return parent, weights
    return None


def _of_run(run: str, weights: Path | None) -> ModelReference:
    settings = load_settings(run)
    folder = RunFolder(settings.config.run.dir)
    config = folder.as_begun(settings).config
    folder.check_model(config.model)
    outline = read_outline(folder.outline)
    return ModelReference(config.model, weights, outline.writer if outline else PERFORMER)


def _checkpoints(run: str) -> Checkpoints:
    return Checkpoints(RunFolder(Path(run)).checkpoints)
