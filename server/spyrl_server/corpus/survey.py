"""A look over a corpus as it was extracted, by which a person can tell that it was read right."""

import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from pydantic import BaseModel

from spyrl_server.corpus import hub
from spyrl_server.corpus.formats import suffix_of
from spyrl_server.corpus.twins import TwinPair
from spyrl_server.corpus.types import file_of
from spyrl_server.records import DocumentRecord

_FEWEST_WORDS, _FEWEST_BYTES = 8, 60
"""A text that has neither is too short. Bytes count for scripts with no spaces between words."""
_OF_A_FORMAT, _TOO_SHORT_SHOWN = 3, 5
_START, _END = 300, 100
"""The characters that are shown of a long text. Its end tells whether it was read to there."""
_SHEET = re.compile(r"(\.xlsx(\.\w+)?):[^:/]*$", re.IGNORECASE)


class Excerpt(BaseModel):
    source: str
    characters: int
    text: str

    @classmethod
    def of(cls, document: DocumentRecord) -> Excerpt:
        text = document.text
        if len(text) > _START + _END:
            text = f"{text[:_START]} [...] {text[-_END:]}"
        return cls(source=document.source, characters=len(document.text), text=text)

    def __str__(self) -> str:
        return f"{self.source}, {self.characters:,} characters:\n{indent(self.text, '    ')}\n"


class Group(BaseModel):
    """How many documents are of some kind, and the first few of them."""

    count: int = 0
    examples: list[Excerpt] = []

    def add(self, document: DocumentRecord, most_examples: int) -> None:
        self.count += 1
        if len(self.examples) < most_examples:
            self.examples.append(Excerpt.of(document))


class NearTwin(BaseModel):
    source: str
    twin: str
    shared: float
    """The share of their runs of letters that both have."""


class Survey(BaseModel):
    formats: dict[str, Group] = {}
    too_short: Group = Group()
    near_twins: int = 0
    """How many documents are near twins of an earlier one."""
    twin_examples: list[NearTwin] = []

    def counts(self) -> str:
        formats = ", ".join(f"{group.count:,} {name}" for name, group in self.formats.items())
        return (
            f"By format: {formats}.\n"
            f"Near twins of an earlier document: {self.near_twins:,}. "
            f"Too short to play well, at under {_FEWEST_WORDS} words: {self.too_short.count:,}."
        )

    def examples(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for name, group in self.formats.items():
            yield _heading(f"As extracted from {name}", len(group.examples), group.count)
            yield from map(str, group.examples)
        if self.near_twins:
            yield _heading("Near twins", len(self.twin_examples), self.near_twins)
            for each in self.twin_examples:
                yield f"{each.source} shares {each.shared:.0%} of its text with {each.twin}"
            yield "Both twins are kept, on one side of the held-out split.\n"
        if short := self.too_short.examples:
            yield _heading("Too short to play well", len(short), self.too_short.count)
            yield from map(str, short)
            yield "A run plays these all the same. Remove them, or check data.field.\n"


def survey_of(documents: Iterable[DocumentRecord], twins: int, pairs: Sequence[TwinPair]) -> Survey:
    """`twins` is how many documents have an earlier twin, and `pairs` has a few of those."""
    survey = Survey(near_twins=twins)
    sources = {number: "" for pair in pairs for number in (pair.document, pair.twin)}
    for document in documents:
        if (name := _format_of(document.source)) not in survey.formats:
            survey.formats[name] = Group()
        survey.formats[name].add(document, _OF_A_FORMAT)
        if _is_too_short(document.text):
            survey.too_short.add(document, _TOO_SHORT_SHOWN)
        if document.id in sources:
            sources[document.id] = document.source
    survey.twin_examples = [
        NearTwin(source=sources[pair.document], twin=sources[pair.twin], shared=1 - pair.distance)
        for pair in pairs
    ]
    return survey


def _format_of(source: str) -> str:
    """The ending of the document's file, or else the name of its data set."""
    file = _SHEET.sub(r"\1", file_of(source))
    return file if file.startswith(hub.PREFIX) else suffix_of(file) or file


def _is_too_short(text: str) -> bool:
    return len(text[:_FEWEST_BYTES].encode()) < _FEWEST_BYTES and len(text.split()) < _FEWEST_WORDS


def _heading(title: str, shown: int, count: int) -> str:
    return f"----- {title}: {shown} of {count:,} -----"
