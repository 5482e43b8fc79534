"""`spyrl compare`: runs side by side. It reads only their folders, and loads no model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import get_args

from spyrl_server.errors import UserError
from spyrl_trainer.evaluation.comparison import Checkpoint, Comparison, comparison_of
from spyrl_trainer.evaluation.comparison_page import page_of
from spyrl_trainer.launch.given import Name
from spyrl_trainer.launch.reading import open_run


def compare(
    runs: Sequence[Name], *, checkpoint: Checkpoint = "best", html: Name | None = None
) -> Comparison:
    """Set runs side by side on the held-out work that they share. The first is the baseline.

    Runs that differ only in their seed are pooled. `html` names a file for the table and curves.
    """
    names = [runs] if isinstance(runs, str | PathLike) else runs
    opened = {run.path.resolve(): run for run in map(open_run, names)}
    if len(opened) < 2:
        raise UserError("it takes at least two different runs to compare")
    if checkpoint not in get_args(Checkpoint.__value__):
        raise UserError("the checkpoint to compare must be best or last")
    comparison = comparison_of([run.settings for run in opened.values()], checkpoint)
    if html is not None:
        path = Path(html).expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page_of(comparison), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {path} ({error.strerror}): name another file") from error
    return comparison
