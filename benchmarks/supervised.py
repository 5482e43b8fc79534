"""The supervised control: the demo's adapter, taught for one epoch on people's summaries.

    python -m benchmarks.supervised LABELLED.jsonl TEST.jsonl FOLDER

Each row has a `text`, and a labelled row has `references` too. FOLDER gets starting.jsonl and
supervised.jsonl: the test rows, each with a model's greedy `output` and whether it `ran_out`.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import torch

from spyrl_server.config.settings import load_settings
from spyrl_server.episode.roles import PERFORMER
from spyrl_server.sampling.prompts import Prompter
from spyrl_trainer.launch.methods import method_of
from spyrl_trainer.launch.players import prompter_for
from spyrl_trainer.model.head import Query
from spyrl_trainer.model.policy_model import PolicyModel, answers_to

EXAMPLES_A_STEP, LEARNING_RATE, WRITTEN_AT_ONCE = 8, 6e-4, 25


def main(labelled: Path, test: Path, folder: Path, *, start: bool = True) -> None:
    settings = load_settings("demo", [])
    prompter = prompter_for(method_of(settings))
    policy_model = PolicyModel(settings.config.model, [PERFORMER], tree=False)
    rows = [json.loads(line) for line in test.read_text().splitlines()]
    folder.mkdir(parents=True, exist_ok=True)

    def save(name: str) -> None:
        written = _outputs(policy_model, prompter, [row["text"] for row in rows])
        lines = (
            json.dumps(row | {"output": output, "ran_out": ran_out}) + "\n"
            for row, (output, ran_out) in zip(rows, written, strict=True)
        )
        (folder / f"{name}.jsonl").write_text("".join(lines))

    if start:
        save("starting")  # a new adapter changes nothing
    examples = [json.loads(line) for line in labelled.read_text().splitlines()]
    items = [_lesson(prompter, row["text"], row["references"][0]) for row in examples]
    _teach(policy_model, items)
    save("supervised")


def _lesson(prompter: Prompter, text: str, summary: str) -> Query:
    """The summary and the token that ends it, as the reply to the plain prompt."""
    reply = (*prompter.tokenizer.text(summary), max(prompter.tokenizer.end_tokens))
    return Query(prompter.plain(prompter.document(text)) + reply[:-1], reply)


def _teach(policy_model: PolicyModel, items: list[Query]) -> None:
    # The adapter learns in fp32, since bf16 would round most of a step away.
    parameters = list(policy_model.trained[policy_model.adapters[0]].values())
    for parameter in parameters:
        parameter.data = parameter.data.float()
    optimizer = torch.optim.AdamW(parameters, lr=LEARNING_RATE, weight_decay=0.0)
    Random(0).shuffle(items)
    for start in range(0, len(items), EXAMPLES_A_STEP):
        batch = items[start : start + EXAMPLES_A_STEP]
        tokens = sum(len(item.tokens) for item in batch)
        for item in batch:
            (-answers_to(policy_model, [item])[0].sum() / tokens).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()


def _outputs(
    policy_model: PolicyModel, prompter: Prompter, texts: Sequence[str]
) -> Iterator[tuple[str, bool]]:
    """Each text's greedy output, and whether it ran into the limit."""
    ends = sorted(prompter.tokenizer.end_tokens)
    for start in range(0, len(texts), WRITTEN_AT_ONCE):
        batch = texts[start : start + WRITTEN_AT_ONCE]
        prompts = [prompter.plain(prompter.document(text)) for text in batch]
        width = max(map(len, prompts))
        tokens = torch.tensor([[-1] * (width - len(each)) + list(each) for each in prompts])
        written = policy_model.model.generate(
            input_ids=tokens.clamp(min=0).to(policy_model.device),
            attention_mask=(tokens >= 0).to(policy_model.device),
            max_new_tokens=prompter.game.max_output_tokens,
            do_sample=False,
            eos_token_id=ends,
            pad_token_id=ends[0],
        )
        for reply in written[:, width:].tolist():
            yield prompter.tokenizer.decode(tuple(reply)).strip(), reply[-1] not in ends


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
