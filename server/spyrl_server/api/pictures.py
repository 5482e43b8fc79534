"""A run's pictures, as its players see them."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from spyrl_server.api.context import Context, Server
from spyrl_server.corpus.pictures import KEY, Pictures
from spyrl_server.errors import NotFoundError

router = APIRouter(prefix="/api/pictures", tags=["documents"])


class Png(Response):
    media_type = "image/png"


@router.get("/{key}", response_class=Png)
def get_picture(server: Server, key: Annotated[str, Path(pattern=f"^{KEY}$")]) -> Png:
    """A document's text names its picture as `[picture KEY]`. A key cannot be guessed."""
    return png_of(server, key)


def png_of(context: Context, key: str) -> Png:
    if (pictures := Pictures.of(context.config)) is None:
        raise NotFoundError("this run is played on texts, and has no pictures")
    return Png(pictures.png(key))
