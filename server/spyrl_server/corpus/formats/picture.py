"""PNG, JPEG and WebP pictures, from files and from the rows of a table."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

lazy from PIL import Image, ImageOps, UnidentifiedImageError

from spyrl_server.corpus.fields import shown_fields
from spyrl_server.corpus.keys import key_in
from spyrl_server.corpus.pictures import encoded, text_for
from spyrl_server.corpus.references import find_references
from spyrl_server.corpus.types import Document, Item, Record, Rejection, Wanted
from spyrl_server.corpus.workers import Job
from spyrl_server.errors import UserError, first_line

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
MOST_PIXELS = 50_000_000
KEPT_SIDE = 1024
"""A larger picture is scaled down until its longer side is this."""
_HALF_OF_A_PAIR = re.compile(r"(.*)_(original|modified)(\.(?:png|jpe?g|webp))", re.IGNORECASE)


def pair_of(name: str) -> tuple[str, bool] | None:
    """For NAME_original.png or NAME_modified.png, what both share, and if this is the original."""
    found = _HALF_OF_A_PAIR.fullmatch(name)
    return found and (found[1], found[2].lower() == "original")


def job(name: str, *contents: bytes) -> Job:
    """The reading of one picture, or of an original and its edited copy."""
    return Job(name, sum(map(len, contents)), [partial(_items, name, contents)])


class Pairs:
    """Brings together the halves of pairs, which an archive may hold in any order."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, bool], tuple[str, bytes]] = {}

    def add(self, name: str, content: bytes) -> Iterator[Job]:
        if (half := pair_of(name)) is None or half in self._waiting:
            yield job(name, content)
        elif other := self._waiting.pop((half[0], not half[1]), None):
            yield job(name, content, other[1]) if half[1] else job(*other, content)
        else:
            self._waiting[half] = name, content

    def unpaired(self) -> Iterator[Job]:
        """Half of a pair with no other half is a picture by itself."""
        return (job(*each) for each in self._waiting.values())


def in_rows(rows: Iterable[Record | Rejection], wanted: Wanted) -> Iterator[Item]:
    """A row's first picture is the document, and a second is its edited copy."""
    for row in rows:
        if isinstance(row, Rejection):
            yield row
            continue
        found = {key: each for key, value in row.fields.items() if (each := _picture_in(value))}
        named = key_in(found, wanted.field) if wanted.field else next(iter(found), None)
        if named is None:
            place = f"the field {wanted.field}" if wanted.field else "any field"
            yield Rejection(row.source, f"it has no picture in {place}")
            continue
        others = {key: value for key, value in row.fields.items() if key not in found}
        field, references = find_references(others, wanted.reference) or ("", None)
        yield from _items(
            row.source,
            [found.pop(named), *found.values()][:2],
            references=references,
            reference_field=field,
            fields=shown_fields(others, wanted.reference),
        )


def _picture_in(value: object) -> bytes | Image.Image | None:
    """Parquet holds a file's bytes, and a hub's data set has decoded them."""
    value = value.get("bytes") if isinstance(value, dict) else value
    return value if isinstance(value, bytes | Image.Image) else None


def _items(source: str, given: Sequence[bytes | Image.Image], **details: Any) -> list[Item]:
    try:
        first, *edited = map(_upright, given)
    except UserError as error:
        return [Rejection(source, str(error))]
    files = dict(map(encoded, [first, *(each.resize(first.size) for each in edited)]))
    return [Document(text_for(*files), source, pictures=files, **details)]


def _upright(given: bytes | Image.Image) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF, and on white where it is clear."""
    too_large = UserError(f"it has over {MOST_PIXELS:,} pixels: scale it down")
    try:
        formats = ("PNG", "JPEG", "WEBP")
        image = (
            Image.open(io.BytesIO(given), formats=formats) if isinstance(given, bytes) else given
        )
        if image.width * image.height > MOST_PIXELS:
            raise too_large
        if (image := ImageOps.exif_transpose(image)).mode == "I;16":
            image = image.point(lambda value: value * (1 / 257))  # converting would clip it
        image = image.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise UserError("it is no PNG, JPEG or WebP picture") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"the picture is damaged ({first_line(error)})") from error
    image.thumbnail((KEPT_SIDE, KEPT_SIDE))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
