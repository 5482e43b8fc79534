"""The corpus as a person looks through it: by file, by side and by the words in it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import RowMapping

from spyrl_server.corpus.types import file_of
from spyrl_server.errors import NotFoundError
from spyrl_server.records import DocumentRecord, FileRecord, Page
from spyrl_server.store import withdrawals
from spyrl_server.store.database import Database, Rows
from spyrl_server.store.search import excerpt_of, search
from spyrl_server.store.tables import documents, files
from spyrl_server.store.vocabularies import Vocabularies


@dataclass(frozen=True)
class DocumentFilter:
    """Which documents to list. A field that is None or empty matches every document."""

    words: str = ""
    held_out: bool | None = None
    file: int | None = None


class Catalog:
    """Lists files and documents, and takes them out of play. `changed` is called when it has."""

    def __init__(self, database: Database, changed: Callable[[], None]) -> None:
        self._database, self._changed = database, changed
        self._adding, self._vocabularies = threading.Lock(), Vocabularies(database)

    def catch_up(self, name: str | None = None) -> None:
        """List the documents that are under no file yet: under `name`, or else by their sources."""
        with self._database.write() as rows:
            latest = rows.select(files, files.c.last_document).order_by(files.c.id.desc()).limit(1)
            query = rows.select(documents, documents.c.id, documents.c.source, documents.c.held_out)
            query = query.where(documents.c.id > (rows.run(latest).scalar() or 0))
            new = rows.run(query.order_by(documents.c.id))
            groups, found = groupby(new, lambda row: name or file_of(row.source)), []
            for number, (file, group) in enumerate(groups, rows.next_id(files)):
                sides = {row.id: row.held_out for row in group}
                held_out = sum(sides.values())
                found.append(
                    {"id": number, "name": file, "first_document": min(sides)}
                    | {"last_document": max(sides), "held_out": held_out}
                    | {"training": len(sides) - held_out}
                )
            rows.insert(files, found)

    @contextmanager
    def adding(self, name: str) -> Iterator[None]:
        """The documents that the block stores are listed as one file, so only one block runs."""
        with self._adding:
            try:
                yield
            finally:
                self.catch_up(name)
                self._changed()

    def files(self, words: str, *, cursor: int | None, limit: int) -> Page[FileRecord]:
        """The newest come first."""
        with self._database.read() as rows:
            query, key = rows.select(files), files.c.id
            found, after = search(
                rows,
                query,
                key,
                [files.c.name],
                words,
                cursor=cursor,
                limit=limit,
                newest_first=True,
            )
            return Page(items=[_file_record(rows, row) for row in found], next=after)

    def file(self, number: int) -> FileRecord:
        with self._database.read() as rows:
            return _file_record(rows, _file(rows, number))

    def documents(
        self, wanted: DocumentFilter, *, cursor: int | None, limit: int, excerpt: int | None
    ) -> Page[DocumentRecord]:
        """With `excerpt`, each has only so many characters of its text."""
        with self._database.read() as rows:
            withdrawn = withdrawals.is_withdrawn(rows).label("withdrawn")
            query, key = rows.select(documents, documents, withdrawn), documents.c.id
            if wanted.held_out is not None:
                query = query.where(documents.c.held_out == wanted.held_out)
            if wanted.file is not None:
                query = query.where(key.between(*_documents_of(_file(rows, wanted.file))))
            columns = [documents.c.source, documents.c.text]
            found, after = search(
                rows,
                query,
                key,
                columns,
                wanted.words,
                cursor=cursor,
                limit=limit,
                may_have=self._vocabularies.may_have,
            )
        self._vocabularies.catch_up()
        items = [DocumentRecord(**row) for row in found]
        if excerpt:
            for each in items:
                each.text = excerpt_of(each.text, wanted.words, excerpt)
        return Page(items=items, next=after)

    def set_file_withdrawn(self, number: int, withdrawn: bool) -> None:
        with self._database.write() as rows:
            withdrawals.set_withdrawn(rows, *_documents_of(_file(rows, number)), withdrawn)
            self._changed()

    def set_withdrawn(self, document: int, withdrawn: bool) -> None:
        with self._database.write() as rows:
            if not rows.count(documents, documents.c.id == document):
                raise NotFoundError(f"there is no document {document}")
            withdrawals.set_withdrawn(rows, document, document, withdrawn)
            self._changed()


def _file(rows: Rows, number: int) -> RowMapping:
    if (
        found := rows.run(rows.select(files).where(files.c.id == number)).mappings().first()
    ) is None:
        raise NotFoundError(f"there is no file {number}")
    return found


def _documents_of(file: RowMapping) -> tuple[int, int]:
    return file["first_document"], file["last_document"]


def _file_record(rows: Rows, file: RowMapping) -> FileRecord:
    return FileRecord(**file, withdrawn=withdrawals.count(rows, *_documents_of(file)))
