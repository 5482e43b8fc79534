"""The run's documents. Each is stored once, and never changes its side of the split."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from hashlib import sha256
from random import Random
from typing import Any, NamedTuple

from sqlalchemy import Select, func

from spyrl_server.config.schema import DataConfig
from spyrl_server.config.templates import Row
from spyrl_server.corpus.references import References
from spyrl_server.corpus.twins import TwinPair
from spyrl_server.corpus.types import Document
from spyrl_server.errors import ConflictError, NotFoundError
from spyrl_server.records import DocumentRecord, Page
from spyrl_server.store import references
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.paging import every, page_of
from spyrl_server.store.split import Sketching, Split
from spyrl_server.store.tables import document_rows, documents, reference_texts
from spyrl_server.store.withdrawals import is_withdrawn

_ROWS_AT_ONCE = 64
"""The parameters of more rows would last long enough to keep the garbage collector busy."""


class Stored(NamedTuple):
    id: int
    source: str
    held_out: bool
    is_new: bool


@dataclass(frozen=True)
class Counts:
    training: int
    held_out: int


class Documents:
    def __init__(self, database: Database, data: DataConfig, split: Split) -> None:
        self._database, self._data, self._split = database, data, split
        self.named_reference = data.reference

    def add(self, document: Document) -> int:
        """The document's id, whether it is new or was there."""
        with self._database.write() as rows:
            return self.add_to(rows, [document])[0].id

    def add_to(
        self,
        rows: Rows,
        batch: list[Document],
        since: int | None = None,
        sketching: Sketching | None = None,
    ) -> list[Stored]:
        """Where each document is, within the caller's transaction.

        `since` is the number of the first document of the import that the batch is a part of.
        """
        digests = [each.digest for each in batch]
        columns = (documents.c[name] for name in ("digest", "id", "source", "held_out"))
        there = rows.run(rows.select(documents, *columns).where(documents.c.digest.in_(digests)))
        known = {
            row.digest: Stored(row.id, row.source, row.held_out, is_new=False) for row in there
        }
        new: dict[bytes, int] = {}
        for at, digest in enumerate(digests):
            if digest not in known:
                new.setdefault(digest, at)
        first, values = rows.next_id(documents), []
        sides = self._split.sides(rows, batch, list(new.values()), sketching)
        for number, (at, held_out) in enumerate(zip(new.values(), sides, strict=True), first):
            each = batch[at]
            known[each.digest] = Stored(number, each.source, held_out, is_new=True)
            values.append(
                {"id": number, "digest": each.digest, "source": each.source}
                | {"text": each.text, "held_out": held_out}
            )
        for at in range(0, len(values), _ROWS_AT_ONCE):
            rows.insert(documents, values[at : at + _ROWS_AT_ONCE])
        shown = (batch[at] for at in new.values() if batch[at].row)
        rows.insert(
            document_rows, [{"document_id": known[e.digest].id, "fields": e.row} for e in shown]
        )
        stored = [
            known[digest] if new.get(digest, at) == at else known[digest]._replace(is_new=False)
            for at, digest in enumerate(digests)
        ]
        scored = [
            (place.id, each)
            for place, each in zip(stored, batch, strict=True)
            if place.held_out and (each.for_evaluation or self._data.reference or each.pictures)
        ]
        references.add(rows, scored, since or first)
        return stored

    def sketching(self, batch: list[Document]) -> Sketching | None:
        """What `add_to` takes for this batch, so as not to do all of its work on one core."""
        return self._split.sketching(batch)

    def twins(self) -> tuple[int, list[TwinPair]]:
        """How many documents are near twins of an earlier one, and the first few of them."""
        index = self._split.twins(self._database)
        return index.found, index.examples

    def counts(self) -> Counts:
        with self._database.read() as rows:
            in_play, held_out = ~is_withdrawn(rows), documents.c.held_out
            return Counts(*(rows.count(documents, side, in_play) for side in (~held_out, held_out)))

    def withdrawn(self) -> int:
        with self._database.read() as rows:
            return rows.count(documents, is_withdrawn(rows))

    def size(self) -> int:
        """Of all the texts, in bytes."""
        with self._database.read() as rows:
            total = rows.select(documents, func.sum(func.length(documents.c.text)))
            return int(rows.run(total).scalar() or 0)

    def fingerprint(self) -> str:
        """The same for the same texts, in whatever files and order they came."""
        with self._database.read() as rows:
            digests = rows.select(documents, documents.c.digest).order_by(documents.c.digest)
            return sha256(b"".join(rows.run(digests).scalars())).hexdigest()

    def get(self, document: int) -> DocumentRecord:
        with self._database.read() as rows:
            withdrawn = is_withdrawn(rows).label("withdrawn")
            query = rows.select(documents, documents, withdrawn).where(documents.c.id == document)
            found = rows.run(query).mappings().first()
        if found is None:
            raise NotFoundError(f"there is no document {document}")
        return DocumentRecord(**found)

    def row(self, document: int) -> Row:
        """The fields beside a document's text that the task shows."""
        with self._database.read() as rows:
            if not rows.has(document_rows):
                return {}
            query = rows.select(document_rows, document_rows.c.fields)
            return rows.run(query.where(document_rows.c.document_id == document)).scalar() or {}

    def any(self, random: Random) -> int:
        with self._database.read() as rows:
            in_play = ~is_withdrawn(rows)
            if not (count := rows.count(documents, in_play)):
                raise ConflictError("this run has no stored documents: paste a text instead")
            ids = rows.select(documents, documents.c.id).where(in_play).order_by(documents.c.id)
            return int(rows.run(ids.offset(random.randrange(count)).limit(1)).scalar_one())

    def sample(
        self, count: int, *, held_out: bool | None = None, with_references: bool = False
    ) -> list[DocumentRecord]:
        """By digest, which is as good as at random: the first by number may be all of one file."""
        with self._database.read() as rows:
            query = _in_play(rows, held_out).order_by(documents.c.digest).limit(count)
            if with_references:
                if not rows.has(reference_texts):
                    return []
                query = query.join(reference_texts)
            return [DocumentRecord(**row) for row in rows.run(query).mappings()]

    def references(self, ids: Collection[int]) -> dict[int, References]:
        """The references of those of these documents that have some."""
        with self._database.read() as rows:
            return references.of(rows, ids)

    def reference_fields(self) -> dict[str, int]:
        """The fields that gave references, and for how many documents each did."""
        with self._database.read() as rows:
            return references.fields(rows)

    def all(self) -> Iterator[DocumentRecord]:
        """Those that are in play, in the order in which they came."""

        def page_after(cursor: int) -> Page[DocumentRecord]:
            with self._database.read() as rows:
                query = _in_play(rows, held_out=None)
                found, after = page_of(rows, query, documents.c.id, cursor=cursor, limit=200)
            return Page(items=[DocumentRecord(**row) for row in found], next=after)

        return every(page_after)


def _in_play(rows: Rows, held_out: bool | None) -> Select[*tuple[Any, ...]]:
    query = rows.select(documents).where(~is_withdrawn(rows))
    return query if held_out is None else query.where(documents.c.held_out == held_out)
