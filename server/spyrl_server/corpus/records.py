"""The formats in which a file is a list of records."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import IO, TypeAlias

from spyrl_server.corpus.grids import HEADER_SEARCH, fit, records_in
from spyrl_server.corpus.limits import LINE_CHARACTERS, checked_zip, read_whole
from spyrl_server.corpus.types import Record, Rejection
from spyrl_server.errors import UserError

Records: TypeAlias = Iterator[Record | Rejection]
Reader: TypeAlias = Callable[[IO[bytes], str, str | None], Records]
"""Of the file, its name, and the field that is wanted if one is named."""


def json_lines(file: IO[bytes], name: str, _field: str | None) -> Records:
    for number, line in enumerate(_lines(_text(file)), 1):
        if not line.isspace():
            try:
                yield _record(json.loads(line.removeprefix("\ufeff"), strict=False), name, number)
            except json.JSONDecodeError as error:
                yield Rejection(f"{name}:{number}", f"it is not JSON ({error.msg})")


def json_file(file: IO[bytes], name: str, field: str | None) -> Records:
    """A list, an object around one list, or one record. JSON Lines is often named .json too."""
    content = read_whole(file)
    try:
        value = json.loads(content.decode("utf-8-sig"), strict=False)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise UserError(f"it is not JSON ({error.msg}, line {error.lineno})") from error
        yield from json_lines(io.BytesIO(content), name, field)
        return
    if isinstance(value, dict) and not any(key.casefold() == (field or "text") for key in value):
        lists = [each for each in value.values() if isinstance(each, list) and each]
        if len(lists) == 1 and (isinstance(lists[0][0], dict) or len(value) == 1):
            value = lists[0]
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        yield _record(item, name, number)


def delimited(file: IO[bytes], name: str, field: str | None, *, delimiters: str) -> Records:
    """Spreadsheets pick the delimiter by locale, so the one that gives the best header is taken."""
    csv.field_size_limit(LINE_CHARACTERS)
    text = _text(file)

    def rows(delimiter: str, *, strict: bool) -> Iterator[list[str]]:
        text.seek(0)
        return csv.reader(_lines(text), delimiter=delimiter, strict=strict)

    best = max(delimiters, key=lambda d: fit(islice(rows(d, strict=False), HEADER_SEARCH), field))
    try:
        yield from records_in(rows(best, strict=True), name, field)
    except csv.Error as error:
        raise UserError(f"a quotation mark is out of place ({error})") from error


def xlsx(file: IO[bytes], name: str, field: str | None) -> Records:
    from openpyxl import load_workbook

    book = load_workbook(checked_zip(file), read_only=True, data_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers declare too few rows
    fits = [fit(islice(sheet.values, HEADER_SEARCH), field) for sheet in sheets]
    for sheet, own in zip(sheets, fits, strict=True):
        if own.names_the_field or not max(fits).names_the_field:
            yield from records_in(sheet.values, f"{name}:{sheet.title}", field)
        elif own.aligned_rows:
            yield Rejection(f"{name}:{sheet.title}", "this sheet lacks the others' text column")


def parquet(file: IO[bytes], name: str, _field: str | None) -> Records:
    from pyarrow.parquet import ParquetFile

    batches = ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(256)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        yield Record(row, f"{name}:{number}")


def _text(file: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(file, "utf-8-sig", newline="")


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LINE_CHARACTERS):
        if len(line) == LINE_CHARACTERS:
            raise UserError(f"a line is over {LINE_CHARACTERS:,} characters")
        yield line


def _record(value: object, name: str, number: int) -> Record | Rejection:
    source = f"{name}:{number}"
    if isinstance(value, str | dict):
        return Record({"text": value} if isinstance(value, str) else value, source)
    return Rejection(source, 'it is not an object like {"text": "..."}')


READERS: dict[str, Reader] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_file,
    ".csv": partial(delimited, delimiters=",;\t|"),
    ".tsv": partial(delimited, delimiters="\t,;"),
    ".xlsx": xlsx,
    ".parquet": parquet,
}
