"""Text as it enters the product."""

import unicodedata
from collections.abc import Callable
from typing import Annotated

from pydantic import BeforeValidator, Field

LONGEST_TYPED = 100_000


def clean(text: str) -> str:
    """Unix line ends, no outer space, and only whole characters, in their composed form."""
    lines = _whole(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", lines).strip()


def quoted(text: str) -> str:
    """Every line is marked, so none can pass for a seat's label or an instruction."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines() or [""])


def _whole(text: str) -> str:
    """U+FFFD for a lone surrogate, which is no character."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _on_text(change: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: change(value) if isinstance(value, str) else value)


Text = Annotated[str, Field(min_length=1), _on_text(clean)]
"""A request's field that holds a document or a name."""

Typed = Annotated[str, Field(max_length=LONGEST_TYPED), _on_text(_whole)]
"""A request's field that holds just what a person typed."""
