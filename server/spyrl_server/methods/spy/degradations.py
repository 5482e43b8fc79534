"""Degradations: the paper's g(x). Each picks the span that the spy does not see, or alters it."""

import re
import unicodedata
from collections.abc import Callable
from random import Random

from spyrl_server.methods.spy.alterations import altered
from spyrl_server.methods.spy.types import Alteration
from spyrl_server.records import Span

type Degradation = Callable[[str, float, Random], Span | Alteration]

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)
_LONGEST_WORD = 40


def span(text: str, mask: float, random: Random) -> Span:
    """One contiguous run, anywhere."""
    length = _length(text, mask)
    start = _word_start(text, random.randint(0, len(text) - length))
    return Span(start, _word_end(text, min(start + length, len(text)), after=start))


def tail(text: str, mask: float, _random: Random) -> Span:
    """The end."""
    return Span(_word_start(text, len(text) - _length(text, mask)), len(text))


def blank(text: str, _mask: float, _random: Random) -> Span:
    """Everything."""
    return Span(0, len(text))


def alter(text: str, mask: float, random: Random) -> Span | Alteration:
    """Names, numbers and negations are changed. A text that has none loses a span instead."""
    return altered(text, mask, random) or span(text, mask, random)


DEGRADATIONS: dict[str, Degradation] = {"span": span, "tail": tail, "blank": blank, "alter": alter}


def _length(text: str, mask: float) -> int:
    return max(1, round(mask * len(text)))


def _word_start(text: str, near: int) -> int:
    places = range(max(0, near - _LONGEST_WORD), min(len(text), near + _LONGEST_WORD))
    return _nearest([at for at in places if _is_edge(text, at) and not text[at].isspace()], near)


def _word_end(text: str, near: int, after: int) -> int:
    places = range(max(after + 1, near - _LONGEST_WORD), min(len(text), near + _LONGEST_WORD) + 1)
    ends = [at for at in places if _is_edge(text, at) and not text[at - 1].isspace()]
    return _nearest(ends, near)


def _nearest(places: list[int], near: int) -> int:
    return min(places, key=lambda at: abs(at - near), default=near)


def _is_edge(text: str, at: int) -> bool:
    if at in (0, len(text)):
        return True
    if unicodedata.category(text[at]).startswith("M"):  # an accent stays with its letter
        return False
    return any(char.isspace() or _UNSPACED.match(char) for char in text[at - 1 : at + 1])
