"""What follows when episodes or reloads fail: further tries, and in the end a stop."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from spyrl_server.errors import EpisodeError, ReloadError, StoppedError
from spyrl_server.progress import log

_TRIES = 3
"""How often a slot tries one document before it takes another."""
_FIRST_WAIT_SECONDS = 0.25
_FEWEST_DOCUMENTS = 8
"""A run stops only once its games have failed on so many documents, with none finished between."""
_PATIENCE_SECONDS = 300


class Failures:
    """Counts the games that have failed, by slot and in a row."""

    def __init__(self, games_per_step: int) -> None:
        # A short outage of a judge fails all the games that are in play at once.
        self._most_in_a_row = 4 * games_per_step
        self._by_slot: Counter[int] = Counter()
        self._in_a_row: list[tuple[int, int]] = []
        self._since = 0.0

    def passed_over(self) -> dict[int, int]:
        """For each slot whose games are failing, how many documents it has given up."""
        return {slot: count // _TRIES for slot, count in self._by_slot.items()}

    def succeeded(self, slot: int) -> None:
        del self._by_slot[slot]
        self._in_a_row.clear()

    def failed(self, slot: int, error: EpisodeError) -> float:
        """Returns the seconds to wait before the slot is played again, or stops the run."""
        documents, tries = divmod(self._by_slot[slot], _TRIES)
        self._by_slot[slot] += 1
        if not self._in_a_row:
            self._since = time.monotonic()
            log.warning("A game has failed, and its slot will be played again: %s", error)
        self._in_a_row.append((slot, documents))
        many = len(self._in_a_row) > self._most_in_a_row
        for_long = time.monotonic() - self._since > _PATIENCE_SECONDS
        if len(set(self._in_a_row)) >= _FEWEST_DOCUMENTS and (many or for_long):
            raise StoppedError(f"{len(self._in_a_row)} games in a row failed: {error}") from error
        return _FIRST_WAIT_SECONDS * 2.0**tries


class Reloads:
    """Counts the reloads that the players have refused since the last one that worked."""

    def __init__(self) -> None:
        self._refusals: Counter[str] = Counter()

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Players that are away may come back. Those that refuse alike each time will go on so."""
        try:
            yield
        except ReloadError as error:
            self._refusals[str(error)] += 1
            if self._refusals[str(error)] >= _TRIES:
                raise StoppedError(
                    f"the players refused new weights {_TRIES} times in the same way: {error}"
                ) from error
            raise
        self._refusals.clear()
