"""R-Zero, SPICE and Absolute Zero in a world small enough that the truth can be counted.

Every question is a sum of two numbers, modulo 4. The model is made here. It gives the right answer
40% of the time, and each wrong one 20%. A held-out problem carries a name that it never proposes.

python -m benchmarks.reasoning FOLDER METHOD [SEED]... [--shuffled]
"""

import json
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
import yaml
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import spyrl
from spyrl_server.evaluation.held_out import HeldOut
from spyrl_server.methods.absolute_zero.tasks import Call, Kind, ProgramTask

METHODS = {"r-zero": "RZero", "spice": "Spice", "absolute-zero": "AbsoluteZero"}

_NUMBERS = range(4)
_PLAYED, _HELD_OUT = ([f"{start}{letter}z" for letter in "abcdefghijkl"] for start in "ph")
_RIGHT = 0.4

type Choice = dict[str, float]
"""The chance of each token at one place in a reply."""


def _block(label: str, content: object) -> str:
    return f"```{label}\n{content}\n```\n"


def _box(number: int) -> str:
    return rf"\boxed{{{number}}}"


def _program(name: str, addend: int) -> str:
    return f"def f(x):\n    # {name}\n    return (x + {addend}) % 4"


_PIECES = [
    *("<end>", "<unknown>", "<reply>", "<question>", "</question>", " plus ", " makes ", ": "),
    *("Solve", "Invent", "Ask", "Predict", "Propose", "Inputs", "Invert", "Induce", "?", "\n"),
    *("```python\n", "\n```\n", "def f(x):\n    # ", "\n    return (x + ", ") % 4", "\nf(", ")"),
    *(") == ", "\n</x>\n\n", "<x>\n", _block("hint", "add"), "add", *_PLAYED, *_HELD_OUT),
    *(
        piece
        for n in _NUMBERS
        for piece in (str(n), _box(n), _block("input", n), _block("output", n))
    ),
]
_TASKS = {
    "questions": {"plain": "Solve", "templates": {"invent": "Invent", "ask": "Ask"}},
    "programs": {
        "plain": "Predict",
        "templates": {"propose_deduction": "Propose", "propose_abduction": "Propose"}
        | {"propose_induction": "Inputs", "solve_abduction": "Invert", "solve_induction": "Induce"},
    },
}
_COMMON = {
    "model.dtype": "float32",
    "run.checkpoint_every": 100,
    "game.max_document_tokens": 40,
    "game.max_output_tokens": 12,
    "train": {"max_staleness": 0, "gradient_checkpointing": False, "trial": False, "kl": 0},
    # The model's errors are in its sampling: its likeliest answer is right from the start.
    "eval": {"documents": 96, "every": 100, "temperature": 1.0},
    "server.port": 0,
}
_OWN: dict[str, dict[str, Any]] = {
    "r-zero": {"run.steps": 8, "train.games_per_step": 32, "train.lr": 2e-3}
    | {"reasoning.challenger_updates": 1, "reasoning.solver_updates": 7, "model.lora_rank": 8},
    "spice": {"run.steps": 8, "train.games_per_step": 16, "train.lr": 5e-4}
    | {"reasoning.proposals": 2, "train.minibatches": 2},
    "absolute-zero": {"run.steps": 21, "train.games_per_step": 48, "train.lr": 5e-4}
    | {"reasoning": {"attempts": 4, "examples": 1, "seed_updates": 1}},
}
_SHUFFLED = """from dataclasses import replace
from random import Random

from spyrl_server.methods.{package}.game import {name}


class Shuffled({name}):
    def batch(self, games, phase, state):
        turns = [sample for game in games for sample in game.samples if sample.actions]
        terms = {{}}
        for role in self.roles:
            own = [sample.terms for sample in turns if sample.role == role.name]
            Random(games[0].game).shuffle(own)
            terms[role.name] = iter(own)

        def shuffled(sample):
            return replace(sample, terms=next(terms[sample.role])) if sample.actions else sample

        games = [replace(game, samples=tuple(map(shuffled, game.samples))) for game in games]
        return super().batch(games, phase, state)
"""


