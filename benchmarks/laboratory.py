"""A world small enough that the truth can be counted.

A document states six facts, one of each kind, and a summary should repeat them. The model is made
here: it gets about half of them right and invents the rest, and has a faint idea of what matches.

python -m benchmarks.laboratory FOLDER [KEY=VALUE]...
"""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random
from statistics import fmean

import torch
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from spyrl_server.config.folder import RunFolder
from spyrl_server.config.task import MARKER
from spyrl_server.evaluation.held_out import HeldOut

KINDS = [
    [kind + letter for letter in "abcdef"]
    for kind in ("actor", "deed", "thing", "place", "time", "cause")
]
_OTHER_WORDS = f"end unknown <facts> </facts> {MARKER} Summarize > Match? reply No Yes N/A"
WORDS = [*_OTHER_WORDS.split(), *"123456789", *chain(*KINDS)]
_IDS = {word: number for number, word in enumerate(WORDS)}

_TASK = {
    "tag": "facts",
    "game": {"think": False, "ballot": "scored", "max_document_tokens": len(KINDS)},
    "plain": "Summarize",
    "perform": "Summarize",
    "vote": "{{ outputs | join(' ') }}",
    "match": "{{ output }} Match?",
    # The model reads an output as it would a document, and so recalls some of what it says.
    "read": "<facts> {{ output | replace('>', '') }} </facts> Summarize",
    "fouls": {"ran_out": False},  # every summary has as many facts as the limit allows
    "score": "truth.py:true_share",
}
_TRUTH = """def true_share(document, output):
    return len(set(output.split()) & set(document.split())) / len(document.split())
"""
_CONFIG = {
    "run": {"steps": 40, "checkpoint_every": 100},
    "game": {"mask": 0.5, "voters": 16, "max_output_tokens": len(KINDS)},
    "train": {"games_per_step": 24, "lr": 1e-3, "kl": 0.0}
    | {"max_staleness": 0, "gradient_checkpointing": False, "smoothing": 0.5}
    | {"head_start": 8, "minibatches": 4, "schedule": "strict"}
    | {"gate": {"accuracy_to_perform": 0.4, "error_to_detect": 0.7, "min_updates": 2}},
    # The model's errors are in its sampling: its likeliest fact is mostly right from the start.
    "eval": {"documents": 200, "every": 100, "temperature": 1.0},
    "server": {"port": 0},
}


@dataclass(frozen=True)
class Outcome:
    before: float
    after: float
    detection: float


def build(folder: Path) -> Path:
    """Make the model, the documents and the config, and return the config's path."""
    _save_model(folder / "model")
    random = Random(0)
    lines = (json.dumps(" ".join(map(random.choice, KINDS))) for _ in range(2000))
    (folder / "documents.jsonl").write_text("\n".join(lines))
    (folder / "truth.py").write_text(_TRUTH)
    (folder / "facts.yaml").write_text(yaml.safe_dump(_TASK))
    model = {"name": str(folder / "model"), "policies": "separate", "lora_rank": 8}
    places = {
        "model": model | {"dtype": "float32"},
        "data": {"paths": [str(folder / "documents.jsonl")], "held_out": 0.15},
        "task": str(folder / "facts.yaml"),
    }
    (folder / "laboratory.yaml").write_text(yaml.safe_dump(_CONFIG | places))
    return folder / "laboratory.yaml"


def train(config: Path, run: Path, *overrides: str) -> Outcome:
    """Through `spyrl run`, as a user would."""
    command = [sys.executable, "-m", "spyrl_trainer.cli", "run", str(config), f"run.dir={run}"]
    result = subprocess.run([*command, *overrides, "--json"], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    summary = json.loads(result.stdout)
    detection = (summary["detection_after"] or {"accuracy": math.nan})["accuracy"]
    return Outcome(quality(run, 0), quality(run, summary["step"]), detection)


def quality(run: Path, step: int, *, confirming: bool = False) -> float:
    """The share of a held-out document's facts that its summary states."""
    held_out = HeldOut(RunFolder(run).held_out)
    outputs = (held_out.confirmation if confirming else held_out).outputs(step)
    true = (set(each.output.split()) & set(each.document.split()) for each in outputs)
    return fmean(len(facts) / len(KINDS) for facts in true)


def _save_model(folder: Path) -> None:
    torch.manual_seed(0)
    shape = {
        "vocab_size": len(WORDS),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "tie_word_embeddings": True,
        "initializer_range": 0.1,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
        "bos_token_id": None,
        "eos_token_id": _IDS["end"],
    }
    model = LlamaForCausalLM(LlamaConfig.from_dict(shape))
    optimizer, random, steps = torch.optim.AdamW(model.parameters(), fused=True), Random(0), 2000
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(steps):
        _lesson_loss(model, random).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel(_IDS, unk_token="unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="end", chat_template="{{ messages[0].content }} reply"
    ).save_pretrained(folder)


def _lesson_loss(model: LlamaForCausalLM, random: Random) -> Tensor:
    """On one batch of summaries to write, and one of summaries to check."""
    hidden = random.choice([0, random.randint(1, len(KINDS))])
    writing, checking, truth = [], [], []
    for _ in range(16):
        view, summary = _view_and_summary(random, hidden)
        writing.append(["<facts>", *view, "</facts>", "Summarize", "reply", *summary])
        view, summary = _view_and_summary(random, 0)
        checking.append(["<facts>", *view, "</facts>", ">", *summary, "Match?", "reply"])
        truth.append([fact in view for fact in summary])

    written = _encoded(writing)
    logits = model(written[:, :-1]).logits[:, -len(KINDS) :]
    loss = cross_entropy(logits.flatten(0, 1), written[:, -len(KINDS) :].flatten())

    # It learns to tell each true fact as it reads it. Its closing Yes or No is only faintly right.
    answers = model(_encoded(checking)).logits[:, -len(KINDS) - 2 :, [_IDS["No"], _IDS["Yes"]]]
    is_true = torch.tensor(truth).long()
    faint = 0.35 + 0.3 * one_hot(is_true, 2).float().mean(1)
    each_fact = cross_entropy(answers[:, : len(KINDS)].flatten(0, 1), is_true.flatten())
    return loss + each_fact + 4 * cross_entropy(answers[:, -1], faint)


def _view_and_summary(random: Random, hidden: int) -> tuple[list[str], list[str]]:
    view = [random.choice(kind) for kind in KINDS]
    if hidden:
        start = random.randint(0, len(view) - hidden)
        view[start : start + hidden] = [MARKER]
    recalled = [fact for fact in view if random.random() < 0.35]
    return view, [next((f for f in recalled if f in kind), random.choice(kind)) for kind in KINDS]


def _encoded(rows: list[list[str]]) -> Tensor:
    return torch.tensor([[_IDS[word] for word in row] for row in rows])


if __name__ == "__main__":
    place = Path(sys.argv[1]).resolve()
    print(train(build(place), place / "run", *sys.argv[2:]))
