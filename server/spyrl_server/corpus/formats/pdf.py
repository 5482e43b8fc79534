"""A PDF's text as a person reads it: paragraphs that run on over lines, columns and pages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

lazy from spellchecker import SpellChecker

from spyrl_server.corpus.types import Item, Rejection, item_of
from spyrl_server.errors import UserError
lazy from spyrl_server.corpus.formats.pdf_layout import laid_out

_FEWEST_CHARACTERS = 100
"""A page that is mostly picture, with less text than this inside its margins, is a scan."""
_PAGE_NUMBER = re.compile(r"(?<!\d)\d{1,5}(?!\d)")
_WORD = re.compile(r"[^\W\d_]+")
_BREAK = re.compile(r"(?<![^\W\d_])([^\W\d_]+)-\t(?=([^\W\d_]+))")
_LISTED = re.compile(r"[•◦▪*-] |\(?\w{1,2}[.)] ")
_UNSPACED = r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
"""Chinese and Japanese, which have no space between words."""


class Line(NamedTuple):
    text: str
    starts_block: bool
    margin_height: int | None
    """How high it is on the page, if it is where a running head or a page number could be."""


class Page(NamedTuple):
    number: int
    lines: list[Line]
    is_picture: bool


def pages_of(content: bytes, share: int, shares: int) -> list[Page]:
    """The pages that fall to one of several workers."""
    return list(laid_out(content, share, shares))


def join(name: str, *shares: list[Page]) -> list[Item]:
    pages = sorted(chain(*shares))
    scans = [page.number for page in pages if _is_a_scan(page)]
    text = _mend_hyphens("".join(_flow(_without_running_heads(pages))))
    if not text.strip():
        raise UserError("it has no text, so it may be a scan: run it through OCR")
    if 2 * len(scans) > len(pages):
        raise UserError("it is a scan, with hardly any text: run it through OCR")
    if 10 * text.count("\ufffd") > len(text):
        raise UserError("its fonts do not say which letters they draw: run it through OCR")
    reason = "this page is a picture or a scan, so any words in it are not read"
    return [item_of(text, name), *(Rejection(f"{name}, page {n}", reason) for n in scans)]


def _is_a_scan(page: Page) -> bool:
    inside = sum(len(line.text) for line in page.lines if line.margin_height is None)
    return page.is_picture and inside < _FEWEST_CHARACTERS


def _without_running_heads(pages: Sequence[Page]) -> list[Line]:
    """A running head is in a margin, at one height, on three pages or on both of two."""
    counts = Counter(
        form for page in pages for form in {f for line in page.lines for f in _forms(line, page)}
    )
    enough = 2 if len(pages) == 2 else 3
    kept: list[Line] = []
    for page in pages:
        # A chapter's name may be on few pages, but it stands level with the page's number.
        heights = {f[0] for line in page.lines for f in _forms(line, page) if counts[f] >= enough}
        kept += (line for line in page.lines if line.margin_height not in heights)
    return kept or [line for page in pages for line in page.lines]


def _forms(line: Line, page: Page) -> Iterator[tuple[object, ...]]:
    """What would be the same on other pages: the line, or the line with its number counted back."""
    if line.margin_height is not None:
        yield line.margin_height, line.text
        for number in _PAGE_NUMBER.finditer(line.text):
            before, after = line.text[: number.start()], line.text[number.end() :]
            yield line.margin_height, before, int(number[0]) - page.number, after


def _flow(lines: Sequence[Line]) -> Iterator[str]:
    """The lines and what joins them. A tab marks a line's end within a paragraph."""
    last = ""
    for text, starts_block, _ in lines:
        runs_on = text[0].islower() and not last.endswith((".", "!", "?", ":"))
        if _LISTED.match(text) or " | " in text or " | " in last:
            yield "\n\n" if starts_block else "\n"
        else:
            yield "\n\n" if starts_block and not runs_on else "\t"
        yield (last := text)


def _mend_hyphens(text: str) -> str:
    """Join each paragraph's lines. A hyphen at a line's end goes, unless it is the word's own."""
    lower = text.lower()
    words = set(_WORD.findall(lower))
    compounds = set(re.findall(r"(?<![^\W\d_])(?=([^\W\d_]+-[^\W\d_]+))", lower))

    def mended(found: re.Match[str]) -> str:
        start, end = found[1].lower(), found[2].lower()
        if f"{start}-{end}" in compounds or (found[2][0].isupper() and not found[1].isupper()):
            return f"{found[1]}-"
        if start + end in words or start + end in _english():
            return found[1]
        return f"{found[1]}-" if start in _english() and end in _english() else found[1]

    text = _BREAK.sub(mended, text)
    tight = rf"\xad\t?|(?<=\w-)\t|(?<={_UNSPACED})\t(?={_UNSPACED})"
    return re.sub(tight, "", text).replace("\t", " ")


@cache
def _english() -> SpellChecker:
    return SpellChecker()
