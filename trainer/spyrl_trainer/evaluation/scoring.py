"""Scoring outputs against known answers, from 0 to 1."""

import re
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

from spyrl_server.quality.overlap import words

_DRESS = r"(?:\\text\w*|[\s*_$:({\[])*"
_LETTER = r"([A-Z])(?!\w|'\w| (?!is\b|because\b|and\b|or\b)[a-z])"
_STATED = re.compile(
    rf"(?:\\boxed|(?i:\banswer(?: is|(?=\W*:))(?:{_DRESS}option)?)){_DRESS}{_LETTER}"
)
_BARE = re.compile(rf"{_DRESS}([A-Z])(?:[.):*\]]|$)")


def scores_of(
    score: Callable[[str, str], float], answers: Iterable[str], outputs: Iterable[str]
) -> Iterator[float]:
    """On every core, since rouge-score and math-verify are plain Python, and slow."""
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is this process's
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=deaf) as pool:
        yield from pool.map(score, answers, outputs, chunksize=64)


def rouge_l(reference: str, output: str) -> float:
    """rouge-score drops all but a-z and digits, so other scripts get our own words."""
    latin = 2 * len(re.findall(r"[A-Za-z]", reference)) >= sum(map(str.isalpha, reference))
    return float(_scorer(latin).score(reference, output)["rougeL"].fmeasure)


def same_answer(gold: str, output: str) -> float:
    """math-verify bounds its time with an alarm, so this needs the main thread."""
    from math_verify import parse, verify

    final = re.sub(r"(?m)^####\s*([-\d.,]+)\s*\Z", r"\\boxed{\1}", output)  # GSM8K's own form
    return float(verify(parse(gold), parse(final)))


def same_letter(letter: str, output: str) -> float:
    """The last letter that is boxed or given as the answer, or else one that opens the output."""
    stated = _STATED.findall(output) or (_BARE.findall(output)[:1] if _BARE.match(output) else [])
    return float(stated[-1:] == [letter])


@cache
def _scorer(latin: bool) -> Any:
    from rouge_score import rouge_scorer, tokenizers

    tokenizer = tokenizers.DefaultTokenizer(True) if latin else SimpleNamespace(tokenize=words)
    return rouge_scorer.RougeScorer(["rougeL"], tokenizer=tokenizer)
