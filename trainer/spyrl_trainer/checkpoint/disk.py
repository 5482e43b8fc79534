"""How much disk a run's weights take."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.schema import Config
from spyrl_server.episode.roles import Role
from spyrl_server.errors import UserError
lazy from spyrl_trainer.model.adapters import trained_parameters
lazy from spyrl_trainer.model.policy_model import pick_device, pick_dtype

_CHECKPOINT_BYTES = 12
"""The bytes that a trained parameter takes: its master and two moments."""


def weights_bytes(config: Config, roles: Sequence[Role]) -> int:
    """The peak size of the kept checkpoints, the best, one being written, and published weights."""
    checkpoints = config.run.keep_checkpoints + bool(config.eval.documents) + 1
    published = pick_dtype(config.model.dtype, pick_device()).itemsize
    return trained_parameters(config.model, roles) * (
        checkpoints * _CHECKPOINT_BYTES + 3 * published
    )


def check_room(config: Config, roles: Sequence[Role], folder: RunFolder) -> None:
    needed = weights_bytes(config, roles) - _size(folder.path)
    if needed > (free := shutil.disk_usage(folder.path).free):
        raise UserError(
            f"checkpoints and weights need {gigabytes(needed)} more in {folder.path}, and "
            f"{gigabytes(free)} is free: make room, or lower run.keep_checkpoints"
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*.safetensors"))
