"""The run's documents. Each is stored once, and its content alone decides if it is held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from random import Random

from spyrl_server.corpus import Document
from spyrl_server.errors import ConflictError, NotFoundError, UserError
from spyrl_server.records import DocumentRecord, Page
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.paging import page_of
from spyrl_server.store.tables import documents

_BATCH = 256


@dataclass(frozen=True)
class Counts:
    training: int
    held_out: int


class Documents:
    def __init__(self, database: Database, held_out: float) -> None:
        self._database, self._held_out = database, held_out

    def add(self, document: Document) -> int:
        """The document's id, whether it is new or was there."""
        with self._database.write() as rows:
            return self._add(rows, [document])[0]

    def add_corpus(self, corpus: Iterable[Document]) -> None:
        """All of it or, after an error, none of it."""
        with self._database.write() as rows:
            for batch in _batches(iter(corpus)):
                self._add(rows, batch)
            if (counts := _counts(rows)).held_out and not counts.training:
                raise UserError(
                    f"no usable documents: all {counts.held_out} are held out. "
                    "Add more, or lower data.held_out."
                )

    def clear(self) -> None:
        with self._database.write() as rows:
            rows.run(rows.delete(documents))

    def counts(self) -> Counts:
        with self._database.read() as rows:
            return _counts(rows)

    def get(self, document: int) -> DocumentRecord:
        with self._database.read() as rows:
            query = rows.select(documents).where(documents.c.id == document)
            found = rows.run(query).mappings().first()
        if found is None:
            raise NotFoundError(f"there is no document {document}")
        return DocumentRecord(**found)

    def any(self, random: Random) -> int:
        with self._database.read() as rows:
            last = rows.next_id(documents) - 1
        if not last:
            raise ConflictError("this run has no stored documents: paste a text instead")
        return random.randint(1, last)

    def page(
        self, *, held_out: bool | None = None, cursor: int | None = None, limit: int
    ) -> Page[DocumentRecord]:
        with self._database.read() as rows:
            query = rows.select(documents)
            if held_out is not None:
                query = query.where(documents.c.held_out == held_out)
            found, after = page_of(rows, query, documents.c.id, cursor=cursor, limit=limit)
        return Page(items=[DocumentRecord(**row) for row in found], next=after)

    def _add(self, rows: Rows, batch: list[Document]) -> list[int]:
        digests = [sha256(document.text.encode()).digest() for document in batch]
        known = rows.select(documents, documents.c.digest, documents.c.id)
        ids = dict(rows.run(known.where(documents.c.digest.in_(digests))).all())
        first = rows.next_id(documents)
        new: list[dict[str, object]] = []
        for digest, document in zip(digests, batch, strict=True):
            if digest not in ids:
                ids[digest] = first + len(new)
                held_out = int.from_bytes(digest[:8]) < self._held_out * 2**64
                new.append(
                    vars(document) | {"id": ids[digest], "digest": digest, "held_out": held_out}
                )
        rows.insert(documents, new)
        return [ids[digest] for digest in digests]


def _counts(rows: Rows) -> Counts:
    held_out = documents.c.held_out
    return Counts(rows.count(documents, ~held_out), rows.count(documents, held_out))


def _batches(corpus: Iterator[Document]) -> Iterator[list[Document]]:
    while batch := list(islice(corpus, _BATCH)):
        yield batch
