"""The tensors of a checkpoint: each trained parameter's master and moments, whole, by name."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from spyrl_trainer.checkpoint.folders import STEPS_FILE
from spyrl_trainer.checkpoint.shards import write_in_turns
from spyrl_trainer.checkpoint.writing import Writing
from spyrl_trainer.engine.interface import KEPT, Engine, Kept
from spyrl_trainer.model.policy_model import PolicyModel


def save_state(
    policy_model: PolicyModel,
    engine: Engine,
    shards: Sequence[list[str]],
    steps: Mapping[str | None, int],
    folder: Path,
) -> Writing:
    def gathered(names: list[str], kept: Kept) -> Iterator[tuple[str, Tensor]]:
        for name in names:
            yield name, engine.read(policy_model.all_trained[name], kept).contiguous()

    def write_steps() -> None:
        (folder / STEPS_FILE).write_text(counts)

    counts = json.dumps({"steps": list(steps.items())})
    files = {
        folder / f"{kept}-{number:05}.safetensors": gathered(names, kept)
        for kept in KEPT
        for number, names in enumerate(shards, 1)
    }
    return write_in_turns(engine, files, torch.float32, save_file, write_steps)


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
