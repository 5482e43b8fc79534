"""The tensors of a checkpoint: each trained parameter's master and moments, whole, by name."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from spyrl_server.errors import first_line
from spyrl_trainer.checkpoint.folders import STEPS_FILE
from spyrl_trainer.checkpoint.writing import Writer, Writing
from spyrl_trainer.engine.interface import KEPT, Engine, Kept
from spyrl_trainer.model.policy_model import PolicyModel

_SHARD_BYTES = 2**30
_FAILED = "failed.txt"
"""In it a rank says why it could not write, since rank 0 alone reports an error."""


def save_state(
    policy_model: PolicyModel, engine: Engine, steps: Mapping[str | None, int], folder: Path
) -> Writing:
    """The ranks take the files in turn. On rank 0, the writing ends once every rank's has."""
    writer, paths = Writer(), list[Path]()
    for kept in KEPT:
        shard, size = dict[str, Tensor](), 0
        for number, (name, parameter) in enumerate(policy_model.all_trained.items(), 1):
            whole, mine = engine.read(parameter, kept), len(paths) % engine.ranks == engine.rank
            size += whole.nbytes
            if mine:
                shard[name] = whole.detach().to("cpu", copy=True).contiguous()
            if number == len(policy_model.all_trained) or size >= _SHARD_BYTES:
                paths.append(folder / f"{kept}-{number:05}.safetensors")
                if mine:
                    writer.then(partial(_write_shard, shard, paths[-1]))
                shard, size = {}, 0
    if engine.rank == 0:
        writer.then(partial(_finish, folder, paths, json.dumps({"steps": list(steps.items())})))
    return writer.close()


def _write_shard(shard: dict[str, Tensor], path: Path) -> None:
    draft = path.with_suffix(".part")
    try:
        save_file(shard, draft)
        draft.rename(path)
    except Exception as error:
        draft.unlink(missing_ok=True)  # on a full disk, this makes room to say so
        path.with_name(_FAILED).write_text(first_line(error))
        raise


def _finish(folder: Path, paths: Sequence[Path], steps: str) -> None:
    while not set(paths) <= set(there := list(folder.iterdir())):
        if folder / _FAILED in there:
            raise OSError((folder / _FAILED).read_text())
        time.sleep(0.05)
    (folder / STEPS_FILE).write_text(steps)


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
