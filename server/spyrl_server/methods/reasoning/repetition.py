"""Grouping proposals that say nearly the same, as R-Zero does: by BLEU, with average linkage."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.sparse import csr_array

_LONGEST_PHRASE = 4
_SMOOTHING = 0.1
"""It stands in for a count of no matches, as in NLTK's first method."""
_FURTHEST = 0.5
"""Two groups are joined if their mean distance, which is 1 - BLEU, is below this."""


@lru_cache(maxsize=1)  # an update's rewards and its figures ask for the same
def cluster_sizes(texts: tuple[str, ...]) -> tuple[int, ...]:
    """For each text, how many texts its group has."""
    if len(texts) < 2:
        return (1,) * len(texts)
    pairs, kinds = np.triu_indices(len(texts), 1), np.unique(texts, return_inverse=True)[1]
    distances = 1 - bleu_matrix(texts)[pairs]
    distances[kinds[pairs[0]] == kinds[pairs[1]]] = (
        0  # smoothing sets a short text apart from itself
    )
    groups = fcluster(linkage(distances, "average"), np.nextafter(_FURTHEST, 0), "distance")
    return tuple(np.bincount(groups)[groups].tolist())


def bleu_matrix(texts: Sequence[str]) -> NDArray[np.float64]:
    """The sentence BLEU of each text, by row, against each other as its reference, by column."""
    words = [text.split() for text in texts]
    lengths = np.array([len(each) for each in words], dtype=float)[:, None]
    shared = [_shared_phrases(words, size) for size in range(1, _LONGEST_PHRASE + 1)]
    precisions = sum(
        np.log(np.maximum(matches, _SMOOTHING) / np.maximum(lengths - shorter_by, 1))
        for shorter_by, matches in enumerate(shared)
    )
    brevity = np.minimum(0, 1 - lengths.T / np.maximum(lengths, 1))
    return np.asarray(np.where(shared[0] > 0, np.exp(brevity + precisions / _LONGEST_PHRASE), 0.0))


def _shared_phrases(texts: Sequence[Sequence[str]], size: int) -> NDArray[np.float64]:
    """How many phrases of `size` words each two texts share, with repeats clipped as BLEU does.

    Each further use of a phrase in a text gets a column of its own, so one product counts it all.
    """
    numbers: dict[tuple[tuple[str, ...], int], int] = {}
    rows, columns = [], []
    for row, words in enumerate(texts):
        counts = Counter(zip(*(words[start:] for start in range(size)), strict=False))
        for key in ((phrase, use) for phrase, count in counts.items() for use in range(count)):
            rows.append(row)
            columns.append(numbers.setdefault(key, len(numbers)))
    uses = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(texts), len(numbers) or 1))
    return np.asarray((uses @ uses.T).toarray())
