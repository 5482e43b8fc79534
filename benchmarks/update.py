"""The prefix-tree update against unpadded rows, over a detection and a performing update.

python benchmarks/update.py [--document 1024] [--reply 96] [--games 2] [--repeats 3]
"""

import time
from random import Random
from statistics import median

import torch
import typer

from spyrl_server.game.types import Stage
from spyrl_server.prefixes import Tokens
from spyrl_server.rollout import Reply
from spyrl_server.settings import load_settings
from spyrl_trainer.advantages import Example
from spyrl_trainer.learner import Learner

PLAYERS, MASK, INSTRUCTION_TOKENS, ROLE_TOKENS = 5, 0.2, 64, 48


def game(stage: Stage, document_tokens: int, reply_tokens: int, random: Random) -> list[Example]:
    """Random tokens in the shape of a real game's."""

    def tokens(count: int) -> Tokens:
        return tuple(random.randrange(100, 30_000) for _ in range(count))

    document, instruction = tokens(document_tokens), tokens(INSTRUCTION_TOKENS)
    if stage is Stage.DETECTION:
        prompts = [document + instruction + tokens(PLAYERS * reply_tokens)] * PLAYERS
    else:
        hidden = round(MASK * document_tokens)
        start = random.randrange(document_tokens - hidden)
        masked = document[:start] + tokens(3) + document[start + hidden :]
        civilian, spy = (view + instruction + tokens(ROLE_TOKENS) for view in (document, masked))
        prompts = [civilian] * (PLAYERS - 1) + [spy]
    replies = [
        Reply(prompt + tokens(reply_tokens), (-10.0,) * reply_tokens, 0) for prompt in prompts
    ]
    return [Example(stage, (reply,), random.gauss(0, 1)) for reply in replies]


def seconds(learner: Learner, stage: Stage, games: list[list[Example]]) -> float:
    start = time.perf_counter()
    learner.update(games)  # it reads its loss back, so a GPU has finished too
    return time.perf_counter() - start


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    document: int = 1024,
    reply: int = 96,
    games: int = 2,
    repeats: int = 3,
) -> None:
    random = Random(0)
    played = {
        stage: [game(stage, document, reply, random) for _ in range(games)] for stage in Stage
    }
    common = [f"model.name={model}", "train.minibatches=1"]
    tree, rows = (
        Learner(load_settings("summarization", [*common, f"train.prefix_tree={on}"]).config)
        for on in (True, False)
    )
    for learner in (tree, rows):
        seconds(learner, Stage.PERFORMING, [game(Stage.PERFORMING, 64, 8, random)])  # warm up
    # The two take turns, so that a noisy machine slows both alike.
    timings = [
        {
            stage: (seconds(tree, stage, own), seconds(rows, stage, own))
            for stage, own in played.items()
        }
        for _ in range(repeats)
    ]
    network = tree.network
    print(f"{model}, {network.dtype} on {network.device}, {torch.get_num_threads()} threads")
    print(f"{games} games of {document}-token documents and {reply}-token replies\n")
    print("| Update | Tree | Rows | Ratio (range) |\n|---|---|---|---|")
    for name, stages in [*((stage.value, [stage]) for stage in Stage), ("the pair", list(Stage))]:
        ours, theirs = ([sum(run[s][side] for s in stages) for run in timings] for side in (0, 1))
        ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
        spread = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {median(ours):.1f} s | {median(theirs):.1f} s | {spread} |")


if __name__ == "__main__":
    typer.run(main)
