"""Taking texts, lists and flags from a benchmark's row, whichever format it was saved in."""

import ast
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from spyrl_server.corpus.fields import key_in
from spyrl_server.errors import UserError
from spyrl_server.text import clean

type Fields = Mapping[str, object]

_NUMPY_PIECE = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(?P<gap>\s+(?=['"]))?"""
    r"""|\barray(?=\()|,\s*dtype=(?:\w+|'[^']*')"""
)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class UnusableRowError(UserError):
    """One row lacks something that scoring needs. The other rows may still be good."""


def key_of(fields: Fields, names: Sequence[str]) -> str:
    """The row's key for the first of the names that holds a value, or else that it has at all."""
    keys = [key for name in names if (key := key_in(fields, name))]
    if not keys:
        raise UnusableRowError(
            f"it has no {' or '.join(names[:3])}: its fields are {', '.join(fields)}"
        )
    return next((key for key in keys if not _is_empty(fields[key])), keys[0])


def has(fields: Fields, *names: str) -> bool:
    """Whether the row holds a value under any of the names."""
    return any((key := key_in(fields, name)) and not _is_empty(fields[key]) for name in names)


def text_of(fields: Fields, names: Sequence[str], *, may_be_empty: bool = False) -> str:
    """The text under the first of the names that holds one."""
    key = key_of(fields, names)
    return as_text(fields[key], key, may_be_empty=may_be_empty)


def as_text(value: object, name: str, *, may_be_empty: bool = False) -> str:
    """A cell's value as text. A table may keep 18 as 18.0, and an empty cell as None or NaN."""
    if _is_empty(value):
        if may_be_empty:
            return ""
        raise UnusableRowError(f"its {name} is empty")
    if not isinstance(value, str | int | float | Decimal):
        raise UnusableRowError(f"its {name} is not text")
    return str(value).removesuffix(".0") if isinstance(value, float) else clean(str(value))


def flag_of(fields: Fields, name: str) -> bool | None:
    """A true or false cell, or None if the row has none."""
    return _FLAGS.get(text_of(fields, [name]).casefold()) if has(fields, name) else None


def unpacked(value: object) -> object:
    """The list or mapping that a cell spells as JSON, Python or NumPy does, or else the value."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # NumPy puts no commas between strings, which Python would join into one.
    python = _NUMPY_PIECE.sub(lambda m: (m["string"] or "") + ("," if m["gap"] else ""), value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(python.strip())
    return value


def _is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not clean(value)
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))
