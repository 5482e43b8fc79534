"""Keys and values that one stage of a game leaves for the next, which starts with its document."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor

from spyrl_server.episode.prefixes import Tokens, common_length

_WORTH_CACHING = 64
"""A match of fewer tokens than this is just the chat template."""


@dataclass(frozen=True, eq=False)
class Prefix:
    """The keys and values that have been computed for the beginning of a sequence."""

    sequence: Tokens
    layers: dict[int, Tensor]
    """Each is (key or value, head, token, width), for the sequence's first tokens."""

    @property
    def length(self) -> int:
        return next(iter(self.layers.values())).size(2)


class PrefixCache:
    """Prefixes computed by one set of weights. The oldest give way beyond `budget` tokens."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._kept: list[Prefix] = []

    def keep(self, prefixes: Iterable[Prefix]) -> None:
        self._kept += [each for each in prefixes if each.length >= _WORTH_CACHING]
        while sum(each.length for each in self._kept) > self._budget:
            del self._kept[0]

    def take(self, sequences: Iterable[Tokens]) -> list[Prefix]:
        """What is known of these sequences. A prefix that is taken is no longer kept."""
        ordered, found = sorted(set(sequences)), []
        for prefix in list(self._kept):
            at = bisect_left(ordered, prefix.sequence)  # the longest match is a neighbour
            neighbours = ordered[max(0, at - 1) : at + 1]
            length, sequence = max((common_length(prefix.sequence, n), n) for n in neighbours)
            if length >= max(_WORTH_CACHING, prefix.length // 4):
                layers = {n: each[:, :, :length] for n, each in prefix.layers.items()}
                found.append(Prefix(sequence, layers))
                self._kept.remove(prefix)
        return found
