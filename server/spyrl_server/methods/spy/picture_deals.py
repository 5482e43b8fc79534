"""What the spy sees in Vision-Zero: a blank, a covered region, or the edited one of a pair."""

from random import Random

from spyrl_server.config.task import MARKER
from spyrl_server.corpus.pictures import GREY, Pictures, keys_in, text_for
from spyrl_server.methods.spy.types import Alteration
from spyrl_server.records import Span

PICTURE_DEGRADATIONS = ("blank", "cover", "edit")


def spys_picture(
    pictures: Pictures, kind: str, document: str, mask: float, random: Random
) -> Alteration:
    """Under `edit`, a picture that has no edited copy has a region covered instead."""
    original, *edited = keys_in(document)
    whole = Span(0, len(text_for(original)))
    if kind == "blank":
        return Alteration(whole, MARKER)
    if kind == "edit" and edited:
        return Alteration(whole, text_for(*edited))
    image = pictures.original(original)
    width, height = (max(1, round(side * mask**0.5)) for side in image.size)
    left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
    image.paste(GREY, (left, top, left + width, top + height))
    return Alteration(whole, text_for(pictures.add(image)))
