"""How vLLM must be started for a run, and the check that it was."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spyrl_server.config.schema import Config
from spyrl_server.config.starting_model import layout_of
from spyrl_server.episode.roles import trained_adapters
from spyrl_server.errors import UserError
from spyrl_server.sampling.picture_slots import processor_of
from spyrl_server.sampling.prompts import check_context
from spyrl_server.sampling.sampler import Needs

ADVICE = "start vLLM with the options that `spyrl vllm-config` prints (see docs/deploy.md)"

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_LOGPROBS = "processed_logprobs"  # after the temperature and the restriction, as the trainer's are
_EXTENSION = "spyrl_vllm.WeightChecks"
_MAY_BE_GIVEN = {"dtype", "max-model-len", "scheduling-policy", "disable-uvicorn-access-log"}
_COMMIT = re.compile("[0-9a-f]{40}")


@dataclass(frozen=True)
class Served:
    """The model that a vLLM server holds, and how many replicas of it there are."""

    model: str
    replicas: int = 1
    cached_tokens: float = math.inf
    """How many tokens the cache of one replica holds."""
    heeds_priority: bool = False


def launch_options(config: Config, needs: Needs, gpus: int) -> dict[str, object]:
    """The options that `vllm serve --config` needs for a run, and then the user's own."""
    model, own = config.model, config.server.vllm
    if gpus % (split := config.server.tensor_parallel):
        raise UserError(f"server.tensor_parallel is {split}, so it cannot share out {gpus} GPUs")
    options: dict[str, object] = {
        "model": model.location,
        # vLLM's kernels for adapters take no fp32.
        "dtype": "float32" if model.dtype == "float32" and not model.lora_rank else "bfloat16",
        "max-model-len": needs.context,
        "data-parallel-size": gpus // split,
        "tensor-parallel-size": split,
        "api-server-count": 1,  # with more, vLLM refuses to load adapters
        "generation-config": "vllm",
        "logprobs-mode": _LOGPROBS,
        "scheduling-policy": "priority",
        "worker-extension-cls": _EXTENSION,
        "disable-uvicorn-access-log": True,
    }
    layout = layout_of(model)
    if layout.model_type == "gpt_oss" and not model.lora_rank:
        raise UserError("vLLM cannot reload gpt-oss's experts and sinks: set model.lora_rank")
    if config.game.picture_size:
        options |= {"enable-scale-out": True, "limit-mm-per-prompt": '{"image": 1, "video": 0}'}
        if hasattr(processor_of(model).image_processor, "do_image_splitting"):
            options["mm-processor-kwargs"] = '{"do_image_splitting": false}'
    elif layout.get_text_config() is not layout:
        options["language-model-only"] = True
    if model.revision:  # vLLM takes it for the tokenizer too
        options["revision"] = model.revision
    if rank := model.lora_rank:
        room = 2 * len(trained_adapters(model, needs.roles))  # a new version beside the last
        options |= {"enable-lora": True, "max-lora-rank": lora_room(rank), "max-loras": room}
        options["max-cpu-loras"] = 2 * room
    given = {name.lstrip("-").replace("_", "-"): _typed(value) for name, value in own.items()}
    if ours := given.keys() & options.keys() - _MAY_BE_GIVEN:
        raise UserError(f"server.vllm: {min(ours)} follows from the run's own settings")
    return options | {k: json.dumps(v) if isinstance(v, dict) else v for k, v in given.items()}


def _typed(value: object) -> object:
    """We do not know these options' types, so a text that is a number or a truth value is one."""
    if isinstance(value, dict):
        return {name: _typed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def lora_room(rank: int) -> int:
    """vLLM allows only some sizes."""
    return min((size for size in _LORA_RANKS if size >= rank), default=rank)


def check_server(
    models: Any, info: Any, config: Config, context: int, longest: int | None = None
) -> Served:
    """`models` and `info` are vLLM's answers to /v1/models and /server_info.

    The run needs `context` tokens, and the model allows `longest`.
    """
    base = next(model for model in models["data"] if not model["parent"])
    if config.model.location not in (base["id"], base["root"]):
        raise UserError(f"vLLM serves {base['root']}, but model.name is {config.model.location}")
    check_context(context, base["max_model_len"], "vLLM (its --max-model-len)")
    engine = info["vllm_config"]
    parallel = engine["parallel_config"]
    lora_rank = (engine["lora_config"] or {}).get("max_lora_rank", 0)
    # A branch's name does not say which commit vLLM took. The log-probability gap then has to.
    revision = engine["model_config"].get("revision") or ""
    longest = longest or base["max_model_len"]
    needs = {
        f"--revision {config.model.revision}": (
            config.model.revision in (None, revision) or not _COMMIT.fullmatch(revision)
        ),
        f"--logprobs-mode {_LOGPROBS}": engine["model_config"]["logprobs_mode"] == _LOGPROBS,
        f"--worker-extension-cls {_EXTENSION}": parallel["worker_extension_cls"] == _EXTENSION,
        "--pipeline-parallel-size 1": parallel["pipeline_parallel_size"] == 1,
        f"a --max-model-len of at most {longest:,}": base["max_model_len"] <= longest,
        "--enable-lora with room for model.lora_rank, and only under LoRA": (
            lora_rank >= config.model.lora_rank if config.model.lora_rank else not lora_rank
        ),
    }
    if missing := [need for need, met in needs.items() if not met]:
        raise UserError(f"this run needs {' and '.join(missing)}: {ADVICE}")
    replicas = parallel["data_parallel_size"]
    tokens = engine["cache_config"].get("kv_cache_size_tokens") or math.inf
    return Served(base["id"], replicas, tokens, engine["scheduler_config"]["policy"] == "priority")
