"""How large a document, a file and an archive may be."""

import gzip
import io
from typing import IO, Any
from zipfile import ZipFile

from spyrl_server.errors import UserError

MIB = 2**20
DOCUMENT_CHARACTERS = 16_000_000
"""Five times the length of War and Peace."""
LINE_CHARACTERS = 8 * DOCUMENT_CHARACTERS
"""JSON may take six characters for one."""
WHOLE_FILE_BYTES = 512 * MIB
"""For the formats that cannot be read a piece at a time."""
UPLOAD_BYTES = 2048 * MIB
_RATIO, _ALWAYS_FINE = 200, 64 * MIB
"""Text packs by about 4, and repetitive XML by 50."""

_BOMB = f"it unpacks to over {_RATIO} times its size"


def read_whole(file: IO[bytes], limit: int = WHOLE_FILE_BYTES) -> bytes:
    content = file.read(limit + 1)
    if len(content) > limit:
        raise UserError(f"it is over {limit // MIB} MiB: split it, or use JSON Lines")
    return content


def checked_zip(file: IO[bytes]) -> IO[bytes]:
    """zipfile gives no more than an entry's declared size, so that can be trusted."""
    content = io.BytesIO(read_whole(file))
    entries = ZipFile(content).infolist()
    if _too_packed(sum(e.file_size for e in entries), len(content.getbuffer())):
        raise UserError(_BOMB)
    return content


class Unpacking(gzip.GzipFile):
    """Gives up as soon as what it has read so far is too tightly packed."""

    def __init__(self, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._packed = packed

    def read(self, size: int | None = -1) -> bytes:
        pieces, left = [], WHOLE_FILE_BYTES + 1 if size is None or size < 0 else size
        while left and (piece := self.read1(min(left, MIB))):
            pieces.append(piece)
            left -= len(piece)
        return b"".join(pieces)

    def read1(self, size: Any = -1) -> bytes:
        piece = super().read1(size)
        if _too_packed(self.tell(), self._packed.tell()):
            raise UserError(_BOMB)
        return piece


def _too_packed(unpacked: int, packed: int) -> bool:
    return unpacked > _ALWAYS_FINE + _RATIO * packed
