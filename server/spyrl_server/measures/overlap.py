"""How an output's words relate to its source's. These need no reference and no judge."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import harmonic_mean
from unicodedata import normalize

import regex

# These scripts put no spaces between words, so each character, with its marks, counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_CHARACTER = rf"[\p{{L}}&&{_UNSPACED}]\p{{M}}*"
_LETTER = rf"[\p{{L}}--{_UNSPACED}]"
_WORD = regex.compile(rf"[\p{{N}}{_LETTER}][\p{{N}}\p{{M}}{_LETTER}]*|{_CHARACTER}", regex.VERSION1)
_CONTENT_WORD = regex.compile(rf"{_LETTER}[\p{{M}}{_LETTER}]{{3,}}|{_CHARACTER}", regex.VERSION1)
_COPIED_PHRASE = 4

type Measure = Callable[[str, str], float]
"""A function that gives a number for a source and an output."""


def coverage(source: str, output: str) -> float:
    """The share of the source's content words that the output contains."""
    return _share(_content(source), _content(output))


def precision(source: str, output: str) -> float:
    """The share of the output's content words that the source contains."""
    return _share(_content(output), _content(source))


def overlap(source: str, output: str) -> float:
    """The harmonic mean of coverage and precision, which neither padding nor silence raises."""
    return float(harmonic_mean([coverage(source, output), precision(source, output)]))


def copying(source: str, output: str) -> float:
    """The share of the output's four-word phrases that stand in the source."""
    return _share(phrases(words(output), _COPIED_PHRASE), _phrases_of_source(source))


def words(text: str) -> list[str]:
    """The words of a text in any script, in lower case."""
    return _found(_WORD, text)


def phrases(sequence: Sequence[str], length: int) -> set[str]:
    """Every run of `length` neighbouring words."""
    return set(map(" ".join, zip(*(sequence[n:] for n in range(length)), strict=False)))


SCORES: dict[str, Measure] = {"overlap": overlap, "coverage": coverage}
MEASURES: dict[str, Measure] = {
    "coverage": coverage,
    "precision": precision,
    "overlap": overlap,
    "copying": copying,
    "words": lambda _source, output: len(words(output)),
}


@lru_cache(maxsize=16)  # a game's outputs have one source
def _phrases_of_source(source: str) -> set[str]:
    return phrases(words(source), _COPIED_PHRASE)


@lru_cache(maxsize=4)
def _content(text: str) -> set[str]:
    return set(_found(_CONTENT_WORD, text))


def _found(pattern: regex.Pattern[str], text: str) -> list[str]:
    # Left to itself, regex lets go of the interpreter's lock at every match. Beside other threads,
    # getting it back takes many times as long as the match.
    return list(pattern.findall(normalize("NFC", text.casefold()), concurrent=False))


def _share(items: set[str], among: set[str]) -> float:
    return len(items & among) / len(items) if items else 0.0
