"""Checking outputs against known answers, in a way that cannot hang."""

from collections.abc import Sequence
from functools import lru_cache, partial

from spyrl_server.evaluation.marks import Mark
from spyrl_server.evaluation.numerals import ambiguous_among
from spyrl_server.progress import log
lazy from spyrl_server.evaluation.deadlines import results_within
lazy from spyrl_server.evaluation.equality import any_readable, are_equal, mark_of

SOLVE = r"Solve this step by step, and put the final answer inside \boxed{}."
DEADLINE_SECONDS = 5.0
"""The processor time that one output's comparison may take."""


def marks_of(
    answers: Sequence[Sequence[str]], outputs: Sequence[str], seconds: float = DEADLINE_SECONDS
) -> list[Mark]:
    """The mark of each output. Any one of its answers is right, be it bare or a worked solution."""
    calls = [partial(mark_of, *pair) for pair in zip(answers, outputs, strict=True)]
    return [mark or Mark.TIMED_OUT for mark in results_within(seconds, calls)]


def accuracy_of(answers: Sequence[Sequence[str]], outputs: Sequence[str]) -> list[float]:
    """1 for each output that gives one of its answers, and 0 for any other."""
    marks = marks_of(answers, outputs)
    if timed_out := marks.count(Mark.TIMED_OUT):
        log.warning("%d answers took too long to compare, and count as wrong.", timed_out)
    return [mark.score for mark in marks]


def same_answer(first: str, second: str) -> bool:
    """Whether two final answers are equal, in either order. Each may be bare or a worked solution.

    An answer that cannot be read equals nothing, not even itself, and a comparison that passes its
    deadline gives False. Any thread may call this, and recent pairs are remembered.
    """
    return _same_answer(*sorted((first, second)))


def flaws_in(answers: Sequence[Sequence[str]]) -> list[str | None]:
    """For each item of a benchmark, why its gold answers cannot be scored, or None if they can."""
    readable = results_within(DEADLINE_SECONDS, [partial(any_readable, each) for each in answers])
    doubts = ambiguous_among([gold for golds in answers for gold in golds])
    flaws = []
    for golds, is_readable in zip(answers, readable, strict=True):
        flaw = doubts.get(golds[0]) if is_readable else "cannot be read"
        flaws.append(flaw and f'its answer "{golds[0][-60:]}" {flaw}')
    return flaws


@lru_cache(maxsize=4096)
def _same_answer(first: str, second: str) -> bool:
    return bool(results_within(DEADLINE_SECONDS, [partial(are_equal, first, second)])[0])
