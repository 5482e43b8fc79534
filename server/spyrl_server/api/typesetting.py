"""TeX as a tree of MathML, for the page to build without ever parsing markup."""

import html
import re
from typing import Annotated
from xml.etree.ElementTree import Element

from fastapi import APIRouter
from latex2mathml.converter import convert_to_element
from pydantic import BaseModel, Field, field_validator

from spyrl_server.text import Typed

router = APIRouter(prefix="/api/typeset", include_in_schema=False)

# TeX can ask for links and styles. Only what shapes a formula gets through.
_ATTRIBUTES = re.compile(
    "accent|accentunder|displaystyle|fence|form|linethickness|mathvariant|movablelimits|notation"
    "|scriptlevel|stretchy"
)
_DEFINITION = re.compile(r"\\(def|newcommand|newenvironment|DeclareMathOperator)(?![a-zA-Z])")
"""A few macros that each use the last one twice would expand without end."""
_MOST_CHARACTERS = 4000
"""The limit for one request, so that none takes long."""


class Formulas(BaseModel):
    tex: Annotated[list[Annotated[Typed, Field(max_length=2000)]], Field(max_length=200)]

    @field_validator("tex")
    @classmethod
    def _is_short(cls, tex: list[str]) -> list[str]:
        if sum(map(len, tex)) > _MOST_CHARACTERS:
            raise ValueError(f"send at most {_MOST_CHARACTERS:,} characters at a time")
        return tex


class Node(BaseModel):
    tag: str
    attributes: dict[str, str]
    text: str
    children: list[Node]


@router.post("")
def typeset(formulas: Formulas) -> list[Node | None]:
    """None for a formula that cannot be read, which the page leaves as it was written."""
    return [_formula(tex) for tex in formulas.tex]


def _formula(tex: str) -> Node | None:
    if _DEFINITION.search(tex):
        return None
    try:
        return _node(convert_to_element(tex), depth=0)
    except Exception:  # the converter's errors share no class of their own
        return None


def _node(element: Element, depth: int) -> Node:
    if depth > 60:
        raise ValueError("nested too deeply")
    return Node(
        tag=element.tag,
        attributes={
            key: value for key, value in element.attrib.items() if _ATTRIBUTES.fullmatch(key)
        },
        text=html.unescape(element.text or ""),
        children=[_node(child, depth + 1) for child in element],
    )
