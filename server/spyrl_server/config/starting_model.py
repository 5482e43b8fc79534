"""Which files a model's name stands for: a commit on the hub, or the digests of a folder's files.

A checkpoint means something only on top of the weights and the tokenizer that it was trained from.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel
from xxhash import xxh3_128
lazy from huggingface_hub import resolve_revision
lazy from transformers import AutoConfig, PreTrainedConfig

from spyrl_server.config.schema import ModelConfig
from spyrl_server.errors import UserError, first_line

START_FOLDER, ORIGIN_FILE = "start", "origin.txt"

_LOADED_FILES = (
    *("*.safetensors", "*model*.bin", "*.index.json"),
    *("config.json", "generation_config.json", "adapter_config.json", "chat_template.*"),
    *("tokenizer*", "*.model", "vocab.*", "merges.txt", "*tokens.json", "special_tokens_map.json"),
)
"""A model card or a note can change freely."""


class ModelFile(BaseModel):
    """One file of a starting model, as a run has recorded it."""

    digest: str
    """XXH3 of the whole file, which is as fast as the disk."""
    stamp: tuple[int, int, int]
    """The file's size and times of change. While they stay the same, it is not read again."""


def with_own_copy(model: ModelConfig, folder: Path) -> ModelConfig:
    """The model, to be loaded from this folder of its run if that holds a merged copy of it."""
    origin = folder / ORIGIN_FILE
    is_copy = origin.is_file() and origin.read_text(encoding="utf-8") == model.name
    return model.copied_to(folder) if is_copy else model


def base_of(model: ModelConfig) -> ModelConfig | None:
    """If the model is an adapter's folder, the model that the adapter goes on."""
    folder = Path(model.location)
    if (folder / "config.json").is_file() or not (path := folder / "adapter_config.json").is_file():
        return None
    try:
        adapter = json.loads(path.read_bytes())
        return ModelConfig(
            name=adapter["base_model_name_or_path"], revision=adapter.get("revision")
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} does not name the model that its adapter goes on") from error


def layout_of(model: ModelConfig) -> PreTrainedConfig:
    """The model's config.json, as transformers reads it."""
    try:
        layout: PreTrainedConfig = AutoConfig.from_pretrained(
            model.location, revision=model.revision
        )
        return layout
    except (OSError, ValueError) as error:
        raise cannot_fetch(model.name, error) from error


def longest_context(text_layout: PreTrainedConfig) -> int | None:
    """The most tokens that a sequence may have.

    Beyond its first length, LongRoPE encodes every position anew: transformers when one sequence
    gets there, and vLLM when any could. Within that length the two agree.
    """
    rope = getattr(text_layout, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return getattr(text_layout, "max_position_embeddings", None)


def cannot_fetch(model: str, error: Exception) -> UserError:
    """What to check depends on whether the model is a folder or a name on the hub."""
    check = "check model.name, model.revision, the network and, for a gated model, HF_TOKEN"
    if Path(model).is_dir():
        check = "its folder must hold a model or an adapter that transformers knows, or a run"
    return UserError(f"cannot load the model {model}: {check} ({first_line(error)})")


def pinned(model: ModelConfig, commit: str | None = None) -> ModelConfig:
    """A hub model with a commit as its revision. `commit` is the one that a run has begun with."""
    if Path(model.location).is_dir():
        if model.revision and not commit:
            raise UserError(
                f"{model.name} is a folder, so it has no revisions: drop model.revision"
            )
        return model
    try:
        found = resolve_revision(model.name, revision=model.revision or commit).resolved
    except Exception:  # loading the model meets the same fault, and explains it
        return model
    return model.model_copy(update={"revision": found})


def fingerprint(name: str, known: Mapping[str, ModelFile]) -> dict[str, ModelFile]:
    """Each file of the model, by its name. There are none unless `name` is a folder."""
    paths = {path for pattern in _LOADED_FILES for path in Path(name).glob(pattern)}
    try:
        return {p.name: _described(p, known.get(p.name)) for p in sorted(paths) if p.is_file()}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from error


def differing(before: Mapping[str, ModelFile], now: Mapping[str, ModelFile]) -> list[str]:
    """The names of the files that have changed, gone or come."""
    old, new = ({(name, file.digest) for name, file in each.items()} for each in (before, now))
    return sorted({name for name, _ in old ^ new})


def _described(path: Path, known: ModelFile | None) -> ModelFile:
    status = path.stat()
    stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if known and known.stamp == stamp:
        return known
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, xxh3_128)
    return ModelFile(digest=digest.hexdigest(), stamp=stamp)
