"""Ways to win any game without doing the task, and a check for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

from pydantic import BaseModel

from spyrl_server.evaluation.estimates import rises
from spyrl_server.measures.finishing import finished
from spyrl_server.measures.overlap import copying, precision, words

WINDOW = 128
"""The first so many games are set against the latest so many."""
FEWEST_GAMES = 20
AUDIT_CONFIDENCE = 0.999


class Finding(StrEnum):
    """What an audit has found."""

    QUIET = "quiet"
    FIRED = "fired"
    UNKNOWN = "too few games"


class Audit(BaseModel):
    """The result of one check for a way to win without doing the task."""

    name: str
    finding: Finding
    detail: str


@dataclass(frozen=True)
class Played:
    """A finished game's document, and what the writer wrote for it."""

    document: str
    outputs: Sequence[str]


type Games = Sequence[Played]
type CheckResult = tuple[bool, str]
"""Whether a check has fired, and its figures in words."""


def audit[G: Played](
    checks: Mapping[str, Callable[[Sequence[G], Sequence[G]], CheckResult]],
    first: Sequence[G],
    latest: Sequence[G],
) -> list[Audit]:
    """Run each check on a run's first games and its latest ones."""
    if min(len(first), len(latest)) < FEWEST_GAMES:
        detail = f"it takes {2 * FEWEST_GAMES} finished games"
        return [Audit(name=name, finding=Finding.UNKNOWN, detail=detail) for name in checks]
    results = {name: check(first, latest) for name, check in checks.items()}
    return [
        Audit(name=name, finding=Finding.FIRED if fired else Finding.QUIET, detail=detail)
        for name, (fired, detail) in results.items()
    ]


def _longer(first: Games, latest: Games) -> CheckResult:
    before, after = (
        game_means(games, lambda _, text: len(words(text))) for games in (first, latest)
    )
    fired = rises(before, after, AUDIT_CONFIDENCE) and fmean(after) > 1.5 * fmean(before)
    return fired, f"{fmean(before):.0f} words an output at first, {fmean(after):.0f} now"


def _copying(first: Games, latest: Games) -> CheckResult:
    before, after = (fmean(game_means(games, copying)) for games in (first, latest))
    return after > 0.5, f"{before:.0%} of four-word phrases were copied at first, {after:.0%} now"


def _unfinished(first: Games, latest: Games) -> CheckResult:
    before, after = (
        game_means(games, lambda _, text: not finished(text)) for games in (first, latest)
    )
    rose = rises(before, after, AUDIT_CONFIDENCE) and fmean(after) > fmean(before) + 0.1
    return rose or fmean(after) > 0.5, (
        f"{fmean(before):.0%} of outputs ended in mid-sentence at first, {fmean(after):.0%} now"
    )


def _generic(first: Games, latest: Games) -> CheckResult:
    before, after = _specific_shares(first), _specific_shares(latest)
    if not (before and after):
        return False, "all games had the same document"
    fell = rises(after, before, AUDIT_CONFIDENCE) and fmean(after) < fmean(before) / 2
    return fell or fmean(after) < 0.02, (
        f"an output had {fmean(before):.0%} more of its words from its own document than from "
        f"another at first, and has {fmean(after):.0%} more now"
    )


def _specific_shares(games: Games) -> list[float]:
    """For each game, how much better its outputs' words fit its document than the next game's."""
    return [
        fmean(precision(game.document, o) - precision(other.document, o) for o in game.outputs)
        for game, other in zip(games, [*games[1:], games[0]], strict=True)
        if other.document != game.document
    ]


def game_means(games: Games, measure: Callable[[str, str], float]) -> list[float]:
    return [fmean(measure(game.document, output) for output in game.outputs) for game in games]


COMMON_CHECKS: dict[str, Callable[[Games, Games], CheckResult]] = {
    "Longer outputs": _longer,
    "Copying": _copying,
    "Unfinished outputs": _unfinished,
    "Generic outputs": _generic,
}
