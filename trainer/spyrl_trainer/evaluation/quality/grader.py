"""The score's formula: the square root of the product of five parts.

In a product, failing any one part fails all. The root keeps a few high scores from ruling a mean.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import torch
from torch import Tensor

from spyrl_server.evaluation.grading import Answer, Grade
from spyrl_server.measures.finishing import finished
from spyrl_server.measures.overlap import coverage, words
from spyrl_server.text import clean
from spyrl_trainer.evaluation.quality.fluency import Fluency
from spyrl_trainer.evaluation.quality.lifting import copied_shares, repeated_shares
from spyrl_trainer.evaluation.quality.meaning import Meaning
from spyrl_trainer.evaluation.quality.particulars import known_share
from spyrl_trainer.evaluation.quality.ramp import Ramp
from spyrl_trainer.evaluation.quality.sentences import sentences, unlabelled
from spyrl_trainer.evaluation.quality.support import Support, evidence

_COVERED = Ramp(0.3, 0.7)
"""It scales the cosine between a document's sentence and the output's nearest sentence."""
_ON_SUBJECT = Ramp(0.3, 0.5)
"""It scales the cosine between an output's sentence and the document's nearest sentence."""
_OWN_WORDS = Ramp(0.9, 0.4)
"""It scales the share of words that are lifted. People lift terms and short phrases too."""
_AT_ONCE = 256
"""How many answers are graded together. This bounds the memory that their sentences take."""

type _Claim = tuple[str, str] | None
"""Evidence and a sentence. One that is off the subject earns nothing, so it is not checked."""


@dataclass(frozen=True)
class _Reading:
    """What the models have found in one answer."""

    source: list[str]
    written: list[str]
    likeness: Tensor
    """The cosine of each written sentence (a row) with each sentence of the source (a column)."""
    fluency: list[float]
    support: list[float] | None
    """The document's support for each written sentence, or 0 for one that is off its subject.

    It is None where invention is wanted.
    """


class QualityGrader:
    """The default score. Its models load at first use."""

    def __init__(self) -> None:
        self._meaning, self._support, self._fluency = Meaning(), Support(), Fluency()

    def grade(self, answers: Sequence[Answer], *, open_ended: bool = False) -> list[Grade]:
        distinct = list(dict.fromkeys(answers))
        grades: dict[Answer, Grade] = {}
        for start in range(0, len(distinct), _AT_ONCE):
            batch = distinct[start : start + _AT_ONCE]
            for answer, reading in zip(batch, self._read(batch, open_ended), strict=True):
                parts = _parts(answer, reading)
                grades[answer] = Grade(score=math.sqrt(math.prod(parts.values())), parts=parts)
        return [grades[answer] for answer in answers]

    def _read(self, answers: Sequence[Answer], open_ended: bool) -> list[_Reading]:
        sources = [sentences(clean(answer.document)) or [""] for answer in answers]
        written = [sentences(clean(answer.output)) or [""] for answer in answers]
        vectors = (_by_group(self._meaning.of, texts) for texts in (written, sources))
        likeness = [torch.stack(a) @ torch.stack(b).T for a, b in zip(*vectors, strict=True)]
        claims = map(_claims, sources, written, likeness, strict=True)
        support = [None] * len(answers) if open_ended else _by_group(self._supported, [*claims])
        fluency = _by_group(self._fluency.of, written)
        return list(map(_Reading, sources, written, likeness, fluency, support, strict=True))

    def _supported(self, claims: Sequence[_Claim]) -> list[float]:
        asked = [claim for claim in claims if claim]
        found = dict(zip(asked, self._support.of(asked), strict=True))
        return [found[claim] if claim else 0.0 for claim in claims]


def _claims(source: list[str], written: list[str], likeness: Tensor) -> list[_Claim]:
    rows = zip(written, likeness, _on_subject(likeness), strict=True)
    return [(evidence(source, row), claim) if share else None for claim, row, share in rows]


def _on_subject(likeness: Tensor) -> list[float]:
    return [_ON_SUBJECT(each) for each in likeness.amax(1).tolist()]


def _parts(answer: Answer, reading: _Reading) -> dict[str, float]:
    document, written = " ".join(reading.source), reading.written
    sizes = weights = _sizes(written)
    parts = {}
    if reading.support is not None:
        # Vague padding is entailed by any document, and would thin out what is copied.
        on_subject = _on_subject(reading.likeness)
        borne_out = fmean(_products(reading.support, on_subject), sizes)
        parts["faithful"] = borne_out * known_share(document, written)
        weights = _products(sizes, on_subject) if any(on_subject) else sizes
    covered = [_COVERED(each) for each in reading.likeness.amax(0).tolist()]
    in_meaning = fmean(covered, _sizes(reading.source))
    copied = copied_shares(unlabelled(reading.source), unlabelled(written))
    fresh = [1 - share for share in repeated_shares(written)]
    parts |= {
        "specific": math.sqrt(in_meaning * coverage(document, " ".join(written))),
        "fluent": fmean(_products(reading.fluency, fresh), sizes),
        "finished": float(finished(answer.output) and not answer.ran_out),
        "own words": _OWN_WORDS(fmean(copied, weights)),
    }
    return parts if words(answer.output) else dict.fromkeys(parts, 0.0)


def _sizes(texts: Sequence[str]) -> list[float]:
    return [len(text) + 1 for text in texts]


def _products(first: Sequence[float], second: Sequence[float]) -> list[float]:
    return [a * b for a, b in zip(first, second, strict=True)]


def _by_group[Item, Result](
    read: Callable[[Sequence[Item]], list[Result]], groups: Sequence[Sequence[Item]]
) -> list[list[Result]]:
    """Reads all groups in one call, which fills the model's passes."""
    results = iter(read([item for group in groups for item in group]))
    return [list(islice(results, len(group))) for group in groups]
