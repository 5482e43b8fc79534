"""ROUGE-L against people's references, and the part of it that is specific to a document."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from statistics import fmean
from types import SimpleNamespace

import regex
from rapidfuzz.distance import LCSseq
lazy from nltk.stem.porter import PorterStemmer
lazy from rouge_score.tokenize import tokenize

from spyrl_server.measures.overlap import words

_MOST_OTHERS = 64
"""With more documents than this, each output meets only so many of the others' references."""
_ONLY_ENGLISH = frozenset(
    words(
        "the and of with from that this these those which who what when they their she his its "
        "were been have would could should after about into over says said"
    )
)
"""Common English words that are hardly words in the other languages of its alphabet."""
_WORDS_PER_ENGLISH_ONE = 25
_OTHER_SCRIPT = regex.compile(r"([\p{L}--\p{Latin}][[\p{L}\p{M}]--\p{Latin}]+)", regex.VERSION1)
"""A run of letters in another script. A single one, as Greek often is, counts as a symbol."""


@dataclass(frozen=True)
class Rouge:
    """The two ROUGE-L scores of one output."""

    plain: float
    specific: float | None
    """The score less its mean against other documents' references. None if there is no other."""


def rouge_of(references: Sequence[Sequence[str]], outputs: Sequence[str]) -> list[Rouge]:
    """The scores of each output, as means over its document's references.

    Every document's references serve equally often as another's, so one fixed output has a
    specific score of exactly 0 on average.
    """
    count, tokens = len(outputs), cache(_tokens)
    in_english = _english_among([text for own in references for text in own])
    golds = [[(t in in_english, tokens(t, t in in_english)) for t in own] for own in references]
    others = min(count - 1, _MOST_OTHERS)
    shifts = [1 + n * (count - 1) // others for n in range(others)]

    def score(output: str, document: int) -> float:
        return fmean(_f_measure(gold, tokens(output, english)) for english, gold in golds[document])

    found = []
    for number, output in enumerate(outputs):
        own = score(output, number)
        elsewhere = [score(output, (number + shift) % count) for shift in shifts]
        found.append(Rouge(own, own - fmean(elsewhere) if elsewhere else None))
    return found


def _f_measure(gold: list[str], output: list[str]) -> float:
    common = LCSseq.similarity(gold, output)
    return 2 * common / (len(gold) + len(output)) if common else 0.0


def _english_among(references: Sequence[str]) -> set[str]:
    """The references that are in English, whose scores must be those of rouge-score.

    A headline may have none of English's common words, so the other references speak for it.
    """
    split = {reference: words(reference) for reference in references}
    evident = {
        reference
        for reference, found in split.items()
        if sum(word in _ONLY_ENGLISH for word in found) * _WORDS_PER_ENGLISH_ONE >= len(found)
    }
    likely = set(split) if 2 * len(evident) > len(split) else evident
    return {
        reference
        for reference in likely
        if 2 * sum(map(str.isascii, split[reference])) >= len(split[reference])
    }


def _tokens(text: str, english: bool) -> list[str]:
    """The stemmed words of a text.

    rouge-score splits a word at any letter but a-z. That is kept only for English, so that its
    scores can be set beside published ones, and even there a word in another script counts.
    """
    tokens: list[str] = []
    for piece in _OTHER_SCRIPT.split(text) if english else words(text):
        is_whole = _OTHER_SCRIPT.fullmatch(piece) if english else not piece.isascii()
        tokens += words(piece) if is_whole else tokenize(piece, _stemmer())
    return tokens


@cache
def _stemmer() -> SimpleNamespace:
    return SimpleNamespace(stem=lru_cache(2**16)(PorterStemmer().stem))
