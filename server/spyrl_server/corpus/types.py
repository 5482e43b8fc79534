"""A file gives records or one text; each of those becomes a document or a rejection."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from spyrl_server.config.schema import DataConfig
from spyrl_server.config.templates import Row
from spyrl_server.corpus.limits import DOCUMENT_CHARACTERS, TOO_LONG
from spyrl_server.corpus.references import References
from spyrl_server.text import clean

DEMO, PASSAGES, PASTED = "spyrl:demo", "spyrl:passages", "upload"
UNNAMED_SOURCES = (DEMO, PASSAGES, PASTED)
"""Any other source is one file or one row, so two texts from it are versions of one document."""


@dataclass(frozen=True)
class Wanted:
    """How the user wants files read: `data.field`, `data.reference` and `data.encoding`."""

    field: str | None
    reference: str | None
    encoding: str = "utf-8"
    pictures: bool = False
    """Whether the documents are pictures, and not texts."""


@dataclass(frozen=True, slots=True)
class Record:
    fields: Mapping[str, object]
    source: str


@dataclass(frozen=True)
class Rejection:
    source: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


@dataclass(frozen=True)
class OpenChoice(Rejection):
    """A table is left out because it is not evident which of its fields holds the text."""

    problem: str
    """The reason, without its advice on settings."""
    fields: tuple[str, ...]


@dataclass(frozen=True)
class FieldChoice:
    """Which field of a table's rows was taken as the documents, and which fields were left."""

    source: str
    taken: str
    left: tuple[str, ...]

    def __str__(self) -> str:
        left = f", and not {', '.join(self.left)}" if self.left else ""
        return f"{self.source}: the documents are the field {self.taken}{left}"


@dataclass(frozen=True, slots=True)
class Document:
    text: str
    source: str
    for_evaluation: bool = False
    """It is from `data.held_out_paths`."""
    references: References | None = None
    reference_field: str = ""
    fields: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The other plain fields of its row. References are not among them: no prompt may have one."""
    choice: FieldChoice | None = None
    """How its text was chosen, if it is from a row."""
    row: Row = field(default_factory=dict, hash=False)
    """Those of its fields that the task shows. One text with two rows makes two documents."""
    pictures: Mapping[str, bytes] = field(default_factory=dict, hash=False, repr=False)
    """The file of each picture that its text names, by key."""
    digest: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        digest = sha256(self.text.encode()).digest()
        if self.row:  # the first half decides the side of the split, so it is the text's alone
            digest = digest[:16] + sha256(json.dumps(self.row).encode()).digest()[:16]
        object.__setattr__(self, "digest", digest)

    def held_out(self, data: DataConfig) -> bool:
        """Its side of the split, unless it has a twin or an earlier version to follow."""
        if data.held_out_paths:
            return self.for_evaluation
        return int.from_bytes(self.digest[:8]) < data.held_out * 2**64


type Item = Document | Rejection


def item_of(text: str, source: str, **details: Any) -> Item:
    """The document that a text makes, or else the reason why it makes none."""
    if len(text) > DOCUMENT_CHARACTERS:
        return Rejection(source, TOO_LONG)
    if text := clean(text):
        return Document(text, source, **details)
    return Rejection(source, "it is empty")


def file_of(source: str) -> str:
    """A document's source without the number of its row."""
    return re.sub(r":\d+$", "", source)
