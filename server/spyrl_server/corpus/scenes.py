"""Generated scenes of coloured shapes, whose contents are known. Each has an edited copy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

lazy from PIL import Image, ImageDraw

from spyrl_server.corpus.pictures import encoded, text_for
from spyrl_server.corpus.references import References
from spyrl_server.corpus.types import Document

SCENES = "spyrl:scenes"
COLOURS = {
    "red": "#e02020",
    "blue": "#2040e0",
    "green": "#20a030",
    "yellow": "#f0d000",
    "purple": "#9020c0",
    "orange": "#ff8800",
    "black": "#101010",
    "pink": "#ff88c8",
}
SHAPES = ("circle", "square", "triangle")
_COUNT, _SIDE, _OBJECTS, _EDITED = 600, 256, 3, 2


@dataclass(frozen=True)
class _Shape:
    colour: str
    kind: str
    place: tuple[int, int, int]
    """The centre and the radius."""


def scenes() -> Iterator[Document]:
    """A scene's reference lists its objects. In the edited copy, two of them have changed.

    They change their colours in every other scene, and their shapes in the rest. So a description
    clears a player only by giving both.
    """
    random = Random(0)
    for number in range(1, _COUNT + 1):
        colours = random.sample(list(COLOURS), _OBJECTS + _EDITED)
        places = (_place(quarter, random) for quarter in random.sample(range(4), _OBJECTS))
        shapes = [_Shape(colours.pop(), random.choice(SHAPES), place) for place in places]
        edited = [
            replace(each, colour=colour)
            if number % 2
            else replace(each, kind=random.choice([k for k in SHAPES if k != each.kind]))
            for each, colour in zip(shapes, colours, strict=False)
        ]
        files = dict(encoded(_drawn(each)) for each in (shapes, edited + shapes[_EDITED:]))
        listed = ", ".join(f"{each.colour} {each.kind}" for each in shapes)
        yield Document(
            text_for(*files),
            f"{SCENES}:{number}",
            references=References("summary", (listed,)),
            reference_field="objects",
            pictures=files,
        )


def objects_in(text: str) -> set[tuple[str, str]]:
    """The objects that a text names by colour and shape. "Red and blue circles" names two."""
    colour = rf"\b(?:{'|'.join([*COLOURS, 'white', 'gray', 'grey', 'brown'])})\b"
    shape, text = "|".join(SHAPES), text.lower().replace("rectangle", "square")
    listed = rf"{colour}(?:(?:,|,? and) (?:an? )?{colour})*"
    before = re.findall(rf"({listed})(?:[ -]colou?r(?:ed)?)? ({shape})", text)
    after = [found[::-1] for found in re.findall(rf"\b({shape})s? (?:is|are) ({listed})", text)]
    return {(each, kind) for some, kind in before + after for each in re.findall(colour, some)}


def _place(quarter: int, random: Random) -> tuple[int, int, int]:
    row, column = divmod(quarter, 2)
    x, y = ((2 * n + 1) * _SIDE // 4 + random.randint(-12, 12) for n in (column, row))
    return x, y, random.randint(34, 46)


def _drawn(shapes: list[_Shape]) -> Image.Image:
    pen = ImageDraw.Draw(image := Image.new("RGB", (_SIDE, _SIDE), "white"))
    for each in shapes:
        (x, y, r), colour = each.place, COLOURS[each.colour]
        if each.kind == "triangle":
            pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], colour)
        else:
            draw = pen.ellipse if each.kind == "circle" else pen.rectangle
            draw((x - r, y - r, x + r, y + r), colour)
    return image
