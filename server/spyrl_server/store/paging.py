"""Cursor paging: a cursor is the key of the last item that was returned."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, RowMapping, Select

from spyrl_server.records import Page
from spyrl_server.store.database import Rows


def page_of(
    rows: Rows,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[int],
    *,
    cursor: int | None,
    limit: int,
    newest_first: bool = False,
) -> tuple[Sequence[RowMapping], int | None]:
    """The page's rows, and the next page's cursor."""
    if cursor is not None:
        query = query.where(key < cursor if newest_first else key > cursor)
    query = query.order_by(key.desc() if newest_first else key).limit(limit + 1)
    found = rows.run(query).mappings().all()
    return found[:limit], found[limit - 1][key] if len(found) > limit else None


def every[T](page_after: Callable[[int], Page[T]]) -> Iterator[T]:
    cursor: int | None = 0
    while cursor is not None:
        page = page_after(cursor)
        yield from page.items
        cursor = page.next
