"""Published weights: a Hugging Face model folder, or a folder of peft adapters."""

from collections.abc import Mapping
from pathlib import Path

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from spyrl_trainer.checkpoint.folders import check_whole, is_checkpoint
from spyrl_trainer.checkpoint.optimizer_state import opened
from spyrl_trainer.model.policy_model import PolicyModel

MODEL_FILE, ADAPTER_FILE = "model.safetensors", "adapter_model.safetensors"


def untrained_weights(policy_model: PolicyModel) -> dict[str, Tensor]:
    """What a whole model's folder holds beside the trained parameters, such as a picture tower."""
    if policy_model.adapters != [None]:
        return {}
    trained, held = (
        set(policy_model.all_trained.values()),
        policy_model.model.state_dict(keep_vars=True),
    )
    return {name: each.detach().cpu().clone() for name, each in held.items() if each not in trained}


def write_weights(policy_model: PolicyModel, tensors: Mapping[str, Tensor], folder: Path) -> None:
    """`tensors` are the network's trained parameters, whole and on the CPU."""
    model = policy_model.model
    for adapter in policy_model.adapters:
        if adapter is None:
            model.config.save_pretrained(folder)
            # vLLM's reload keeps its old output head unless the file names one, tied or not.
            tied = {
                name: tensors[source].clone()
                for name, source in model.all_tied_weights_keys.items()
                if name not in tensors
            }
            # vLLM knows a family's weights by their names and shapes in its first files.
            named = revert_weight_conversion(model, {**tensors, **tied})
            as_saved = {name: each.contiguous() for name, each in named.items()}
            save_file(as_saved, folder / MODEL_FILE, {"format": "pt"})
        else:
            write_adapter(policy_model, adapter, tensors, folder / adapter)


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
            tensors = load_file(folder / MODEL_FILE)
            if not parameters.keys() <= tensors.keys():  # transformers renames or joins them
                tensors = type(policy_model.model).from_pretrained(folder).state_dict()
            for name, parameter in parameters.items():
                parameter.copy_(tensors[name])
        else:
            tensors = load_file(folder / adapter / ADAPTER_FILE)
            set_peft_model_state_dict(policy_model.model, tensors, adapter_name=adapter)
