"""Which weights are trained: the text part of a model, or LoRA adapters on it."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from transformers import Conv1D

from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.starting_model import base_of, layout_of
from spyrl_server.episode.roles import Role, trained_adapters
from spyrl_server.errors import UserError, first_line
from spyrl_trainer.model.loading import auto_class, quantization_of

_NOT_IN_VLLM = re.compile(r"\.(router(\.proj)?|gate|shared_expert_gate|per_layer_\w+)$")
"""Routers, and Gemma's small inputs to each layer, which vLLM gives no adapter."""


def text_parameters(model: Any) -> dict[str, nn.Parameter]:
    """A tower for pictures or sound stays as it is."""
    parts = (model.get_decoder(), model.get_output_embeddings())
    own = {parameter for part in parts for parameter in part.parameters()}
    return {name: each for name, each in model.named_parameters() if each in own}


def adapter_parameters(model: Any, adapter: str) -> dict[str, nn.Parameter]:
    # A role may have the name of one of the model's own modules, such as "model".
    own = re.compile(rf"\.lora_\w+\.{adapter}(\.|$)")
    return {name: each for name, each in model.named_parameters() if own.search(name)}


def with_adapters(model: Any, config: ModelConfig, names: Sequence[str | None]) -> Any:
    rank, decoder = config.lora_rank or 0, model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    targets: str | list[str] = config.lora_targets or "all-linear"
    if not config.lora_all_layers:
        targets = [
            name
            for name, module in decoder.named_modules(prefix=prefix)
            if _is_target(name, module, config.lora_targets)
        ]
    if not targets:
        raise UserError(
            f"model.lora_targets: {config.name} has no layer called {config.lora_targets}"
        )

    def lora() -> LoraConfig:
        return LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules=targets,
            exclude_modules=rf"(?!{re.escape(prefix)}\.).*" if "." in prefix else None,
            task_type="CAUSAL_LM",
        )

    first, *others = map(str, names)
    try:
        wrapped = get_peft_model(model, lora(), adapter_name=first)
    except ValueError as error:
        raise UserError(f"model.lora_targets: {first_line(error)}") from error
    for name in others:
        wrapped.add_adapter(name, lora())
    return wrapped


def trained_parameters(config: ModelConfig, roles: Sequence[Role]) -> int:
    """How many there would be, counted without loading any."""
    layout = layout_of(base_of(config) or config)
    if (method := quantization_of(config, layout)) and not config.lora_rank:
        raise UserError(
            f"{config.name} is quantized with {method}, so only adapters can be trained on it: "
            "set model.lora_rank, say to 16"
        )
    with torch.device("meta"):
        model = auto_class(config, layout).from_config(layout)
        if not config.lora_rank:
            return sum(each.numel() for each in text_parameters(model).values())
        named = with_adapters(model, config, trained_adapters(config, roles)).named_parameters()
    return sum(each.numel() for name, each in named if "lora_" in name)


def _is_target(name: str, module: nn.Module, wanted: list[str] | None) -> bool:
    if wanted:
        named = any(f".{name}".endswith(f".{each}") for each in wanted)
        return named and isinstance(module, nn.Linear | Conv1D | nn.Embedding)
    return isinstance(module, nn.Linear | Conv1D) and not _NOT_IN_VLLM.search(name)