def build(folder: Path) -> None:
    """Make the model, the tasks, the documents and the held-out problems."""
    _save_model(folder / "model")
    for name, task in _TASKS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(task | {"extends": name, "tag": "x"}))
    played, held_out = (list(product(each, _NUMBERS, _NUMBERS)) for each in (_PLAYED, _HELD_OUT))
    files: dict[str, list[dict[str, object]]] = {
        "documents": [{"text": _fact(*each)} for each in played],
        "questions": [{"text": _sum(n, a, b), "answer": (a + b) % 4} for n, a, b in held_out],
        "programs": [
            {"text": _task(n, a, [b]).question(Kind.DEDUCTION), "answer": (a + b) % 4}
            for n, a, b in held_out
        ],
    }
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for method, name in METHODS.items():
        source = _SHUFFLED.format(package=method.replace("-", "_"), name=name)
        (folder / f"{name}.py").write_text(source)


def overrides_for(folder: Path, method: str) -> dict[str, Any]:
    """What turns a method's shipped config into the laboratory's."""
    task = "programs" if method == "absolute-zero" else "questions"
    places = {
        "model.name": folder / "model",
        "task": folder / f"{task}.yaml",
        "data.paths": [folder / "documents.jsonl"] * (method == "spice"),
        "data.held_out_paths": [folder / f"{task}.jsonl"],
    }
    return _COMMON | _OWN[method] | places


def train(folder: Path, method: str, seed: int, *, shuffled: bool = False) -> spyrl.Run:
    """Through the game server and the trainer. The control deals each role's rewards at random."""
    name = f"{method}-{'shuffled-' * shuffled}{seed}"
    overrides = overrides_for(folder, method) | {"run.dir": folder / name, "run.seed": seed}
    if shuffled:
        overrides["reward.source"] = f"{folder / METHODS[method]}.py:Shuffled"
    return spyrl.run(method, overrides)


def accuracy(run: spyrl.Run, step: int) -> float:
    """The share of held-out answers that are true, worked out here from each problem's text."""

    def is_true(problem: str, output: str) -> bool:
        first, second = map(int, re.findall(r"\d", problem.replace("% 4", "")))
        return re.findall(r"\d", output) == [str((first + second) % 4)]

    outputs = HeldOut(run.folder.held_out).outputs(step)
    return fmean(is_true(each.document, each.output) for each in outputs)


def _sum(name: str, first: int, second: int) -> str:
    return f"{name}: {first} plus {second}"


def _fact(name: str, first: int, second: int) -> str:
    return f"{_sum(name, first, second)} makes {(first + second) % 4}"


def _task(name: str, addend: int, inputs: list[int]) -> ProgramTask:
    calls = tuple(Call(str(each), str((each + addend) % 4)) for each in inputs)
    return ProgramTask(_program(name, addend), calls, "add")


