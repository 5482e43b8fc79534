"""A checkpoint as a Hugging Face folder, which is read back and checked before it appears."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from torch import Tensor

from spyrl_server.config.schema import ModelConfig
from spyrl_server.config.starting_model import base_of, layout_of
from spyrl_server.episode.prefixes import Tokens
from spyrl_server.episode.roles import adapter_for
from spyrl_server.errors import StoppedError
from spyrl_server.files import appearing_new
from spyrl_server.sampling.picture_slots import processor_of
from spyrl_server.sampling.tokenizer import load_tokenizer
from spyrl_trainer.checkpoint.folders import written
from spyrl_trainer.checkpoint.model_reference import ModelReference
from spyrl_trainer.checkpoint.weights import read_weights, write_adapter
from spyrl_trainer.model.loading import load_model
from spyrl_trainer.model.policy_model import PolicyModel

_PROCESSOR_FILES = ("*processor_config.json", "chat_template.json")
_TOLERANCE = {"float32": 1e-3, "bfloat16": 0.05}
"""The largest error that is allowed in the logits, relative to their spread."""


@torch.no_grad()
def write_export(
    reference: ModelReference,
    target: Path,
    *,
    files: Mapping[str, str],
    sample: Tokens,
    merge: bool = True,
    dtype: str = "float32",
    pictures: bool = False,
) -> float:
    """Returns how far the folder's logits on `sample` are from the checkpoint's.

    `files` are further texts for the folder. With `pictures`, the run was played on them.
    """
    start = base_of(reference.model) or reference.model
    with appearing_new(target) as place, written(place, "Nothing was exported") as draft:
        expected = _write(reference, draft, merge=merge, dtype=dtype, sample=sample)
        if (layout := layout_of(start)).get_text_config() is not layout:
            _copy_processor(start, draft)
        (processor_of(start) if pictures else load_tokenizer(start)).save_pretrained(draft)
        for name, text in files.items():
            (draft / name).write_text(text, encoding="utf-8")
        loaded = ModelConfig(name=str(draft)) if merge else reference.model
        model = load_model(loaded, torch.float32, unpacked=True)
        found = _logits(model if merge else PeftModel.from_pretrained(model, draft), sample)
        spread = (expected - expected.mean(-1, keepdim=True)).norm()
        error = float((found - expected).norm() / spread)
        if not error <= _TOLERANCE[dtype]:
            raise StoppedError(f"the folder's logits are {error:.2%} off. Nothing was exported.")
    return error


def _write(
    reference: ModelReference,
    folder: Path,
    *,
    merge: bool,
    dtype: str,
    sample: Tokens,
) -> Tensor:
    """Returns the checkpoint's own logits: from its fp32 masters, with its adapter unmerged."""
    in_fp32 = reference.model.model_copy(update={"dtype": "float32"})
    policy_model = PolicyModel(in_fp32, [reference.role], tree=False, unpacked=True).eval()
    if reference.weights:
        read_weights(policy_model, reference.weights)
    policy_model.use(adapter := adapter_for(reference.model, reference.role))
    logits, kind = _logits(policy_model.model, sample), getattr(torch, dtype)
    if merge:
        model = (
            policy_model.model.merge_and_unload(adapter_names=[adapter])
            if adapter
            else policy_model.model
        )
        model.to(kind).save_pretrained(folder)
    else:
        tensors = {
            name: each.to("cpu", kind) for name, each in policy_model.trained[adapter].items()
        }
        policy_model.model.peft_config[adapter].revision = reference.model.revision
        write_adapter(policy_model, str(adapter), tensors, folder)
    return logits


def _copy_processor(model: ModelConfig, folder: Path) -> None:
    """As files, since a processor may need libraries to load that a run on texts does without."""
    source = Path(model.location)
    if not source.is_dir():
        patterns = list(_PROCESSOR_FILES)
        source = Path(
            snapshot_download(model.name, revision=model.revision, allow_patterns=patterns)
        )
    for path in (path for pattern in _PROCESSOR_FILES for path in source.glob(pattern)):
        (folder / path.name).write_bytes(path.read_bytes())


def _logits(model: Any, sample: Tokens) -> Tensor:
    logits: Tensor = model(torch.tensor([sample], device=model.device)).logits[0]
    return logits.cpu()
