"""A run's held-out outputs and their evaluations, as they are kept in its folder."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from spyrl_server.errors import UserError
from spyrl_server.evaluation.changes import Change, change_of, is_harm
from spyrl_server.evaluation.evaluation import FORMAT, Evaluation, HeldOutOutput, Pair
from spyrl_server.files import check_format, write_atomically

_NAME = re.compile(r"step-(\d{6,})\.(jsonl?)")


class Series:
    """The evaluations on one set of documents. That of step 0 is the starting model's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def evaluations(self) -> list[Evaluation]:
        steps = (step for step, suffix in self._files() if suffix == "json")
        return [each for step in steps if (each := self.evaluation(step))]

    def evaluation(self, step: int) -> Evaluation | None:
        for evaluation in _read(Evaluation, self.path(step, "json")):
            check_format(evaluation.format, FORMAT, self._folder)
            return evaluation
        return None

    def outputs(self, step: int) -> list[HeldOutOutput]:
        return _read(HeldOutOutput, self.path(step, "jsonl"))

    def pairs(self, step: int) -> list[Pair]:
        return [Pair(*both) for both in zip(self.outputs(0), self.outputs(step), strict=False)]

    def add(self, evaluation: Evaluation, outputs: Sequence[HeldOutOutput]) -> None:
        """`outputs` are for the documents of step 0, in their order."""
        lines = "".join(output.model_dump_json() + "\n" for output in outputs)
        write_atomically(self.path(evaluation.step, "jsonl"), lines)
        write_atomically(self.path(evaluation.step, "json"), evaluation.model_dump_json())

    def rewind(self, step: int) -> None:
        for later, suffix in self._files():
            if later > step:
                self.path(later, suffix).unlink()

    def path(self, step: int, suffix: str) -> Path:
        return self._folder / f"step-{step:06}.{suffix}"

    def _files(self) -> list[tuple[int, str]]:
        names = (_NAME.fullmatch(path.name) for path in self._folder.glob("step-*"))
        return sorted((int(name[1]), name[2]) for name in names if name)


class HeldOut(Series):
    """The documents that choose the best checkpoint, and beside them those that confirm it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.confirmation = Series(folder / "confirmation")
        """It has the starting model, and each step that was the best so far."""

    def best_step(self) -> int:
        """The step with the largest gain. 0 is the starting model."""
        gains = {0: 0.0} | {each.step: each.gain for each in self.evaluations()}
        return max(gains, key=gains.__getitem__)

    def relapse(self, step: int) -> Change | None:
        """The change from the best trained step to this one, if the score has clearly fallen."""
        if not (best := self.best_step()):
            return None
        pairs = zip(self.outputs(best), self.outputs(step), strict=True)
        both = ((old.score, new.score) for old, new in pairs)
        scores = [(old, new) for old, new in both if old is not None and new is not None]
        return change_of(scores) if is_harm(scores) else None

    def rewind(self, step: int) -> None:
        super().rewind(step)
        self.confirmation.rewind(step)


def _read[T: BaseModel](kind: type[T], path: Path) -> list[T]:
    try:
        return [kind.model_validate_json(line) for line in path.read_bytes().splitlines()]
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise UserError(
            f"{path} is cut off or damaged: put back a copy, or else remove that step's files there"
        ) from error
