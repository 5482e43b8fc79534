"""Loading a starting model as people have it: text or multimodal, quantized, or an adapter."""

from importlib.util import find_spec
from typing import Any

import torch
from peft import PeftModel
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedConfig,
)
from transformers.utils.quantization_config import FineGrainedFP8Config, Mxfp4Config

from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.starting_model import base_of, cannot_fetch, layout_of
from spyrl_server.errors import UserError

_UNPACKED_AS_IT_LOADS = {"mxfp4": Mxfp4Config, "fp8": FineGrainedFP8Config}
"""Their kernels have no backward pass, so the trainer holds the same values in plain tensors."""
_STAYS_PACKED = "bitsandbytes"


def load_model(config: ModelConfig, dtype: torch.dtype, *, unpacked: bool = False) -> Any:
    """An adapter is merged into its base. With `unpacked`, no weight stays in 4 or 8 bits."""
    if base := base_of(config):
        model = load_model(base, torch.float32, unpacked=True)
        return PeftModel.from_pretrained(model, config.location).merge_and_unload().to(dtype)
    layout, options = layout_of(config), {}
    if (method := quantization_of(config, layout)) in _UNPACKED_AS_IT_LOADS:
        options["quantization_config"] = _UNPACKED_AS_IT_LOADS[method](dequantize=True)
    try:
        model = auto_class(config, layout).from_pretrained(
            config.location, revision=config.revision, dtype=dtype, **options
        )
    except (OSError, ValueError) as error:
        raise cannot_fetch(config.name, error) from error
    for module in model.modules() if method == _STAYS_PACKED else ():
        # A CPU would repack a layer for inference, and it would then compute something else.
        module.support_avx512bf16_for_cpu = False
    return model.dequantize(dtype) if unpacked and method == _STAYS_PACKED else model


def auto_class(config: ModelConfig, layout: PreTrainedConfig) -> Any:
    """A multimodal model is loaded whole, so that its weights keep the names that vLLM knows."""
    has_parts = layout.get_text_config() is not layout
    if has_parts and type(layout) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    if layout.is_encoder_decoder or type(layout) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise UserError(
            f"{config.name} is a {layout.model_type} model, and only a decoder that writes text "
            "can play"
        )
    return AutoModelForCausalLM


def quantization_of(config: ModelConfig, layout: PreTrainedConfig) -> str | None:
    """How the weights are quantized, if they are. Raises UserError if they cannot be loaded."""
    method: str | None = (getattr(layout, "quantization_config", None) or {}).get("quant_method")
    if method == _STAYS_PACKED and not find_spec(method):
        raise UserError(f"{config.name} is quantized with {method}: pip install {method}")
    if method not in (None, _STAYS_PACKED, *_UNPACKED_AS_IT_LOADS):
        raise UserError(
            f"{config.name} is quantized with {method}, which cannot be trained: start from the "
            "model that it was made from, or from a bitsandbytes copy"
        )
    return method
