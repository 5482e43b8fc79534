"""From rows of cells to records, as people lay a table out: with titles, gaps and notes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from spyrl_server.corpus.fields import is_wanted
from spyrl_server.corpus.types import Record, Rejection

HEADER_SEARCH = 30
"""The header is among this many rows."""
_LONGEST_NAME = 8
"""Words."""

Row: TypeAlias = Sequence[object]


class Fit(NamedTuple):
    """How much some rows look like a table of documents. The greater fit is the better."""

    names_the_field: bool
    has_columns: bool
    aligned_rows: int


def records_in(rows: Iterable[Row], name: str, field: str | None) -> Iterator[Record | Rejection]:
    numbered = ((number, row) for number, row in enumerate(rows, 1) if _filled(row))
    first = list(islice(numbered, HEADER_SEARCH))
    at = _header([row for _, row in first], field)
    if at is None:
        if first:
            yield Rejection(name, "it has no header: add a first row that names each column")
        return
    header = ["" if cell is None else str(cell).strip() for cell in first[at][1]]
    if twice := next(
        (key for key in header if is_wanted(key, field) and header.count(key) > 1), ""
    ):
        yield Rejection(name, f"two of its columns are named {twice}: rename one")
        return
    for number, row in chain(first[at + 1 :], numbered):
        if _filled(row[len(header) :]):
            yield Rejection(f"{name}:{number}", "it has more cells than the header")
        elif row != first[at][1]:  # files that were joined repeat it
            cells = chain(row, [None] * len(header))
            named = {key: cell for key, cell in zip(header, cells, strict=False) if key}
            yield Record(named, f"{name}:{number}")


def fit(rows: Iterable[Row], field: str | None) -> Fit:
    filled = [row for row in rows if _filled(row)]
    at = _header(filled, field)
    if at is None:
        return Fit(False, False, 0)
    header = filled[at]
    aligned = sum(len(row) == len(header) for row in filled[at:])
    return Fit(_names_the_field(header, field), _filled(header) > 1, aligned)


def _header(rows: Sequence[Row], field: str | None) -> int | None:
    """The row that names the text's field, or else the first that is about as full as any."""
    fullest = max(map(_filled, rows), default=0)
    naming = [at for at, row in enumerate(rows) if _names_the_field(row, field)]
    full = [at for at, row in enumerate(rows) if 3 * _filled(row) > 2 * fullest]
    both = [at for at in naming if at in full[:1] or fullest == 1]
    at = next(iter(both + [n for n in naming if _filled(rows[n]) > 1] + full), None)
    if at is None or at in naming:
        return at
    prose = any(len(str(c).split()) > _LONGEST_NAME or str(c).endswith(".") for c in rows[at])
    return None if prose else at


def _names_the_field(row: Row, field: str | None) -> bool:
    return any(isinstance(cell, str) and is_wanted(cell, field) for cell in row)


def _filled(row: Row) -> int:
    return sum(cell is not None and str(cell).strip() != "" for cell in row)
