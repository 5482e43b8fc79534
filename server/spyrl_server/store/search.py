"""Searching a table's texts for words. A page ends when its time is up."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, RowMapping, Select, Text, cast, func, literal, or_

from spyrl_server.store.database import Rows
from spyrl_server.store.paging import page_of

_SECONDS = 0.25
_ROWS_AT_ONCE = 1000
_MOST_WORDS = 8


def search(
    rows: Rows,
    query: Select[*tuple[Any, ...]],
    key: Column[int],
    columns: Sequence[Column[str]],
    text: str,
    *,
    cursor: int | None,
    limit: int,
    newest_first: bool = False,
    may_have: Callable[[int, int, Sequence[str]], bool] = lambda *_: True,
) -> tuple[Sequence[RowMapping], int | None]:
    """The rows that have every word of `text` in one of the columns, and the next page's cursor.

    A page can be short, or empty, though there is a next one. `may_have` rules out ranges of keys.
    """
    if not (words := text.split()[:_MOST_WORDS]):
        return page_of(rows, query, key, cursor=cursor, limit=limit, newest_first=newest_first)
    deadline = time.monotonic() + _SECONDS
    likely = query.where(*(or_(*(_may_have(rows, c, word) for c in columns)) for word in words))
    found: list[RowMapping] = []
    for low, high, edge in _windows(rows, query, key, cursor, newest_first):
        if not may_have(low, high, [word.lower() for word in words]):
            continue
        window = likely.where(key.between(low, high)).order_by(key.desc() if newest_first else key)
        with rows.run(window) as candidates:
            for row in candidates.mappings():
                whole = " ".join(row[column] for column in columns).lower()
                if not all(word.lower() in whole for word in words):
                    continue
                if len(found) == limit:
                    return found, found[-1][key]
                found.append(row)
        if edge is not None and time.monotonic() > deadline:
            return found, edge
    return found, None


def excerpt_of(text: str, searched: str, length: int) -> str:
    """So many characters of a text, from just before the first word that was searched for."""
    at = max(0, text.lower().find(searched.lower().split()[0])) if searched.strip() else 0
    start = max(0, min(at - length // 4, len(text) - length))
    return "…" * bool(start) + text[start : start + length] + "…" * (start + length < len(text))


def _windows(
    rows: Rows,
    query: Select[*tuple[Any, ...]],
    key: Column[int],
    cursor: int | None,
    newest_first: bool,
) -> list[tuple[int, int, int | None]]:
    """Ranges of keys in the order of the search, each with the cursor that goes on after it."""
    if cursor is not None:
        query = query.where(key < cursor if newest_first else key > cursor)
    first, last = (
        rows.run(query.with_only_columns(end(key))).scalar() for end in (func.min, func.max)
    )
    if first is None or last is None:
        return []
    ranges = [(n, min(n + _ROWS_AT_ONCE - 1, last)) for n in range(first, last + 1, _ROWS_AT_ONCE)]
    if newest_first:
        return [(low, high, low if low > first else None) for low, high in reversed(ranges)]
    return [(low, high, high if high < last else None) for low, high in ranges]


def _may_have(rows: Rows, column: Column[str], word: str) -> ColumnElement[bool]:
    """Both databases fold the case of ASCII alone, so other words are tried in each usual case."""
    forms = {word} if word.isascii() else {word, word.lower(), word.capitalize(), word.upper()}
    place = func.instr if rows.is_sqlite else func.strpos

    def folded(value: ColumnElement[Any]) -> ColumnElement[str]:
        if rows.is_sqlite:
            return func.lower(cast(value, Text))
        return func.lower(func.encode(value, "escape", type_=Text).collate("C"))

    return or_(*(place(folded(column), folded(literal(form.encode()))) > 0 for form in forms))
