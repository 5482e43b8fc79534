"""The formats in which a file is one document."""

import io
import logging
from collections.abc import Callable, Iterator
from typing import IO, Any

from spyrl_server.corpus.limits import DOCUMENT_CHARACTERS, checked_zip, read_whole
from spyrl_server.errors import UserError

_INLINE = "a abbr b cite code em font i mark s small span strong sub sup u"


def plain(file: IO[bytes]) -> str:
    return read_whole(file, 4 * DOCUMENT_CHARACTERS).decode("utf-8-sig")


def html(file: IO[bytes]) -> str:
    import html_text

    tree = html_text.parse_html(read_whole(file).decode("utf-8-sig"))
    for part in tree.xpath("//head | //nav | //template"):
        part.drop_tree()
    for part in list(tree.iterdescendants(*_INLINE.split())):
        part.drop_tag()  # html-text would put a space at each, even within a word
    return str(html_text.extract_text(tree))


def pdf(file: IO[bytes]) -> str:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it remarks on every oddity
    try:
        pages = PdfReader(io.BytesIO(read_whole(file))).pages
        text = "\n\n".join(page.extract_text().strip() for page in pages)
    except FileNotDecryptedError as error:
        raise UserError("it needs a password") from error
    if not text.strip():
        raise UserError("it has no text, so it may be a scan: run it through OCR")
    return text


def docx(file: IO[bytes]) -> str:
    from docx import Document

    return "\n\n".join(filter(str.strip, _blocks(Document(checked_zip(file)).element.body)))


def _blocks(element: Any) -> Iterator[str]:
    """By the XML, since python-docx's own walk misses content controls and tracked insertions."""
    for child in element:
        if child.tag.endswith("}p"):
            runs = child.xpath(
                ".//w:r[not(ancestor::w:del | ancestor::w:moveFrom | ancestor::w:r)]"
            )
            yield "".join(run.text for run in runs)
        elif child.tag.endswith("}tr"):
            yield " | ".join(" ".join(_blocks(cell)) for cell in child if cell.tag.endswith("}tc"))
        else:
            yield from _blocks(child)


READERS: dict[str, Callable[[IO[bytes]], str]] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".rst", ".tex"), plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html),
    ".pdf": pdf,
    ".docx": docx,
}
