"""Which words each block of documents has, so that a search passes over most of the blocks.

A searched word has no white space, so it is in a text just if it is in one of that text's words.
Stored documents never change, so what is known of a full block stays true.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from spyrl_server.store.database import Database
from spyrl_server.store.tables import documents

_BLOCK = 250
_MOST_CHARACTERS = 2**27
"""Beyond these, as in a large corpus that is written without spaces, blocks are read each time."""


class Vocabularies:
    """They are kept in memory, and are first gathered when somebody looks at the documents."""

    def __init__(self, database: Database) -> None:
        self._database, self._gathering = database, threading.Lock()
        self._blocks: list[str] = []

    def may_have(self, low: int, high: int, words: Sequence[str]) -> bool:
        """Whether a document from `low` to `high` may have all of these lower-case words."""
        blocks = self._blocks[low // _BLOCK : high // _BLOCK + 1]
        return high // _BLOCK >= len(self._blocks) or any(
            all(word in block for word in words) for block in blocks
        )

    def catch_up(self) -> None:
        """It returns at once."""
        if self._gathering.acquire(blocking=False):
            threading.Thread(target=self._gather, daemon=True).start()

    def _gather(self) -> None:
        try:
            with suppress(SQLAlchemyError):  # a search meets the same fault, and reports it
                while sum(map(len, self._blocks)) < _MOST_CHARACTERS and self._add_block():
                    pass
        finally:
            self._gathering.release()

    def _add_block(self) -> bool:
        low, words = len(self._blocks) * _BLOCK, set[str]()
        with self._database.read() as rows:
            if rows.next_id(documents) < low + _BLOCK:
                return False
            query = rows.select(documents, documents.c.source, documents.c.text)
            for row in rows.run(query.where(documents.c.id.between(low, low + _BLOCK - 1))):
                words.update(" ".join(row).lower().split())
        self._blocks.append(" ".join(words))
        return True
