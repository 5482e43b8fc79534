"""Figures with their confidence intervals."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from pydantic import BaseModel
lazy from scipy.special import stdtrit

CONFIDENCE = 0.95


class Estimate(BaseModel, frozen=True):
    """A mean with its confidence interval."""

    mean: float
    low: float | None
    """Both bounds are None where a single value gives no interval."""
    high: float | None

    def above(self, level: float) -> bool:
        return self.low is not None and self.low > level

    def below(self, level: float) -> bool:
        return self.high is not None and self.high < level

    def __format__(self, spec: str) -> str:
        bounds = "no interval" if self.low is None else f"{self.low:{spec}} to {self.high:{spec}}"
        return f"{self.mean:{spec}} ({bounds})"


def mean_of(values: Sequence[float], confidence: float = CONFIDENCE) -> Estimate:
    """Student's interval. The values must be independent: one a game, not one a vote."""
    mean, count = fmean(values), len(values)
    if count < 2:
        return Estimate(mean=mean, low=None, high=None)
    margin = stdtrit(count - 1, (1 + confidence) / 2) * stdev(values) / math.sqrt(count)
    return Estimate(mean=mean, low=mean - margin, high=mean + margin)


def share_of(values: Sequence[float]) -> Estimate:
    """Wilson's interval, which holds at 0 and 1 too. For values between them it errs wide."""
    mean, weight = fmean(values), NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / len(values)
    middle = (mean + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * (mean * (1 - mean) + weight / 4)) / (1 + weight)
    return Estimate(mean=mean, low=max(0, middle - margin), high=min(1, middle + margin))


def bounded_mean_of(values: Sequence[float]) -> Estimate:
    """For values from 0 to 1: Student's interval, or Wilson's where they do not vary."""
    if len(set(values)) == 1:
        return share_of(values)
    found = mean_of(values)
    return Estimate(mean=found.mean, low=max(0, found.low or 0), high=min(1, found.high or 0))


def rises(before: Sequence[float], after: Sequence[float], confidence: float) -> bool:
    """Whether `after` has the higher mean beyond chance, for two unpaired samples."""
    first, second = mean_of(before, confidence), mean_of(after, confidence)
    if first.high is None or second.high is None:
        return False
    return second.mean - first.mean > math.hypot(first.high - first.mean, second.high - second.mean)
