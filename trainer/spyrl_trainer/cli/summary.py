"""The closing summary: what changed, with how sure we can be, and where the results are."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from shutil import which
from statistics import fmean

from pydantic import BaseModel

from spyrl_server.config import Config
from spyrl_server.folder import RunFolder
from spyrl_server.game.types import Stage
from spyrl_server.players import adapter_for
from spyrl_server.records import HeldOutOutput, Metrics, Phase
from spyrl_trainer.checkpoints import State
from spyrl_trainer.evaluation.held_out import HeldOut
from spyrl_trainer.evaluation.overlap import Estimate, coverage, estimate, precision

_LAST_GAMES = 100
_EXAMPLES = 3
_MEASURES: dict[str, Callable[[str, str], float]] = {
    "coverage": coverage,
    "precision": precision,
    "words": lambda _source, output: len(output.split()),
}


class Detection(BaseModel):
    accuracy: float
    games: int


class Change(BaseModel):
    before: float
    after: float
    difference: Estimate


class Pair(BaseModel):
    document: str
    before: str
    after: str


class Summary(BaseModel):
    step: int
    steps: int
    updates: dict[Phase, int]
    chance: float
    detection_before: Detection | None
    detection_after: Detection | None
    held_out_documents: int
    held_out: dict[str, Change]
    examples: list[Pair]
    model: Path | None
    reopen: str


def summarize(config: Config, folder: RunFolder, state: State) -> Summary:
    history = [update.metrics for update in state.history]
    held_out = HeldOut(folder.held_out)
    pairs = _pairs(held_out.read(0) or [], held_out.read(state.step) or []) if history else []
    return Summary(
        step=state.step,
        steps=config.run.steps,
        updates=Counter(each.phase for each in history),
        chance=1 / config.game.players,
        detection_before=_detection(history[:1]),
        detection_after=_detection(history[-_LAST_GAMES // config.train.games_per_step :]),
        held_out_documents=len(pairs),
        held_out={name: _change(measure, pairs) for name, measure in _MEASURES.items() if pairs},
        examples=pairs[:_EXAMPLES],
        model=_performer(config, folder),
        reopen=shlex.join([_program(), "serve", str(folder.path)]),
    )


def print_summary(summary: Summary) -> None:
    phases = ", ".join(f"{count} {phase}" for phase, count in summary.updates.items())
    print(
        f"\nTrained {summary.step} of {summary.steps} updates" + (f": {phases}." if phases else ".")
    )
    if summary.step < summary.steps:
        print("The run is saved. The same command resumes it.")
    if (first := summary.detection_before) and (last := summary.detection_after):
        print(f"\nDetection accuracy (chance is {summary.chance:.0%})")
        print(f"  before  {first.accuracy:4.0%}  over the first {first.games} games")
        print(f"  after   {last.accuracy:4.0%}  over the last {last.games} games")
    if summary.held_out:
        print(
            f"\nOn {summary.held_out_documents} held-out documents, before -> after (95% interval)"
        )
    for name, change in summary.held_out.items():
        mean, margin = change.difference.mean, change.difference.margin
        verdict = "within noise" if abs(mean) <= margin else "up" if mean > 0 else "down"
        figures = f"{change.before:6.2f} -> {change.after:6.2f}  ({mean:+.2f} +/- {margin:.2f})"
        print(f"  {name:<10}{figures}  {verdict}")
    for pair in summary.examples:
        print()
        for label, text in pair:
            print(f"  {label:<9}{_one_line(text)}")
    if summary.model:
        print(f"\nThe performer is in {summary.model}\nReopen the run with: {summary.reopen}")


def _performer(config: Config, folder: RunFolder) -> Path | None:
    published = folder.published()
    if not published:
        return None
    return published[max(published)] / (adapter_for(config.model, Stage.PERFORMING) or "")


def _pairs(before: Sequence[HeldOutOutput], after: Sequence[HeldOutOutput]) -> list[Pair]:
    later = {each.document_id: each.output for each in after}
    return [
        Pair(document=each.document, before=each.output, after=later[each.document_id])
        for each in before
        if each.document_id in later
    ]


def _change(measure: Callable[[str, str], float], pairs: Sequence[Pair]) -> Change:
    before = [measure(pair.document, pair.before) for pair in pairs]
    after = [measure(pair.document, pair.after) for pair in pairs]
    difference = estimate([new - old for old, new in zip(before, after, strict=True)])
    return Change(before=fmean(before), after=fmean(after), difference=difference)


def _detection(updates: Sequence[Metrics]) -> Detection | None:
    if not updates:
        return None
    accuracy = fmean(each.detection_accuracy for each in updates)
    return Detection(accuracy=accuracy, games=sum(each.games for each in updates))


def _one_line(text: str) -> str:
    """Only what the terminal can show: no control characters, and nothing beyond its encoding."""
    encoding = sys.stdout.encoding
    text = text.encode(encoding, "replace").decode(encoding)
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return line if len(line) <= 240 else line[:237] + "..."


def _program() -> str:
    """This command as the user's shell can find it, which under `make` is not by its name."""
    path = Path(sys.argv[0])
    if path.name != "spyrl" or which("spyrl") == str(path):
        return "spyrl"
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
