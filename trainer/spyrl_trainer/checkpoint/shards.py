"""Tensors in several files, which the ranks take in turn to copy and to write."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor

from spyrl_server.errors import first_line
from spyrl_trainer.checkpoint.writing import Writer, Writing
from spyrl_trainer.engine.interface import Engine

_NUMBERS_IN_A_SHARD = 2**28
_AFTER_THE_LAYER = re.compile(r"(?<=\d)\.[a-z_].*")
_FAILED = "failed.txt"
"""In it a rank says why it could not write, since rank 0 alone reports an error."""


def shards_of(tensors: Mapping[str, Tensor]) -> list[list[str]]:
    """The names in each file. A layer is never split, since saving may join its tensors."""
    shards, room = list[list[str]](), 0
    for _, layer in groupby(tensors, lambda name: _AFTER_THE_LAYER.sub("", name)):
        if room <= 0:
            shards.append([])
            room = _NUMBERS_IN_A_SHARD
        shards[-1] += (names := list(layer))
        room -= sum(tensors[name].numel() for name in names)
    return shards


def write_in_turns(
    engine: Engine,
    files: Mapping[Path, Iterable[tuple[str, Tensor]]],
    dtype: torch.dtype,
    write: Callable[[dict[str, Tensor], Path], None],
    finish: Callable[[], None],
) -> Writing:
    """On rank 0, the writing ends with `finish`, once every rank's files are there.

    Every rank goes through every file's tensors, because gathering one takes them all.
    """
    writer = Writer()
    writer.then(partial(next(iter(files)).parent.mkdir, parents=True, exist_ok=True))
    for number, (path, tensors) in enumerate(files.items()):
        mine = number % engine.ranks == engine.rank
        shard = {n: each.detach().to("cpu", dtype, copy=True) for n, each in tensors if mine}
        if mine:
            writer.then(partial(_write_whole, partial(write, shard), path))
    if engine.rank == 0:
        writer.then(partial(_wait_for, list(files)))
        writer.then(finish)
    return writer.close()


def _write_whole(write: Callable[[Path], None], path: Path) -> None:
    draft = path.with_suffix(".part")
    try:
        write(draft)
        draft.rename(path)
    except Exception as error:
        draft.unlink(missing_ok=True)  # on a full disk, this makes room to say so
        path.with_name(_FAILED).write_text(first_line(error))
        raise


def _wait_for(paths: Sequence[Path]) -> None:
    folder = paths[0].parent
    while not set(paths) <= set(there := list(folder.iterdir())):
        if folder / _FAILED in there:
            raise OSError((folder / _FAILED).read_text())
        time.sleep(0.05)
