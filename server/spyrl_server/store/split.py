"""Which side of the held-out split each new document goes to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from spyrl_server.config.schema import DataConfig
from spyrl_server.corpus.sketches import Sketches, sketches_of
from spyrl_server.corpus.twins import Twins
from spyrl_server.corpus.types import Document
from spyrl_server.corpus.workers import begun
from spyrl_server.errors import UserError
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.tables import documents

type Sketching = Callable[[], Sketches]
"""Gives the sketches of a batch of documents, and waits for them if it must."""


class Split:
    """Its index is made from the stored documents when the first new one comes, and is not kept."""

    def __init__(self, data: DataConfig) -> None:
        self._data = data
        self._has_two_sides = bool(data.held_out or data.held_out_paths)
        self._twins: Twins | None = None
        self.moved = 0
        """How many new documents have followed another, to a side that was not their own."""

    def sketching(self, batch: Sequence[Document]) -> Sketching | None:
        """Have another core do the slow part of the search for a batch that is stored later."""
        if not (batch and self._has_two_sides):
            return None
        return begun(partial(sketches_of, [each.text for each in batch]))

    def sides(
        self, rows: Rows, batch: Sequence[Document], new: list[int], sketching: Sketching | None
    ) -> list[bool]:
        """Whether each new document is held out. `new` has their places in the batch.

        The caller is writing, and stores them next, in this order.
        """
        if not (new and self._has_two_sides):
            return [False] * len(new)
        sketches = sketching().of(new) if sketching else sketches_of([batch[n].text for n in new])
        own = [batch[n].held_out(self._data) for n in new]
        with self._index(rows) as twins:
            sides = twins.add(sketches, [batch[n].source for n in new], own)
        self.moved += sum(side != first for side, first in zip(sides, own, strict=True))
        return sides

    def twins(self, database: Database) -> Twins:
        """The index of all the stored documents."""
        with database.write() as rows, self._index(rows) as twins:  # no other may add to it now
            return twins

    def close(self) -> None:
        if self._twins:
            self._twins.close()
        self._twins = None

    @contextmanager
    def _index(self, rows: Rows) -> Iterator[Twins]:
        try:
            yield self._up_to_date(rows)
        except BaseException as error:
            self.close()  # it may have a part of a batch
            if not isinstance(error, OSError):
                raise
            raise UserError(
                f"cannot keep the index of near twins in the temporary folder ({error}): "
                "make room there, or name another folder in TMPDIR"
            ) from error

    def _up_to_date(self, rows: Rows) -> Twins:
        if self._twins and self._twins.count == rows.next_id(documents) - 1:
            return self._twins
        self.close()  # a transaction has failed, or the documents have been cleared
        self._twins = Twins()
        query = rows.select(documents).order_by(documents.c.id).execution_options(yield_per=64)
        for some in rows.run(query).partitions():
            sketches = sketches_of([row.text for row in some])
            sources, sides = [row.source for row in some], [row.held_out for row in some]
            self._twins.add(sketches, sources, sides, settled=True)
        return self._twins
