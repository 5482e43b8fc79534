"""`make gpu-check`: the tests that depend on the device, then the benchmark, as one report.

It needs no network, since every model has random weights.
"""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

import torch
import typer

_TESTS = [f"tests/test_{name}.py" for name in ("device", "tree", "update", "players", "families")]
_PACKAGES = ("torch", "transformers", "peft", "deepspeed")
_SECONDS = 600
_SHOWN_LINES = 200


def main(report: Path = Path("gpu-check.md"), tiny: bool = False) -> None:
    """--tiny only tries this script out, on any machine."""
    if not (tiny or torch.cuda.is_available()):
        raise SystemExit("torch sees no GPU: check `nvidia-smi`, and that torch is a CUDA build")
    chosen = ["-k", "test_temperature_zero"] if tiny else ["--numprocesses=6"]
    steps = {
        "Tests, with real updates": ["pytest", "-q", "--tb=short", *chosen, *_TESTS],
        "Benchmark": ["benchmarks.gpu", *(["--tiny"] if tiny else [])],
    }
    sections, statuses = [f"# SpyRL's GPU check\n\n{_machine()}\n"], []
    for title, arguments in steps.items():
        print(f"{title} ...", file=sys.stderr)
        start = time.monotonic()
        passed, output = _run(arguments)
        outcome = f"{'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s"
        sections.append(f"## {title}: {outcome}\n\n```text\n{output}\n```\n")
        statuses.append(passed)
        report.write_text("\n".join(sections), encoding="utf-8")
    print(*sections, f"This report is in {report}.", sep="\n")
    raise typer.Exit(not all(statuses))


def _machine() -> str:
    versions = {each.name.lower(): each.version for each in reversed(list(distributions()))}
    software = ", ".join(f"{name} {versions.get(name, 'missing')}" for name in _PACKAGES)
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    gpus = ", ".join(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)" for card in cards)
    return (
        f"- GPUs: {gpus or 'none'}, with CUDA {torch.version.cuda}. Only the first is used.\n"
        f"- Python {platform.python_version()}, {software}"
    )


def _run(arguments: Sequence[str]) -> tuple[bool, str]:
    """Whether the module passed, and the end of its output without the user's own paths."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    try:
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env=environment | {"OMP_NUM_THREADS": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False, f"It did not end within {_SECONDS} s."
    output = done.stdout.replace(str(Path.cwd()), ".").replace(str(Path.home()), "~")
    return done.returncode == 0, "\n".join(output.splitlines()[-_SHOWN_LINES:])


if __name__ == "__main__":
    typer.run(main)