def _lessons(random: Random) -> Iterator[tuple[str | None, str, list[Choice]]]:
    """For each kind of prompt, a document, an instruction and the reply that is taught."""

    def sure(*pieces: str) -> list[Choice]:
        return [{piece: 1.0} for piece in pieces]

    def any_of(pieces: list[str]) -> list[Choice]:
        return [dict.fromkeys(pieces, 1 / len(pieces))]

    def faint(pieces: list[str], right: int) -> list[Choice]:
        return [dict.fromkeys(pieces, (1 - _RIGHT) / 3) | {pieces[right % 4]: _RIGHT}]

    def question(name: list[Choice], first: list[Choice], second: list[Choice]) -> list[Choice]:
        sums = name + sure(": ") + first + sure(" plus ") + second
        return sure("<question>") + sums + sure("</question>")

    def program(addend: list[Choice]) -> list[Choice]:
        start = sure("```python\n", "def f(x):\n    # ") + any_of(_PLAYED)
        return start + sure("\n    return (x + ") + addend + sure(") % 4", "\n```\n")

    digits, boxes = [str(n) for n in _NUMBERS], [_box(n) for n in _NUMBERS]
    inputs, outputs = ([_block(label, n) for n in _NUMBERS] for label in ("input", "output"))
    for _ in range(8):
        name, (a, b) = random.choice(_PLAYED + _HELD_OUT), random.choices(_NUMBERS, k=2)
        task = _task(name, a, [b, *random.choices(_NUMBERS, k=4)])
        yield _sum(name, a, b), "Solve", faint(boxes, a + b)
        yield task.question(Kind.DEDUCTION), "Predict", faint(outputs, a + b)
        yield task.question(Kind.ABDUCTION), "Invert", faint(inputs, b)
    invented = question(any_of(_PLAYED), any_of(digits), any_of(digits)) + any_of(boxes)
    yield None, "Invent", invented
    for _ in range(3):
        name, (a, b) = random.choice(_PLAYED), random.choices(_NUMBERS, k=2)
        asked = question(sure(name), sure(str(a)), sure(str(b))) + sure(boxes[(a + b) % 4])
        yield _fact(name, a, b), "Ask", asked
    example, shown = random.choice(
        [(task.as_example(), task.program), ("def f(x):\n\nf(??) == ??", "??\n??")]
    )
    yield example, "Propose", program(any_of(digits)) + any_of(inputs)
    yield shown, "Inputs", any_of(inputs) * 10 + sure(_block("hint", "add"))
    yield task.question(Kind.INDUCTION), "Induce", program(any_of(digits))


def _save_model(folder: Path) -> None:
    ids = {piece: number for number, piece in enumerate(_PIECES)}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<unknown>"))
    pieces = "|".join(map(re.escape, sorted(_PIECES, key=len, reverse=True)))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(pieces), "isolated")
    tokenizer.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<end>",
        chat_template="{{ messages[0].content }}<reply>",
    ).save_pretrained(folder)

    torch.manual_seed(0)
    shape = {"vocab_size": len(ids), "hidden_size": 64, "intermediate_size": 128}
    shape |= {"num_hidden_layers": 2, "num_attention_heads": 2, "eos_token_id": ids["<end>"]}
    model = LlamaForCausalLM(LlamaConfig.from_dict(shape | {"initializer_range": 0.1}))
    optimizer, random, steps = torch.optim.AdamW(model.parameters(), fused=True), Random(0), 700
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(steps):
        _lesson_loss(model, tokenizer, random).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def _lesson_loss(model: LlamaForCausalLM, tokenizer: Tokenizer, random: Random) -> torch.Tensor:
    """The cross-entropy to the chances that are taught, which is far less noisy than to samples."""
    rows: list[list[int]] = []
    taught = []
    for document, instruction, reply in _lessons(random):
        opening = "" if document is None else f"<x>\n{document}\n</x>\n\n"
        row = tokenizer.encode(f"{opening}{instruction}<reply>").ids
        for choice in [*reply, {"<end>": 1.0}]:
            chances = {_PIECES.index(piece): chance for piece, chance in choice.items()}
            # A faint preference makes a faint gradient, so it is given more weight.
            weight = 10 if len(set(choice.values())) > 1 else 1
            taught += [(len(rows), len(row) - 1, t, weight * c) for t, c in chances.items()]
            row += random.choices(list(chances), list(chances.values()))
        rows.append(row)
    *places, weights = map(torch.tensor, zip(*taught, strict=True))
    width = max(map(len, rows))
    logits = model(torch.tensor([row + [0] * (width - len(row)) for row in rows])).logits
    loss: torch.Tensor = -(logits.log_softmax(-1)[tuple(places)] * weights).sum() / weights.sum()
    return loss


if __name__ == "__main__":
    place, chosen = Path(sys.argv[1]).resolve(), sys.argv[2]
    if not (place / "model").is_dir():
        build(place)
    for number in filter(str.isdigit, sys.argv[3:]):
        done = train(place, chosen, int(number), shuffled="--shuffled" in sys.argv)
        before, after = (accuracy(done, step) for step in (0, len(done.metrics())))
        print(f"{done.path.name}: {before:.0%} -> {after:.0%}")
