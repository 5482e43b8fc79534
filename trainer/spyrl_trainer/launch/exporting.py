"""Exporting a checkpoint: which weights, their model card, and where they go."""

import os
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Literal

import yaml
from jinja2 import Environment, StrictUndefined
from pydantic import BaseModel

from spyrl_server.config.folder import shareable
from spyrl_server.config.settings import Overrides, Settings
from spyrl_server.config.starting_model import layout_of, longest_context
from spyrl_server.episode.outline import Outline
from spyrl_server.episode.roles import Role
from spyrl_server.errors import UserError
from spyrl_server.evaluation.auditor import Auditor
from spyrl_server.evaluation.held_out import HeldOut
from spyrl_server.files import need_empty
from spyrl_server.progress import log
from spyrl_server.sampling.tokenizer import ChatTokenizer
from spyrl_server.sampling.vllm.options import lora_room
from spyrl_server.store import open_store
from spyrl_server.store.corpus_seen import corpus_seen
from spyrl_server.store.soundness import DamagedError
from spyrl_trainer.checkpoint.model_reference import checkpoint_step, in_run, run_and_checkpoint
from spyrl_trainer.launch.given import Name
from spyrl_trainer.launch.pushing import open_repository, push
from spyrl_trainer.launch.reading import Run, open_run
lazy from spyrl_trainer.checkpoint.export import write_export

_SAMPLE_TOKENS = 128


class Exported(BaseModel):
    """A model folder that has been written, read back and checked."""

    path: Path
    step: int
    logit_error: float
    """How far its logits are from the checkpoint's, relative to their spread."""
    serve: str
    """The command that serves it with vLLM."""
    repository: str | None = None
    """Its name on the hub, if it was sent there."""


@dataclass(frozen=True)
class _Wanted:
    target: Path
    role: Role
    merged: bool
    dtype: str
    repository: str | None


def export(
    run: Name,
    target: Name,
    overrides: Overrides = (),
    *,
    checkpoint: str | int = "best",
    role: str | None = None,
    adapter: bool = False,
    dtype: Literal["float32", "bfloat16"] = "float32",
    push_to_hub: str | None = None,
) -> Exported:
    """Write a checkpoint as a Hugging Face model folder, which must be new or empty.

    `checkpoint` is "best", "last" or a step, and `role` is by default the writer. With `adapter`,
    only the LoRA adapter is written. `push_to_hub` names a repository, new or empty, to send
    the folder to. A new one is private.
    """
    name, named = run_and_checkpoint(os.fspath(run))
    opened, folder = open_run(name, overrides), Path(target).expanduser().resolve()
    method, which = opened.method(), str(checkpoint if named is None else named)
    wanted = _Wanted(Path(target), _role(method.outline, role), not adapter, dtype, None)
    need_empty(folder)
    if adapter and not method.config.model.lora_rank:
        raise UserError("this run trained all weights, so it has no adapter: leave out --adapter")
    if dtype not in ("float32", "bfloat16"):
        raise UserError("dtype must be float32 or bfloat16")
    if wanted.role != method.outline.writer and which == "best":
        which = "last"  # the held-out score is the writer's, and says nothing of another role
    step = checkpoint_step(name, which)
    if push_to_hub:
        wanted = replace(wanted, repository=open_repository(push_to_hub))
    reference, card = replace(in_run(name, step), role=wanted.role), _card(opened, step, wanted)
    sample = ChatTokenizer(reference.model).text(card)

    with redirect_stdout(sys.stderr):  # saving imports DeepSpeed, which logs to stdout
        error = write_export(
            reference,
            folder,
            merge=not adapter,
            dtype=dtype,
            files={"README.md": card},
            pictures=bool(method.config.game.picture_size),
            sample=sample[:_SAMPLE_TOKENS],
        )
    if wanted.repository:
        push(folder, wanted.repository, step)
    serve = _serve(opened.settings, wanted)
    return Exported(
        path=folder, step=step, logit_error=error, serve=serve, repository=wanted.repository
    )


