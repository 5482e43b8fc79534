"""The tensors of a checkpoint: each trained parameter's master and moments, whole, by name."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from spyrl_trainer.checkpoint.folders import STEPS_FILE
from spyrl_trainer.engine.interface import KEPT, Engine, Kept
from spyrl_trainer.model.policy_model import PolicyModel

_SHARD_BYTES = 2**31
"""Bounds the memory that saving takes."""


def save_state(
    policy_model: PolicyModel, engine: Engine, steps: Mapping[str | None, int], folder: Path
) -> None:
    parameters = policy_model.all_trained
    for kept in KEPT:
        shard: dict[str, Tensor] = {}
        for number, (name, parameter) in enumerate(parameters.items(), 1):
            whole = engine.read(parameter, kept)
            if engine.rank != 0:
                continue
            shard[name] = whole.detach().cpu().contiguous()
            if number == len(parameters) or sum(t.nbytes for t in shard.values()) >= _SHARD_BYTES:
                save_file(shard, folder / f"{kept}-{number:05}.safetensors")
                shard = {}
    if engine.rank == 0:
        (folder / STEPS_FILE).write_text(json.dumps({"steps": list(steps.items())}))


def restore_state(policy_model: PolicyModel, engine: Engine, folder: Path) -> dict[str | None, int]:
    """Returns how many optimizer steps each adapter has taken."""
    steps: dict[str | None, int] = dict(json.loads((folder / STEPS_FILE).read_text())["steps"])
    with opened(folder) as tensor:
        states = (
            (parameter, {kept: tensor(kept, name) for kept in KEPT})
            for name, parameter in policy_model.all_trained.items()
        )
        engine.restore(states, steps)
    return steps


@contextmanager
def opened(folder: Path) -> Iterator[Callable[[Kept, str], Tensor]]:
    """Gives the function that reads one of a parameter's tensors, by its name."""
    with ExitStack() as stack:
        files: dict[tuple[Kept, str], safe_open] = {}
        for kept in KEPT:
            for path in folder.glob(f"{kept}-*.safetensors"):
                file = stack.enter_context(safe_open(path, "pt"))
                files |= {(kept, name): file for name in file.offset_keys()}

        def tensor(kept: Kept, name: str) -> Tensor:
            # Version 0.1.0 loaded only the text part of Qwen3.5, whose names have no such step.
            name = name if (kept, name) in files else name.replace(".language_model", "")
            found: Tensor = files[kept, name].get_tensor(name)
            return found

        yield tensor
