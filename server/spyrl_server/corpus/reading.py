"""Reading one file, whatever its format."""

import io
from collections.abc import Iterator
from functools import partial
from typing import IO

from spyrl_server.corpus.fields import FieldError, texts_of
from spyrl_server.corpus.formats import (
    epub,
    failure,
    html,
    mail,
    office,
    packing,
    pdf,
    picture,
    plain,
    suffix_of,
    tables,
)
from spyrl_server.corpus.formats.grids import Records
from spyrl_server.corpus.limits import MIB, NESTED_ARCHIVES, Allowance, read_whole
from spyrl_server.corpus.types import Item, OpenChoice, Rejection, Wanted
from spyrl_server.corpus.workers import Job, cores
from spyrl_server.errors import UserError

type Scanned = Iterator[Item | Job]

_SLOW = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), html.read),
    **dict.fromkeys((".docx", ".pptx", ".odt", ".rtf"), office.read),
    ".epub": epub.read,
    ".eml": mail.read,
}
_SMALL_WORKBOOK = 4 * MIB
"""A worker returns all of its rows at once, so a larger workbook is streamed instead."""
_PDF_PART, _PDF_COPIES = 32 * 1024, 256 * MIB
"""A PDF is shared among the cores if each gets this much, and their copies of it fit in that."""
_FORMATS = " ".join([".txt", ".md", ".pdf", *_SLOW, *tables.READERS, *packing.ARCHIVES])


def scan(file: IO[bytes], name: str, wanted: Wanted) -> Scanned:
    """A file's documents, what is left out of it, and a job for each slow part."""
    return _scan(file, name, wanted, Allowance(file), depth=0)


def records_of(file: IO[bytes], name: str, field: str | None, encoding: str = "utf-8") -> Records:
    """A table's rows. Raises UserError where the file, or the rest of it, cannot be read."""
    if (suffix := suffix_of(name)) not in tables.READERS:
        raise UserError(f"its format is not one of {' '.join(tables.READERS)}")
    try:
        content = packing.unpacked(file, name, Allowance(file))
        yield from tables.READERS[suffix](content, name, Wanted(field, None, encoding))
    except Exception as error:  # each format's library has many of its own
        raise UserError(failure(error, name)) from error


def _scan(file: IO[bytes], name: str, wanted: Wanted, allowance: Allowance, depth: int) -> Scanned:
    """Whatever goes wrong costs only the rest of this file, even if it is in an archive."""
    count = 0
    try:
        for item in _contents(file, name, wanted, allowance, depth):
            yield item
            count += 1
        if not count:
            yield Rejection(name, "it is empty")
    except Exception as error:  # each format's library has many of its own
        if depth and allowance.is_spent:
            raise  # the outermost archive is refused as a whole
        parts = "documents" if suffix_of(name) in packing.ARCHIVES else "rows"
        place = f"{name}, after its first {count:,} {parts}" if count else name
        yield Rejection(place, failure(error, name))


def _contents(
    packed: IO[bytes], name: str, wanted: Wanted, allowance: Allowance, depth: int
) -> Scanned:
    file, suffix = packing.unpacked(packed, name, allowance), suffix_of(name)
    if suffix in packing.ARCHIVES:
        if depth == NESTED_ARCHIVES:
            raise UserError(f"it is an archive within {NESTED_ARCHIVES} others: unpack it")
        pairs = picture.Pairs()
        for member, content in packing.members(file, name, allowance):
            if isinstance(content, str):
                yield Rejection(member, content)
            elif wanted.pictures and picture.pair_of(member):
                yield from pairs.add(member, read_whole(content))
            else:
                yield from _scan(content, member, wanted, allowance, depth + 1)
        yield from pairs.unpaired()
    elif suffix in picture.SUFFIXES:
        if not wanted.pictures:
            raise UserError("it is a picture, and this task is played on texts: see vision-zero")
        yield picture.job(name, read_whole(file))
    elif wanted.pictures:
        if suffix != ".parquet":
            raise UserError(f"its format is not one of {' '.join(picture.SUFFIXES)} .parquet")
        yield from picture.in_rows(tables.parquet(file, name, wanted), wanted)
    elif suffix in _SLOW:
        whole = read_whole(file)
        yield Job(name, len(whole), [partial(_SLOW[suffix], whole, name, wanted.encoding)])
    elif suffix == ".pdf":
        yield _pdf_job(read_whole(file), name)
    elif suffix == ".xlsx":
        whole = read_whole(file)
        if len(whole) <= _SMALL_WORKBOOK:
            yield Job(name, len(whole), [partial(_workbook, whole, name, wanted)])
        else:
            yield from _rows(io.BytesIO(whole), name, wanted)
    elif suffix in tables.READERS:
        yield from _rows(file, name, wanted)
    elif suffix in plain.SUFFIXES:
        yield plain.read(file, name, wanted.encoding)
    else:
        raise UserError(f"its format is not one of {_FORMATS}, or source code")


def _rows(file: IO[bytes], name: str, wanted: Wanted) -> Iterator[Item]:
    try:
        yield from texts_of(tables.READERS[suffix_of(name)](file, name, wanted), name, wanted)
    except FieldError as error:
        yield OpenChoice(name, str(error), error.problem, error.fields)


def _workbook(content: bytes, name: str, wanted: Wanted) -> list[Item]:
    return list(_rows(io.BytesIO(content), name, wanted)) or [Rejection(name, "it is empty")]


def _pdf_job(content: bytes, name: str) -> Job:
    size = len(content)
    shares = max(1, min(cores(), size // _PDF_PART, _PDF_COPIES // (size + 1)))
    parts = [partial(pdf.pages_of, content, share, shares) for share in range(shares)]
    return Job(name, size, parts, partial(pdf.join, name))
