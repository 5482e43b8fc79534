"""Bringing a source's documents in, and keeping the list of what was left out."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from spyrl_server.config.task import Task
from spyrl_server.corpus import Progress, Source
from spyrl_server.corpus.pictures import Pictures
from spyrl_server.corpus.rows import with_row
from spyrl_server.corpus.types import Document, FieldChoice, Item, OpenChoice, Rejection, file_of
from spyrl_server.corpus.workers import Job, finished
from spyrl_server.records import Page
from spyrl_server.store import withdrawals
from spyrl_server.store.database import Database, Rows, in_pieces
from spyrl_server.store.documents import Documents
from spyrl_server.store.search import search
from spyrl_server.store.split import Sketching
from spyrl_server.store.tables import document_rows, documents, imports, reference_texts, rejections

_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 4096, 8_000_000
_BATCHES_AHEAD = 2
_FIRST_REJECTIONS = 100


@dataclass
class Imported:
    """What one import has added and left out."""

    added: int = 0
    rejected: int = 0
    fields: list[FieldChoice] = field(default_factory=list)
    """The field that was taken from each table that was read, and the fields that were left."""
    rejections: list[Rejection] = field(default_factory=list)
    """The first hundred."""
    text_fields: list[str] = field(default_factory=list)
    """If a table of an upload is left out for want of a choice, the fields to choose from."""


class Imports:
    def __init__(
        self, database: Database, store: Documents, task: Task | None, pictures: Pictures | None
    ) -> None:
        self._database, self._documents, self._pictures = database, store, pictures
        self._task_with_rows = task if task and task.row_fields() else None

    def add(self, sources: list[Source], progress: Progress = lambda _: None) -> Imported:
        """A source that is as it was last time is not read again."""
        with self._database.read() as rows:
            stamps = dict(rows.run(rows.select(imports, imports.c.source, imports.c.stamp)).all())
            first = rows.next_id(documents)
        total, changed = Imported(), []
        for source in sources:
            if source.stamp and stamps.get(_hash(source.name)) == _hash(source.stamp):
                progress(source.size)
            else:
                changed.append(source)
        for batch in self._sketched(_batches(changed, progress, self._task_with_rows)):
            if self._pictures:  # first, so that no stored document lacks its picture
                for document in batch.documents:
                    self._pictures.keep(document.pictures)
            with self._database.write() as rows:
                self._add(rows, batch, first, total)
        return total

    def rejections(
        self,
        words: str = "",
        *,
        cursor: int | None = None,
        limit: int,
        newest_first: bool = False,
    ) -> Page[Rejection]:
        with self._database.read() as rows:
            query, column = rows.select(rejections), rejections.c
            found, after = search(
                rows,
                query,
                column.id,
                [column.place, column.reason],
                words,
                cursor=cursor,
                limit=limit,
                newest_first=newest_first,
            )
        return Page(items=[Rejection(row["place"], row["reason"]) for row in found], next=after)

    def rejected(self) -> int:
        with self._database.read() as rows:
            return rows.count(rejections)

    def clear(self) -> None:
        with self._database.write() as rows:
            for table in (reference_texts, document_rows, documents, imports, rejections):
                rows.run(rows.delete(table))

    def _sketched(self, batches: Iterator[_Batch]) -> Iterator[_Batch]:
        """In a large import, other cores sketch the next batches while one is being stored."""
        waiting: deque[_Batch] = deque()
        for batch in batches:
            if batch.is_full:
                batch.sketching = self._documents.sketching(batch.documents)
            waiting.append(batch)
            if len(waiting) > _BATCHES_AHEAD:
                yield waiting.popleft()
        yield from waiting

    def _add(self, rows: Rows, batch: _Batch, first: int, total: Imported) -> None:
        """`first` is the number of the first document that this import has added."""
        # A file that is read again replaces its reasons. Each upload's are kept.
        read_again = [source for source in batch.begun if not source.is_upload]
        for table, begun in ((imports, batch.begun), (rejections, read_again)):
            for keys in in_pieces(_hash(source.name) for source in begun):
                rows.run(rows.delete(table).where(table.c.source.in_(keys)))
        placed = self._documents.add_to(rows, batch.documents, first, batch.sketching)
        stored, left_out = iter(placed), list[tuple[Source, Rejection]]()
        is_upload = any(source.is_upload for source in batch.sources)
        put_back = withdrawals.put_back(rows, [e.id for e in placed if is_upload and not e.is_new])
        for source, item in zip(batch.sources, batch.items, strict=True):
            if isinstance(item, OpenChoice) and is_upload:
                total.text_fields = list(dict.fromkeys([*total.text_fields, *item.fields]))
                item = Rejection(item.source, f"{item.problem}: upload it again, and choose one")
            if isinstance(item, Rejection):
                left_out.append((source, item))
                continue
            if item.choice and item.choice not in total.fields[-1:]:
                total.fields.append(item.choice)
            if (same := next(stored)).is_new or same.id in put_back:
                put_back.discard(same.id)
                total.added += 1
            elif is_upload or same.id >= first or file_of(same.source) != file_of(item.source):
                reason = f"it is a duplicate of {same.source}"
                left_out.append((source, Rejection(item.source, reason)))
        total.rejected += len(left_out)
        room = _FIRST_REJECTIONS - len(total.rejections)
        total.rejections += [each for _, each in left_out[:room]]
        listed = [
            {"id": n, "source": _hash(source.name), "place": each.source, "reason": each.reason}
            for n, (source, each) in enumerate(left_out, rows.next_id(rejections))
        ]
        rows.insert(rejections, listed)
        stamps = [{"source": _hash(each.name), "stamp": _hash(each.stamp)} for each in batch.ended]
        rows.insert(imports, stamps)


@dataclass
class _Batch:
    """What one transaction takes: several small files, or a part of a large one."""

    begun: list[Source] = field(default_factory=list)
    ended: list[Source] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    """The source of each item."""
    documents: list[Document] = field(default_factory=list)
    characters: int = 0
    sketching: Sketching | None = None

    @property
    def is_full(self) -> bool:
        return len(self.items) >= _BATCH_DOCUMENTS or self.characters >= _BATCH_CHARACTERS


def _batches(sources: list[Source], progress: Progress, task: Task | None) -> Iterator[_Batch]:
    batch, current = _Batch(), list[Source]()
    for item in finished(_scanned(sources, progress)):
        if isinstance(item, Source):
            batch.ended += current
            batch.begun += (current := [item])
            continue
        if batch.is_full:
            yield batch
            batch = _Batch()
        batch.items.append(taken := with_row(item, task) if task else item)
        batch.sources += current
        if isinstance(taken, Document):
            batch.documents.append(taken)
            batch.characters += len(taken.text) + sum(map(len, taken.fields.values()))
            batch.characters += sum(map(len, taken.pictures.values()))
    if current:
        batch.ended += current
        yield batch


def _scanned(sources: list[Source], progress: Progress) -> Iterator[Source | Item | Job]:
    """Each source, followed by its contents. As one stream, their slow files are read at once."""
    for source in sources:
        yield source
        yield from source.scan(progress)


def _hash(text: str) -> bytes:
    return sha256(text.encode()).digest()
