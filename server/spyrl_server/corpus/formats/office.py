"""Word processors' and presentation programs' files, with their equations as LaTeX."""

import io
import re
from collections.abc import Iterator
from zipfile import ZipFile

lazy import anydoc
lazy from anydoc import Block, Inline, List
lazy from lxml import etree

from spyrl_server.corpus.formats import suffix_of
from spyrl_server.corpus.formats.scripts import scripted
from spyrl_server.corpus.limits import checked_zip
from spyrl_server.corpus.types import Item, item_of
from spyrl_server.errors import UserError

_BODY = re.compile(r"word/document\d*\.xml|ppt/slides/[^/]+\.xml")
_PICTURES = re.compile(r"\w+/media/")
_OFF = ("0", "false", "off")
_SYMBOLS = dict(
    zip(
        "abgdezhqiklmnxoprstufjcywABGDEZHQIKLMNXOPRSTUFCYW+-<=>"
        "\xa2\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb6\xb7\xb8\xb9\xba\xbb\xce\xd6\xd7\xde\xe5\xf2",
        "αβγδεζηθικλμνξοπρστυϕφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ+−<=>′≤∞←→°±≥×∂•÷≠≡≈∈√⋅⇒∑∫",  # noqa: RUF001
        strict=True,
    )
)
"""What the usual characters of the Symbol font show. Other such fonts draw only ornaments."""


def read(content: bytes, name: str, _encoding: str) -> list[Item]:
    if content.startswith(b"PK"):
        content = _as_shown(checked_zip(io.BytesIO(content)))
    try:
        kind = anydoc.format_from_bytes(content) or anydoc.format_from_extension(suffix_of(name))
        blocks = anydoc.to_document(content, kind).blocks
    except anydoc.EncryptedError as error:
        raise UserError("it needs a password") from error
    return [item_of(_text(blocks, "\n\n"), name)]


def _as_shown(package: ZipFile) -> bytes:
    """A copy without pictures, whose runs of text say what the program shows."""
    copy = io.BytesIO()
    with ZipFile(copy, "w") as shown:
        for part in dict.fromkeys(package.namelist()):
            content = b"" if _PICTURES.match(part) else package.read(part)
            shown.writestr(part, _restyled(content) if _BODY.fullmatch(part) else content)
    return copy.getvalue()


def _restyled(xml: bytes) -> bytes:
    """The converter drops symbols and annotated words, and ignores hidden and raised text."""
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))
    for part in list(root.iter("{*}sym", "{*}ruby")):
        word = etree.QName(part).namespace
        if code := part.get(f"{{{word}}}char"):
            symbols = _SYMBOLS if part.get(f"{{{word}}}font") == "Symbol" else {}
            text = symbols.get(chr(int(code, 16) % 256), "")
        else:
            text = "".join(each.text or "" for each in part.iterfind("{*}rubyBase//{*}t"))
        part.clear()
        part.tag, part.text = f"{{{word}}}t", text
    for style in root.iterfind(".//{*}r/{*}rPr"):
        values = {etree.QName(e).localname: [*e.values(), ""][0] for e in style.iterfind("{*}*")}
        height = float(style.get("baseline", "0").removesuffix("%"))  # as PowerPoint gives it
        height += {"superscript": 1, "subscript": -1}.get(values.get("vertAlign", ""), 0)
        for text in style.itersiblings("{*}t"):
            if values.get("vanish", "off") not in _OFF:
                text.text = ""
            elif height:
                text.text = scripted(text.text or "", raised=height > 0)
    return bytes(etree.tostring(root))


def _text(blocks: list[Block], between: str) -> str:
    return between.join(filter(str.strip, (text for block in blocks for text in _block(block))))


def _block(block: Block) -> Iterator[str]:
    if block.table:
        for row in block.table.grid:
            yield " | ".join(_text(slot.cell.blocks, " ") for slot in row if slot.cell)
    elif block.list:
        yield "\n".join(_list_items(block.list))
    elif block.kind == "math":
        yield f"$${block.text}$$"
    else:
        yield block.text or _inline(block.content or []) or _text(block.blocks or [], "\n\n")


def _list_items(items: List) -> Iterator[str]:
    for number, item in enumerate(items.items, items.start):
        yield f"{item.marker_label or _marker(items.marker, number)} " + _text(item.blocks, "\n")


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    marker = str(number)
    if kind.endswith("alpha") and 1 <= number <= 26:
        marker = chr(ord("a") + number - 1)
    elif kind.endswith("roman") and 1 <= number < 40:
        units = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
        marker = "x" * (number // 10) + units[number % 10]
    return f"{marker.upper() if kind.startswith('upper') else marker}."


def _inline(parts: list[Inline]) -> str:
    forms = {"math": "${}$", "line_break": "\n"}
    return "".join(
        forms.get(part.kind, "{}").format(part.text or _inline(part.content or []))
        for part in parts
    )
