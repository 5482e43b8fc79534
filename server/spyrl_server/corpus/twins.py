"""Finding the earlier document whose side of the held-out split a new one must take."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from spyrl_server.corpus.scratch import FirstHolders, RowFile
from spyrl_server.corpus.sketches import SAMPLE, Sketches, distances, pieces
from spyrl_server.corpus.types import UNNAMED_SOURCES

_FURTHEST = 0.55
"""Twins have at least 45% of their runs of letters in common."""
_FEWEST_OF_A_TEMPLATE, _SHARE_OF_A_TEMPLATE = 20, 0.02
_MUCH_CLOSER = 3
_EXAMPLES = 5


class TwinPair(NamedTuple):
    """A document and its closest earlier twin, by their numbers, which start at 1."""

    document: int
    twin: int
    distance: float


class Twins:
    """An index of a run's documents, in temporary files.

    A key leads only to the first document that had it, which bounds the work for each new one.
    Documents that are linked as twins form a family, which is known by its first member.
    """

    def __init__(self) -> None:
        self._keys, self._samples = FirstHolders(), RowFile(SAMPLE)
        self._held_out, self._family = array("B"), array("I")
        self._family_size, self._family_distances = array("I"), array("d")
        self.found = 0
        """How many documents have an earlier twin."""
        self.examples: list[TwinPair] = []
        """The first few of those."""

    @property
    def count(self) -> int:
        return len(self._held_out)

    def close(self) -> None:
        self._samples.close()

    def add(
        self,
        sketches: Sketches,
        sources: Sequence[str],
        held_out: Sequence[bool],
        *,
        settled: bool = False,
    ) -> list[bool]:
        """Say which of the next documents are held out. `held_out` has each one's own side.

        A document follows its closest twin, or else the first text that was in its file or row.
        Those that are `settled` have been stored, and keep their sides.
        """
        start = self.count
        numbers = np.arange(start, start + len(sources), dtype=np.uint32)
        places = [xxh3_64_intdigest(each.encode(), seed=1) for each in sources]
        keys = np.column_stack((sketches.letters, np.array(places, np.uint64), sketches.bands))
        firsts = self._keys.add(keys.ravel(), numbers.repeat(keys.shape[1])).reshape(keys.shape)
        same_letters, same_place = firsts[:, 0].tolist(), firsts[:, 1].tolist()
        self._samples.extend(sketches.samples)
        like = np.where(firsts[:, :1] < numbers[:, None], firsts[:, :1], firsts[:, 2:])
        closest = self._closest(numbers, like)

        self._held_out.extend(held_out)
        self._family.extend(range(start, self.count))
        self._family_size.extend([1] * len(sources))
        self._family_distances.extend([0] * len(sources))
        for at, number in enumerate(range(start, self.count)):
            leader = number if sources[at] in UNNAMED_SOURCES else same_place[at]
            if number in closest:
                twin, distance = closest[number]
                if same_letters[at] < number or not self._share_a_template(number, twin, distance):
                    leader = twin
                    self._note(TwinPair(number + 1, twin + 1, distance))
                family = self._family[number] = self._family[twin]
                self._family_size[family] += 1
                self._family_distances[family] += distance
            if not settled:
                self._held_out[number] = self._held_out[leader]
        return list(map(bool, self._held_out[start:]))

    def _closest(
        self, numbers: NDArray[np.uint32], like: NDArray[np.uint32]
    ) -> dict[int, tuple[int, float]]:
        """The twin of each document that has one, among those in its row of `like`."""
        like.sort()
        worth_comparing = like < numbers[:, None]
        worth_comparing[:, 1:] &= like[:, 1:] != like[:, :-1]
        rows, columns = worth_comparing.nonzero()
        apart, samples = np.ones(like.shape), self._samples.all()
        for piece in pieces(len(rows)):
            at = rows[piece], columns[piece]
            apart[at] = distances(samples[numbers[rows[piece]]], samples[like[at]])
        rows = np.flatnonzero(apart.min(axis=1) <= _FURTHEST)
        at = rows, apart[rows].argmin(axis=1)
        twins = zip(like[at].tolist(), apart[at].tolist(), strict=True)
        return dict(zip(numbers[rows].tolist(), twins, strict=True))

    def _share_a_template(self, number: int, twin: int, distance: float) -> bool:
        """A very large family is a long instruction or licence, around texts that differ.

        Keeping it together could leave one side empty, so there a twin must be unusually close.
        """
        size = self._family_size[family := self._family[twin]]
        if size < max(_FEWEST_OF_A_TEMPLATE, _SHARE_OF_A_TEMPLATE * (number + 1)):
            return False
        return _MUCH_CLOSER * max(distance, 0.01) >= self._family_distances[family] / (size - 1)

    def _note(self, pair: TwinPair) -> None:
        self.found += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(pair)
