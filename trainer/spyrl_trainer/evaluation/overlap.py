"""How an output's words relate to its source's. These need no reference and no judge."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

# Words of four letters or more; in Chinese and Japanese, which have no spaces, each character.
_CONTENT_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]{4,}")


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    """Half the width of a 95% interval, by the normal approximation."""


def coverage(source: str, output: str) -> float:
    """The share of the source's content words that the output contains."""
    return _share(_content(source), _content(output))


def precision(source: str, output: str) -> float:
    """The share of the output's content words that the source contains."""
    return _share(_content(output), _content(source))


def estimate(values: Sequence[float]) -> Estimate:
    margin = 1.96 * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.inf
    return Estimate(fmean(values), margin)


def _content(text: str) -> set[str]:
    return set(_CONTENT_WORD.findall(text.casefold()))


def _share(words: set[str], among: set[str]) -> float:
    return len(words & among) / len(words) if words else 0.0
