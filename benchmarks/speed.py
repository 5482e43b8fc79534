"""SpyRL beside TRL, `generate` and vLLM. The sides take turns, so noise slows them alike.

python -m benchmarks.speed [--repeats 3] [--vllm PROGRAM] [--only NAME]...
"""

import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.metadata import version
from statistics import median
from tempfile import TemporaryFile

import typer

from benchmarks.shapes import Shape

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_OPENMP_AS_IT_COMES = {"GOMP_SPINCOUNT": "300000"}
"""A peer's process imports SpyRL, whose threads sleep as they wait. This undoes that for it."""


@dataclass(frozen=True)
class Comparison:
    title: str
    shape: Shape
    ours: str
    theirs: str
    target: float


@dataclass(frozen=True)
class Measured:
    seconds: float
    gibibytes: float


def comparisons(model: str) -> dict[str, Comparison]:
    usual, long = Shape(model, 800, 64, 1), Shape(model, 4000, 256, 1, checkpointing=True)
    writing, many = Shape(model, 48, 256, 1, "writing"), replace(usual, games=4)
    whole, update = ("our_end_to_end", "trl_end_to_end"), ("our_update", "trl_update")
    return {
        "whole": Comparison("A pair of updates with play, against TRL", many, *whole, 12),
        "reader": Comparison(
            "Two updates of the reader game, with play", replace(usual, task="reader"), *whole, 4
        ),
        "r-zero": Comparison("A round of R-Zero", Shape(model, 96, 64, 1, "r-zero"), *whole, 2),
        "r-zero-4": Comparison("A round of R-Zero", Shape(model, 96, 64, 4, "r-zero"), *whole, 2),
        "update": Comparison("The updates alone", replace(usual, checkpointing=True), *update, 4),
        "long": Comparison("The updates alone", long, *update, 4),
        "writing": Comparison("Writing, with play", writing, *whole, 1.5),
        "generate": Comparison(
            "Sampling 1,000 tokens, against `generate`",
            many,
            "our_sampling",
            "generate_sampling",
            2,
        ),
        "vllm": Comparison("The same, against vLLM", many, "our_sampling", "vllm_sampling", 1.3),
    }


def measure(name: str, shape: Shape) -> Measured:
    command = [sys.executable, "-m", "benchmarks.measures", name, json.dumps(vars(shape))]
    with TemporaryFile() as output, TemporaryFile() as errors:
        peers = {} if name.startswith("our_") else _OPENMP_AS_IT_COMES
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | peers)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        for file in (output, errors):
            file.seek(0)
        if process.returncode:
            raise RuntimeError(errors.read().decode())
        unit = 2**30 if sys.platform == "darwin" else 2**20
        return Measured(float(output.read().split()[-1]), usage.ru_maxrss / unit)


def compare(each: Comparison, repeats: int) -> str:
    turns = [
        (measure(each.ours, each.shape), measure(each.theirs, each.shape)) for _ in range(repeats)
    ]
    ratios = [theirs.seconds / ours.seconds for ours, theirs in turns]
    sides = [
        f"{median(m.seconds for m in side):.1f} s, {max(m.gibibytes for m in side):.1f} GiB"
        for side in zip(*turns, strict=True)
    ]
    ratio = f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
    shape = f"{each.shape.document:,} / {each.shape.reply} / {each.shape.games}"
    return f"| {' | '.join([each.title, shape, *sides, ratio, f'{each.target:g}x'])} |"


def growth(model: str) -> None:
    small = Shape(model, 200, 32, 1, checkpointing=True)
    print("\n| A pair of updates with play | Time | Peak memory |\n|---|---|---|")
    for title, shape in {
        "200-token documents, 32-token replies, 1 game": small,
        "10 times the document": replace(small, document=2000),
        "10 times the games": replace(small, games=10),
    }.items():
        found = measure("our_end_to_end", shape)
        print(f"| {title} | {found.seconds:.1f} s | {found.gibibytes:.1f} GiB |", flush=True)


def main(
    repeats: int = 3, vllm: str = "", only: list[str] | None = None, model: str = MODEL
) -> None:
    wanted = only or [*comparisons(model), "growth"]
    os.environ["SPEED_VLLM"] = vllm
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "trl"))
    print(f"{model} on {os.cpu_count()} {platform.machine()} cores; {versions}\n")
    print("| Measure | Document / reply / games | SpyRL | Peer | Ratio (range) | Target |")
    print("|---" * 6 + "|")
    for name, each in comparisons(model).items():
        if name in wanted and (vllm or name != "vllm"):
            print(compare(each, repeats), flush=True)
    if "growth" in wanted:
        growth(model)


if __name__ == "__main__":
    typer.run(main)
