"""A tiny random model of each family that the manual lists, with what is particular to it."""

from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from spyrl_trainer.model.policy_model import pick_device
from tests.tiny import VOCABULARY

_WINDOWS = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
_TOWER |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
_QWEN_TOWER = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
_QWEN_TOWER |= {"out_hidden_size": 64, "deepstack_visual_indexes": []}
_GEMMA_TOWER = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 32}
_GEMMA_TOWER |= {"num_attention_heads": 2, "num_key_value_heads": 2, "position_embedding_size": 64}
_SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "mrope_interleaved": True}
_LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
_LONG_ROPE |= {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
_LINEAR = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
_LINEAR |= {"linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32}
_LINEAR |= {"rope_parameters": _SECTIONS | {"mrope_section": [2, 1, 1]}}
_GEMMA_4 = {"num_hidden_layers": 4, "layer_types": _WINDOWS["layer_types"] * 2}
_GEMMA_4 |= {"sliding_window": 16, "num_kv_shared_layers": 2, "global_head_dim": 64}
_GEMMA_4 |= {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 32}
_GEMMA_4 |= {"final_logit_softcapping": 3.0, "pad_token_id": 2}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}

FAMILIES = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": _EXPERTS,
    "qwen3_5": {"text": _LINEAR, "vision_config": _QWEN_TOWER},
    "qwen3_vl": {
        "text": {"rope_parameters": _SECTIONS | {"mrope_section": [8, 4, 4]}},
        "vision_config": _QWEN_TOWER,
    },
    "gemma3_text": _WINDOWS,
    "gemma3": {"text": _WINDOWS, "vision_config": _TOWER, "mm_tokens_per_image": 4},
    "gemma4": {"text": _GEMMA_4, "vision_config": _GEMMA_TOWER},
    "olmo3": _WINDOWS,
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0, "residual_multiplier": 0.5},
    "phi3": {
        "hidden_size": 128,
        "original_max_position_embeddings": 1024,
        "rope_parameters": _LONG_ROPE,
    },
    "ministral": _WINDOWS,
    "mistral3": {
        "text": {"model_type": "ministral3", "max_position_embeddings": 262_144},
        "vision_config": _TOWER | {"model_type": "pixtral"},
    },
    "gpt_oss": _WINDOWS | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "idefics3": {"text": {"model_type": "llama"}, "vision_config": _TOWER, "pad_token_id": 2},
}
_SERVABLE = {"hidden_size": 64, "head_dim": 32, "initializer_range": 0.1}
"""vLLM's kernels take no narrower heads."""


def model_in(family, model_of, **more):
    """The folder of the family's tiny model. `more` changes its text part."""
    options = dict(FAMILIES[family])
    if "text" in options:
        return model_of(family, **options | {"text": _SERVABLE | options["text"] | more})
    return model_of(family, **_SERVABLE | options | more)


def plain_model(folder, family, dtype="float32"):
    """The model as its users would load it."""
    kind = AutoModelForImageTextToText if "text" in FAMILIES[family] else AutoModelForCausalLM
    return kind.from_pretrained(folder, dtype=dtype).to(pick_device())
