"""Published weights: a Hugging Face model folder, or a folder of peft adapters."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from spyrl_trainer.checkpoint.folders import check_whole, is_checkpoint
from spyrl_trainer.checkpoint.optimizer_state import opened
from spyrl_trainer.checkpoint.shards import write_in_turns
from spyrl_trainer.checkpoint.writing import Writer, Writing
from spyrl_trainer.engine.interface import Engine
from spyrl_trainer.model.policy_model import PolicyModel

_MODEL_FILE, ADAPTER_FILE = "model.safetensors", "adapter_model.safetensors"


def untrained_weights(policy_model: PolicyModel) -> dict[str, Tensor]:
    """What a whole model's folder holds beside the trained parameters, such as a picture tower."""
    if policy_model.adapters != [None]:
        return {}
    trained, held = (
        set(policy_model.all_trained.values()),
        policy_model.model.state_dict(keep_vars=True),
    )
    return {name: each.detach().cpu().clone() for name, each in held.items() if each not in trained}


def write_model(
    policy_model: PolicyModel,
    engine: Engine,
    shards: Sequence[list[str]],
    untrained: Mapping[str, Tensor],
    folder: Path,
) -> Writing:
    """A model of one shard is one file, and a larger one has an index, as transformers saves it."""
    model, count = policy_model.model, len(shards)
    names = [f"model-{n + 1:05}-of-{count:05}.safetensors" for n in range(count)]
    paths = [folder / name for name in (names if count > 1 else [_MODEL_FILE])]

    def gathered(own: list[str]) -> Iterator[tuple[str, Tensor]]:
        return ((name, engine.read(policy_model.all_trained[name], "weights")) for name in own)

    def write(tensors: dict[str, Tensor], path: Path) -> None:
        tensors |= untrained if path.stem == paths[0].stem else {}
        # vLLM's reload keeps its old output head unless a file names one, tied or not.
        tensors |= {
            name: tensors[source].clone()
            for name, source in model.all_tied_weights_keys.items()
            if source in tensors and name not in tensors
        }
        # vLLM knows a family's weights by their names and shapes in its first files.
        named = revert_weight_conversion(model, tensors)
        save_file({name: each.contiguous() for name, each in named.items()}, path, {"format": "pt"})

    def finish() -> None:
        model.config.save_pretrained(folder)
        if count > 1:
            _write_index(paths)

    files = dict(zip(paths, map(gathered, shards), strict=True))
    return write_in_turns(engine, files, policy_model.dtype, write, finish)


def _write_index(paths: Sequence[Path]) -> None:
    places: dict[str, str] = {}
    for path in paths:
        with safe_open(path, "pt") as file:
            places |= dict.fromkeys(file.offset_keys(), path.name)
    index = json.dumps({"metadata": {}, "weight_map": places})
    paths[0].with_name(f"{_MODEL_FILE}.index.json").write_text(index)


def write_adapters(policy_model: PolicyModel, engine: Engine, folder: Path) -> Writing:
    """They are small, so rank 0 writes them all."""
    tensors, writer = {}, Writer()
    for name, parameter in policy_model.all_trained.items():
        whole = engine.read(parameter, "weights")
        if engine.rank == 0:
            tensors[name] = whole.to("cpu", policy_model.dtype, copy=True)
    for adapter in map(str, policy_model.adapters) if engine.rank == 0 else ():
        writer.then(partial(write_adapter, policy_model, adapter, tensors, folder / adapter))
    return writer.close()


def write_adapter(
    policy_model: PolicyModel, name: str, tensors: Mapping[str, Tensor], folder: Path
) -> None:
    policy_model.model.peft_config[name].save_pretrained(folder)
    own = get_peft_model_state_dict(
        policy_model.model, dict(tensors), adapter_name=name, save_embedding_layers=False
    )
    save_file(own, folder / ADAPTER_FILE, {"format": "pt"})


@torch.no_grad()
def read_weights(policy_model: PolicyModel, folder: Path) -> None:
    """Load published weights or a checkpoint into the model."""
    if is_checkpoint(folder):
        check_whole(folder)
        with opened(folder) as tensor:
            for name, parameter in policy_model.all_trained.items():
                parameter.copy_(tensor("weights", name))
        return
    for adapter, parameters in policy_model.trained.items():
        if adapter is None:
            files = map(load_file, folder.glob("model*.safetensors"))
            tensors = {name: each for file in files for name, each in file.items()}
            if not parameters.keys() <= tensors.keys():  # transformers renames or joins them
                tensors = type(policy_model.model).from_pretrained(folder).state_dict()
            for name, parameter in parameters.items():
                parameter.copy_(tensors[name])
        else:
            tensors = load_file(folder / adapter / ADAPTER_FILE)
            set_peft_model_state_dict(policy_model.model, tensors, adapter_name=adapter)
