"""The formats in which a file is a list of records."""

from collections.abc import Callable, Iterator
from functools import partial
from io import SEEK_END
from itertools import islice
from typing import IO, Any

lazy from openpyxl import load_workbook
lazy from openpyxl.utils.escape import unescape
lazy from pyarrow.parquet import ParquetFile

from spyrl_server.corpus.formats import delimited, json_tables
from spyrl_server.corpus.formats.grids import HEADER_SEARCH, Records, Row, fit, records_in
from spyrl_server.corpus.formats.packing import seekable
from spyrl_server.corpus.limits import MIB, ROW_BYTES, check_ratio, checked_zip
from spyrl_server.corpus.types import Record, Rejection, Wanted

_BATCH_ROWS, _BATCH_BYTES = 256, 256 * MIB
_CELL_BYTES = 8


def xlsx(file: IO[bytes], name: str, wanted: Wanted) -> Records:
    with seekable(file) as whole:
        checked_zip(whole)
        shown = partial(_shown, packed=whole.seek(0, SEEK_END))
        book = load_workbook(whole, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        fits = [fit(islice(shown(sheet), HEADER_SEARCH), wanted.field) for sheet in sheets]
        for sheet, own in zip(sheets, fits, strict=True):
            place = f"{name}:{sheet.title}"
            if own.names_the_field or not max(fits).names_the_field:
                yield from records_in(shown(sheet), place, wanted.field)
            elif any(map(any, shown(sheet))):
                yield Rejection(place, "this sheet lacks the others' text column")


def _shown(sheet: Any, packed: int) -> Iterator[Row]:
    """A sheet's rows, in which an error such as #N/A is an empty cell."""
    sheet.reset_dimensions()  # some writers declare too few rows
    unpacked = 0
    for row in sheet.rows:
        values = (None if cell.data_type == "e" else cell.value for cell in row)
        cells = [unescape(value) if isinstance(value, str) else value for value in values]
        # The file has nothing for the gaps in a row, and keeps a repeated text only once.
        unpacked += _CELL_BYTES * len(cells) + sum(len(c) for c in cells if isinstance(c, str))
        check_ratio(unpacked, packed)
        yield cells


def parquet(file: IO[bytes], name: str, _wanted: Wanted) -> Records:
    with seekable(file) as whole:
        packed = whole.seek(0, SEEK_END)
        table = ParquetFile(whole, buffer_size=MIB, pre_buffer=False)
        sizes = [table.metadata.row_group(n).total_byte_size for n in range(table.num_row_groups)]
        check_ratio(sum(sizes), packed)
        # A value is stored once for all the rows that repeat it, so each row may be as large as
        # its whole group.
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // max([1, *sizes])))
        number = unpacked = 0
        for batch in table.iter_batches(rows, use_threads=False):
            unpacked += batch.nbytes + ROW_BYTES * batch.num_rows
            check_ratio(unpacked, packed)
            for row in batch.to_pylist():
                yield Record(row, f"{name}:{(number := number + 1)}")


READERS: dict[str, Callable[[IO[bytes], str, Wanted], Records]] = {
    ".jsonl": json_tables.read_lines,
    ".ndjson": json_tables.read_lines,
    ".json": json_tables.read_file,
    ".csv": partial(delimited.read, delimiters=",;\t|"),
    ".tsv": partial(delimited.read, delimiters="\t,;"),
    ".xlsx": xlsx,
    ".parquet": parquet,
}
