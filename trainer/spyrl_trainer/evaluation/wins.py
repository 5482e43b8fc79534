"""Win rates from a judge's preferences, as they are and with length controlled."""

from collections.abc import Sequence

from pydantic import BaseModel
lazy from scipy.stats import linregress, t

from spyrl_server.evaluation.estimates import CONFIDENCE, Estimate, share_of
from spyrl_server.measures.overlap import words
from spyrl_server.sampling.judge import LOSS, TIE, WIN


class WinRate(BaseModel):
    """How often a judge prefers our outputs, on one dimension."""

    wins: int
    ties: int
    losses: int
    rate: Estimate
    """A tie is half a win."""
    length_controlled: Estimate | None
    """It is None if the lengths cannot be told apart from the models."""


def win_rate(outcomes: Sequence[float], pairs: Sequence[tuple[str, str]]) -> WinRate:
    """`pairs` are our output and theirs, for each outcome."""
    lengths = [(len(words(ours)), len(words(theirs))) for ours, theirs in pairs]
    gaps = [(ours - theirs) / max(1, ours + theirs) for ours, theirs in lengths]
    return WinRate(
        wins=outcomes.count(WIN),
        ties=outcomes.count(TIE),
        losses=outcomes.count(LOSS),
        rate=share_of(outcomes),
        length_controlled=_at_equal_length(outcomes, gaps),
    )


def _at_equal_length(outcomes: Sequence[float], gaps: Sequence[float]) -> Estimate | None:
    """The intercept of the outcome's regression on the relative difference in length."""
    if not any(gaps):
        return share_of(outcomes)
    # Where one side is always the longer, equal length is beyond the data.
    if len(gaps) < 3 or not min(gaps) <= 0 <= max(gaps):
        return None
    if len(set(outcomes)) == 1:
        return share_of(outcomes)
    line = linregress(gaps, outcomes)
    margin = t.ppf((1 + CONFIDENCE) / 2, len(gaps) - 2) * line.intercept_stderr
    low, mean, high = (min(1, max(0, line.intercept + side * margin)) for side in (-1, 0, 1))
    return Estimate(mean=mean, low=low, high=high)
