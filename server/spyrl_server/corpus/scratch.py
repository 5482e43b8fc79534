"""Arrays in temporary files, so that an index of any size needs little memory."""

from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

_SLOT = np.dtype([("key", np.uint64), ("number", np.uint32)], align=True)
_FREE = np.uint64(2**64 - 1)
_PIECE = 2**12


class RowFile:
    """Rows of one width, which are added at the end and read by number."""

    def __init__(self, width: int) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._row = np.dtype((np.uint32, width))

    def close(self) -> None:
        self._file.close()

    def extend(self, rows: NDArray[np.uint32]) -> None:
        rows.tofile(self._file)

    def all(self) -> NDArray[np.uint32]:
        """The rows, of which only those that are used are read."""
        with open(self._file.fileno(), "rb", closefd=False) as file:
            return np.asarray(np.memmap(file, self._row, "r"))


class FirstHolders:
    """A hash table from a key to the lowest number that has been given with it.

    The keys are hashes already, so their top bits say where they go.
    """

    def __init__(self) -> None:
        self._slots, self._most_taken = _free_slots(_PIECE), 0

    def add(self, keys: NDArray[np.uint64], numbers: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """The lowest number of each key, counting those given now."""
        self._most_taken += len(keys)
        if 4 * self._most_taken > 3 * len(self._slots):
            old, self._slots = self._slots, _free_slots(2 ** (2 * self._most_taken).bit_length())
            for piece in old.reshape(-1, _PIECE):
                taken = piece[piece["key"] != _FREE]
                self._slots["number"][self._places(taken["key"])] = taken["number"]
        places, lowest = self._places(keys), self._slots["number"]
        np.minimum.at(lowest, places, numbers)
        return np.asarray(lowest[places])

    def _places(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Each key's slot: the first from its own on that is free or has that key."""
        held, size = self._slots["key"], len(self._slots)
        places = (keys >> (65 - size.bit_length())).astype(np.int64)
        waiting = np.arange(len(keys))
        while len(waiting):
            at, own = places[waiting], keys[waiting]
            free = held[at] == _FREE
            held[at[free]] = own[free]  # where several keys want one slot, one of them gets it
            waiting = waiting[held[at] != own]
            places[waiting] = (places[waiting] + 1) % size
        return places


def _free_slots(count: int) -> NDArray[np.void]:
    """The file is written first, because a full disk would crash a write through its mapping."""
    with TemporaryFile() as file:
        file.writelines([b"\xff" * _PIECE * _SLOT.itemsize] * (count // _PIECE))
        file.flush()
        return np.asarray(np.memmap(file, _SLOT))
