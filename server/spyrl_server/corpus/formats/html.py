"""The text that a browser shows of a web page, without its navigation."""

import re
from collections.abc import Iterator
from contextlib import suppress

from w3lib.encoding import html_body_declared_encoding
lazy from turbohtml import Document, Element, Node, Text, parse

from spyrl_server.corpus.formats import suffix_of
from spyrl_server.corpus.formats.plain import decoded
from spyrl_server.corpus.formats.scripts import scripted
from spyrl_server.corpus.limits import DOCUMENT_CHARACTERS, TOO_LONG
from spyrl_server.corpus.types import Item, item_of
from spyrl_server.errors import UserError

_UNSEEN = (
    "head, title, script, style, template, noscript, noframes, noembed, iframe, video, audio, "
    "canvas, datalist, select, rp, desc, [hidden]:not([hidden=until-found]), "
    "nav:not(:has(main, article)), dialog:not([open]), annotation, annotation-xml, .katex-html"
)
_PARAGRAPHS = "p h1 h2 h3 h4 h5 h6 blockquote pre ul ol dl table hr figure"
_LINES = (
    "div li dt dd tr caption figcaption address article aside center details dialog fieldset "
    "footer form header hgroup legend main menu section summary textarea"
)
_LINE_ENDS = dict.fromkeys(_LINES.split(), 1) | dict.fromkeys(_PARAGRAPHS.split(), 2)
"""How many line ends part each kind of block from what is around it."""
_HIDES = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SHOWS = re.compile(r"(?<![\w-])(display\s*:(?!\s*none)|visibility\s*:\s*visible)", re.IGNORECASE)
_KEEPS_SPACE = re.compile(r"white-space\s*:\s*(pre|break-spaces)", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\r\n\f]+")
_NUMBER = re.compile(r"\d{1,9}")
_SELF_CLOSED = re.compile(r"<(?!br\b)([\w:]+)(\s[^<>]*)?/>")


def read(content: bytes, name: str, encoding: str) -> list[Item]:
    return [item_of(text_of(content, encoding, is_xml=suffix_of(name) == ".xhtml"), name)]


def text_of(content: bytes, encoding: str, *, is_xml: bool) -> str:
    markup = decoded(content, encoding, html_body_declared_encoding(content))
    # To an HTML parser, XHTML's <title/> is a title that never ends.
    return shown(_SELF_CLOSED.sub(r"<\1\2></\1>", markup) if is_xml else markup)


def shown(markup: str) -> str:
    page = parse(markup, positions=False)
    hidden = _hidden_by_style(page)
    page.remove(_UNSEEN)
    _spell_out(page, hidden)
    pieces: list[str] = []
    line_ends, space, length = 0, "", 0
    for piece in _pieces(page, hidden):
        if isinstance(piece, int):
            line_ends = max(line_ends, piece)
        elif piece == " ":
            space = " "
        elif piece:
            starts_line = not pieces or piece == "\n" or pieces[-1].endswith("\n")
            pieces += ["\n" * line_ends or ("" if starts_line else space), piece]
            line_ends, space = 0, ""
            if (length := length + len(piece)) > DOCUMENT_CHARACTERS:
                raise UserError(TOO_LONG)
    return re.sub(r"\n{3,}", "\n\n", "".join(pieces)).replace("\N{SOFT HYPHEN}", "")


def _pieces(page: Document, hidden: set[Element]) -> Iterator[str | int]:
    """The text in reading order. A number asks for so many line ends, and " " for one space."""
    stack: list[tuple[Node | int, bool]] = [(child, False) for child in reversed(page.children)]
    while stack:
        node, keeps_space = stack.pop()
        if isinstance(node, int):
            yield node
        elif isinstance(node, Text) and keeps_space:
            yield node.text
        elif isinstance(node, Text):
            text = _SPACE.sub(" ", node.text)
            yield from (" " * text.startswith(" "), text.strip(" "), " " * text.endswith(" "))
        elif isinstance(node, Element) and node not in hidden:
            yield "\n" if node.tag == "br" else _LINE_ENDS.get(node.tag, 0)
            keeps_space |= node.tag in ("pre", "textarea")
            keeps_space |= bool(_KEEPS_SPACE.search(node.attr("style") or ""))
            stack.append((_LINE_ENDS.get(node.tag, 0), False))
            stack += ((child, keeps_space) for child in reversed(node.children))


def _spell_out(page: Document, hidden: set[Element]) -> None:
    """Put into characters what a browser shows by position: exponents, cells and numbering."""
    for formula in page.select("math[alttext]"):
        formula.text = f"${formula.attr('alttext')}$"
    for part in reversed(page.select("sup, sub")):
        if len(part.text) < 100:  # a longer one has only lost its end tag
            part.text = scripted(part.text, raised=part.tag == "sup")
    for part in reversed(page.select("msup, msub, mfrac")):
        if len(halves := [c.text.strip() for c in part.children if isinstance(c, Element)]) == 2:
            script = halves[0] + scripted(halves[1], raised=part.tag == "msup")
            part.text = f"({halves[0]})/({halves[1]})" if part.tag == "mfrac" else script
    for numbered in page.select("ol:not([type], [reversed])"):
        start = numbered.attr("start") or ""
        items = [c for c in numbered.children if isinstance(c, Element) and c not in hidden]
        for number, item in enumerate(items, int(start) if _NUMBER.fullmatch(start) else 1):
            item.insert(0, Text(f"{number}. "))
    for cell in page.select(":is(td, th) + :is(td, th)"):
        if cell not in hidden:
            cell.insert(0, Text(" | "))


def _hidden_by_style(page: Document) -> set[Element]:
    """What the page's own styles hide. An element that any rule shows again is kept."""
    hidden: set[Element] = set()
    seen = set(page.select("html, body"))  # a script reveals these once the page has loaded
    for sheet in page.select("style:not([media=print])"):
        css, depth, selector = re.sub(r"(?s)/\*.*?(\*/|\Z)", "", sheet.text), 0, ""
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", css):
            if brace == "{":
                depth, selector = depth + 1, text.rpartition(";")[2]
                continue
            depth -= 1
            with suppress(ValueError):  # a browser also ignores a selector that it cannot read
                if _SHOWS.search(text):
                    seen.update(page.select(selector))
                elif _HIDES.search(text) and not depth:  # a nested rule is for print or phones
                    hidden.update(page.select(selector))
    styled = {each: each.attr("style") or "" for each in page.select("body [style]")}
    hidden -= seen | {each for each, style in styled.items() if _SHOWS.search(style)}
    return hidden | {each for each, style in styled.items() if _HIDES.search(style)}
