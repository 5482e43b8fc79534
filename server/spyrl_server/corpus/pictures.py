"""Pictures as documents. A run's folder keeps each once, and a document's text only names it."""

import io
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

lazy from PIL import Image
lazy from PIL.ImageOps import pad

from spyrl_server.config.schema import Config
from spyrl_server.errors import NotFoundError
from spyrl_server.files import write_atomically

PICTURES_FOLDER = "pictures"
KEY = "[0-9a-f]{13}"
"""A key is 52 bits of the digest of a picture's pixels, so that a token id has room for it."""
BLANK = "0" * 13
TRIAL = "f" * 13
"""A picture of colours that only the trial of a model's tree sees."""
GREY = (128, 128, 128)
_NAMED = re.compile(rf"\[picture ({KEY})\]")


def text_for(*keys: str) -> str:
    """The text of a document that is this picture, or this one and an edited copy of it."""
    return " ".join(f"[picture {key}]" for key in keys)


def keys_in(text: str) -> list[str]:
    """The keys of a document's pictures. There are none if it is any other text."""
    keys = _NAMED.findall(text)
    return keys if text_for(*keys) == text else []


def without_edited_copy(document: str) -> str:
    """A picture's document as the civilians see it. Any other text stays as it is."""
    return text_for(*keys_in(document)[:1]) or document


def shown_key(view: str) -> str:
    """The picture that a player is shown for a view of a document. A masked one is a blank."""
    return next(iter(keys_in(view)), BLANK)


def blank(size: int) -> Image.Image:
    return Image.new("RGB", (size, size), GREY)


def encoded(image: Image.Image) -> tuple[str, bytes]:
    """The picture's key, and the file that is kept of it."""
    digest, file = sha256(repr(image.size).encode() + image.tobytes()), io.BytesIO()
    image.save(file, "WEBP", lossless=True, method=0, quality=0)
    return digest.hexdigest()[: len(BLANK)], file.getvalue()


@dataclass(frozen=True)
class Pictures:
    """The pictures in one folder, as squares of `size` pixels."""

    folder: Path
    size: int

    @classmethod
    def of(cls, config: Config) -> Pictures | None:
        """None for a run on texts."""
        size = config.game.picture_size
        return cls(config.run.dir.expanduser() / PICTURES_FOLDER, size) if size else None

    def keep(self, files: Mapping[str, bytes]) -> None:
        for key, content in files.items():
            if not (path := self._path(key)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)

    def add(self, image: Image.Image) -> str:
        key, content = encoded(image)
        self.keep({key: content})
        return key

    def original(self, key: str) -> Image.Image:
        if key == BLANK:
            return blank(self.size)
        if key == TRIAL:
            shades = Image.linear_gradient("L")
            return Image.merge("RGB", [shades.rotate(90 * turn) for turn in range(3)])
        try:
            with Image.open(self._path(key)) as image:
                return image.convert("RGB")
        except OSError as error:
            raise NotFoundError(f"the picture {key} is missing from the run, or damaged") from error

    def square(self, key: str) -> Image.Image:
        """The picture as every player sees it: whole, with grey bars where it is not square."""
        return pad(self.original(key), (self.size, self.size), color=GREY)

    def png(self, key: str, *, packed: bool = False) -> bytes:
        """Unless they are `packed`, all are of one length, so that none shows to be the spy's."""
        self.square(key).save(file := io.BytesIO(), "PNG", compress_level=int(packed))
        return file.getvalue()

    def data_url(self, key: str) -> str:
        return f"data:image/png;base64,{b64encode(self.png(key, packed=True)).decode()}"

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.webp"
