"""From rows of cells to records, as people lay a table out: with titles, gaps and notes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median
from typing import NamedTuple

from spyrl_server.corpus.fields import is_wanted
from spyrl_server.corpus.keys import plain
from spyrl_server.corpus.types import Record, Rejection

HEADER_SEARCH = 30
"""The header is among this many rows."""
_LONGEST_NAME, _LONGEST_UNKNOWN_NAME = 8, 3
"""Words."""
_USUAL_NAMES = {
    *("id", "no", "name", "title", "date", "author", "url", "source", "kind", "type", "label"),
    *("category", "description", "notes", "comment", "question", "answer", "summary", "problem"),
}
_FIGURE = re.compile(r"(?=.*\d)[\d\W]+")

type Row = Sequence[object]
type Records = Iterator[Record | Rejection]


class Fit(NamedTuple):
    """How much some rows look like a table of documents. The greater fit is the better."""

    names_the_field: bool
    has_columns: bool
    aligned_rows: int
    width: int


def records_in(rows: Iterable[Row | str], name: str, field: str | None) -> Records:
    """A string in place of a row is the reason why that row could not be read."""
    numbered = ((number, row) for number, row in enumerate(rows, 1) if _is_filled(row))
    if not (first := list(islice(numbered, HEADER_SEARCH))):
        return
    at = _header([() if isinstance(row, str) else row for _, row in first], field)
    if at is None:
        yield Rejection(name, "it has no header: add a first row that names each column")
        return
    top = first[at][1]
    header = ["" if cell is None else str(cell).strip() for cell in top]
    if twice := next((k for k in header if is_wanted(k, field) and header.count(k) > 1), ""):
        yield Rejection(name, f"two of its columns are named {twice}: rename one")
        return
    for number, row in first[:at]:
        if isinstance(row, str) or len(_cells(row)) >= len(_cells(top)) > 1:  # it is no mere title
            yield Rejection(f"{name}:{number}", "it is above the header")
    keys = _distinct(header)
    for number, row in chain(first[at + 1 :], numbered):
        if isinstance(row, str):
            yield Rejection(f"{name}:{number}", row)
        elif len(row) > len(keys) and _is_filled(row[len(keys) :]):
            yield Rejection(f"{name}:{number}", "it has more cells than the header")
        elif len(row) == 1 and row[0] == "```":
            yield Rejection(f"{name}:{number}", "it is the end of a Markdown code block")
        elif row != top:  # files that were joined repeat it
            cells = zip(keys, chain(row, [None] * len(keys)), strict=False)
            yield Record({key: cell for key, cell in cells if key}, f"{name}:{number}")


def fit(rows: Iterable[Row | str], field: str | None) -> Fit:
    filled = [row for row in rows if not isinstance(row, str) and _is_filled(row)]
    at = _header(filled, field)
    if at is None:
        return Fit(False, False, 0, 0)
    header = _cells(filled[at])
    aligned = sum(len(row) == len(filled[at]) for row in filled[at:])
    names_the_field = any(is_wanted(cell, field) for cell in header)
    return Fit(names_the_field, len(header) > 1, aligned, len(filled[at]))


def _header(rows: Sequence[Row], field: str | None) -> int | None:
    """Of the rows that could be the header, the first that has the most familiar names."""
    table = [_cells(row) for row in rows]
    fullest = max(map(len, table), default=0)
    first_full = next((at for at, row in enumerate(table) if 3 * len(row) > 2 * fullest), None)
    scores = {}
    for at, row in enumerate(table):
        certain = any(is_wanted(cell, field or "text") for cell in row)
        known = sum(is_wanted(cell, None) or plain(cell) in _USUAL_NAMES for cell in row)
        data = any(_FIGURE.fullmatch(cell) or _is_a_sentence(cell) for cell in row)
        if at == first_full:
            possible = certain or known > 1 or _are_names(row, known, table[at + 1 :])
        else:  # a data row may well hold a word such as "report"
            evident = any(is_wanted(cell, field) for cell in row) and (len(row) > 1 or fullest == 1)
            possible = evident and (not data or (certain and known > 1))
        if possible:
            scores[at] = (certain and (bool(field) or not data), known + (at == first_full))
    return max(scores, key=scores.__getitem__, default=None)


def _are_names(row: Sequence[str], known: int, below: Sequence[Sequence[str]]) -> bool:
    """Whether a first row differs enough from data. Taking data for a header would lose it."""
    if any(map(_is_a_sentence, row)):
        return False
    if any(map(_FIGURE.fullmatch, row)):  # years may be names, but not in the column of ids
        return bool(known) and not _FIGURE.fullmatch(row[0])
    words = max(len(cell.split()) for cell in row)
    if known or words == 1 or any(map(_FIGURE.fullmatch, chain(*below[:1]))):
        return True
    usual = median([max(map(len, each), default=0) for each in below] or [0])
    return words <= _LONGEST_UNKNOWN_NAME and 2 * max(map(len, row)) <= usual


def _is_a_sentence(cell: str) -> bool:
    words = len(cell.split(maxsplit=_LONGEST_NAME))
    return words > _LONGEST_NAME or cell.endswith(("。", ".", "!") if words > 1 else "。")


def _distinct(header: Sequence[str]) -> list[str]:
    """A repeated name gets its column's number, so that neither column hides the other."""
    first = {key: at for at, key in reversed(list(enumerate(header)))}
    return [
        key if not key or first[key] == at else f"{key} {at + 1}" for at, key in enumerate(header)
    ]


def _cells(row: Row) -> list[str]:
    return [text for cell in row if cell is not None and (text := str(cell).strip())]


def _is_filled(row: Row) -> bool:
    return any(cell is not None and str(cell).strip() for cell in row)
