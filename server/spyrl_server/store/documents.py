"""The run's documents. Each is stored once, and its content alone decides if it is held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from random import Random
from typing import Any

from sqlalchemy import Select, func

from spyrl_server.config import DataConfig
from spyrl_server.corpus.types import Document
from spyrl_server.errors import ConflictError, NotFoundError
from spyrl_server.records import DocumentRecord, Page
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.paging import every, page_of
from spyrl_server.store.tables import documents


@dataclass(frozen=True)
class Stored:
    id: int
    source: str
    is_new: bool


@dataclass(frozen=True)
class Counts:
    training: int
    held_out: int


class Documents:
    def __init__(self, database: Database, data: DataConfig) -> None:
        self._database, self._data = database, data

    def add(self, document: Document) -> int:
        """The document's id, whether it is new or was there."""
        with self._database.write() as rows:
            return self.add_to(rows, [document])[0].id

    def add_to(self, rows: Rows, batch: list[Document]) -> list[Stored]:
        """Where each document is, within the caller's transaction."""
        query = rows.select(documents, documents.c.digest, documents.c.id, documents.c.source)
        there = rows.run(query.where(documents.c.digest.in_([each.digest for each in batch])))
        known = {row.digest: Stored(row.id, row.source, is_new=False) for row in there}
        first = rows.next_id(documents)
        stored, new = [], list[dict[str, object]]()
        for each in batch:
            if each.digest in known:
                stored.append(known[each.digest])
                continue
            stored.append(Stored(first + len(new), each.source, is_new=True))
            known[each.digest] = replace(stored[-1], is_new=False)
            new.append(
                {"id": stored[-1].id, "digest": each.digest, "source": each.source}
                | {"text": each.text, "held_out": each.held_out(self._data)}
            )
        rows.insert(documents, new)
        return stored

    def counts(self) -> Counts:
        with self._database.read() as rows:
            held_out = documents.c.held_out
            return Counts(rows.count(documents, ~held_out), rows.count(documents, held_out))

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

    def sample(self, count: int, *, held_out: bool | None = None) -> list[DocumentRecord]:
        """By digest, which is as good as at random: the first by number may be all of one file."""
        with self._database.read() as rows:
            query = _on_side(rows, held_out).order_by(documents.c.digest).limit(count)
            return [DocumentRecord(**row) for row in rows.run(query).mappings()]

    def page(
        self, *, held_out: bool | None = None, cursor: int | None = None, limit: int
    ) -> Page[DocumentRecord]:
        with self._database.read() as rows:
            query = _on_side(rows, held_out)
            found, after = page_of(rows, query, documents.c.id, cursor=cursor, limit=limit)
        return Page(items=[DocumentRecord(**row) for row in found], next=after)

    def all(self) -> Iterator[DocumentRecord]:
        return every(lambda cursor: self.page(cursor=cursor, limit=200))


def _on_side(rows: Rows, held_out: bool | None) -> Select[*tuple[Any, ...]]:
    query = rows.select(documents)
    return query if held_out is None else query.where(documents.c.held_out == held_out)
