"""What an update's games and loss come to, and metrics.jsonl."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from spyrl_server.episode.rollout import Rollout
from spyrl_server.episode.training_items import roles_with_signal
from spyrl_server.files import write_atomically
from spyrl_server.records import Metrics, Update
from spyrl_trainer.update.planning import Plan
lazy from spyrl_trainer.update.learner import Report


def measure(
    step: int, games: Sequence[Rollout], plan: Plan, report: Report, writer: str, seconds: float
) -> Update:
    written = [sample for game in games for sample in game.samples_of(writer)]
    lengths = [sample.tokens for sample in written]
    named = {name: plan.figures[name] for name in Metrics.NAMED_FIGURES if name in plan.figures}
    metrics = Metrics(
        step=step,
        phase=plan.phase,
        empty_rate=fmean([not sample.text for sample in written] or [0]),
        games=len(games),
        games_without_signal=len(games) - sum(bool(roles_with_signal(g)) for g in plan.items),
        output_tokens=fmean(lengths or [0]),
        seconds=seconds,
        game_tokens=sum(game.tokens for game in games),
        figures={name: value for name, value in plan.figures.items() if name not in named},
        **named | vars(report),
    )
    return Update(metrics=metrics, games=[game.game for game in games])


def rewrite_log(path: Path, history: Sequence[Update]) -> None:
    write_atomically(path, "".join(map(_line, history)))


def append_to_log(path: Path, update: Update) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(_line(update))


def read_log(path: Path) -> list[Metrics]:
    """A line that is still being written is left out."""
    *lines, _ = (path.read_bytes() if path.is_file() else b"").split(b"\n")
    return [Metrics.model_validate_json(line) for line in lines]


def _line(update: Update) -> str:
    return update.metrics.model_dump_json() + "\n"
