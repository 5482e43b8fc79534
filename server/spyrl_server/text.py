"""Text as it enters the product."""

from typing import Annotated

from pydantic import BeforeValidator, Field


def clean(text: str) -> str:
    """Unix line ends, no outer space, and U+FFFD for a lone surrogate, which is no character."""
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return whole.replace("\r\n", "\n").strip()


def _clean_if_text(value: object) -> object:
    return clean(value) if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1), BeforeValidator(_clean_if_text)]
"""A request's field that holds somebody's writing."""
