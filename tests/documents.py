"""Small files of each format, and what the readers make of them."""

import io
import zipfile

from fpdf import FPDF

from spyrl_server.config.schema import DataConfig
from spyrl_server.corpus import sources_of
from spyrl_server.corpus.types import Document, Rejection

STORIES = [
    "The weavers of Leeds bought a second loom in April.",
    "A storm closed the coast road for three days.",
    "Two beekeepers won the county prize for their honey.",
    "The night train now stops at every village.",
]


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def found_in(*paths, pictures=False, **options):
    sources = sources_of(DataConfig(paths=list(map(str, paths)), **options), pictures=pictures)
    return [item for source in sources for item in source.read(lambda _: None)]


def read_as(folder, name, content, **options):
    """The texts in a file, and what is left out of it, without the folder's name."""
    found = found_in(write(folder, name, content), **options)
    return (
        [item.text for item in found if isinstance(item, Document)],
        [str(item).removeprefix(f"{folder}/") for item in found if isinstance(item, Rejection)],
    )


def saved(save):
    """The bytes that a library writes, given its function for saving to a file."""
    save(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def book(chapters):
    """An EPUB whose chapters are stored in the reverse of their reading order."""
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="text/part%20{n}.xhtml"/>' for n in reversed(numbers))
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    page = '<?xml version="1.0"?><html><head><title/></head><body>{}</body></html>'
    return zipped(
        {
            "META-INF/container.xml": '<container><rootfile full-path="b/b.opf"/></container>',
            "b/b.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"b/text/part {n}.xhtml": page.format(chapters[n]) for n in reversed(numbers)},
        }
    )


def printed(*pages, password=None):
    """A PDF. A page is a list of (x, y, text), in points from the top left, and perhaps a size.

    None in place of such an entry covers the page with a picture.
    """
    pdf = FPDF(unit="pt", format="letter")
    if password:
        pdf.set_encryption("owner", password)
    for page in pages:
        pdf.add_page()
        for entry in page:
            if entry is None:
                pdf.image(io.BytesIO(b"P5 1 1 255 \x80"), 0, 0, pdf.w, pdf.h)
            else:
                x, y, text, size = (*entry, 10)[:4]
                pdf.set_font("times", size=size)
                pdf.text(x, y, text)
    return bytes(pdf.output())


def drawn(stream, filters=b""):
    """A PDF of one page with these drawing commands. Its font has ligatures at 1 and 2."""
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[1/fi/fl]>>>>"
    return (
        b"%%PDF-1.4\n1 0 obj\n<</Type/Catalog/Pages 2 0 R>>\nendobj\n"
        b"2 0 obj\n<</Type/Pages/Kids[3 0 R]/Count 1>>\nendobj\n"
        b"3 0 obj\n<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        b"/Resources<</Font<</F %s>>>>>>\nendobj\n"
        b"4 0 obj\n<</Length %d%s>>\nstream\n%s\nendstream\nendobj\n"
        b"trailer\n<</Root 1 0 R>>\n%%%%EOF"
    ) % (font, len(stream), filters, stream)