def _role(method: Outline, name: str | None) -> Role:
    trained = {role.name: role for role in method.roles if not role.frozen}
    if name is not None and name not in trained:
        raise UserError(f"this run has trained no {name}: choose from {', '.join(trained)}")
    return method.writer if name is None else trained[name]


def _card(run: Run, step: int, wanted: _Wanted) -> str:
    settings, config, folder, method = run.settings, run.config, run.folder, run.method()
    data: dict[str, object] = {"counts": None, "audits": []}
    try:
        with open_store(config, folder, writing=False) as store:
            data = {"counts": store.documents.counts(), "audits": Auditor(store, method).audits()}
            data["seen"] = corpus_seen(store.database)
            data["fingerprint"] = store.documents.fingerprint()
    except DamagedError as error:  # the weights do not depend on it
        log.warning("The card leaves out the data and the audits, since %s", error)
    verdict, evaluation = run.verdict(), HeldOut(folder.held_out).evaluation(step)
    if verdict.evidence and verdict.evidence.step == step:
        evaluation = verdict.evidence
    # A card gets published, so it leaves out the paths and addresses of the user's machines.
    values = shareable(config)
    shown = {key: values[key] for key in ("game", "reward", "train")}
    shown["train"].pop("server_url")
    shown["reward"]["source"] = PurePath(config.reward.source).name
    for term in shown["reward"]["terms"]:
        term["function"] = PurePath(term["function"]).name
    base = (
        Path(config.model.name).name if Path(config.model.location).is_dir() else config.model.name
    )
    shown = {"run": {"seed": config.run.seed}, "model": values["model"] | {"name": base}} | shown
    metadata = {"library_name": "transformers" if wanted.merged else "peft", "tags": ["spyrl"]}
    template = Path(__file__).with_name("card.md").read_text(encoding="utf-8")
    return (
        Environment(trim_blocks=True, undefined=StrictUndefined)
        .from_string(template)
        .render(
            metadata=yaml.safe_dump(metadata | ({"base_model": base} if "/" in base else {})),
            name=wanted.target.resolve().name,
            role=wanted.role.name,
            writer=method.outline.writer.name,
            model=base,
            step=step,
            task=settings.task.name,
            merged=wanted.merged,
            temperature=config.game.temperature,
            system=settings.task.system,
            picture_size=config.game.picture_size,
            dtype=wanted.dtype,
            prompt=method.message_for(wanted.role.name),
            serve=_serve(
                settings,
                replace(wanted, target=Path(wanted.repository or wanted.target.resolve().name)),
                base,
            ),
            tokens=config.game.max_output_tokens,
            input_tokens=config.game.max_document_tokens,
            greedy=not config.eval.temperature,
            verdict=verdict,
            evaluation=evaluation if step else None,
            settings=yaml.safe_dump(shown, sort_keys=False),
            **data,
        )
    )


def _serve(settings: Settings, wanted: _Wanted, base: str | None = None) -> str:
    model = settings.config.model
    # bf16 would round away the small changes that fp32 keeps. An adapter stays apart from its base.
    options = ["--host", "127.0.0.1", "--dtype", wanted.dtype if wanted.merged else "bfloat16"]
    layout = layout_of(model).get_text_config()
    if (longest := longest_context(layout)) != getattr(layout, "max_position_embeddings", None):
        options += ["--max-model-len", str(longest)]
    if wanted.merged:
        return shlex.join(["vllm", "serve", str(wanted.target), *options])
    options += ["--enable-lora", "--max-lora-rank", str(lora_room(model.lora_rank or 0))]
    options += ["--revision", model.revision] if model.revision else []
    modules = ["--lora-modules", f"trained={wanted.target}"]
    return shlex.join(["vllm", "serve", base or model.location, *options, *modules])
